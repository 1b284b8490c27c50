"""Parse and validate the time and split cells of a table row."""

import re
from collections.abc import Iterable
from pathlib import Path

from slr_core.annotations.tables import Row
from slr_core.datasets.layouts.columns import SPLIT_FLAGS, TIME_ROLES, ColumnMapping
from slr_core.errors import option
from slr_core.media.clip import SPLIT_ALIASES, SplitName
from slr_core.media.video import is_video
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

NUMBER_PATTERN = r"(\d{0,9}[.,]?\d{1,20}(?:[eE][+-]?\d\d?)?)"
# Each pattern has three groups: hours, minutes and a number.
VALUE_PATTERNS = {
    "seconds": re.compile(r"(?:(?:(\d{1,3}):)?(\d{1,3}):)?" + NUMBER_PATTERN + r"\s*s?"),
    "ms": re.compile("()()" + NUMBER_PATTERN + r"\s*(?:ms)?"),
    "frame": re.compile(r"()()(\d{1,9})(?:[.,]0+)?"),
    "rate": re.compile("()()" + NUMBER_PATTERN),
}
FORMAT_DESCRIPTIONS = {
    "seconds": "seconds, such as 61.5 or 1:01.5",
    "ms": "milliseconds, such as 61500",
    "frame": "a frame index, such as 1537",
    "rate": "frames per second, such as 29.97",
}
BOOLEAN_VALUES = {
    **dict.fromkeys(("true", "yes", "y", "1"), True),
    **dict.fromkeys(("false", "no", "n", "0"), False),
}


def parse_split(row: Row, columns: ColumnMapping) -> SplitName | None:
    """Return the split of `row`, from a split name or from a boolean column such as "train".

    Raises:
        DataError: The cell is neither a split name nor a valid boolean.
    """
    if not (text := casefold_name(row.cells.get("split", ""))):
        return None
    if text in BOOLEAN_VALUES and (splits := SPLIT_FLAGS.get(columns.get_normalized_name("split"))):
        text = splits[0] if BOOLEAN_VALUES[text] else splits[1]
    if text not in SPLIT_ALIASES:
        raise row.make_error(
            f"the split is {row.cells['split']!r}. Write train, val or test. If the table has "
            f"no splits, add {option('columns', 'split=')}."
        )
    return SPLIT_ALIASES[text]


def parse_time_range(row: Row, columns: ColumnMapping) -> tuple[float | None, float | None, bool]:
    """Return the start and end of `row`, and whether they are in frames instead of seconds.

    Raises:
        DataError: A cell is not a time, only one bound is filled in, or the range is empty.
    """
    has_start, has_end = _get_filled_bounds(row)
    if has_end and not has_start and "start" in row.cells:
        raise row.make_error(
            "the start is empty, but the end or duration is not. Fill it in, with 0 for the "
            "beginning of the file, or leave all of the row's times empty to use the whole file."
        )
    if has_start and not has_end and row.cells.keys() & {"end", "duration"}:
        raise row.make_error(
            "the end is empty, but the start is not. Fill it in, or leave all of the row's times "
            "empty to use the whole file. An end beyond the file's duration means its "
            "last frame."
        )
    start, end, duration = (
        _parse_number(row, role, columns.units.get(role, "seconds"))
        for role in ("start", "end", "duration")
    )
    if end is None and duration is not None:
        end = round((start or 0) + duration, 6)
    if end is not None and end <= (start or 0):
        raise row.make_error("the end is not after the start. Correct one of them.")
    if "frame" not in columns.units.values() or not (start or end):
        return start, end, False
    if fps := _parse_number(row, "fps", "rate"):
        return start and start / fps, end and end / fps, False
    return start, end, True


def check_shared_files(rows: Iterable[Row]) -> None:
    """Check that `rows` which list one file with different ranges each have a start and end.

    Raises:
        DataError: A row lacks a bound, so its clip would include the signs of other rows.
    """
    for file_rows in group_by(rows, lambda row: row.cells["path"]).values():
        if len({tuple(map(row.cells.get, TIME_ROLES)) for row in file_rows}) == 1:
            continue
        for row in file_rows:
            bounds = zip(("start", "end"), _get_filled_bounds(row), strict=True)
            if missing_bounds := [bound for bound, is_filled in bounds if not is_filled]:
                raise row.make_error(
                    f"it has no {' or '.join(missing_bounds)}, but other rows cut clips from "
                    f"{row.cells['path']}, which this clip would include. Give each of that "
                    "file's rows a start and an end."
                )


def check_frame_indices(row: Row, path: Path) -> None:
    """Raise `DataError` if `row` has video frame indices but `path` is a keypoint file.

    A keypoint file may contain only a subset of the video's frames.
    """
    listed_path = Path(row.cells["path"].replace("\\", "/"))
    if is_video(path) or listed_path.suffix.lower() == path.suffix.lower() or not path.exists():
        return
    same_stem_files = (file for file in path.parent.iterdir() if file.stem == path.stem)
    if is_video(listed_path) or any(map(is_video, same_stem_files)):
        raise row.make_error(
            f"its frame indices may refer to a video, but {path.name} would be read, whose frame "
            "rate may differ. List the file that they refer to, with its suffix, or add a "
            "column fps."
        )


def _get_filled_bounds(row: Row) -> tuple[bool, bool]:
    """Return whether `row` has a start, and whether it has an end or a duration."""
    return bool(row.cells.get("start")), bool(row.cells.get("end") or row.cells.get("duration"))


def _parse_number(row: Row, role: str, unit: str) -> float | None:
    """Parse the `role` cell of `row`, converting milliseconds and h:mm:ss to seconds."""
    text = row.cells.get(role)
    if not text or (role, unit, text) == ("end", "frame", "-1"):  # -1 means the last frame
        return None
    match = VALUE_PATTERNS[unit].fullmatch(text)
    # Unless the delimiter is a semicolon, the comma in 1,234 may be a thousands separator.
    thousands_pattern = (
        r"[1-9]\d{0,2}[.,]\d{3}" if unit in ("ms", "frame") else r"[1-9]\d{0,2},\d{3}"
    )
    is_ambiguous = re.fullmatch(thousands_pattern, text) and (
        row.sheet.delimiter != ";" or unit != "seconds"
    )
    if not match or is_ambiguous:
        raise row.make_error(f"the {role} is {text!r}. Write {FORMAT_DESCRIPTIONS[unit]}.")
    hours, minutes, number = (float((part or "0").replace(",", ".")) for part in match.groups())
    return number / 1000 if unit == "ms" else hours * 3600 + minutes * 60 + number
