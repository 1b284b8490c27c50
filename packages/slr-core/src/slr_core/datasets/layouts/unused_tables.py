"""Check that no file which lists clips is ignored in favour of labels from another source."""

import re
from collections.abc import Container, Sequence
from pathlib import Path

from slr_core.annotations.tables import TABLE_SUFFIXES, Sheet, normalize_column_name
from slr_core.annotations.workbooks import WORKBOOK_SUFFIXES
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.columns import COLUMN_NAMES, has_path_column
from slr_core.datasets.layouts.table_files import TableFile, get_tables, read_table_file
from slr_core.errors import DataError, option, suggest_name
from slr_core.progress import first_few

UNSUPPORTED_TEXT_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".lst", ".list")
UNSUPPORTED_WORKBOOK_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
SAMPLE_BYTES = 2**16
SUFFICIENT_MATCH_COUNT = 10  # a file that mentions this many clips is an index, whatever its size
MIN_COORDINATE_COLUMNS = 20
COORDINATE_COLUMN = re.compile(r"(?:.*[_. -])?[xyz](?:[_. -]?\d+)?|\d+[xyz]", re.IGNORECASE)


def check_unused_tables(directory: Folder, manifest_sheets: Sequence[Sheet]) -> list[str]:
    """Check that no file in `directory` lists clips, other than those of `manifest_sheets`.

    Args:
        directory: The data set.
        manifest_sheets: The sheets that are read as its manifest. May be empty.

    Returns:
        The result of `describe_unused_files` if there is a manifest, otherwise an empty list.

    Raises:
        DataError: Another file lists clips, or was intended to. The message says what it lacks.
    """
    used_paths = {sheet.file for sheet in manifest_sheets}
    unused = [table for table in get_tables(directory) if table.path not in used_paths]
    unsupported = directory.indexes(*UNSUPPORTED_TEXT_SUFFIXES, *UNSUPPORTED_WORKBOOK_SUFFIXES)
    unused += [TableFile(path) for path in unsupported if not directory.is_clip(path)]
    if manifest_sheets:
        for table in unused:
            if _is_clip_list(table, directory):
                raise DataError(
                    f"{directory.root} has {manifest_sheets[0].file.name} and {table.path.name}, "
                    "which both list clips. Specify one of these files instead of the directory."
                )
        return describe_unused_files(directory, used_paths)

    source = directory.source
    is_requested = source.columns or source.layout == "manifest" or source.path.is_file()
    clip_lists = [table for table in unused if _is_clip_list(table, directory)]
    for table in clip_lists or unused:
        if clip_lists or is_requested or table.path.suffix.lower() in UNSUPPORTED_WORKBOOK_SUFFIXES:
            raise _make_table_error(table, directory)
        if not directory.files and any(map(_has_keypoint_columns, table.sheets)):
            raise _make_table_error(table, directory)
    top_level_paths = {table.path for table in unused}
    for path in directory.other_files if source.path.is_dir() else ():
        if path.suffix.lower() in TABLE_SUFFIXES and path not in top_level_paths:
            is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
            if _is_clip_list(read_table_file(path) if is_workbook else TableFile(path), directory):
                raise DataError(
                    f"{path} lists clips, but only the top-level tables of {directory.root} are "
                    "read. Specify that table or its directory, or move it to the top level."
                    f"{_format_layout_hint(directory)}"
                )
    if source.columns:
        raise DataError(f"{directory.root} has no table. Omit {option('columns')}.")
    return []


def describe_unused_files(directory: Folder, used_paths: Container[Path] = ()) -> list[str]:
    """Return a note listing top-level tables and ELAN files of `directory` not in `used_paths`."""
    paths = directory.indexes(*(suffix for suffix in TABLE_SUFFIXES if suffix != ".txt"), ".eaf")
    names = [path.name for path in paths if path not in used_paths]
    return [f"Did not read {first_few(names)} as a list of clips."] if names else []


