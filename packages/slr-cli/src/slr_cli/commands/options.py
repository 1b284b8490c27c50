from slr_cli import arguments, terminal


def list_options(
    *,
    plugin: arguments.PluginOption,
    arch: arguments.ArchOption = None,
    preset: arguments.PresetOption = "default",
    config: arguments.ConfigOption = None,
    assignments: arguments.RecipeOverridesOption = None,
) -> None:
    """List every option with its value, as a TOML file that --config accepts."""
    terminal.print_result(
        arguments.resolve_recipe(plugin, arch, preset, config, assignments).to_toml()
    )
