from pathlib import Path
from typing import Annotated

from typer import Option

import slr_core
from slr_cli import arguments, terminal


def export_model(
    model: arguments.ModelArgument = slr_core.DEFAULT_MODEL,
    *,
    out: Annotated[Path, Option(metavar="FILE.onnx", help="The output file.")],
    overwrite: arguments.OverwriteOption = False,
) -> None:
    """Export a model as one ONNX file, for applications without Python or torch."""
    with terminal.show_progress() as progress:
        recognizer = slr_core.Recognizer.load(model)
        progress.note("Converting and checking. This takes up to a minute.")
        max_difference = slr_core.export(recognizer, out, overwrite=overwrite)
    terminal.print_note(
        f"In the check, its probabilities were within {max_difference:.1g} of the model's."
    )
    terminal.print_note(f"Its labels and terms are also in {out.with_suffix('.json')}.")
    terminal.print_saved_path(out, recognizer.card.terms)
