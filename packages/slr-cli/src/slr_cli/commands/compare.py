from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import quantity

COLUMN_NAMES = ("model", "top-1", "95% interval", "top-5", "parameters", "MB", "ms a clip")


@arguments.add_data_source_options
def compare_models(
    models: Annotated[
        list[str],
        Argument(metavar="MODEL", help="Models, or output directories of `slr crossvalidate`."),
    ],
    *,
    data: Annotated[list[Path], Option(help="The clips: once for all, or once for each model.")],
    split: Literal["test", "val"] = "test",
    as_json: arguments.JsonOption = False,
    device: arguments.DeviceOption = "auto",
    source: arguments.SourceFactory,
) -> None:
    """Evaluate models on the same clips, and test whether their top-1 differs significantly."""
    with terminal.show_progress() as progress:
        result = slr_core.compare(
            models, [*map(source, data)], split=split, device=device, progress=progress
        )
    if as_json:
        terminal.print_json(result.to_json())
        return

    terminal.print_table(COLUMN_NAMES, map(_format_row, result.models))
    terminal.print_result("")
    for difference in result.differences:
        terminal.print_result(_describe_difference(difference))
    terminal.print_result("")
    clip_count = len(result.models[0].scores.outcomes)
    excluded_count = result.left_out
    exclusion_note = f" Excluded {excluded_count:,} that some cannot use." if excluded_count else ""
    terminal.print_result(
        f"On {quantity(clip_count, f'{split} clip')} common to all models.{exclusion_note}"
    )
    for model in result.models:
        terminal.print_result(f"{model.name}: {' '.join(model.scores.caveats()[1:])}")
    terminal.print_note(
        "The test accounts for the sampling of clips, not of seeds or signers. "
        "The times exclude reading and tracking."
    )


def _format_row(model: slr_core.Candidate) -> tuple[str, ...]:
    return (
        model.name,
        f"{model.scores.top(1):.1%}",
        "{:.1%} to {:.1%}".format(*model.scores.interval(1)),
        f"{model.scores.top(5):.1%}",
        f"{model.parameters:,}",
        f"{model.megabytes:.1f}",
        f"{model.milliseconds:.1f}",
    )


def _describe_difference(difference: slr_core.Difference) -> str:
    better, worse = (
        (difference.first, difference.second)
        if difference.top1 >= 0
        else (difference.second, difference.first)
    )
    min_count, max_count = sorted((difference.only_first, difference.only_second))
    if not max_count:
        return f"{better} and {worse} are correct on the same clips."
    if max_count == min_count:
        return f"{better} and {worse} are tied. Clips that each alone gets right: {max_count}."
    p_value = "p < 0.001" if difference.p_value < 0.001 else f"p = {difference.p_value:.3f}"
    return (
        f"{better} leads {worse} by {100 * abs(difference.top1):.1f} points, which "
        f"{'is more than' if difference.significant else 'may be'} chance ({p_value}). "
        f"Clips that it alone gets right: {max_count}, against {min_count}."
    )
