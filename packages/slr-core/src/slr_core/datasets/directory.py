"""List the clips of a data set directory, and look them up by the paths in an index file."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from slr_core.annotations.file_names import strip_suffix
from slr_core.datasets.source import DataSource
from slr_core.errors import DataError
from slr_core.media.video import is_video
from slr_core.utils.text import casefold_name, normalize_name

MAX_DEPTH = 12
IGNORED_NAMES = frozenset({"__MACOSX", "__pycache__", "$RECYCLE.BIN", "@eaDir", "node_modules"})
EXTRACTION_MANIFEST = "slr-manifest.csv"  # marks the output of `prepare`, a separate data set
INDEX_DIRECTORIES = ("splits", "train_test_split")
PICKLE_SUFFIXES = (".pkl", ".pickle")  # never read, so they never shadow another format
EXTERNAL_PATH = re.compile(r"^([/\\]|~[/\\]|[A-Za-z]:[/\\]|\w+://)|(^|[/\\])\.\.[/\\]")


@dataclass(frozen=True)
class Folder:
    """A data set directory, as passed to a layout.

    Args:
        source: The path and the options that the user specified.
        is_clip: The predicate for whether a file or directory is a clip of the current modality.
    """

    source: DataSource
    is_clip: Callable[[Path], bool]
    _cache: dict[object, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    @cached_property
    def root(self) -> Path:
        """The directory that listed paths are relative to."""
        path = self.source.path
        if path.is_dir():
            return path
        return (
            path.parent / ".."
            if casefold_name(path.parent.name) in INDEX_DIRECTORIES
            else path.parent
        )

    @cached_property
    def files(self) -> list[Path]:
        """Every clip below the root.

        Among clips with the same stem, keypoints shadow a video, and both shadow an image sequence.
        """
        clips = [(path, *_get_stem_and_rank(path)) for path, is_clip in self._entries if is_clip]
        min_ranks: dict[str, int] = {}
        for _, name, rank in clips:
            min_ranks[name] = min(rank, min_ranks.get(name, rank))
        return [path for path, name, rank in clips if rank == min_ranks[name]]

    @cached_property
    def other_files(self) -> list[Path]:
        """Every file below the root that is not a clip, nor part of one."""
        return [path for path, is_clip in self._entries if not is_clip and path.is_file()]

    @cached_property
    def broken_links(self) -> list[Path]:
        """Every symbolic link below the root that has no target and is not named like a clip."""
        return [path for path, is_clip in self._entries if not (is_clip or path.exists())]

    @cached_property
    def top_files(self) -> list[Path]:
        """Every entry of the root and of its index directories, such as `splits`."""
        entries = _list_children(self.root)
        index_directories = [
            path
            for path in entries
            if casefold_name(path.name) in INDEX_DIRECTORIES and path.is_dir()
        ]
        return entries + [
            path for directory in index_directories for path in _list_children(directory)
        ]

    def indexes(self, *suffixes: str) -> list[Path]:
        """Return the specified index file, or else the top-level files, filtered by `suffixes`.

        Args:
            suffixes: The file suffixes to include, in lower case, such as ".csv".

        Returns:
            The matching paths. May be empty.
        """
        paths = self.top_files if self.source.path.is_dir() else [self.source.path]
        return [path for path in paths if path.suffix.lower() in suffixes and path.is_file()]

    def read_once[Result](self, read: Callable[[Folder], Result]) -> Result:
        """Return `read(self)`, cached so that later layouts reuse the result."""
        if read not in self._cache:
            self._cache[read] = read(self)
        result: Result = self._cache[read]
        return result

    def name_of(self, path: Path) -> str:
        """Return the clip `path` relative to the root, without its suffix.

        Args:
            path: One of `files`.

        Returns:
            The name, with forward slashes. It is used as the clip's ID.
        """
        relative = path.relative_to(self.root)
        return normalize_name((relative if path.is_dir() else relative.with_suffix("")).as_posix())

    def inside(self, path: PurePosixPath) -> PurePosixPath | None:
        """Return the absolute `path` relative to the root, or None if it is outside the root."""
        for root in self._absolute_roots:
            if path.is_relative_to(root):
                return path.relative_to(root)
        return None

    def locate(self, listed: str) -> Path:
        """Return the clip whose path ends in `listed`, ignoring case, slash style and suffix.

        Args:
            listed: A path as written in an index file.

        Returns:
            The clip's path, or its expected path if it is missing.

        Raises:
            DataError: Two files match equally well.
        """
        if exact_match := self.exactly(listed):
            return exact_match
        files = self.named_by(listed)
        return select_best_match(files, listed) if files else self.as_listed(listed)

    def as_listed(self, listed: str) -> Path:
        """Return the path `listed` joined to the root, whether or not it exists."""
        return self.root / listed.replace("\\", "/")

    def exactly(self, listed: str) -> Path | None:
        """Return the clip at exactly the path `listed`, or None."""
        path = self.as_listed(listed)
        return path if os.path.exists(path) and self.is_clip(path) else None

    def named_by(self, text: str) -> list[Path]:
        """Return the clips whose paths end in `text`."""
        return [path for _, path in self.matches(text)]

    def matches(self, listed: str) -> list[tuple[tuple[str, ...], Path]]:
        """Return `(prefix components, path)` for each clip whose path ends in `listed`."""
        parts = [
            part for part in re.split(r"[/\\]", casefold_name(listed)) if part not in ("", ".")
        ]
        for name in (parts[-1], strip_suffix(parts[-1])) if parts else ():
            if candidates := self._clips_by_path_tail.get((*parts[:-1], name)):
                return candidates
        return []

    @cached_property
    def _absolute_roots(self) -> list[PurePosixPath]:
        roots = Path(os.path.abspath(self.root)), self.root.resolve()
        return [PurePosixPath(root.as_posix()) for root in roots]

    @cached_property
    def _clips_by_path_tail(self) -> dict[tuple[str, ...], list[tuple[tuple[str, ...], Path]]]:
        clips_by_tail = defaultdict(list)
        for path in self.files:
            parts = tuple(casefold_name(self.name_of(path)).split("/"))
            for index in range(len(parts)):
                clips_by_tail[parts[index:]].append((parts[:index], path))
        return clips_by_tail

    @cached_property
    def _entries(self) -> list[tuple[Path, bool]]:
        return list(self._walk_tree(self.root, ()))

    def _walk_tree(
        self, directory: Path, ancestors: tuple[Path, ...]
    ) -> Iterator[tuple[Path, bool]]:
        """Yield `(path, is_clip)` for each clip and each other file below `directory`."""
        if (resolved := directory.resolve()) in ancestors:  # a symbolic link cycle
            return
        if len(ancestors) > MAX_DEPTH:
            raise DataError(
                f"{directory} is over {MAX_DEPTH} directories deep. Specify a closer directory."
            )
        for child in _list_children(directory):
            if self.is_clip(child):
                yield child, True
            elif not child.is_dir():
                yield child, False
            elif not (child / EXTRACTION_MANIFEST).exists():
                yield from self._walk_tree(child, (*ancestors, resolved))


def is_external_path(listed: str) -> bool:
    """Return whether the POSIX or Windows path `listed` is absolute, a URL, or contains `..`."""
    return bool(EXTERNAL_PATH.search(listed))


def select_best_match(matches: Sequence[Path], listed: str) -> Path:
    """Return the best of `matches` for the path `listed`.

    The criteria, in order: the listed suffix, keypoints over video, a parent named `videos`, and
    the lowest depth.

    Raises:
        DataError: Two files match equally well.
    """
    if len(matches) == 1:
        return matches[0]
    suffix = os.path.splitext(listed)[1].lower()

    def compute_rank(path: Path) -> tuple[bool, bool, bool, int]:
        has_other_suffix = not suffix or path.suffix.lower() != suffix
        return has_other_suffix, is_video(path), path.parent.name != "videos", len(path.parts)

    best, second, *_ = sorted(matches, key=compute_rank)
    if compute_rank(second) == compute_rank(best):
        raise DataError(f"{listed} could be {best} or {second}. Move one out of the directory.")
    return best


def _get_stem_and_rank(clip: Path) -> tuple[str, int]:
    """Return the path that all formats of `clip` share, and its rank. The lowest rank is used."""
    if clip.is_dir():
        return str(clip), 2 if is_video(clip) else 0
    name, suffix = os.path.splitext(clip)
    if suffix.lower() in PICKLE_SUFFIXES:
        return name, 3
    return name, 1 if is_video(clip) else 0


def _list_children(directory: Path) -> list[Path]:
    names = (name for name in os.listdir(directory) if not name.startswith((".", "~$")))
    return [directory / name for name in sorted(names) if name not in IGNORED_NAMES]