def _is_clip_list(table: TableFile, directory: Folder) -> bool:
    """Return whether `table` has a path column, or its first rows name clips in `directory`."""
    suffix = table.path.suffix.lower()
    if suffix != ".txt" and any(map(has_path_column, table.sheets)):
        return True
    if suffix in WORKBOOK_SUFFIXES:
        if table.error:
            return True  # an unreadable workbook cannot be ruled out
        rows = [cells for sheet in table.sheets for cells in sheet.sample_rows]
    else:
        with table.path.open("rb") as file:
            # ASCII names survive any encoding, once the null bytes of UTF-16 are removed.
            text = file.read(SAMPLE_BYTES).replace(b"\0", b"").decode(errors="ignore")
        rows = [
            [*re.split(r'[,;\t|"]', line), line.split()[0]]
            for line in text.splitlines()
            if line.strip()
        ]
        if (
            table.error
            and rows
            and {*map(normalize_column_name, rows[0])} & {*COLUMN_NAMES["path"]}
        ):
            return True
    cells = {cell.strip() for cells in rows for cell in cells}
    # A row number may match a clip by coincidence, so most numbers must match.
    clips = {cell: directory.named_by(cell) for cell in cells}
    name_matches = {path for cell in cells if not cell.isdigit() for path in clips[cell]}
    number_matches = {clips[cell][0] for cell in cells if cell.isdigit() and len(clips[cell]) == 1}
    min_count = max(min(2, len(directory.files)), 1, min(len(directory.files), len(rows)) / 2)
    return (
        len(name_matches) >= min(SUFFICIENT_MATCH_COUNT, min_count)
        or len(number_matches) >= min_count
    )


def _has_keypoint_columns(sheet: Sheet) -> bool:
    header = sheet.sample_rows[0] if sheet.sample_rows else []
    return sum(1 for name in header if COORDINATE_COLUMN.fullmatch(name)) >= MIN_COORDINATE_COLUMNS


def _make_table_error(table: TableFile, directory: Folder) -> DataError:
    reason = table.error or _diagnose_table(table, directory)
    return DataError(f"{reason}{_format_layout_hint(directory)}")


def _diagnose_table(table: TableFile, directory: Folder) -> str:
    """Return an error message that says why `table` is not a manifest, and how to correct it."""
    path = table.path
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return (
            f"{path} may list the clips, but slr reads only CSV and .xlsx tables. "
            "Save the list in one of those formats, with the columns path and label."
        )
    if any(map(_has_keypoint_columns, table.sheets)):
        return (
            f"{path} has keypoints in its cells, like SPOTER's tables, which slr does not read. "
            "Use the videos, or save one keypoint file per clip."
        )
    rows = [cells for sheet in table.sheets for cells in sheet.sample_rows[:3]]
    if not rows:
        return f"{path} is empty. List the clips in it, with the columns path and label."
    header = max(rows, key=lambda cells: sum(map(bool, cells)))
    column_names = set(map(normalize_column_name, header))
    first_values = [value for cell in rows[0] for value in (cell, *cell.split()[:1])]
    if not column_names & {*COLUMN_NAMES["path"]} and any(map(directory.named_by, first_values)):
        return (
            f"{path} lists clips, but has no header. Add a first line with the column names, "
            "such as path,label, and separate the columns with commas or tabs."
        )
    overrides = directory.source.columns
    for name in overrides.values():
        if name and normalize_column_name(name) not in column_names:
            return f"{path} has no column {name!r}. {suggest_name(name, header)}"
    role = "path" if "label" in overrides or column_names & {*COLUMN_NAMES["label"]} else "label"
    return (
        f"{path} has no {role} column among {first_few(header, 10)}. Rename one to "
        f"{role!r}, or specify it with {option('columns', f'{role}=TITLE')}."
    )


def _format_layout_hint(directory: Folder) -> str:
    if not (directory.source.path.is_dir() and directory.files):
        return ""
    return f" To use the directory names as labels instead, add {option('layout', 'folders')}."
