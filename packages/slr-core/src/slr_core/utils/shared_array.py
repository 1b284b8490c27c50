"""A memory-mapped array that is pickled by path, so that worker processes share its pages."""

import os
import tempfile
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np


class SharedArray:
    """An .npy file mapped into memory. Use `create` to make one.

    Attributes:
        array: The file's contents.
    """

    def __init__(self, path: str) -> None:
        self._path = path
        self.array = np.load(path, mmap_mode="r+")

    @classmethod
    def create(cls, directory: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Self:
        """Create a zero-filled array of `shape` and `dtype` in a temporary file in `directory`.

        The file is deleted when the result is garbage-collected.
        """
        descriptor, path = tempfile.mkstemp(".npy", "slr-", directory)
        os.close(descriptor)
        np.lib.format.open_memmap(path, "w+", dtype, shape)
        weakref.finalize(shared := cls(path), _delete_file, path, os.getpid())
        return shared

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return SharedArray, (self._path,)


def _delete_file(path: str, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked worker inherits the finalizer
        with suppress(OSError):
            os.unlink(path)
