"""Clips that are given as bytes or as a binary file object."""

import io
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any

from slr_core.errors import OptionError
from slr_core.media.clip import Clip

# Readers select a format by suffix. Any other content is given to the video decoder, which probes.
SUFFIXES_BY_SIGNATURE = {
    b"PK\x03\x04": ".npz",
    b"\x93NUMPY": ".npy",
    b"PAR1": ".parquet",
    b"{": ".json",
    b"[": ".json",
}
DEFAULT_SUFFIX = ".mp4"


def is_upload(clip: object) -> bool:
    """Return whether `clip` is the content of a file: bytes, or an object with `read`."""
    return isinstance(clip, bytes | bytearray | memoryview) or hasattr(clip, "read")


@contextmanager
def spool_uploads(clips: Sequence[object]) -> Iterator[list[object]]:
    """Yield `clips` with each upload replaced by a private temporary file, which is not cached.

    Raises:
        OptionError: A file object was opened in text mode.
    """
    with ExitStack() as stack:
        spooled = list(clips)
        if indices := [index for index, clip in enumerate(clips) if is_upload(clip)]:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slr-")))
            for index in indices:
                spooled[index] = _write_upload(clips[index], directory / str(index))
        yield spooled


def get_upload_name(upload: object) -> str:
    """Return `upload.name` if it is a string or a path, and otherwise ""."""
    name = getattr(upload, "name", "")
    return str(name) if isinstance(name, str | PurePath) else ""


def _write_upload(upload: Any, path: Path) -> Clip:
    source = upload if hasattr(upload, "read") else io.BytesIO(upload)
    if isinstance(source, io.TextIOBase):
        raise OptionError("A clip's file object is in text mode. Open it with mode 'rb'.")
    with path.open("wb") as file:
        file.write(header := source.read(8))
        shutil.copyfileobj(source, file)
    suffixes = (suffix for key, suffix in SUFFIXES_BY_SIGNATURE.items() if header.startswith(key))
    is_pose_file = get_upload_name(upload).lower().endswith(".pose")  # this format has no signature
    suffix = ".pose" if is_pose_file else next(suffixes, DEFAULT_SUFFIX)
    return Clip.at(path.rename(path.with_suffix(suffix)))
