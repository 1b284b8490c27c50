"""Read untrusted .npy and .npz files. Every header is checked before any array is allocated."""

import io
import math
import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from slr_core.errors import ClipError

MAX_HEADER_BYTES = 2**14
MAX_SMALL_ARRAY_BYTES = 2**20
MIN_ITEM_BYTES = 4  # narrower items are converted to float32 or to Python objects after loading
PICKLE_ERROR = (
    "it is a pickle, and loading one can run any code. If you trust it, load it yourself and "
    "save its array with numpy.save."
)


def read_arrays(
    path: Path, check_size: Callable[[int], None], names: Collection[str] | None = None
) -> dict[str, NDArray[Any]]:
    """Return the arrays of the .npz file at `path` by name, or an .npy file's array as "data".

    Args:
        path: The file. Its content decides the format, whatever its suffix.
        check_size: Receives the byte count that the headers declare, before any allocation.
            It raises to refuse the file.
        names: The members of an .npz file to read, where present. Defaults to all.

    Raises:
        ClipError: The file is not a NumPy file, is truncated, or contains a pickle.
    """
    with path.open("rb") as file:
        is_archive = file.read(2) == b"PK"
        file.seek(0)
        if not is_archive:
            _check_headers([(file, os.fstat(file.fileno()).st_size)], check_size)
            file.seek(0)
            return {"data": npy_format.read_array(file, allow_pickle=False)}
        with ZipFile(file) as archive:
            members = {
                name: member
                for member in archive.infolist()
                if (name := member.filename.removesuffix(".npy")) != member.filename
                and (names is None or name in names)
            }
            if not has_bounded_compression(archive):
                raise ClipError("it is not compressed as NumPy does. Save it with numpy.savez.")
            streams = ((archive.open(member), member.file_size) for member in members.values())
            _check_headers(streams, check_size)
            return {
                name: npy_format.read_array(archive.open(member), allow_pickle=False)
                for name, member in members.items()
            }


def read_small_array(path: Path, name: str) -> NDArray[Any] | None:
    """Return the array `name` of the .npz file `path`, or None if absent, corrupt or over 1 MiB."""

    def check_size(byte_count: int) -> None:
        if byte_count > MAX_SMALL_ARRAY_BYTES:
            raise ClipError(f"{name} is over {MAX_SMALL_ARRAY_BYTES} bytes.")

    if path.suffix.lower() == ".npz":
        with suppress(Exception):  # the file's reader reports any corruption
            return read_arrays(path, check_size, [name]).get(name)
    return None


def read_array_shape(path: Path) -> tuple[int, ...]:
    """Return the shape that the header of the .npy file at `path` declares.

    Raises:
        ClipError: The file is not an .npy file.
    """
    with path.open("rb") as file:
        return _read_header(file)[0]


def has_bounded_compression(archive: ZipFile) -> bool:
    """Return whether `archive` uses only ZIP_STORED and ZIP_DEFLATED, whose reads are bounded."""
    return all(member.compress_type in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist())


def _check_headers(
    streams: Iterable[tuple[IO[bytes], int]], check_size: Callable[[int], None]
) -> None:
    """Validate the .npy header of each of `streams`, and pass the total bytes to `check_size`."""
    total_bytes = 0
    for stream, stored_bytes in streams:
        shape, dtype = _read_header(stream)
        if dtype.hasobject:
            raise ClipError(PICKLE_ERROR)
        if not dtype.itemsize:
            raise ClipError(
                f"it is damaged: a header declares the shape {shape} with the zero-width type "
                f"{dtype}. Save it again from its source."
            )
        # An empty axis stores nothing, but `tolist` allocates for each item of the other axes.
        item_count = math.prod(max(1, length) for length in shape)
        total_bytes += item_count * max(MIN_ITEM_BYTES, dtype.itemsize)
        check_size(total_bytes)
        if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > stored_bytes:
            raise ClipError(
                f"it is damaged: a header declares the shape {shape}, but the array has only "
                f"{stored_bytes:,} bytes. Copy or save it again."
            )


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    header = io.BytesIO(stream.read(MAX_HEADER_BYTES))  # its declared length is untrusted too
    if not header.getvalue().startswith(npy_format.MAGIC_PREFIX):
        raise ClipError("it is not a NumPy file. Save it again with numpy.save.")
    if npy_format.read_magic(header) == (1, 0):
        shape, _, dtype = npy_format.read_array_header_1_0(header)
    else:
        shape, _, dtype = npy_format.read_array_header_2_0(header)
    return shape, dtype
