"""The specification of a data set's location and read options."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from slr_core.datasets.dataset import Dataset


@dataclass(frozen=True)
class DataSource:
    """The path of a data set, and the options for reading it that cannot be detected.

    Args:
        path: A directory, or one index file.
        layout: The name of a layout, which disables layout detection.
        subset: The number of signs, for data sets with official subsets.
        pattern: The position of the sign and the signer in paths, such as "{signer}_{sign}_*".
        columns: A table's column names by role, such as {"label": "text"}.
        tiers: The tiers of ELAN files whose annotations are the signs.
        overrides: Options that describe this set's files where they differ from the recipe's,
            such as {"input.aspect": 1.78}.
    """

    path: Path
    layout: str | None = None
    subset: int | None = None
    pattern: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)
    tiers: tuple[str, ...] = ()
    overrides: Mapping[str, Any] = field(default_factory=dict, hash=False)


DatasetLike = str | os.PathLike[str] | DataSource | Dataset
"""The types that the library's functions accept as a data set."""


def to_data_source(data: str | os.PathLike[str] | DataSource) -> DataSource:
    """Convert `data` to a `DataSource` whose fields have exactly their annotated types."""
    if not isinstance(data, DataSource):
        return DataSource(Path(data))
    tiers = (data.tiers,) if isinstance(data.tiers, str) else tuple(data.tiers)
    # Error messages suggest a single column as "label=text", so that form is also accepted.
    columns = [data.columns.partition("=")[::2]] if isinstance(data.columns, str) else data.columns
    return replace(data, path=Path(data.path), columns=dict(columns), tiers=tiers)
