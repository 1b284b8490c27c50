"""The data set that `prepare` writes: one file for each clip, and a manifest."""

import csv
import io
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import quote

import numpy as np
from pydantic import TypeAdapter

from slr_core.annotations.index_files import read_index
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import EXTRACTION_MANIFEST
from slr_core.errors import DataError, OptionError, option
from slr_core.media.clip import Clip
from slr_core.media.identity import Identity
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.reader import Reader
from slr_core.utils.array_files import read_small_array
from slr_core.utils.csv_output import format_csv, write_csv

# The source digest lets a later `prepare` detect that it would overwrite another data set's files.
CLIP_COLUMNS = ("path", "label", "signer", "split", "slr id", "source digest", "terms")
DATASET_COLUMNS = ("slr data set", "slr held out", "slr min clips")  # constant across rows
SOURCE_ARRAY_NAME = "source"  # the array in each file that holds the source clip's identity as JSON
IDENTITY_ADAPTER = TypeAdapter(Identity)


def write_manifest(directory: Path, dataset: Dataset, reader: Reader[Any]) -> None:
    """Write the manifest of `dataset` to `directory`.

    Raises:
        OptionError: `reader` does not accept .npz files.
        DataError: `directory` is neither empty nor an earlier export of these clips.
    """
    if not reader.accepts(directory / format_file_name(dataset.clips[0])):
        raise OptionError(
            f"This plugin cannot train from extracted files. Leave out {option('out')}."
        )
    metadata = dataset.terms, dataset.public_name, str(dataset.held_out), str(dataset.min_clips)
    rows = [
        (*CLIP_COLUMNS, *DATASET_COLUMNS),
        *(
            (
                format_file_name(clip),
                clip.label,
                clip.signer,
                clip.split,
                clip.id,
                clip.digest,
                *metadata,
            )
            for clip in dataset.clips
        ),
    ]
    manifest = directory / EXTRACTION_MANIFEST
    is_rerun = manifest.exists() and _parse_clip_rows(read_index(manifest)) <= _parse_clip_rows(
        format_csv(rows)
    )
    if any(directory.glob("[!.]*")) and not is_rerun:
        raise DataError(f"{directory} holds other files. Give an empty or a new directory.")
    write_csv(manifest, rows)


def serialize_source_identity(identity: Identity) -> Arrays:
    """Return `identity` as the extra array from which `read_source_identity` reads it."""
    return {SOURCE_ARRAY_NAME: np.array(IDENTITY_ADAPTER.dump_json(identity))}


def read_source_identity(path: Path) -> Identity:
    """Return the source clip's identity stored in the file `path`, or an empty `Identity`."""
    if (source := read_small_array(path, SOURCE_ARRAY_NAME)) is not None:
        with suppress(ValueError):  # another program's array of the same name
            return IDENTITY_ADAPTER.validate_json(source.item())
    return Identity()


def _parse_clip_rows(manifest: str) -> set[tuple[str, ...]]:
    """Return the rows of `manifest`, truncated after the source digest."""
    return {tuple(row[: CLIP_COLUMNS.index("terms")]) for row in csv.reader(io.StringIO(manifest))}


def format_file_name(clip: Clip) -> str:
    """Return `clip.id` as a relative path that cannot escape its directory on any platform."""
    parts = (part if part != ".." else "__" for part in PurePosixPath(clip.id).parts)
    escaped_parts = (
        "".join(quote(char, "") if char in '<>:"/\\|?*%' else char for char in part)
        for part in parts
    )
    return "/".join(escaped_parts) + ".npz"
