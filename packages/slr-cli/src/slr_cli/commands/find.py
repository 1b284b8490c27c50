from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import by_reason, output_path


def find_matches(
    examples: Annotated[
        list[str],
        Argument(metavar="EXAMPLE", help="Clips of one sign, or ranges like talk.mp4@61.5-63."),
    ],
    *,
    corpus: Annotated[
        list[Path], Option("--in", metavar="RECORDING|DIR", help="The recordings to search.")
    ],
    top: Annotated[int, Option(min=1, help="The number of matches to list.")] = 10,
    model: Annotated[str | None, Option(help="Default: asl2000, or else asl100.")] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE.csv|FILE.eaf",
            help="Also write the matches. For one file per recording, put {name} in the path.",
        ),
    ] = None,
    overwrite: arguments.OverwriteOption = False,
    as_json: arguments.JsonOption = False,
    assignments: arguments.InputOverridesOption = None,
) -> None:
    """List the intervals in recordings that are most similar to example clips of a sign."""
    if out:  # validate the output path before the slow step
        output_path(out, ".csv", ".eaf", overwrite=overwrite)
    failures: list[slr_core.ClipError] = []
    with terminal.show_progress() as progress:
        recognizer = arguments.load_recognizer(model or slr_core.default_base(), "cpu", assignments)
        matches = slr_core.find(
            examples, corpus, recognizer, top=top, on_error=failures.append, progress=progress
        )

    if as_json:
        terminal.print_json([asdict(match) for match in matches])
    elif matches:
        rows = (
            (match.recording, f"{match.start:.2f}", f"{match.end:.2f}", f"{match.score:.2f}")
            for match in matches
        )
        terminal.print_table(("recording", "start", "end", "score"), rows)
    else:
        terminal.print_note("No match: the recordings contain no signing apart from the example.")
    if out:
        for path in slr_core.write_matches(matches, out, overwrite=overwrite):
            terminal.print_note(f"Wrote {path}")
    for line in by_reason((error.clip, error.reason) for error in failures):
        terminal.print_error(f"Not searched: {line}")
    if failures:
        raise Exit(1)
