"""Temporary directories for uploads and downloads, which the next start clears after a crash."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

PREFIX = "slr-serve-"
LOCK_NAME, CONTENT_NAME = "lock", "content"


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a private directory, which is locked while in use and deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix=PREFIX) as parent, FileLock(Path(parent, LOCK_NAME)):
        (directory := Path(parent, CONTENT_NAME)).mkdir()
        yield directory


def delete_abandoned_directories() -> None:
    """Delete the directories of `create_temporary_directory` whose process has died."""
    # The content is created after the lock is acquired, so a directory being set up is skipped.
    for content in Path(tempfile.gettempdir()).glob(f"{PREFIX}*/{CONTENT_NAME}"):
        if not (parent := content.parent).is_symlink():
            with suppress(OSError):  # includes filelock.Timeout, for a running server's
                with FileLock(parent / LOCK_NAME, blocking=False):
                    pass
                shutil.rmtree(parent)
