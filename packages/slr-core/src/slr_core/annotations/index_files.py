"""Read index files, which list clips, and enforce their size limits."""

from collections.abc import Iterable
from pathlib import Path
from typing import IO

from slr_core.errors import DataError

MAX_INDEX_BYTES = 256 * 2**20
# The cost of parsing depends on the number of cells or elements, which file size bounds poorly.
MAX_ROW_COUNT, MAX_COLUMN_COUNT = 1_048_576, 16_384  # the limits of an Excel worksheet
MAX_CELL_COUNT = 10_000_000
MAX_XML_TAG_COUNT = 10_000_000
CHUNK_BYTES = 2**20


def read_index(path: Path) -> str:
    """Return the text of the index file at `path`.

    Raises:
        DataError: The file is empty, too large, or not UTF-8.
    """
    check_index_size(path, path.stat().st_size)
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it again as UTF-8 (CSV UTF-8).") from None
    check_count(path, max(map(text.count, ",;\t|\n")), MAX_CELL_COUNT, "values")
    return text


def check_index_size(path: Path, size: int) -> None:
    """Raise `DataError` if an index of `size` bytes is empty or exceeds `MAX_INDEX_BYTES`."""
    if not size:
        raise DataError(f"{path} is empty. Copy or save it again.")
    if size > MAX_INDEX_BYTES:
        raise DataError(f"{path} is over the limit of 256 MB for an index. List fewer clips in it.")


def check_count(path: Path, count: int, max_count: int, unit: str) -> None:
    """Raise `DataError` if the index at `path` has more than `max_count` of `unit`."""
    if count > max_count:
        raise DataError(
            f"{path} is over the limit of {max_count:,} {unit}. Delete what is unused or empty, "
            "or split it into several files."
        )


def check_xml_size(
    path: Path, streams: Iterable[IO[bytes]], max_tag_count: int = MAX_XML_TAG_COUNT
) -> None:
    """Raise `DataError` if the XML `streams` of `path` have more than `max_tag_count` tags."""
    tag_count = 0
    for stream in streams:
        while chunk := stream.read(CHUNK_BYTES):
            tag_count += chunk.count(b"<")
            check_count(path, tag_count, max_tag_count, "XML tags")
