"""Format annotations as a CSV table."""

from collections.abc import Iterable, Sequence

from slr_core.annotations.annotation import Annotation, replace_control_characters
from slr_core.utils.csv_output import format_csv


def format_table(annotations: Iterable[Annotation], detail_names: Sequence[str]) -> str:
    """Return `annotations` as CSV rows, with an extra column for each of `detail_names`."""
    rows: list[list[str | None]] = [["recording", "start", "end", "label", *detail_names]]
    rows += (
        [
            annotation.recording,
            f"{annotation.start:.3f}",
            f"{annotation.end:.3f}",
            replace_control_characters(annotation.label),
            *(annotation.details[name] for name in detail_names),
        ]
        for annotation in annotations
    )
    return format_csv(rows)
