"""Read the tables of a data set directory once, for all layouts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from slr_core.annotations.tables import TABLE_SUFFIXES, Sheet, read_sheets
from slr_core.datasets.directory import Folder
from slr_core.errors import DataError


@dataclass(frozen=True)
class TableFile:
    """A file that may be a table, with its sheets or the error from reading them."""

    path: Path
    sheets: Sequence[Sheet] = ()
    error: DataError | None = None


def get_tables(directory: Folder) -> list[TableFile]:
    """Return the table that the user specified, or else the top-level tables of `directory`."""
    return directory.read_once(_read_tables)


def get_sheets(directory: Folder) -> list[Sheet]:
    """Return the sheets of all tables from `get_tables(directory)`."""
    return [sheet for table in get_tables(directory) for sheet in table.sheets]


def read_table_file(path: Path) -> TableFile:
    """Read the table at `path`. A `DataError` is stored in the result instead of raised."""
    try:
        return TableFile(path, read_sheets(path))
    except DataError as error:
        return TableFile(path, error=error)


def _read_tables(directory: Folder) -> list[TableFile]:
    return [read_table_file(path) for path in directory.indexes(*TABLE_SUFFIXES)]
