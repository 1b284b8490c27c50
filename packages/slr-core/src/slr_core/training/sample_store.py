"""Storage for a run's preprocessed clips, with bounded memory use whatever their number."""

import os
import tempfile
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from io import BufferedRandom
from threading import Lock
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slr_core.clips.disk_cache import Cache
from slr_core.clips.loader import ClipLoader
from slr_core.clips.memory_cache import file_key
from slr_core.errors import ClipError, DataError
from slr_core.media.clip import Clip
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.reader import Reader
from slr_core.plugins.transforms import Transforms
from slr_core.utils.results import partition_results
from slr_core.utils.shared_array import SharedArray

MAX_BYTES_IN_MEMORY = 2**28  # about 6,000 pose samples
MIN_FREE_BYTES = 2**30  # on the cache's disk, for the temporary file to be created there
MIN_RECOMPUTED_BYTES = 2**17  # a smaller sample is cheaper to store than to preprocess again
MAX_CACHE_ENTRY_RATIO = 2  # of entry bytes to sample bytes; above it, a stored copy loads faster
_FILE_LOCK = Lock()  # the prefetch thread shares the file position


@dataclass(frozen=True)
class _Recomputed:
    """The location of a sample that is preprocessed again from its disk cache entry."""

    source_key: Hashable
    """The `file_key` of the clip's file when it was first read."""


# An int is a byte offset in the temporary file, or an index in the shared array.
type _Location = NDArray[Any] | int | _Recomputed


