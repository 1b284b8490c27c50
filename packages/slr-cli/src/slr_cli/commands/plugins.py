import slr_core
from slr_cli import arguments, terminal

COMPONENT_KINDS = ("architectures", "modalities", "layouts", "models", "presets")


def list_plugins(*, as_json: arguments.JsonOption = False) -> None:
    """List the installed plugins and the components that each provides."""
    plugins = [plugin.to_json() for plugin in slr_core.list_plugins()]
    if as_json:
        terminal.print_json(plugins)
        return
    for plugin in plugins:
        terminal.print_result(f"{plugin['name']} ({plugin['distribution']})")
        for kind in COMPONENT_KINDS:
            if plugin[kind]:
                terminal.print_result(f"  {kind}: {', '.join(plugin[kind])}")
        if plugin["error"]:
            terminal.print_result(f"  error: {plugin['error']}")
