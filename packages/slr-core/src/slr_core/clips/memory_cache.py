"""The in-memory cache: a byte-bounded LRU for results that are large or slow to compute."""

from collections.abc import Callable, Hashable
from pathlib import Path
from threading import Condition

from cachetools import LRUCache, cachedmethod

from slr_core.errors import ClipError, TransientClipError

ENTRY_OVERHEAD_BYTES = 1024  # added to every entry, which bounds the number of small entries


class Memo[Value]:
    """A thread-safe LRU cache that is bounded in bytes and always keeps its latest entry.

    Threads that request the same key wait for one computation. A pickled copy starts empty.

    Args:
        max_bytes: The capacity.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._entries: LRUCache[Hashable, tuple[Value | ClipError, int]] = LRUCache(
            max_bytes, getsizeof=lambda entry: min(max_bytes, entry[1] + ENTRY_OVERHEAD_BYTES)
        )
        self._condition = Condition()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Memo, (self.max_bytes,)

    def get(
        self, key: Hashable, compute: Callable[[], Value], size: Callable[[Value], int]
    ) -> Value:
        """Return the cached result for `key`, computing it on a miss. Do not modify the result.

        Args:
            key: Everything that the result depends on.
            compute: Called on a cache miss.
            size: Returns a result's size in bytes.

        Returns:
            What `compute` returned, in this call or an earlier one.

        Raises:
            ClipError: `compute` raised it, in this call or an earlier one. Transient errors and
                other exception types are not cached.
        """
        result, _ = self._load_entry(key, compute, size)
        if isinstance(result, ClipError):
            raise type(result)(result.reason)
        return result

    @cachedmethod(
        lambda self: self._entries,
        key=lambda _self, key, *_: key,
        condition=lambda self: self._condition,
    )
    def _load_entry(
        self, key: Hashable, compute: Callable[[], Value], size: Callable[[Value], int]
    ) -> tuple[Value | ClipError, int]:
        try:
            value = compute()
        except TransientClipError:
            raise
        except ClipError as error:
            return type(error)(error.reason), 0  # a copy, because the traceback holds clip data
        return value, size(value)


def file_key(path: Path) -> Hashable:
    """Return a key for `Memo.get` that changes when the file or directory at `path` does.

    Args:
        path: An existing file or directory.

    Returns:
        Its absolute path, inode, modification time and size.
    """
    status = path.stat()
    return path.absolute(), status.st_ino, status.st_mtime_ns, status.st_size
