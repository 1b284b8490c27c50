from pathlib import Path
from typing import Annotated

from typer import Exit, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import quantity


@arguments.add_data_source_options
def prepare_dataset(
    data: arguments.DataArgument,
    *,
    plugin: arguments.PluginOption,
    out: Annotated[Path | None, Option(help="Also write keypoint files to keep or share.")] = None,
    arch: arguments.ArchOption = None,
    preset: arguments.PresetOption = "default",
    config: arguments.ConfigOption = None,
    assignments: arguments.RecipeOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Extract features from a data set, a recording or a directory of them into the cache."""
    recipe = arguments.resolve_recipe(plugin, arch, preset, config, assignments)
    with terminal.show_progress() as progress:
        result = slr_core.prepare(source(data), recipe, out=out, progress=progress)
    if not terminal.is_main_process():
        return

    terminal.print_result(
        f"Read {result.clips - len(result.skipped):,} of {quantity(result.clips, 'clip')}."
    )
    if out:
        terminal.print_result(f"Wrote {out}")
    for name, rate in result.rates.items():
        terminal.print_result(f"{name.capitalize()}: {rate:.1%}")
    if len(result.skipped) == result.clips:
        raise Exit(1)