class SampleStore:
    """Preprocessed clips (samples) of one shape, and the clips that failed to load.

    A large sample whose clip is in the disk cache is recomputed on each access, so that a data set
    is not on the disk twice. Other samples stay in memory up to `MAX_BYTES_IN_MEMORY`, and the rest
    go to an anonymous temporary file.

    Args:
        reader: The reader of the clips.
        transforms: Its `prepare` turns a clip's arrays into a sample.
        loader: Its cache holds the arrays that `reader` returned.
    """

    def __init__(
        self, reader: Reader[Any], transforms: Transforms[Any], loader: ClipLoader
    ) -> None:
        self.clips: list[Clip] = []
        self.failures: list[tuple[Clip, ClipError]] = []
        self._reader, self._transforms, self._loader = reader, transforms, loader
        self._entries: dict[str, _Location | ClipError] = {}  # by clip id
        self._bytes_in_memory = 0
        self._file: BufferedRandom | None = None
        self._shared_array: SharedArray | None = None  # replaces `_file`
        self._template = np.empty(0)  # has the shape and dtype of every sample

    def __len__(self) -> int:
        return len(self.clips)

    def __contains__(self, clip: Clip) -> bool:
        return clip.id in self._entries

    def add_sample(self, clip: Clip, sample: NDArray[Any] | ClipError) -> None:
        """Store `sample` for `clip`, or record a failure if `sample` is a `ClipError`."""
        if isinstance(sample, ClipError):
            self._entries[clip.id] = sample
            self.failures.append((clip, sample))
            return
        self._template = sample
        if self._is_recomputable(clip, sample):
            self._entries[clip.id] = _Recomputed(_get_source_key(clip))
        else:
            self._entries[clip.id] = self._store_copy(sample)
        self.clips.append(clip)

    def select_clips(self, clips: Sequence[Clip]) -> Self:
        """Return a read-only view of those `clips` that are in the store, in the given order."""
        clips, view = [clip for clip in clips if clip in self], copy(self)
        view._entries = {clip.id: self._entries[clip.id] for clip in clips}
        usable, view.failures = partition_results(clips, (self._entries[clip.id] for clip in clips))
        view.clips = [clip for clip, _ in usable]
        return view

    def to_shared(self) -> Self:
        """Return a view whose data forked and spawned processes share instead of copying."""
        if self._file is None:
            return self
        rows = [
            row
            for row, clip in enumerate(self.clips)
            if not isinstance(self._entries[clip.id], _Recomputed)
        ]
        shape, view = (len(rows), *self._template.shape), self.select_clips(self.clips)
        directory = Cache().find_writable_directory(len(rows) * self._template.nbytes)
        view._file, view.failures = None, self.failures
        if rows:
            view._shared_array = SharedArray.create(directory, shape, self._template.dtype)
            for index, row in enumerate(rows):
                view._shared_array.array[index] = self.get_batch([row])[0].numpy()
                view._entries[self.clips[row].id] = index
        return view

    def get_batch(self, rows: Sequence[int]) -> Tensor:
        """Return a (len(rows), ...) copy of the samples at `rows`, which index `clips`.

        Raises:
            DataError: A sample's cache entry was deleted, and its file has changed or is missing.
        """
        template = torch.from_numpy(self._template)
        batch = template.new_empty((len(rows), *template.shape))
        values, evicted = batch.numpy(), {}
        for index, clip in enumerate(self.clips[row] for row in rows):
            match self._entries[clip.id]:
                case int(shared_index) if self._shared_array:
                    values[index] = self._shared_array.array[shared_index]
                case int(offset):
                    assert self._file
                    with _FILE_LOCK:
                        self._file.seek(offset)
                        self._file.readinto(values[index].data)
                case _Recomputed(source_key):
                    if arrays := self._read_cache_entry(clip, verify=False):
                        values[index] = self._transforms.prepare(arrays).numpy()
                    elif _get_source_key(clip) == source_key:
                        evicted[index] = clip
                    else:
                        reason = "it has changed or is missing. Restore it, or restart the run."
                        raise _create_reload_error(clip, reason)
                case sample:
                    values[index] = sample
        if evicted:
            results = self._loader.read_clips(self._reader, evicted.values())
            for (index, clip), result in zip(evicted.items(), results, strict=True):
                if isinstance(result, ClipError):
                    raise _create_reload_error(clip, result.reason)
                values[index] = self._transforms.prepare(result).numpy()
        return batch

    def iter_batches(self, batch_size: int, rows: Sequence[int]) -> Iterator[Tensor]:
        """Yield the samples at `rows`, `batch_size` at a time."""
        for start in range(0, len(rows), batch_size):
            yield self.get_batch(rows[start : start + batch_size])

    def get_label_indices(self, labels: Sequence[str]) -> Tensor:
        """Return the index in `labels` of each clip's label, or -1 if it is not there."""
        indices = {label: index for index, label in enumerate(labels)}
        return torch.tensor([indices.get(clip.label, -1) for clip in self.clips], dtype=torch.long)

    def close(self) -> None:
        """Delete the temporary file, which every view from `select_clips` shares."""
        if self._file:
            self._file.close()

    def _is_recomputable(self, clip: Clip, sample: NDArray[Any]) -> bool:
        if sample.nbytes < MIN_RECOMPUTED_BYTES:
            return False
        arrays = self._read_cache_entry(clip, verify=True)
        max_bytes = MAX_CACHE_ENTRY_RATIO * sample.nbytes
        return arrays is not None and sum(array.nbytes for array in arrays.values()) <= max_bytes

    def _read_cache_entry(self, clip: Clip, *, verify: bool) -> Arrays | None:
        if not (self._loader.cache and clip.digest):
            return None
        cache_key = self._reader.for_files(dict(clip.file_options)).cache_key
        return self._loader.cache.get(cache_key, clip.digest, verify=verify)

    def _store_copy(self, sample: NDArray[Any]) -> NDArray[Any] | int:
        sample = sample.copy()  # contiguous, and no longer a view of a larger array
        if self._bytes_in_memory + sample.nbytes <= MAX_BYTES_IN_MEMORY:
            self._bytes_in_memory += sample.nbytes
            return sample
        if self._file is None:
            directory = Cache().find_writable_directory(MIN_FREE_BYTES)
            self._file = tempfile.TemporaryFile(dir=directory)  # noqa: SIM115
        offset = self._file.seek(0, os.SEEK_END)
        self._file.write(sample.data)
        return offset


def _get_source_key(clip: Clip) -> Hashable:
    with suppress(OSError):
        return file_key(clip.path)
    return None


def _create_reload_error(clip: Clip, reason: str) -> DataError:
    return DataError(f"The cache was cleared, and {clip.path} cannot be read again: {reason}")
