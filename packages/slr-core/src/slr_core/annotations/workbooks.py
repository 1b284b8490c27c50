"""Read the cells of an Excel workbook as the text that Excel displays."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any

from slr_core.annotations.index_files import (
    CHUNK_BYTES,
    MAX_CELL_COUNT,
    MAX_INDEX_BYTES,
    MAX_ROW_COUNT,
    check_count,
    check_index_size,
    check_xml_size,
)
from slr_core.errors import DataError
from slr_core.utils.array_files import has_bounded_compression

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
# openpyxl builds an object of about a kilobyte for each element of these parts.
METADATA_PARTS = ("styles.xml", "workbook.xml", "[Content_Types].xml", ".rels")
MAX_METADATA_TAG_COUNT = 500_000


def read_workbook(path: Path) -> list[tuple[str, list[tuple[int, list[str]]]]]:
    """Return the name and the numbered non-blank rows of each visible sheet in the file `path`.

    Raises:
        DataError: The file is too large when decompressed, corrupt or password-protected.
    """
    import openpyxl  # slow to import, and most data sets have no workbook

    check_index_size(path, path.stat().st_size)
    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they concern styles and extensions, which are unused
            _check_archive(path, zipfile.ZipFile(file))
            workbook = openpyxl.load_workbook(
                file, read_only=True, data_only=True, keep_links=False
            )
            visible_sheets = (
                sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"
            )
            return list(_read_sheets(path, visible_sheets))
    except DataError, PermissionError:
        raise
    except Exception as error:  # openpyxl raises arbitrary types for a corrupt workbook
        raise DataError(
            f"{path} is corrupt, password-protected, or not a workbook "
            f"({type(error).__name__}). Save it again as .xlsx or as CSV UTF-8."
        ) from error


def _check_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """Raise `DataError` if `archive` exceeds a size limit, or has a DOCTYPE.

    An unsupported compression method is also an error. `path` is used in the messages.
    """
    check_index_size(path, sum(part.file_size for part in archive.infolist()))
    if not has_bounded_compression(archive):
        raise DataError(f"{path} uses unsupported compression. Save it again as .xlsx.")
    parts = [name for name in archive.namelist() if name.lower().endswith((".xml", ".rels"))]
    for name in parts:
        if b"<!DOCTYPE" in archive.open(name).read(CHUNK_BYTES).replace(b"\0", b""):
            raise DataError(
                f"{path} has a DOCTYPE in {name}, whose entities are not safe to expand. "
                "Save it again as .xlsx."
            )
    check_xml_size(path, map(archive.open, parts))
    metadata_parts = (name for name in parts if name.endswith(METADATA_PARTS))
    check_xml_size(path, map(archive.open, metadata_parts), MAX_METADATA_TAG_COUNT)


def _read_sheets(
    path: Path, sheets: Iterable[Any]
) -> Iterator[tuple[str, list[tuple[int, list[str]]]]]:
    """Yield the title and non-blank rows of each of `sheets`, enforcing total size limits.

    openpyxl generates the rows and cells that a file omits, and many cells can refer to one long
    shared string, so the size of the XML bounds neither.
    """
    cell_count = character_count = 0
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs write incorrect dimensions, which would drop rows
        lines = []
        for row_number, row in enumerate(sheet.iter_rows(), 1):
            cell_count += max(1, len(row))
            check_count(path, row_number, MAX_ROW_COUNT, "rows, counting empty ones")
            check_count(path, cell_count, MAX_CELL_COUNT, "cells, counting empty ones")
            if not row:
                continue
            character_count += sum(len(cell.value) for cell in row if isinstance(cell.value, str))
            check_count(path, character_count, MAX_INDEX_BYTES, "characters")
            if any(cells := list(map(_format_cell, row))):
                lines.append((row_number, cells))
        yield sheet.title, lines


def _format_cell(cell: Any) -> str:
    """Return `cell` as text, restoring values such as 007, TRUE and 1:03 from its format."""
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float() if value % 1 == 0:
            is_zero_padded = re.fullmatch("0+", cell.number_format)
            return str(int(value)).zfill(len(cell.number_format) if is_zero_padded else 0)
        case time():
            return _format_duration(
                datetime.combine(datetime.min, value) - datetime.min, cell.number_format
            )
        case timedelta():
            return _format_duration(value, cell.number_format)
    return str(value).strip()


def _format_duration(duration: timedelta, number_format: str) -> str:
    minutes, seconds = divmod(duration.total_seconds(), 60)
    hours_and_minutes = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
    if "s" not in number_format.lower() and not seconds:
        return hours_and_minutes  # Excel parses 1:03 as h:mm, but the user means m:ss
    return f"{hours_and_minutes}:{seconds:06.3f}"
