"""Reject a column mapping that is ambiguous, or that ignores a possibly relevant column."""

import re
from collections.abc import Mapping
from statistics import median

from slr_core.datasets.layouts.columns import (
    ROLE_KEYWORDS,
    TIME_ROLES,
    ColumnMapping,
    has_role_keyword,
)
from slr_core.errors import DataError, option, suggest_name

# Integer durations of at least this, in columns with no unit, are more likely frames than seconds.
# The median dictionary clip lasts under 3 seconds, and a fluent sign 5 to 10 frames.
MIN_IMPLAUSIBLE_SECONDS = 5


def check_overrides(columns: ColumnMapping, overrides: Mapping[str, str]) -> None:
    """Raise `DataError` if a column name in `overrides` is not in the header of `columns`."""
    for key, name in overrides.items():
        if name and key.partition("_")[0] not in columns.indices:
            raise DataError(
                f"{columns.sheet} has no column {name!r}. {suggest_name(name, columns.names)}"
            )


def check_time_units(columns: ColumnMapping) -> None:
    """Raise `DataError` if the time units in `columns` differ, or may be frames or seconds."""
    roles = [role for role in TIME_ROLES if role in columns.indices]
    names = {role: columns.names[columns.indices[role]] for role in roles}
    units = {columns.units.get(role, "seconds") for role in roles}
    if len(units) > 1 and ("frame" in units or len(columns.units) < len(roles)):
        raise DataError(
            f"{columns.sheet}: {' and '.join(names.values())} may have different units. Use the "
            "same unit in their names, as in start_ms and end_ms."
        )
    if roles and not columns.units and _is_implausible_in_seconds(columns, roles):
        frame_options, ms_options, second_options = (
            " ".join(option("columns", f"{role}{unit}={name}") for role, name in names.items())
            for unit in ("_frame", "_ms", "")
        )
        raise DataError(
            f"{columns.sheet}: the times are integers with no unit, so they may be frames or "
            f"seconds. If they are frames, add {frame_options}; if milliseconds, {ms_options}; if "
            f"seconds, {second_options}. If the clips are already trimmed, add "
            f"{' '.join(option('columns', f'{role}=') for role in roles)}."
        )


def check_unused_columns(columns: ColumnMapping) -> None:
    """Raise `DataError` if an unused column in `columns` has a keyword of an unassigned role."""
    for index in columns.get_unused_columns():
        name, cells = columns.names[index], columns.get_sample_cells(index)
        is_numeric = all(re.fullmatch(r"[\d.,:;\s\[\]()\u2013-]+(m?s)?", cell) for cell in cells)
        has_dates = any(re.match(r"\d{4}-\d\d-\d\d", cell) for cell in cells)
        for role in filter(columns.is_unassigned, ROLE_KEYWORDS):
            if role in TIME_ROLES and (
                has_dates or not is_numeric or "duration" in columns.indices
            ):
                continue
            if cells and has_role_keyword(role, name):
                unit_hint = f" ({role}_ms or {role}_frame for those units)" * (role in TIME_ROLES)
                raise DataError(
                    f"{columns.sheet}: the column {name} may contain the {role}. If it does, add "
                    f"{option('columns', f'{role}={name}')}{unit_hint}. If no column does, add "
                    f"{option('columns', f'{role}=')}."
                )


def _is_implausible_in_seconds(columns: ColumnMapping, roles: list[str]) -> bool:
    samples = {role: columns.get_sample_cells(columns.indices[role]) for role in roles}
    if not all(re.fullmatch(r"[0-9]+(\.0)?", cell) for cells in samples.values() for cell in cells):
        return False
    values = {role: list(map(float, cells)) for role, cells in samples.items()}
    ends = values.get("duration") or values.get("end") or []
    starts = values.get("start", []) if "end" in values else []
    if starts and len(starts) != len(ends):
        return False
    durations = [end - start for end, start in zip(ends, starts or [0] * len(ends), strict=True)]
    return bool(durations) and median(durations) >= MIN_IMPLAUSIBLE_SECONDS
