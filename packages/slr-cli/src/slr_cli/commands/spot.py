from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import by_reason


def spot_signs(
    recordings: Annotated[
        list[Path],
        Argument(
            metavar="RECORDING", help="Long videos or keypoint files, or directories of them."
        ),
    ],
    *,
    model: arguments.ModelOption = slr_core.DEFAULT_MODEL,
    threshold: Annotated[
        float | None,
        Option(min=0, max=1, help="The minimum probability of a sign. Default: the model's."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(
            metavar="FILE.vtt|.srt|.eaf|.csv",
            help="Also write the signs. For one file per recording, put {name} in the path.",
        ),
    ] = None,
    add_to: Annotated[
        Path | None,
        Option(metavar="FILE.eaf|DIR", help="Make --out a copy of this, with tiers added."),
    ] = None,
    truth: Annotated[
        Path | None,
        Option(metavar="FILE.eaf|DIR", help="Ground truth: score against its --tier."),
    ] = None,
    tiers: arguments.TiersOption = None,
    overwrite: arguments.OverwriteOption = False,
    as_json: arguments.JsonOption = False,
    assignments: arguments.InputOverridesOption = None,
) -> None:
    """Locate and classify consecutive signs in recordings."""
    with terminal.show_progress() as progress:
        result = slr_core.spot_all(
            recordings,
            arguments.load_recognizer(model, "cpu", assignments),
            threshold=threshold,
            out=out,
            add_to=add_to,
            truth=truth,
            tiers=tiers or (),
            overwrite=overwrite,
            progress=progress,
        )

    scores = result.scores
    if as_json:
        spots = [_serialize_spot(spot) for spot in result.spots]
        terminal.print_json({**scores.to_json(), "signs": spots} if scores else spots)
    else:
        _print_spots(result.spots, with_recording=len(result.recordings) > 1)
        if scores:
            terminal.print_result(
                f"Recall: {scores.found:.1%} ({scores.right} of the {scores.known} annotations "
                f"whose sign the model has, out of {scores.annotations} in all). "
                f"Of {scores.spots} spots, {scores.wrong:.1%} are wrong or extra."
            )
    for path in result.written:
        terminal.print_note(f"Wrote {path}")
    for line in by_reason((error.clip, error.reason) for error in result.failures):
        terminal.print_error(line)
    if result.failures:
        raise Exit(1)


def _serialize_spot(spot: slr_core.Spot) -> dict[str, Any]:
    return {key: value for key, value in asdict(spot).items() if key != "unsure"}


def _print_spots(spots: Sequence[slr_core.Spot], *, with_recording: bool) -> None:
    if not spots:
        terminal.print_note("No sign was found.")
        return
    rows = [
        (
            spot.recording,
            f"{spot.start:.2f}",
            f"{spot.end:.2f}",
            spot.label,
            f"{spot.probability:.0%}",
        )
        for spot in spots
    ]
    column_names = ("recording", "start", "end", "sign", "probability")
    first_column = 0 if with_recording else 1
    terminal.print_table(column_names[first_column:], (row[first_column:] for row in rows))
