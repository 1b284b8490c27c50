"""List a take directory, and decide whether recording in it would change how its clips are read."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.discovery import discover_dataset
from slr_core.datasets.layouts.takes import MARKER_FILE_NAME, is_recorded_take, label_takes
from slr_core.datasets.problems import Problem, find_file_problems, find_unsupported_files
from slr_core.datasets.source import DataSource
from slr_core.datasets.take_names import make_name_key
from slr_core.errors import DataError
from slr_core.media.clip import Clip
from slr_core.progress import quantity


@dataclass(frozen=True)
class TakeListing:
    """The contents of a take directory at one time."""

    dataset: Dataset
    """The takes, without digests."""
    problems: list[Problem]
    """The files that are not takes, by reason."""
    read_only_reason: str | None = None
    """Why takes cannot be added or renamed, with the remedy."""

    @cached_property
    def takes_by_key(self) -> dict[str, Clip]:
        """Every take, under its `compute_take_key`."""
        return {compute_take_key(take.path): take for take in self.dataset.clips}


def list_take_directory(directory: Path, is_clip: Callable[[Path], bool]) -> TakeListing:
    """List the takes in `directory`, which need not exist. `is_clip` selects the files.

    Without `MARKER_FILE_NAME`, the layout is detected by `discover_dataset`. The listing is then
    read-only if adding that file would change a clip's label, signer or split.
    """
    if not directory.is_dir():
        return TakeListing(Dataset(()), [])
    scan = Folder(DataSource(directory), is_clip)
    takes = label_takes(scan, directory)
    takes = replace(takes, unsupported=tuple(find_unsupported_files(scan)))
    if not scan.files or (directory / MARKER_FILE_NAME).is_file():
        return _create_listing(takes)
    try:
        discovered = discover_dataset(scan)
    except DataError:
        if all(is_recorded_take(path) and path.parent != directory for path in scan.files):
            return _create_listing(takes)  # recorded by a release that wrote no marker
        unlabelled = Dataset((), unlisted=tuple(scan.files), unsupported=takes.unsupported)
        layout = "are in no layout that slr recognises"
        return _create_listing(unlabelled, _format_read_only_reason(directory, layout))
    is_unchanged = _get_assignments(discovered.clips) == _get_assignments(takes.clips)
    if discovered.layout == "folders" and is_unchanged:
        return _create_listing(takes)
    first = discovered.clips[0]
    signer = f"by “{first.signer}”" if first.signer else "with no signer"
    split = f", in the {first.split} split" if first.split else ""
    layout = f"are in another layout ({first.id} is “{first.label}” {signer}{split})"
    return _create_listing(discovered, _format_read_only_reason(directory, layout))


def compute_take_key(path: Path) -> str:
    """Return a key that changes when the file at `path` is moved, edited or replaced."""
    status = path.stat(follow_symlinks=path.exists())  # a broken link is a take to remove
    stamp = os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}")
    return hashlib.sha256(stamp).hexdigest()[:20]


def _create_listing(dataset: Dataset, read_only_reason: str | None = None) -> TakeListing:
    problems = [Problem("layout", note, []) for note in dataset.notes]
    problems += find_file_problems(dataset)
    clips = list(dataset.clips)
    exclusions: list[tuple[str, str, Callable[[Clip], bool]]] = [
        ("missing", "with no file", lambda clip: not os.path.lexists(clip.path)),
        ("held-out", "marked as validation or test", lambda clip: clip.split in ("val", "test")),
        ("range", "cut from longer recordings", lambda clip: clip.is_range),
    ]
    for kind, description, is_excluded in exclusions if read_only_reason else ():
        if clip_ids := [clip.id for clip in clips if is_excluded(clip)]:
            message = f"Left out {quantity(len(clip_ids), 'clip')} {description}."
            problems.append(Problem(kind, message, clip_ids))
            clips = [clip for clip in clips if not is_excluded(clip)]
    return TakeListing(replace(dataset, clips=tuple(clips)), problems, read_only_reason)


def _get_assignments(clips: Iterable[Clip]) -> dict[Path, tuple[str, str, str | None]]:
    return {
        clip.path: (make_name_key(clip.label), make_name_key(clip.signer or ""), clip.split)
        for clip in clips
    }


def _format_read_only_reason(directory: Path, layout: str) -> str:
    return (
        f"Cannot add or rename takes in {directory}: its clips {layout}, and recording would "
        "change how they are read. Record in a new directory. Or, if they are SIGNER/SIGN/take, "
        f"SIGN/take or SIGN.mp4, create the empty file {directory / MARKER_FILE_NAME}."
    )
