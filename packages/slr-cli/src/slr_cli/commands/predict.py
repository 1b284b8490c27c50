from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import by_reason


def predict_signs(
    clips: Annotated[
        list[Path], Argument(metavar="CLIP", help="Videos or keypoint files, one sign in each.")
    ],
    *,
    model: arguments.ModelOption = slr_core.DEFAULT_MODEL,
    top: Annotated[int, Option(min=1, help="The number of signs to list per clip.")] = 5,
    as_json: arguments.JsonOption = False,
    device: arguments.DeviceOption = "cpu",
    assignments: arguments.InputOverridesOption = None,
) -> None:
    """Classify the sign in each clip."""
    results: list[slr_core.Prediction | slr_core.ClipError] = []
    with terminal.show_progress() as progress:
        for result in arguments.load_recognizer(model, device, assignments).predict_each(
            clips, top
        ):
            results.append(result)
            progress.advance("Reading clips", len(results), len(clips))

    if as_json:
        terminal.print_json([_serialize_result(*pair) for pair in zip(clips, results, strict=True)])
    else:
        _print_results(dict(zip(map(str, clips), results, strict=True)))
    if any(isinstance(result, slr_core.ClipError) for result in results):
        raise Exit(1)


def _serialize_result(
    clip: Path, result: slr_core.Prediction | slr_core.ClipError
) -> dict[str, Any]:
    if isinstance(result, slr_core.ClipError):
        return {"clip": str(clip), "error": result.reason}
    fields = {key: value for key, value in asdict(result).items() if value}
    # Omit the `synonyms` key when it is empty.
    fields["signs"] = [
        {key: value for key, value in sign.items() if value != ()} for sign in fields["signs"]
    ]
    return {"clip": str(clip), **fields, "unsure": result.unsure}


def _print_results(results: dict[str, slr_core.Prediction | slr_core.ClipError]) -> None:
    """Print the predictions, then each distinct warning and error once."""
    warnings, errors = [], []
    for clip, result in results.items():
        if isinstance(result, slr_core.ClipError):
            errors.append((clip, result.reason))
            continue
        signs = ", ".join(f"{sign.words} {sign.probability:.1%}" for sign in result.signs)
        terminal.print_result(f"{clip}: {signs}")
        if result.unsure:
            terminal.print_note(f"{clip}: unsure. It may be none of the model's signs.")
        warnings += [(clip, text) for text in (result.note, result.caution) if text]
    for line in by_reason(warnings):
        terminal.print_note(line)
    for line in by_reason(errors):
        terminal.print_error(line)
