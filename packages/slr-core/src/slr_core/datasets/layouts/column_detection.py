"""Infer the role of each column of a manifest from its name, its cells and the user's overrides."""

import re
from collections.abc import Mapping
from typing import Literal

from slr_core.annotations.tables import Sheet, normalize_column_name
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.column_checks import (
    check_overrides,
    check_time_units,
    check_unused_columns,
)
from slr_core.datasets.layouts.columns import (
    COLUMN_NAMES,
    SPLIT_FLAGS,
    TIME_ROLES,
    ColumnMapping,
    TimeUnit,
    has_role_keyword,
)
from slr_core.errors import DataError, OptionError, option, suggest_name
from slr_core.media.clip import SPLIT_ALIASES
from slr_core.utils.text import casefold_name

UNIT_PATTERNS: dict[TimeUnit, str] = {
    "seconds": "(?:s|secs?|seconds?|ssmsec|(?:hh)?mmss(?:ms)?|time|timestamp|t)",
    "frame": "(?:frames?(?:index|idx|number|num|no|id)?)",
    "ms": "(?:ms|msecs?|millis|milliseconds?)",
}
UNIT_PREFERENCE = ("seconds", "ms", "", "frame")  # "" is an unspecified unit
OVERRIDABLE_ROLES = (
    *("path", "label", "signer", "split", "fps", "terms"),
    *(role + unit for role in TIME_ROLES for unit in ("", "_ms", "_frame")),
)


def detect_columns(
    sheet: Sheet, overrides: Mapping[str, str], directory: Folder
) -> ColumnMapping | None:
    """Return the mapping for the first header in `sheet` with path and label columns, or None.

    Args:
        sheet: The table.
        overrides: The user's column names by role. An empty name disables the role.
        directory: The data set, whose clips identify a path column with an unrecognized name.

    Raises:
        OptionError: `overrides` has an unknown role.
        DataError: A column in `overrides` is missing, or a possibly relevant column is ambiguous.
    """
    for role in overrides:
        if role not in OVERRIDABLE_ROLES:
            raise OptionError(
                f"Unknown column role {role!r}. {suggest_name(role, OVERRIDABLE_ROLES)}"
            )
    candidates = [
        _assign_by_name(sheet, index, overrides) for index in range(len(sheet.header_candidates))
    ]
    labelled = [candidate for candidate in candidates if "label" in candidate.indices]
    columns = next((candidate for candidate in labelled if "path" in candidate.indices), None)
    if not columns and "path" not in overrides:
        columns = next(
            (candidate for candidate in labelled if _assign_path_column(candidate, directory)), None
        )
    if columns:
        check_overrides(columns, overrides)
        _assign_split_column(columns)
        _unassign_unpaired_offset(columns)
        check_time_units(columns)
        check_unused_columns(columns)
    return columns


def _assign_by_name(sheet: Sheet, header_index: int, overrides: Mapping[str, str]) -> ColumnMapping:
    columns = ColumnMapping(sheet, header_index)
    for key, name in overrides.items():
        role, _, unit = key.partition("_")
        columns.explicit_roles.add(role)
        if name and (normalized_name := normalize_column_name(name)) in columns.normalized_names:
            columns.indices[role] = (
                columns.names.index(name)
                if name in columns.names
                else columns.normalized_names.index(normalized_name)
            )
            if role in TIME_ROLES:
                default_unit = _parse_time_unit(role, normalized_name) or "seconds"
                columns.units[role] = "ms" if unit == "ms" else "frame" if unit else default_unit
    for role, known_names in COLUMN_NAMES.items():
        unused = columns.get_unused_columns()
        matches = {index: name for index, name in unused.items() if name in known_names}
        if matches and columns.is_unassigned(role):
            columns.indices[role] = min(
                matches, key=lambda index: known_names.index(matches[index])
            )
    if "label" in columns.indices:
        _assign_time_columns(columns)
    return columns


