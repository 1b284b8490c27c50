"""Takes on disk: adding, removing, restoring and renaming them, with nothing overwritten."""

import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import RLock

from slr_core.datasets.layouts.takes import MARKER_FILE_NAME, MARKER_TEXT, is_recorded_take
from slr_core.datasets.take_names import encode_directory_name, make_name_key, validate_name
from slr_core.errors import DataError, OutputExistsError, SlrError
from slr_core.few_shot.take_listing import TakeListing, compute_take_key, list_take_directory
from slr_core.few_shot.take_moves import (
    Move,
    find_unused_stem,
    move_takes,
    remove_empty_directories,
)
from slr_core.few_shot.take_trash import Trash, TrashEntry
from slr_core.media.clip import Clip, compute_content_digest
from slr_core.utils.atomic_write import LOCK_FILE_NAME, lock_directory, write_file

LOCK_TIMEOUT_SECONDS = 10
LOCK_POLL_SECONDS = 0.05
PARTIAL_FILE_NAME = re.compile(r"\.[0-9a-f]{32}\.part")  # as `atomic_write` names temporary files


class TakeStore:
    """Keeps takes in `directory/SIGNER/SIGN/` or `directory/SIGN/`.

    Threads may share a store, and processes may share a directory. `Classroom` documents the
    methods that it exposes.

    Args:
        directory: Created when the first take is added.
        is_clip: Returns whether a path is a take.
    """

    def __init__(self, directory: Path, is_clip: Callable[[Path], bool]) -> None:
        self.directory = directory
        self._is_clip = is_clip
        self._trash = Trash(directory, is_clip)
        # For each rename: the moves that reverse it, and the keys of the files that it moved.
        self._renames: dict[str, tuple[list[Move], dict[Path, str]]] = {}
        self._thread_lock = RLock()

    def list_contents(self) -> TakeListing:
        """List the takes and the unused files."""
        with self._thread_lock:
            return list_take_directory(self.directory, self._is_clip)

    def list_trash(self) -> list[TrashEntry]:
        """List the removals that can be undone, newest first."""
        with self._thread_lock:
            return self._trash.list_entries()

    def find_takes(self, sign: str) -> list[Clip]:
        """Return the takes of `sign`, or raise `DataError` if it has none."""
        return _select_takes(self.list_contents().dataset.clips, sign)

    def resolve_names(self, sign: str, signer: str | None = None) -> tuple[str, str | None]:
        """Validate `sign` and `signer`, and return them in the spelling of existing takes."""
        takes = self._list_writable_takes()
        if signer is not None:
            signers = {take.signer or "" for take in takes}
            signer = _match_spelling(validate_name(signer, "signer"), signers)
        sign = _match_spelling(validate_name(sign, "sign"), {take.label for take in takes})
        self._check_target(self._get_directory(sign, signer))
        return sign, signer

    def add(self, sign: str, clip: Path, signer: str | None = None) -> Path:
        """Copy the file `clip` to the next take of `sign`, and return the copy's path."""
        content = clip.read_bytes()
        with self._lock():
            directory = self._get_directory(*self.resolve_names(sign, signer))
            self._write_marker()
            take = directory / f"{find_unused_stem(directory, 'take-1')}{clip.suffix}"
            try:
                write_file(take, content, overwrite=False)
            finally:
                remove_empty_directories([directory], self.directory)
        return take

    def remove(self, takes: Sequence[Clip]) -> str:
        """Move `takes` to the trash, and return the change identifier for `undo`."""
        with self._lock():
            listing = self.list_contents()
            files = self._collect_files(takes, listing.dataset.clips)
            if not listing.read_only_reason:  # or the remaining takes might be read differently
                self._write_marker()
            change, moves = self._trash.plan_removal(files)
            move_takes(moves, self.directory)
        return change

    def rename(self, sign: str, new_name: str) -> str:
        """Move the takes of `sign` to `new_name`, and return the change identifier for `undo`."""
        with self._lock():
            all_takes = self._list_writable_takes()
            takes = _select_takes(all_takes, sign)
            other_labels = {take.label for take in all_takes} - {takes[0].label}
            name = encode_directory_name(
                _match_spelling(validate_name(new_name, "sign"), other_labels)
            )
            moves = []
            for take, files in zip(takes, self._collect_files(takes, all_takes), strict=True):
                parent = take.path.parent
                is_loose = parent == self.directory or (parent / MARKER_FILE_NAME).exists()
                moves.append(Move(files, (parent if is_loose else parent.parent) / name))
                self._check_target(moves[-1].target_directory)
            self._write_marker()
            reverse_moves = move_takes(moves, self.directory)
            keys = {file: compute_take_key(file) for move in reverse_moves for file in move.files}
            self._renames[change := uuid.uuid4().hex] = reverse_moves, keys
        return change

    def undo(self, change: str) -> None:
        """Reverse the removal or the rename that returned `change`."""
        with self._lock():
            moves, keys = self._renames.get(change) or (self._trash.plan_restoration(change), {})
            if not moves or any(
                not os.path.lexists(file) or compute_take_key(file) != key
                for file, key in keys.items()
            ):
                raise DataError("That can no longer be undone.")
            move_takes(moves, self.directory)
            self._renames.pop(change, None)

    def empty_trash(self) -> set[str]:
        """Delete the removed takes, and return their content digests."""
        with self._lock():
            digests = {compute_content_digest(file) for file in self._trash.list_files()}
            self._trash.empty()
        return {digest for digest in digests if digest}

    def delete_partial_files(self) -> None:
        """Delete the temporary files and zero-byte takes from an interrupted `add`."""
        with suppress(OSError, SlrError):  # the directory may be read-only
            if self._find_partial_files() and not self.list_contents().read_only_reason:
                with self._lock():  # no `add` is in progress while it is held
                    for file in (files := self._find_partial_files()):
                        file.unlink()
                    remove_empty_directories({file.parent for file in files}, self.directory)

    def _find_partial_files(self) -> list[Path]:
        files: list[Path] = []
        for pattern in ("[!.]*/", "[!.]*/[!.]*/"):
            for directory in self.directory.glob(pattern):
                if any(
                    (path / LOCK_FILE_NAME).exists()
                    for path in (directory, directory.parent)
                    if path != self.directory
                ):  # another command's output
                    continue
                files += (
                    path
                    for path in directory.iterdir()
                    if PARTIAL_FILE_NAME.fullmatch(path.name)
                    or (is_recorded_take(path) and path.is_file() and not path.stat().st_size)
                )
        return files

    @contextmanager
    def _lock(self) -> Iterator[None]:
        """Lock `directory` against other threads and processes. Not reentrant."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        with self._thread_lock, ExitStack() as stack:
            while True:
                with suppress(OutputExistsError):
                    stack.enter_context(lock_directory(self.directory))
                    break
                if time.monotonic() > deadline:
                    raise DataError(f"Another program is writing to {self.directory}. Try again.")
                time.sleep(LOCK_POLL_SECONDS)
            yield

    def _list_writable_takes(self) -> Sequence[Clip]:
        listing = self.list_contents()
        if listing.read_only_reason:
            raise DataError(listing.read_only_reason)
        return listing.dataset.clips

    def _get_directory(self, sign: str, signer: str | None) -> Path:
        return self.directory / encode_directory_name(signer or "") / encode_directory_name(sign)

    def _check_target(self, directory: Path) -> None:
        """Raise `DataError` if `directory` or its parent is a clip stored as numbered frames."""
        for path in (directory, directory.parent):
            if path != self.directory and path.is_dir() and self._is_clip(path):
                raise DataError(
                    f"{path} holds the frames of one clip, so takes cannot go in it. Move the "
                    "frames to a subdirectory of it, or use another name."
                )

    def _write_marker(self) -> None:
        if not (self.directory / MARKER_FILE_NAME).exists():
            write_file(self.directory / MARKER_FILE_NAME, MARKER_TEXT)

    def _collect_files(self, takes: Sequence[Clip], all_takes: Sequence[Clip]) -> list[list[Path]]:
        """Return the files of each of `takes`: its path, and same-stem clips not in `all_takes`."""
        listed = {take.path for take in all_takes}
        files = []
        for path in dict.fromkeys(take.path for take in takes):
            is_inside = path.is_relative_to(self.directory) and (
                ".." not in path.relative_to(self.directory).parts
            )
            if path not in listed or not is_inside:
                raise DataError(f"{path} is not a take in {self.directory}.")
            others = (file for file in path.parent.iterdir() if file.stem == path.stem)
            files.append([path, *(f for f in others if f not in listed and self._is_clip(f))])
        return files


def _select_takes(takes: Iterable[Clip], sign: str) -> list[Clip]:
    key = make_name_key(sign)
    if not (selected := [take for take in takes if make_name_key(take.label) == key]):
        raise DataError(f"There is no sign called “{sign}”. It may have been renamed.")
    return selected


def _match_spelling(name: str, known_names: Iterable[str]) -> str:
    key = make_name_key(name)
    return next((other for other in known_names if make_name_key(other) == key), name)
