"""The `Clip` record, and the digests of its content."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

from slr_core.media.identity import Identity

SplitName = Literal["train", "val", "test"]
SPLIT_NAMES: tuple[SplitName, ...] = ("train", "val", "test")
SPLIT_ALIASES: dict[str, SplitName] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

MAX_CLIP_SECONDS = 120
LONG_CLIP_SECONDS = 15


@dataclass(frozen=True)
class Clip:
    """One performance of one sign.

    Args:
        id: Its name in messages and reports.
        path: A video, a keypoint file, or a directory with one file per frame.
        label: The sign.
        signer: The signer's id, if known.
        split: "train", "val" or "test", if the data set specifies one.
        start: The start time, if the clip is a range of the file.
        end: The end time. The library fills in the fields after this one.
    """

    id: str
    """Unique in its data set, and the same for a video and its keypoints."""
    path: Path
    label: str = ""
    signer: str | None = None
    split: SplitName | None = None
    start: float | None = None
    """Seconds from the start of the file, if the clip is a range of it."""
    end: float | None = None
    digest: str | None = None
    """The digest of the content and the time range. None if the file is missing."""
    forms: tuple[Clip, ...] = ()
    """The same clip in other files, such as a video's keypoints."""
    in_frames: bool = False
    """Whether `start` and `end` count the file's frames, from 0, instead of seconds."""
    file_digest: str | None = None
    """The digest of the whole file, common to all of its ranges."""
    source_digest: str | None = None
    """The digest of the clip from which `prepare` extracted this one."""
    identity: Identity = field(default_factory=Identity, repr=False)
    """The keys and fingerprints that identify it independently of its file name."""
    origin: str | None = None
    """The data set within which its signer's id is unique."""
    file_options: tuple[tuple[str, Any], ...] = ()
    """Options that describe its data set's files, such as `("input.aspect", 1.78)`."""
    id_prefix: str = ""
    """The prefix that was added to `id` when data sets were merged."""
    frame_index: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    """For a range of a video, its frame times if the file has already been scanned."""

    @property
    def is_range(self) -> bool:
        """Whether the clip is a time range of its file."""
        return bool(self.start) or self.end is not None

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        """Create an unlabelled clip of the whole file at `path`.

        Args:
            path: The file, which need not exist.

        Returns:
            A clip whose id is the path.
        """
        return cls(str(path), Path(path))


def compute_content_digest(path: Path) -> str | None:
    """Return the truncated SHA-256 of the file or frame directory `path`. None if unreadable."""
    digest = hashlib.sha256()
    try:
        for file in sorted(path.glob("[!.]*.*")) if path.is_dir() else [path]:
            if not file.is_file():  # opening a pipe would block
                return None
            with file.open("rb") as stream:
                hashlib.file_digest(stream, lambda: digest)
    except OSError:
        return None
    return digest.hexdigest()[:32]


def attach_digests(clip: Clip, file_digest: str | None = None) -> Clip:
    """Return `clip` with `digest` and `file_digest` set, which are its cache keys.

    Args:
        clip: Its range distinguishes it from other clips of the same file.
        file_digest: The file's `compute_content_digest`, if that is known already.
    """
    digest = file_digest = file_digest or compute_content_digest(clip.path)
    if file_digest and clip.is_range:
        text = f"{file_digest} {clip.start or 0} {clip.end}{' frames' if clip.in_frames else ''}"
        digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    return replace(clip, digest=digest, file_digest=file_digest)


def length_caution(seconds: float) -> str | None:
    """Return a warning if `seconds` exceeds `LONG_CLIP_SECONDS`: there may be several signs.

    Args:
        seconds: The clip's duration.

    Returns:
        A phrase for `Reader.caution`, or None if the limit is not exceeded.
    """
    if seconds > LONG_CLIP_SECONDS:
        return f"it lasts {seconds:.0f} seconds, but gets one label. Cut it, or use `slr spot`."
    return None
