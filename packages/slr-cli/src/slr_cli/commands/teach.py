from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import first_few


@arguments.add_data_source_options
def teach_signs(
    data: Annotated[
        Path | None,
        Argument(metavar="DATA", help="A directory of clips or an index. --forget needs none."),
    ] = None,
    *,
    out: arguments.ModelOutputOption,
    base: Annotated[
        str | None,
        Option(
            "--from",
            metavar="MODEL",
            help="The base model that embeds the clips. Default: asl2000, or else asl100.",
        ),
    ] = None,
    add: Annotated[bool, Option("--add", help="Also keep the base model's signs.")] = False,
    forget: Annotated[
        list[str] | None,
        Option(metavar="SIGN", help="Keep the base model's signs except SIGN. Repeatable."),
    ] = None,
    not_signs: Annotated[
        Path | None, Option(metavar="DATA", help="Negative examples: clips of none of the signs.")
    ] = None,
    assignments: arguments.InputOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Build a few-shot recogniser from one or more examples of each sign, without training."""
    with terminal.show_progress() as progress:
        recognizer = slr_core.teach(
            source(data) if data else None,
            arguments.load_recognizer(base or slr_core.default_base(), "cpu", assignments),
            add=add,
            forget=forget or (),
            not_signs=not_signs,
            out=out,
            progress=progress,
        )
    terminal.print_result(f"Signs ({len(recognizer.labels)}): {first_few(recognizer.labels, 10)}")
    terminal.print_saved_path(out, recognizer.card.terms)
    if data:
        terminal.print_note(
            "Its examples cannot serve as test clips. For an unbiased score, hold out one signer's "
            "clips in another directory, and give that to `slr evaluate`."
        )
