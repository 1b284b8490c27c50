from typing import Annotated

from typer import Option

import slr_core
from slr_cli import terminal
from slr_core.plugin_tools import quantity


def manage_cache(
    *, clear: Annotated[bool, Option("--clear", help="Delete all entries.")] = False
) -> None:
    """Show the keypoint and keyframe cache's directory and size. SLR_CACHE sets the directory."""
    cache = slr_core.Cache()
    if clear:
        cache.clear()
    clip_count, byte_count = cache.usage()
    terminal.print_result(
        f"{cache.folder}: {quantity(clip_count, 'clip')}, {byte_count / 1e6:,.1f} MB"
    )