def _parse_time_unit(role: str, column_name: str) -> TimeUnit | Literal[""] | None:
    """Return the unit in a normalized `column_name` such as "begintimemsec".

    Return "" if the name has no unit, and None if it does not match the time `role`.
    """
    stem = f"(?:sign|gloss|clip|segment|annotation)?(?:{TIME_ROLES[role]})"
    for unit, unit_pattern in UNIT_PATTERNS.items():
        pattern = f"{unit_pattern}{stem}|(?:time)?{stem}(?:time|timestamp)?(?:in)?{unit_pattern}"
        if re.fullmatch(pattern, column_name):
            return unit
    return "" if re.fullmatch(stem, column_name) else None


def _assign_time_columns(columns: ColumnMapping) -> None:
    """Assign the start, end and duration roles in `columns`, in `UNIT_PREFERENCE` order."""
    for role in filter(columns.is_unassigned, TIME_ROLES):
        if role == "duration" and (
            "start" not in columns.indices or not columns.is_unassigned("end")
        ):
            return
        units = {
            index: unit
            for index, name in columns.get_unused_columns().items()
            if (unit := _parse_time_unit(role, name)) is not None
        }
        if units:
            best_index = min(units, key=lambda index: UNIT_PREFERENCE.index(units[index]))
            columns.indices[role] = best_index
            if best_unit := units[best_index]:
                columns.units[role] = best_unit


def _assign_path_column(columns: ColumnMapping, directory: Folder) -> bool:
    """Assign "path" in `columns` to the column that matches the most clips in `directory`.

    Return False if no column has a match for at least half of its distinct sample cells.
    """
    leading_rows = columns.sheet.sample_rows[: columns.header_index + 1]
    leading_cells = (cell for cells in leading_rows for cell in cells)
    if any(directory.named_by(cell) for cell in leading_cells if "." in cell or "/" in cell):
        return False  # not a header, but a data row whose label is "word" or "class"
    match_counts = {}
    for index in columns.get_unused_columns():
        cells = set(columns.get_sample_cells(index))
        # Row numbers or label indices would match clips named 1.mp4, 2.mp4 and so on.
        if "".join(cells).isdigit() and not has_role_keyword("path", columns.names[index]):
            continue
        match_count = sum(1 for cell in cells if directory.named_by(cell))
        if match_count and 2 * match_count >= len(cells):
            match_counts[index] = match_count
    max_count = max(match_counts.values(), default=0)
    best_indices = [index for index, count in match_counts.items() if count == max_count]
    if len(best_indices) > 1:
        first, second = (columns.names[index] for index in best_indices[:2])
        raise DataError(
            f"{columns.sheet}: both {first} and {second} could be the path column. "
            f"Specify one, as in {option('columns', f'path={first}')}."
        )
    if best_indices:
        columns.indices["path"] = best_indices[0]
    return bool(best_indices)


def _assign_split_column(columns: ColumnMapping) -> None:
    """Assign "split" in `columns` to a column of split names, or else of `SPLIT_FLAGS` values."""
    if not columns.is_unassigned("split"):
        return
    unused = columns.get_unused_columns()
    candidates = [index for index, name in unused.items() if name in SPLIT_FLAGS]
    for index in unused:
        cells = columns.get_sample_cells(index)
        if cells and all(casefold_name(cell) in SPLIT_ALIASES for cell in cells):
            candidates = [index]
    keyword_count = sum(has_role_keyword("split", columns.names[index]) for index in unused)
    if len(candidates) == 1 and (unused[candidates[0]] not in SPLIT_FLAGS or keyword_count <= 1):
        columns.indices["split"] = candidates[0]


def _unassign_unpaired_offset(columns: ColumnMapping) -> None:
    """Unassign "end" in `columns` if it is an inferred "offset" and the only time column."""
    if (
        columns.indices.keys() & TIME_ROLES.keys() == {"end"}
        and "offset" in columns.get_normalized_name("end")
        and "end" not in columns.explicit_roles
    ):
        del columns.indices["end"]
