"""Published data sets whose index is a table: ASL Citizen, INCLUDE and asl-signs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from slr_core.annotations.file_names import strip_suffix
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.table_files import get_sheets
from slr_core.datasets.layouts.tables import build_clip, find_clip_tables, iter_clip_rows
from slr_core.utils.text import normalize_name

Cells = Mapping[str, str]


@dataclass(frozen=True)
class PublishedTableLayout:
    """The layout of a published data set that is identified by its column names."""

    name: str
    terms: str
    columns: Mapping[str, str]
    """Normalized column names by role."""
    make_clip_id: Callable[[Cells], str]
    """The function from a row to a clip ID that is the same in every copy of the data set."""
    extra_columns: tuple[str, ...] = ()
    """Normalized names of columns that are required for identification, but not read."""
    has_subset_files: bool = False
    """Whether an index file whose name ends in a number lists the subset of that size."""

    def __call__(self, directory: Folder) -> Dataset | None:
        """Return the data set in `directory`, or None if no table has the required columns."""
        source, required = directory.source, [*self.columns.values(), *self.extra_columns]
        sheets = [
            sheet for sheet in get_sheets(directory) if sheet.find_header(required) is not None
        ]
        if self.has_subset_files and source.path.is_dir():
            subset = str(source.subset or "")
            sheets = [sheet for sheet in sheets if re.sub(r".*\D", "", sheet.file.stem) == subset]
        tables = find_clip_tables(sheets, {**self.columns, **source.columns}, directory)
        if not tables:
            return None
        clips = []
        for row, columns, split in iter_clip_rows(tables, directory):
            clip_id, path = self.make_clip_id(row.cells), directory.locate(row.cells["path"])
            clips.append(build_clip(row, columns, split, clip_id, path))
        return Dataset(tuple(dict.fromkeys(clips)), terms=self.terms, public_name=self.name)


def _split_path(cells: Cells) -> tuple[str, ...]:
    path = strip_suffix(normalize_name(cells["path"]).replace("\\", "/"))
    return PurePosixPath(path).parts or ("",)


def _make_include_id(cells: Cells) -> str:
    """Return the clip ID `category/word/name` from the path and label in `cells`."""
    parts, label = _split_path(cells), normalize_name(cells["label"])
    label_index = parts.index(label) if label in parts else 0
    return "/".join(parts[max(0, label_index - 1) :])


ASL_CITIZEN = PublishedTableLayout(
    "ASL Citizen",
    "ASL Citizen (Desai and others, 2023): Microsoft Research licence; non-commercial.",
    {"path": "videofile", "label": "gloss", "signer": "participantid"},
    make_clip_id=lambda cells: _split_path(cells)[-1],
)
INCLUDE = PublishedTableLayout(
    "INCLUDE",
    "INCLUDE (Sridhar and others, 2020): see the data set's own licence.",
    {"path": "filepath", "label": "word"},
    make_clip_id=_make_include_id,
    extra_columns=("category", "video"),
    has_subset_files=True,
)
ASL_SIGNS = PublishedTableLayout(
    "asl-signs",
    "Google's Isolated Sign Language Recognition data: see the Kaggle competition's terms.",
    {"path": "path", "label": "sign", "signer": "participantid"},
    make_clip_id=lambda cells: f"train_landmark_files/{cells['signer']}/{_split_path(cells)[-1]}",
    extra_columns=("sequenceid",),
)
