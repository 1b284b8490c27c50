"""Read tables from delimited text files and Excel workbooks. Every cell is a string."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path

from slr_core.annotations.index_files import (
    MAX_COLUMN_COUNT,
    MAX_ROW_COUNT,
    check_count,
    read_index,
)
from slr_core.annotations.workbooks import WORKBOOK_SUFFIXES, read_workbook
from slr_core.errors import DataError
from slr_core.utils.text import casefold_name

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", *WORKBOOK_SUFFIXES)
DELIMITERS = ",;\t|"
MAX_ROWS_ABOVE_HEADER = 30
SAMPLE_ROW_COUNT = 200  # sufficient to infer the role of a column
FORMULA_ESCAPE = re.compile(r"^'(?='*[=+@-])")
FORMULA_ERROR = re.compile(r"#(N/A|REF!|NAME\?|VALUE!|DIV/0!|NUM!)")

Line = tuple[int, list[str]]
"""The line number and the cells of a non-blank line."""


@dataclass(frozen=True)
class Sheet:
    """A worksheet, or a text file parsed with one delimiter."""

    file: Path
    iter_lines: Callable[[], Iterator[Line]]
    delimiter: str = ""
    name: str = ""
    """The worksheet name. Empty for a text file."""

    def __str__(self) -> str:
        return f"{self.file}, sheet {self.name}" if self.name else str(self.file)

    @cached_property
    def sample_rows(self) -> list[list[str]]:
        """The cells of the first `SAMPLE_ROW_COUNT` lines, up to the first parse error."""
        rows = []
        try:
            for _, cells in islice(self.iter_lines(), SAMPLE_ROW_COUNT):
                rows.append(cells)
        except DataError:
            pass  # `iter_rows` raises it, if this delimiter is selected
        return rows

    @cached_property
    def header_candidates(self) -> list[list[str]]:
        """The lines that may be the header, with `normalize_column_name` applied to each cell."""
        rows = self.sample_rows[:MAX_ROWS_ABOVE_HEADER]
        return [list(map(normalize_column_name, cells)) for cells in rows]

    def find_header(self, column_names: Iterable[str]) -> int | None:
        """Return the index of the first header candidate with all the normalized `column_names`."""
        required = set(column_names)
        candidates = enumerate(self.header_candidates)
        return next((index for index, names in candidates if required <= set(names)), None)

    def iter_rows(self, header_index: int, column_indices: Mapping[str, int]) -> Iterator[Row]:
        """Yield the rows below `header_index`, with one cell per key of `column_indices`.

        Raises:
            DataError: A line cannot be parsed, or contains a spreadsheet error value.
        """
        header = self.sample_rows[header_index]
        for line_number, cells in islice(self.iter_lines(), header_index + 1, None):
            if cells == header:  # repeated by concatenating two files
                continue
            values = {
                key: _unescape_formula(cells[index]) if index < len(cells) else ""
                for key, index in column_indices.items()
            }
            row = Row(self, line_number, values)
            if self.delimiter and any(cells[len(header) :]):
                raise row.make_error(
                    f"more cells than columns. Quote any cell that contains {self.delimiter!r}."
                )
            for name, cell in row.cells.items():
                if cell.startswith("#") and FORMULA_ERROR.fullmatch(cell):
                    raise row.make_error(f"the {name} is {cell}. Fix the formula in that cell.")
            yield row


@dataclass(frozen=True)
class Row:
    """The cells of one row, by the keys that were passed to `Sheet.iter_rows`."""

    sheet: Sheet
    line_number: int
    cells: Mapping[str, str]

    def make_error(self, message: str) -> DataError:
        """Return a `DataError` with `message`, prefixed by the sheet and the line number."""
        return DataError(f"{self.sheet}, line {self.line_number}: {message}")


def read_sheets(path: Path) -> list[Sheet]:
    """Return the visible sheets of the workbook `path`, or one per delimiter for a text file.

    Raises:
        DataError: The file is too large, corrupt, or not UTF-8.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return [Sheet(path, lines.__iter__, name=name) for name, lines in read_workbook(path)]
    text = read_index(path)
    _check_dimensions(path, text)
    delimiters = [delimiter for delimiter in DELIMITERS if delimiter in text] or [","]
    return [
        Sheet(path, partial(_parse_lines, path, text, delimiter), delimiter)
        for delimiter in delimiters
    ]


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]+", "", casefold_name(name))


def _unescape_formula(cell: str) -> str:
    return FORMULA_ESCAPE.sub("", cell) if cell.startswith("'") else cell


def _check_dimensions(path: Path, text: str) -> None:
    """Raise `DataError` if the table `text` exceeds `MAX_ROW_COUNT` or `MAX_COLUMN_COUNT`."""
    check_count(path, text.count("\n"), MAX_ROW_COUNT, "rows, counting empty ones")
    for line in text.split("\n"):
        if len(line) >= MAX_COLUMN_COUNT:
            unquoted = re.sub(r'"[^"]+"', "", line)
            column_count = 1 + max(map(unquoted.count, DELIMITERS))
            check_count(path, column_count, MAX_COLUMN_COUNT, "columns")


def _parse_lines(path: Path, text: str, delimiter: str) -> Iterator[Line]:
    create_reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    lines = io.StringIO(text).readlines()
    reader, line_number = create_reader(lines), 1
    try:
        for raw_cells in reader:
            if any(cells := [cell.strip() for cell in raw_cells]):
                if delimiter in cells[-1] and "\n" in cells[-1]:
                    # Strict parsing detects an unclosed quotation mark, which consumes later rows.
                    next(create_reader(lines[line_number - 1 : reader.line_num], strict=True))
                yield line_number, cells
            line_number = reader.line_num + 1
    except csv.Error as error:
        message = f"{path}, line {line_number}: {error}. Check its quotation marks."
        raise DataError(message) from None
