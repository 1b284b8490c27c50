"""Convert the rows of tables to clips, for both manifests and published data sets."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from slr_core.annotations.tables import Row, Sheet
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.cells import check_frame_indices, parse_split, parse_time_range
from slr_core.datasets.layouts.column_detection import detect_columns
from slr_core.datasets.layouts.columns import ColumnMapping
from slr_core.errors import DataError
from slr_core.media.clip import SPLIT_ALIASES, Clip, SplitName
from slr_core.utils.text import casefold_name


def infer_split(name: str) -> SplitName | None:
    """Return the split in a file or sheet `name` such as `validation_labels`, or None."""
    words = re.findall(r"[a-z]+", casefold_name(name))
    return next((SPLIT_ALIASES[word] for word in words if word in SPLIT_ALIASES), None)


def find_clip_tables(
    sheets: Iterable[Sheet], overrides: Mapping[str, str], directory: Folder
) -> list[ColumnMapping]:
    """Return the column mapping of each of `sheets` that has paths and labels.

    For a text file, only the first delimiter that yields a mapping is used.
    """
    tables: dict[str, ColumnMapping] = {}
    for sheet in sheets:
        if str(sheet) not in tables and (columns := detect_columns(sheet, overrides, directory)):
            tables[str(sheet)] = columns
    return list(tables.values())


def iter_clip_rows(
    tables: list[ColumnMapping], directory: Folder
) -> Iterator[tuple[Row, ColumnMapping, SplitName | None]]:
    """Yield `(row, mapping, split)` for each row of `tables`. With one table, the split is None.

    Raises:
        DataError: There are several tables and one is not named after a split, a row has no path
            or label, or there are no rows.
    """
    sheets = [columns.sheet for columns in tables]
    splits = [infer_split(sheet.name) or infer_split(sheet.file.stem) for sheet in sheets]
    if len(tables) > 1 and None in splits:
        if len(file_names := {sheet.file.name: None for sheet in sheets}) == 1:
            raise DataError(
                f"{sheets[0].file} lists clips in the sheets {sheets[0].name} and "
                f"{sheets[1].name}. Merge them, hide one, or rename them to train, val and test."
            )
        raise DataError(
            f"{directory.root} has {' and '.join(file_names)}. Specify one of these files instead "
            "of the directory."
        )
    is_empty = True
    for columns, split in zip(tables, splits, strict=True):
        for row in columns.sheet.iter_rows(columns.header_index, columns.indices):
            for role in ("path", "label"):
                if not row.cells[role] or "\0" in row.cells[role]:
                    raise row.make_error(
                        f"the {role} is empty or not text. Fill it in, or delete the row."
                    )
            is_empty = False
            yield row, columns, split if len(tables) > 1 else None
    if is_empty:
        raise DataError(f"{sheets[0]} has no rows below its header. Add one row per clip.")


def build_clip(
    row: Row, columns: ColumnMapping, default_split: SplitName | None, name: str, path: Path
) -> Clip:
    """Return the clip of `row`. Its ID is `name`, plus the start time if it has a time range."""
    start, end, in_frames = parse_time_range(row, columns)
    if in_frames:
        check_frame_indices(row, path)
    return Clip(
        f"{name}@{start or 0:g}" if start or end else name,
        path,
        row.cells["label"],
        row.cells.get("signer") or None,
        parse_split(row, columns) or default_split,
        start,
        end,
        in_frames=in_frames,
        source_digest=row.cells.get("source digest") or None,
    )
