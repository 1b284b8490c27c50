"""AUTSL (Sincan and Keles, 2020): one file of `sample,class` lines per split."""

import re
from pathlib import Path

from slr_core.annotations.tables import Sheet, read_sheets
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.table_files import get_tables
from slr_core.datasets.layouts.tables import infer_split
from slr_core.errors import DataError
from slr_core.media.clip import Clip

TERMS = "AUTSL (Sincan and Keles, 2020): see the data set's own licence."
SAMPLE_ID = re.compile(r"signer(\d+)_sample\d+")
CLASS_LIST_COLUMNS = ("classid", "tr")


def read_autsl(directory: Folder) -> Dataset | None:
    """Return the AUTSL data set in `directory`, or None if it has no AUTSL label file."""
    matches = (next(filter(_is_label_sheet, table.sheets), None) for table in get_tables(directory))
    sheets = [sheet for sheet in matches if sheet]
    if not sheets:
        return None
    labels = _read_class_names(sheets[0].file.parent)
    clips = []
    for sheet in sheets:
        split, is_data_row = infer_split(sheet.file.stem), False
        for line_number, cells in sheet.iter_lines():
            if not (is_data_row := is_data_row or "_sample" in cells[0]):
                continue  # a title or a header
            sample_id, class_id, *extra_cells = *cells, ""
            match = SAMPLE_ID.fullmatch(sample_id)
            if not match or not class_id.isdecimal() or any(extra_cells):
                raise DataError(
                    f"{sheet}, line {line_number}: invalid row. Use the format signer0_sample1,41."
                )
            video = directory.locate(f"{sample_id}_color")  # never the matching depth video
            path = video if video.exists() else directory.locate(sample_id)
            clips.append(Clip(sample_id, path, labels.get(class_id, class_id), match[1], split))
    return Dataset(tuple(clips), terms=TERMS, public_name="AUTSL")


def _is_label_sheet(sheet: Sheet) -> bool:
    return any(
        SAMPLE_ID.fullmatch(cells[0]) and "".join(cells[1:]).isdecimal() and not any(cells[2:])
        for cells in sheet.sample_rows
    )


def _read_class_names(directory: Path) -> dict[str, str]:
    """Return the unique Turkish name of each class ID, from `SignList*.csv` in `directory`."""
    class_names: dict[str, str] = {}
    for path in directory.glob("SignList*.csv"):
        for sheet in read_sheets(path):
            if (header_index := sheet.find_header(CLASS_LIST_COLUMNS)) is not None:
                header = sheet.header_candidates[header_index]
                column_indices = {name: header.index(name) for name in CLASS_LIST_COLUMNS}
                rows = sheet.iter_rows(header_index, column_indices)
                class_names |= {row.cells["classid"]: row.cells["tr"] for row in rows}
    return class_names
