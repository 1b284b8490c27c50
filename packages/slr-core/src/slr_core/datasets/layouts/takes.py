"""The layout that the web page records: a mix of `SIGNER/SIGN/take`, `SIGN/take` and `SIGN.mp4`."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.take_names import decode_directory_name, make_name_key
from slr_core.media.clip import SPLIT_ALIASES, Clip

MARKER_FILE_NAME = "slr-takes.md"
MARKER_TEXT = """\
This directory contains takes of signs, as SIGNER/SIGN/take, or as SIGN/take if they have no signer.
A character that is invalid in a directory name is percent-encoded: `what%3F` is the sign "what?".
slr identifies the directory by this file, so do not move or delete it.
"""
MAX_TAKE_DEPTH = 2  # SIGNER/SIGN
RECORDED_STEM = re.compile(r"take-\d+")


def read_takes(directory: Folder) -> Dataset | None:
    """Return the takes in `directory`, or None if neither it nor its parent has a marker file."""
    if directory.source.pattern or not directory.source.path.is_dir():
        return None
    if (directory.root / MARKER_FILE_NAME).is_file():
        return label_takes(directory, directory.root)
    parent = Path(os.path.abspath(directory.root)).parent
    if (parent / MARKER_FILE_NAME).is_file() and _is_take_subdirectory(directory):
        return label_takes(directory, parent)
    return None


def label_takes(directory: Folder, root: Path) -> Dataset:
    """Label `directory.files` by their paths from `root`, with one spelling for each name.

    A subdirectory that has its own marker is the root of the files in it. Files deeper than
    `SIGNER/SIGN/` are unlisted, since it is ambiguous which of their directories is the sign.
    """
    root = Path(os.path.abspath(root))

    @cache
    def get_directory_names(path: Path) -> tuple[str, ...]:
        if path == root or os.path.isfile(path / MARKER_FILE_NAME):
            return ()
        return *get_directory_names(path.parent), path.name

    names, unlisted = {}, []
    for path in directory.files:
        parent_names = get_directory_names(Path(os.path.abspath(path.parent)))
        if len(parent_names) > MAX_TAKE_DEPTH:
            unlisted.append(path)
        else:
            names[path] = parent_names or (directory.name_of(path).rpartition("/")[2],)
    signs = _canonicalize_names(parts[-1] for parts in names.values())
    signers = _canonicalize_names(parts[0] for parts in names.values() if parts[1:])
    clips = tuple(
        Clip(directory.name_of(path), path, signs[sign], signers[signer[0]] if signer else None)
        for path, (*signer, sign) in names.items()
    )
    split_names = {SPLIT_ALIASES.get(make_name_key(signer)) for signer in signers.values()} - {None}
    notes = []
    if (unlisted or len(split_names) > 1) and (root / MARKER_FILE_NAME).is_file():
        notes.append(
            f"Read the directories as SIGNER/SIGN/take, because of {root / MARKER_FILE_NAME}. "
            "If they are arranged otherwise, such as in splits, delete that file."
        )
    return Dataset(clips, unlisted=tuple(unlisted), notes=tuple(notes))


def is_recorded_take(path: Path) -> bool:
    """Return whether the stem of `path` is `take-` followed by a number."""
    return bool(RECORDED_STEM.fullmatch(path.stem))


def _is_take_subdirectory(directory: Folder) -> bool:
    """Return whether `directory` is that of a signer or a sign, and not a separate data set."""
    depths = {path: len(path.relative_to(directory.root).parts) for path in directory.files}
    return set(depths.values()) == {MAX_TAKE_DEPTH} or any(
        depth <= MAX_TAKE_DEPTH and is_recorded_take(path) for path, depth in depths.items()
    )


def _canonicalize_names(directory_names: Iterable[str]) -> dict[str, str]:
    """Map each of `directory_names` to the first decoded spelling with the same name key."""
    canonical_names: dict[str, str] = {}
    names = {encoded: decode_directory_name(encoded) for encoded in dict.fromkeys(directory_names)}
    return {
        encoded: canonical_names.setdefault(make_name_key(name), name)
        for encoded, name in names.items()
    }
