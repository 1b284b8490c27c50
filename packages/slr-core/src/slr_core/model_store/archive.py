"""Read access to a model directory inside a zip archive.

Members are read into memory on request. Nothing is extracted, so no name in an archive ever
becomes a file system path.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from slr_core.errors import ModelError
from slr_core.progress import first_few

ENCRYPTED_FLAG = 0x1
# A member larger than `MAX_UNCHECKED_BYTES` that expands by more than this ratio is a zip bomb.
MAX_COMPRESSION_RATIO, MAX_UNCHECKED_BYTES = 100, 16 * 2**20
UNZIP_REMEDY = "Unzip it, and give the model directory."

type ModelPath = Path | ArchivePath


@dataclass(frozen=True)
class ArchivePath:
    """A file or directory in a zip archive. It holds no file handle, so it can be pickled."""

    archive: Path
    member: PurePosixPath

    def __truediv__(self, name: str) -> Self:
        return replace(self, member=self.member / name)

    def __str__(self) -> str:
        return "/".join((str(self.archive), *self.member.parts))

    def absolute(self) -> Self:
        """Return a path that does not depend on the working directory, as `Path.absolute` does."""
        return replace(self, archive=self.archive.absolute())

    def is_file(self) -> bool:
        """Return whether the archive has this member."""
        with _open_archive(self.archive) as archive:
            return self.member in _list_members(archive)

    def get_size(self) -> int:
        """Return the uncompressed size in bytes that the member's header declares."""
        with _open_archive(self.archive) as archive:
            return _list_members(archive)[self.member].file_size

    def read_bytes(self) -> bytes:
        """Return the member's content, decompressing no more than its header declares."""
        with _open_archive(self.archive) as archive:
            header = _list_members(archive)[self.member]
            with archive.open(header) as file:
                return file.read(header.file_size + 1)


def get_file_size(path: ModelPath) -> int:
    """Return the size in bytes of the file `path`, on disk or in a zip archive."""
    return path.stat().st_size if isinstance(path, Path) else path.get_size()


def find_archived_model(path: Path, marker_name: str, max_sizes: Mapping[str, int]) -> ArchivePath:
    """Return the model directory in the archive at `path`, after checking its files' headers.

    Args:
        path: A zip file.
        marker_name: The file name that identifies a model directory. The outermost one is chosen,
            because a run may keep an earlier model in a subdirectory.
        max_sizes: The size limit in bytes of each of a model's files, by name.

    Raises:
        ModelError: The archive is corrupt or encrypted, has no model or several, or is too large.
    """
    with _open_archive(path) as archive:
        members = _list_members(archive)
    candidates = [member.parent for member in members if member.name == marker_name]
    if not candidates:
        raise ModelError(
            f"{path} contains no model: it has no {marker_name}. Zip the whole model directory."
        )
    min_depth = min(len(candidate.parts) for candidate in candidates)
    outermost = sorted(candidate for candidate in candidates if len(candidate.parts) == min_depth)
    if len(outermost) > 1:
        names = first_few([repr(str(candidate)) for candidate in outermost])
        raise ModelError(
            f"{path} contains {len(outermost)} models ({names}). Unzip it, and give one of them."
        )
    for name, max_bytes in max_sizes.items():
        if header := members.get(outermost[0] / name):
            _check_header(path, name, header, max_bytes)
    return ArchivePath(path, outermost[0])


def _check_header(path: Path, name: str, header: ZipInfo, max_bytes: int) -> None:
    if header.flag_bits & ENCRYPTED_FLAG:
        raise ModelError(f"{path} is encrypted. {UNZIP_REMEDY}")
    # For other methods, `zipfile` does not bound the output of one read.
    if header.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise ModelError(f"{path} uses a compression method other than Deflate. {UNZIP_REMEDY}")
    compressed_bytes = min(header.compress_size, path.stat().st_size)
    limit = min(max_bytes, max(MAX_UNCHECKED_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes))
    if header.file_size > limit:
        raise ModelError(
            f"{name} in {path} expands to {header.file_size / 2**20:,.0f} MB, over the limit of "
            f"{limit / 2**20:,.0f} MB. If you trust its source, unzip it and give the directory."
        )


@contextmanager
def _open_archive(path: Path) -> Iterator[ZipFile]:
    try:
        with ZipFile(path) as archive:
            yield archive
    except (FileNotFoundError, PermissionError) as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from None
    except BadZipFile, zlib.error, EOFError, OSError, OverflowError, RuntimeError, ValueError:
        raise ModelError(
            f"{path} is a corrupt or incomplete zip file. Download or copy it again."
        ) from None


def _list_members(archive: ZipFile) -> dict[PurePosixPath, ZipInfo]:
    """Return the header of each file in `archive` by path, with backslashes as separators too."""
    return {
        PurePosixPath(header.filename.replace("\\", "/")): header
        for header in archive.infolist()
        if not header.is_dir()
    }
