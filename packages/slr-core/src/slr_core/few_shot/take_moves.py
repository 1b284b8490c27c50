"""Move takes by renaming them, so that no file is copied, truncated or overwritten."""

import errno
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

from slr_core.errors import DataError
from slr_core.utils.text import casefold_name


@dataclass(frozen=True)
class Move:
    """The files of one take, which share a directory and a stem, and their target directory."""

    files: Sequence[Path]
    target_directory: Path


def move_takes(moves: Sequence[Move], root: Path) -> list[Move]:
    """Apply all `moves`, or none if one fails. The caller holds the lock on `root`.

    A take whose stem is in use in its target directory gets the first unused `take-N`.
    Directories below `root` that end up empty are removed.

    Returns:
        The moves that reverse these.

    Raises:
        DataError: A take and its target directory are on different disks.
        OSError: A rename or a directory creation failed.
    """
    renamed: list[tuple[Path, Path]] = []
    reverse_moves = []
    try:
        for move in moves:
            source, target = move.files[0].parent, move.target_directory
            if target.exists() and target.samefile(source):
                source.rename(target)  # on a disk that ignores case, this changes the spelling
                reverse_moves.append(Move([target / file.name for file in move.files], source))
                continue
            target.mkdir(parents=True, exist_ok=True)
            stem = find_unused_stem(target, move.files[0].stem)
            new_paths = [target / f"{stem}{file.suffix}" for file in move.files]
            for file, new_path in zip(move.files, new_paths, strict=True):
                renamed.append((file, file.rename(new_path)))
            reverse_moves.append(Move(new_paths, source))
    except OSError as error:
        for old_path, new_path in reversed(renamed):
            new_path.rename(old_path)
        if error.errno != errno.EXDEV:
            raise
        raise DataError(
            f"Cannot move {error.filename}: part of {root} is on another disk. Move or delete the "
            "take with a file manager, or keep all the takes on one disk."
        ) from None
    finally:
        directories = ((move.files[0].parent, move.target_directory) for move in moves)
        remove_empty_directories(set(chain.from_iterable(directories)), root)
    return reverse_moves


def find_unused_stem(directory: Path, preferred_stem: str) -> str:
    """Return `preferred_stem`, or the first `take-N` that no entry of `directory` has."""
    names = os.listdir(directory) if directory.is_dir() else []
    used = {casefold_name(Path(name).stem) for name in names}
    stems = chain([preferred_stem], (f"take-{number}" for number in count(1)))
    return next(stem for stem in stems if casefold_name(stem) not in used)


def remove_empty_directories(directories: Iterable[Path], root: Path) -> None:
    """Remove those of `directories`, and of their parents below `root`, that are empty."""
    for directory in directories:
        for path in (directory, *directory.parents):
            if root in path.parents:
                with suppress(OSError):
                    path.rmdir()
