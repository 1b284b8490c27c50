from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slr_core
from slr_cli import arguments, terminal


def fuse_models(
    models: Annotated[
        list[str], Argument(metavar="MODEL", help="Trained on the same signs and split.")
    ],
    *,
    data: Annotated[list[Path], Option(help="Their data: once for all, or once for each model.")],
    out: arguments.ModelOutputOption,
) -> None:
    """Combine models into an ensemble, with weights fitted on their validation clips."""
    with terminal.show_progress() as progress:
        fused = slr_core.fuse(models, [*data], out=out, progress=progress)
    terminal.print_scores(fused.card.metrics["val"])
    terminal.print_saved_path(out, fused.card.terms)
