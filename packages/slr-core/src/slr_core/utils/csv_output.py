"""Writing CSV files in which users' text is never evaluated as a formula."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from slr_core.utils.atomic_write import write_file

FORMULA_PREFIX_PATTERN = re.compile(r"^(?='*[=+@-])")


def format_csv(rows: Iterable[Iterable[str | None]]) -> str:
    """Format `rows` as CSV, escaping each cell that a spreadsheet would evaluate as a formula."""
    text = io.StringIO()
    csv.writer(text).writerows(
        [FORMULA_PREFIX_PATTERN.sub("'", cell or "") for cell in row] for row in rows
    )
    return text.getvalue()


def write_csv(path: Path, rows: Iterable[Iterable[str | None]]) -> None:
    """Write `format_csv(rows)` to `path` as UTF-8 with the byte order mark that Excel needs."""
    write_file(path, format_csv(rows).encode("utf-8-sig"))
