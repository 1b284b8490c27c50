"""File output that is atomic, exclusive, and never replaces a command's input."""

import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from slr_core.errors import OptionError, OutputExistsError, option

PathLike = str | os.PathLike[str]

LOCK_FILE_NAME = ".slr-lock"


@contextmanager
def replacing(path: Path, *, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Open a hidden temporary file beside `path`, and rename it to `path` once it is complete.

    A replaced file keeps its permissions, and a symbolic link keeps pointing to its target.

    Args:
        path: The file to write. Its directory is created if necessary.
        overwrite: If false, fail when `path` exists at the time of the rename.

    Yields:
        The temporary file, which is deleted if the block raises.

    Raises:
        OptionError: `overwrite` is false and `path` exists.
        OSError: The file cannot be written. The error names `path`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    target = path.resolve()
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_path.open("xb") as file:
            with suppress(FileNotFoundError, PermissionError):  # FAT has no permissions to set
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            _reserve_path(target)
        temporary_path.replace(target)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str, *, overwrite: bool = True) -> None:
    """Write `content` to `path` atomically. See `replacing` for `overwrite`."""
    with replacing(path, overwrite=overwrite) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, arrays: Mapping[str, Any], *, overwrite: bool = True) -> None:
    """Write the named `arrays` to the .npz file at `path` atomically.

    Args:
        path: The file to write.
        arrays: Arrays by name.
        overwrite: If false, fail when `path` exists.

    Raises:
        OptionError: `overwrite` is false and `path` exists.
        OSError: The file cannot be written.
    """
    # Zipped in memory: a zip file that fails on a full disk prints a traceback when collected.
    np.savez(content := io.BytesIO(), **arrays)
    write_file(path, content.getvalue(), overwrite=overwrite)


def output_path(
    out: PathLike, *suffixes: str, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Path:
    """Validate the output file path `out`, and return it as a `Path`.

    Args:
        out: The path that the user gave.
        suffixes: The allowed file extensions, in lower case.
        overwrite: Whether the user allows an existing file to be replaced.
        inputs: Files that the same call reads, and directories from which it reads files of this
            type. These are never replaced, whatever `overwrite` is.

    Returns:
        The path, to which nothing has been written yet.

    Raises:
        OptionError: The extension is not allowed, the file is an input or exists, or its directory
            is not writable.
    """
    path = Path(out)
    if path.suffix.lower() not in suffixes:
        raise OptionError(f"Cannot write {path}. Give a name that ends in {' or '.join(suffixes)}.")
    if os.path.isdir(path):
        raise OptionError(f"Cannot write {path}: it is a directory. Choose another name.")
    if os.path.exists(path):
        _check_not_input(path, inputs)
        if not overwrite:
            raise _make_exists_error(path)
    check_writable(path.resolve().parent)
    return path


def check_writable(directory: Path) -> None:
    """Raise `OptionError` unless files can be created in `directory`, which need not exist yet."""
    existing_ancestor = next(filter(os.path.lexists, (directory, *directory.absolute().parents)))
    try:
        tempfile.TemporaryFile(dir=existing_ancestor).close()
    except OSError as error:
        raise OptionError(
            f"Cannot write in {existing_ancestor}: {error.strerror}. Choose another directory."
        ) from None


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive lock on `directory`. The system releases it if the process exits.

    The directory is created if necessary, and removed again if it stays empty.

    Raises:
        OptionError: Another call holds the lock, or the directory is not writable.
    """
    import filelock  # slow to import, and most commands lock nothing

    check_writable(directory)
    created_directories = list(
        takewhile(lambda path: not path.exists(), (directory, *directory.parents))
    )
    directory.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(directory / LOCK_FILE_NAME, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise OutputExistsError(
            f"Another command is writing to {directory}. Wait until it ends, or choose another "
            f"{option('out')}."
        ) from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes it on release instead
            Path(lock.lock_file).unlink()
        lock.release()
        with suppress(OSError):
            for created in created_directories:
                created.rmdir()


def _reserve_path(path: Path) -> None:
    """Create `path` as an empty file. Of several concurrent callers, exactly one succeeds."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        raise _make_exists_error(path) from None


def _make_exists_error(path: Path) -> OutputExistsError:
    return OutputExistsError(
        f"{path} already exists. Choose another name, or add {option('overwrite', True)}."
    )


def _check_not_input(path: Path, inputs: Iterable[PathLike]) -> None:
    directories = {*Path(os.path.abspath(path)).parents, *path.resolve().parents}
    for source in filter(os.path.exists, dict.fromkeys(inputs)):
        if path.samefile(source):
            raise OptionError(f"{path} is an input of this command. Choose another name.")
        if os.path.isdir(source) and any(parent.samefile(source) for parent in directories):
            raise OptionError(
                f"{path} is inside {source}, which is an input of this command. Choose a new name, "
                "or a path outside that directory."
            )
