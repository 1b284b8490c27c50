"""The roles of a manifest's columns, and the column names that identify each role."""

import re
from dataclasses import dataclass, field
from itertools import product
from typing import Literal

from slr_core.annotations.tables import Sheet
from slr_core.errors import option
from slr_core.progress import first_few

TimeUnit = Literal["seconds", "ms", "frame"]


def _combine_names(stems: str, suffixes: str) -> tuple[str, ...]:
    """Return each of the space-separated `stems`, alone and with each of `suffixes`."""
    return tuple(map("".join, product(stems.split(), ["", *suffixes.split()])))


SIGNER_KEYWORDS = (
    "signer participant subject person user speaker performer informant actor volunteer"
)
# The normalized column names that identify each role, in order of preference.
COLUMN_NAMES = {
    "path": ("path", "filepath", "file", "filename", "videopath", "video", "clip"),
    "label": (
        *("label", "sign", "gloss", "word", "class"),
        *_combine_names("label sign gloss word class", "name text"),
        *("text", "annotation", "idgloss", "labels", "target"),
        *_combine_names("label sign gloss class", "id"),
    ),
    "signer": _combine_names(SIGNER_KEYWORDS, "id name code number no"),
    "split": _combine_names("split subset set partition", "name"),
    "fps": ("fps", "framerate"),
    "terms": ("terms",),
    # `prepare` writes these.
    "clip id": ("slrid",),
    "source digest": ("sourcedigest",),
    "public name": ("slrdataset",),
    "held out": ("slrheldout",),
    "min clips": ("slrminclips",),
}
# Names of boolean columns, each with the split for true and the split for false.
SPLIT_FLAGS = {
    **dict.fromkeys(("train", "istrain", "training", "istraining"), ("train", "test")),
    **dict.fromkeys(("test", "istest"), ("test", "train")),
}
# The regular expression that identifies each time role in a column name.
TIME_ROLES = {
    "start": "start|starts|begin|beginning|onset|from|first(?=frame)",
    "end": "end|ends|stop|finish|offset|to|last(?=frame)",
    "duration": "duration|dur",
}
# A column whose name contains a keyword may have that role, so it is an error to ignore the column
# while the role is unassigned.
ROLE_KEYWORDS = {
    "path": "path file video clip sample sequence recording attachment",
    "start": "start begin onset offset time timestamp timecode frame range interval span",
    "end": "end stop finish",
    "signer": SIGNER_KEYWORDS,
    "split": "split subset partition fold train training test val valid validation holdout",
}
QUANTITY_KEYWORDS = frozenset({"count", "num", "n", "total", "rate", "width", "height", "size"})


@dataclass
class ColumnMapping:
    """The header of a sheet, and the assignment of roles to its columns."""

    sheet: Sheet
    header_index: int
    """The index of the header in `sheet.sample_rows`."""
    indices: dict[str, int] = field(default_factory=dict)
    """The column index of each assigned role."""
    units: dict[str, TimeUnit] = field(default_factory=dict)
    """The unit of each time role for which the column name or the user specifies one."""
    explicit_roles: set[str] = field(default_factory=set)
    """The roles that the user assigned to a column, or disabled."""

    @property
    def names(self) -> list[str]:
        """The column names, before normalization."""
        return self.sheet.sample_rows[self.header_index]

    @property
    def normalized_names(self) -> list[str]:
        """The column names, after `normalize_column_name`."""
        return self.sheet.header_candidates[self.header_index]

    def get_normalized_name(self, role: str) -> str:
        """Return the normalized name of the column that is assigned to `role`."""
        return self.normalized_names[self.indices[role]]

    def get_sample_cells(self, index: int) -> list[str]:
        """Return the non-empty cells of column `index` in the sample rows."""
        rows = self.sheet.sample_rows[self.header_index + 1 :]
        return [cells[index] for cells in rows if index < len(cells) and cells[index]]

    def is_unassigned(self, role: str) -> bool:
        """Return whether `role` has no column and was not disabled by the user."""
        return role not in self.indices and role not in self.explicit_roles

    def get_unused_columns(self) -> dict[int, str]:
        """Return the normalized names of the columns that have no role, by column index."""
        columns = enumerate(self.normalized_names)
        return {index: name for index, name in columns if index not in self.indices.values()}

    def describe_unused_columns(self) -> list[str]:
        """Return a note that lists the unused columns, or an empty list if there are none."""
        unused = [self.names[index] for index, name in self.get_unused_columns().items() if name]
        if not unused:
            return []
        used = ", ".join(f"{role} from {self.names[index]}" for role, index in self.indices.items())
        return [
            f"{self.sheet}: read {used}, and did not use {first_few(unused, 10)}. "
            f"To change that, specify a column with {option('columns')}."
        ]


def has_path_column(sheet: Sheet) -> bool:
    """Return whether a header candidate of `sheet` has a path column and rows below it."""
    return any(set(names) & set(COLUMN_NAMES["path"]) for names in sheet.header_candidates[:-1])


def has_role_keyword(role: str, column_name: str) -> bool:
    """Return whether a word of `column_name` is in `ROLE_KEYWORDS[role]`.

    For a time role, a name with one of `QUANTITY_KEYWORDS`, such as `frame_count`, never matches.
    """
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", column_name)}
    if role in TIME_ROLES and words & QUANTITY_KEYWORDS:
        return False
    return bool(words & set(ROLE_KEYWORDS[role].split()))
