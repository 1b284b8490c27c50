"""The content-addressed disk cache of reader results. Renamed or copied clips hit it too."""

import hashlib
import os
import shutil
import struct
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import BinaryIO
from zipfile import ZipFile, ZipInfo

import numpy as np
import platformdirs

from slr_core.plugins.frame_wise import Arrays
from slr_core.utils.atomic_write import write_arrays

# A zip member's header, which ends with the lengths of the two fields between it and the data.
MEMBER_HEADER = struct.Struct("<26xHH")


@cache
def _get_decoder_version() -> str:
    """Return PyAV's major version for cache keys: it affects scaling of interlaced frames."""
    return f"av {metadata.version('av').partition('.')[0]}"


def _get_default_directory() -> Path:
    return Path(os.environ.get("SLR_CACHE") or platformdirs.user_cache_path("slr")).expanduser()


@dataclass(frozen=True)
class Cache:
    """The user's disk cache. Entries are written atomically, so concurrent runs can share it."""

    folder: Path = field(default_factory=_get_default_directory)

    @property
    def readings(self) -> Path:
        return self.folder / "slr-readings"

    def get(self, reader_key: str, digest: str, *, verify: bool = True) -> Arrays | None:
        """Return the arrays for `reader_key` and `digest`, or None if absent or corrupt.

        Args:
            reader_key: Identifies the reader and its options.
            digest: Identifies the clip's content.
            verify: Check each array's CRC. Without that, an array is read in a single copy, which
                is fast enough to train from an entry that an earlier call has verified.
        """
        try:
            with (
                self._get_entry_path(reader_key, digest).open("rb") as file,
                ZipFile(file) as archive,
            ):
                arrays = {
                    member.filename.removesuffix(".npy"): np.lib.format.read_array(
                        archive.open(member) if verify else _seek_member_data(file, member)
                    )
                    for member in archive.infolist()
                }
            return arrays if sorted(arrays.pop("names")) == sorted(arrays) else None
        except Exception:
            return None

    def put(self, reader_key: str, digest: str, arrays: Arrays) -> None:
        """Store `arrays` under `reader_key` and `digest`. An `OSError` is ignored."""
        with suppress(OSError):
            write_arrays(
                self._get_entry_path(reader_key, digest), {"names": list(arrays), **arrays}
            )

    def find_writable_directory(self, min_free_bytes: int = 0) -> Path:
        """Return the cache directory if writable with `min_free_bytes`, else the temporary one.

        The cache is preferred because the system's temporary directory may be a RAM disk.
        """
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
            if shutil.disk_usage(self.folder).free >= min_free_bytes:
                return self.folder
        return Path(tempfile.gettempdir())

    def usage(self) -> tuple[int, int]:
        """Return the number of cached clips and recordings, and the total size in bytes."""
        entries = list(self.readings.glob("*/*.npz"))
        digests = {entry.stem.partition("-")[0] for entry in entries}  # drop the chunk index
        return len(digests), sum(entry.stat().st_size for entry in entries)

    def remove(self, digest: str) -> None:
        """Delete every reader's entries for the file whose content has this `digest`."""
        for entry in self.readings.glob(f"*/{digest}*.npz"):
            with suppress(OSError):
                entry.unlink()

    def clear(self) -> None:
        """Delete the entries, and no other file in the cache directory."""
        if self.readings.exists():
            shutil.rmtree(self.readings)

    def _get_entry_path(self, reader_key: str, digest: str) -> Path:
        key = f"{reader_key} {_get_decoder_version()}"
        key_digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return self.readings / key_digest / f"{digest}.npz"


def _seek_member_data(file: BinaryIO, member: ZipInfo) -> BinaryIO:
    """Move `file` to the data of an uncompressed zip `member`, and return it."""
    file.seek(member.header_offset)
    file.seek(sum(MEMBER_HEADER.unpack(file.read(MEMBER_HEADER.size))), os.SEEK_CUR)
    return file
