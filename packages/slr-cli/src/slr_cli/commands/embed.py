from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import first_few, quantity


@arguments.add_data_source_options
def embed_clips(
    data: Annotated[
        list[Path], Argument(metavar="DATA|CLIP", help="Directories of clips, indexes or clips.")
    ],
    *,
    out: Annotated[Path, Option(metavar="FILE.npz", help="The output file.")],
    model: Annotated[
        str | None, Option(help=f"{arguments.MODEL_HELP} Default: asl2000, or else asl100.")
    ] = None,
    overwrite: arguments.OverwriteOption = False,
    device: arguments.DeviceOption = "cpu",
    assignments: arguments.InputOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Write an embedding vector for each clip. Clips of the same sign have similar vectors."""
    with terminal.show_progress() as progress:
        recognizer = arguments.load_recognizer(
            model or slr_core.default_base(), device, assignments
        )
        embeddings = slr_core.embed(
            [*map(source, data)], recognizer, out=out, overwrite=overwrite, progress=progress
        )
    clip_count, dimension_count = embeddings.vectors.shape
    terminal.print_result(f"{quantity(clip_count, 'clip')}, {dimension_count} dimensions.")
    terminal.print_saved_path(out, recognizer.card.terms)
    if embeddings.failures:
        failed_ids = [clip.id for clip, _ in embeddings.failures]
        terminal.print_error(f"No vector was written for {first_few(failed_ids)}.")
        raise Exit(1)
