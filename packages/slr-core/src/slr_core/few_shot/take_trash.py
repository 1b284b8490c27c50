"""The trash of a take directory.

`.slr-trash/CHANGE/` holds the files of one removal, at their paths from the take directory. There
is no index file, so an interrupted removal leaves nothing inconsistent. Layouts skip the trash,
as they skip every hidden directory.
"""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from slr_core.datasets.take_names import decode_directory_name, encode_directory_name
from slr_core.few_shot.take_moves import Move, find_unused_stem
from slr_core.media.clip import Clip
from slr_core.utils.grouping import group_by

TRASH_NAME = ".slr-trash"
TIME_FORMAT = "%Y%m%dT%H%M%S%fZ"


@dataclass(frozen=True)
class TrashEntry:
    """The takes that one call of `Classroom.remove` moved to the trash."""

    change: str
    """Pass it to `Classroom.undo` to restore the takes."""
    removed_at: datetime
    takes: list[Clip]
    """Each with its former id, label and signer, and its path in the trash."""


@dataclass(frozen=True)
class Trash:
    """Plans the moves into and out of the trash of the take directory `root`."""

    root: Path
    is_clip: Callable[[Path], bool]

    @property
    def directory(self) -> Path:
        return self.root / TRASH_NAME

    def plan_removal(self, takes: list[list[Path]]) -> tuple[str, list[Move]]:
        """Return a new trash entry's name, and the moves of the files of `takes` into it."""
        change = f"{datetime.now(UTC):{TIME_FORMAT}}-{uuid.uuid4().hex[:8]}"
        entry = self.directory / change
        return change, [
            Move(files, entry / files[0].parent.relative_to(self.root)) for files in takes
        ]

    def plan_restoration(self, change: str) -> list[Move]:
        """Return the moves that restore the entry `change`, or none if there is no such entry."""
        if change not in self._list_changes():
            return []
        entry, moves = self.directory / change, []
        for files in self._group_files(entry):
            target, stem = self.root / files[0].parent.relative_to(entry), files[0].stem
            if target == self.root and find_unused_stem(target, stem) != stem:
                # The stem is the take's label, and the move would change it.
                target /= encode_directory_name(stem)
            moves.append(Move(files, target))
        return moves

    def list_entries(self) -> list[TrashEntry]:
        """Return the entries that hold a take, newest first."""
        entries = []
        for change, removed_at in sorted(self._list_changes().items(), reverse=True):
            directory = self.directory / change
            if takes := [
                _create_clip(file, directory) for file, *_ in self._group_files(directory)
            ]:
                entries.append(TrashEntry(change, removed_at, takes))
        return entries

    def list_files(self) -> list[Path]:
        """Return every clip in the trash, including a video beside its keypoints."""
        return list(self._walk(self.directory)) if self.directory.is_dir() else []

    def empty(self) -> None:
        """Delete everything in the trash. Links are deleted, not followed."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self.directory)

    def _list_changes(self) -> dict[str, datetime]:
        changes = {}
        for path in self.directory.glob("*-*/"):
            with suppress(ValueError):
                removed_at = datetime.strptime(path.name.partition("-")[0], TIME_FORMAT)
                changes[path.name] = removed_at.replace(tzinfo=UTC)
        return changes

    def _group_files(self, entry: Path) -> list[list[Path]]:
        return list(group_by(self._walk(entry), lambda path: (path.parent, path.stem)).values())

    def _walk(self, directory: Path) -> Iterator[Path]:
        """Yield every non-hidden file and clip directory under `directory`, in any format."""
        for name in sorted(os.listdir(directory)):
            if name.startswith("."):
                continue
            path = directory / name
            if path.is_dir(follow_symlinks=False) and not self.is_clip(path):
                yield from self._walk(path)
            else:
                yield path


def _create_clip(path: Path, entry: Path) -> Clip:
    relative = path.relative_to(entry).with_suffix("")
    *signers, sign = map(decode_directory_name, relative.parts[:-1] or relative.parts)
    return Clip(relative.as_posix(), path, sign, signers[-1] if signers else None)
