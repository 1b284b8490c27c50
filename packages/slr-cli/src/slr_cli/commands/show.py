from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slr_core
from slr_cli import arguments, terminal


def show_clip(
    clip: Annotated[Path, Argument(metavar="CLIP", help="A video or a keypoint file.")],
    *,
    plugin: arguments.PluginOption,
    out: Annotated[Path, Option(metavar="FILE.png|FILE.gif", help="The output image.")],
    overwrite: arguments.OverwriteOption = False,
    arch: arguments.ArchOption = None,
    preset: arguments.PresetOption = "default",
    config: arguments.ConfigOption = None,
    assignments: arguments.RecipeOverridesOption = None,
) -> None:
    """Draw the input that a plugin extracts from a clip: its skeleton or its keyframes."""
    slr_core.show(
        clip,
        arguments.resolve_recipe(plugin, arch, preset, config, assignments),
        out,
        overwrite=overwrite,
    )
    terminal.print_result(f"Wrote {out}")
