"""Reading clips in parallel and through the caches, with errors isolated per clip."""

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from slr_core.clips.chunks import (
    CHUNK_SECONDS,
    Timeline,
    concatenate_chunks,
    read_chunk,
    slice_frames,
)
from slr_core.clips.disk_cache import Cache
from slr_core.clips.memory_cache import Memo, file_key
from slr_core.errors import ClipChangedError, ClipError, parsing
from slr_core.media.clip import Clip, compute_content_digest
from slr_core.media.image_sequences import ASSUMED_FPS
from slr_core.media.video import MAX_RECORDING_SECONDS, Video, is_video
from slr_core.plugins.capabilities import get_frame_wise
from slr_core.plugins.frame_wise import Arrays, FrameWise
from slr_core.plugins.reader import Reader
from slr_core.utils.array_files import read_small_array
from slr_core.utils.worker_pool import WorkerPool

ChunkIds = set[tuple[Path, int]]
"""Video chunks, each identified by its file and its index."""

PREFETCH_PER_WORKER = 4  # slow items that are running, or finished and not yet yielded
MAX_QUEUE_LENGTH = 4096  # items of any kind that are queued behind a slow one
MEMORY_CACHE_BYTES = 2**28  # about 5,000 keypoint clips
SCAN_TIMEOUT_MULTIPLIER = 12  # a recording may be 100 GB on a slow disk
CHANGED_MESSAGE = (
    "the file changed while it was being read. Repeat the command once it is complete."
)
VIDEO_CLOCK = "video_clock"  # in an extracted recording: the video's start time and frame rate


@dataclass(frozen=True)
class ClipLoader:
    """A clip loader with a worker pool for `Reader.is_slow` files, and caches keyed by digest."""

    workers: WorkerPool = field(default_factory=WorkerPool)
    cache: Cache | None = field(default_factory=Cache)
    memory_cache: Memo[Any] = field(default_factory=lambda: Memo(MEMORY_CACHE_BYTES), compare=False)

    def read(self, reader: Reader[Any], clip: object) -> Arrays:
        """Return the arrays that `reader` reads from `clip`, a `Clip` or in-memory data.

        Raises:
            ClipError: It cannot be read. The error names its file.
        """
        try:
            if not isinstance(clip, Clip):
                return reader.adopt(clip)
            reader = reader.for_files(dict(clip.file_options))
            if not reader.is_slow(check_clip_exists(clip)):
                return self._read_in_process(reader, clip)
            if clip.is_range and (frame_wise := get_frame_wise(reader)):
                return self.read_range(frame_wise, clip)
            return self.read_in_worker(reader.cache_key, reader.read, clip)
        except ClipError as error:
            raise attach_clip_name(error, clip) from None

    def read_clips(
        self, reader: Reader[Any], clips: Iterable[object]
    ) -> Iterator[Arrays | ClipError]:
        """Yield the arrays from `reader`, or the `ClipError`, for each of `clips` in order."""
        return self.map_items(partial(self.read, reader), clips, build_prefetch_predicate(reader))

    def map_items[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        is_slow: Callable[[Item], bool] = lambda _: True,
    ) -> Iterator[Result | ClipError]:
        """Yield `function(item)`, or the `ClipError` that it raises, for `items` in order.

        Items for which `is_slow` is true are prefetched in threads, which keeps the workers busy.
        The others run when they are yielded, so only a few results are in memory at a time.
        """

        def capture_error(item: Item) -> Result | ClipError:
            try:
                return function(item)
            except ClipError as error:  # a copy, since a traceback references the clip's data
                return type(error)(error.reason, error.clip)

        executor = ThreadPoolExecutor(self.workers.count)
        queue: deque[tuple[Callable[[], Result | ClipError], bool]] = deque()
        prefetched_count, max_prefetched_count = 0, PREFETCH_PER_WORKER * self.workers.count
        try:
            for item in items:
                is_prefetched = is_slow(item)
                task = partial(capture_error, item)
                queue.append(
                    (executor.submit(task).result if is_prefetched else task, is_prefetched)
                )
                prefetched_count += is_prefetched
                while queue and (
                    not queue[0][1]
                    or prefetched_count > max_prefetched_count
                    or len(queue) > MAX_QUEUE_LENGTH
                ):
                    get_result, is_prefetched = queue.popleft()
                    prefetched_count -= is_prefetched
                    yield get_result()
            while queue:
                yield queue.popleft()[0]()
        finally:
            executor.shutdown(wait=False, cancel_futures=True)

    def read_in_worker(
        self, cache_key: str, function: Callable[[Clip], Arrays], clip: Clip
    ) -> Arrays:
        """Return `function(clip)` from the disk cache under `cache_key`, or else from a worker."""

        def read() -> Arrays:
            is_video_range = clip.is_range and is_video(clip.path)
            return self.run_in_worker(
                function, self.attach_frame_index(clip) if is_video_range else clip
            )

        return self.get_or_compute(cache_key, clip.digest, clip, read)

    def run_in_worker[Result](self, function: Callable[[Clip], Result], clip: Clip) -> Result:
        """Return `function(clip)` from a worker, with parsing errors raised as `ClipError`."""
        result: Result = self.workers.run_task(_run_parser, function, clip)
        return result

    def attach_frame_index(self, clip: Clip) -> Clip:
        """Return the video `clip` with its frame times, so that no worker scans the file again."""
        video_range = self.scan_video(clip).part(clip, MAX_RECORDING_SECONDS)
        return replace(clip, frame_index=video_range.to_arrays())

    def scan_video(self, clip: Clip) -> Video:
        """Return the whole video that contains `clip`. Each file is scanned only once."""

        def load_video() -> Video:
            multiplier = SCAN_TIMEOUT_MULTIPLIER if clip.path.stat().st_size > 2**30 else 1
            function = partial(
                self.workers.run_task,
                _run_parser,
                _scan_video,
                clip.path,
                timeout_multiplier=multiplier,
            )
            # The digest of a directory does not cover the names of its images.
            digest = None if clip.path.is_dir() else clip.file_digest
            return Video.from_arrays(
                clip.path, self.get_or_compute("frame times 2", digest, clip, function)
            )

        video: Video = self.memory_cache.get(
            ("frame times", file_key(clip.path)),
            load_video,
            lambda video: video.times.nbytes + video.keyframes.nbytes,
        )
        return video

    def read_chunk(
        self, frame_wise: FrameWise, clip: Clip, timeline: Timeline, chunk_index: int
    ) -> Arrays:
        """Return the cached chunk `chunk_index` of the file of `clip`. Do not modify it."""

        def read() -> Arrays:
            arguments = frame_wise, *timeline.get_chunk_frames(chunk_index), timeline.fps
            arrays: Arrays = self.workers.run_task(_run_parser, read_chunk, *arguments)
            return arrays

        cache_key = f"{frame_wise.cache_key}, pieces of {CHUNK_SECONDS} s"
        digest = clip.file_digest and f"{clip.file_digest}-{chunk_index}"
        chunk: Arrays = self.memory_cache.get(
            (cache_key, file_key(clip.path), chunk_index),
            lambda: self.get_or_compute(cache_key, digest, clip, read),
            count_bytes,
        )
        return chunk

    def read_range(self, frame_wise: FrameWise, clip: Clip) -> Arrays:
        """Return the video range `clip`, sliced from the chunks that it overlaps."""
        timeline = Timeline(self.scan_video(clip), frame_wise.max_fps)
        rows = timeline.get_clip_rows(clip)
        chunk_indices = timeline.get_chunk_indices(rows.start, rows.stop)
        # In reverse order, since the previous clip's thread may be reading the first chunk.
        chunks = [
            self.read_chunk(frame_wise, clip, timeline, chunk_index)
            for chunk_index in reversed(chunk_indices)
        ]
        offset = rows.start - timeline.get_chunk_rows(chunk_indices[0]).start
        concatenated = concatenate_chunks(chunks[::-1], frame_wise.rows)
        return slice_frames(concatenated, frame_wise.rows, offset, offset + len(rows))

    def get_or_compute(
        self, cache_key: str, digest: str | None, clip: Clip, read: Callable[[], Arrays]
    ) -> Arrays:
        """Return the disk cache entry for `cache_key` and `digest`. On a miss, store `read()`.

        Args:
            cache_key: Identifies everything except the file that the result depends on.
            digest: The digest of the content. If it is None, nothing is cached.
            clip: The clip whose file `read` reads.
            read: Computes the arrays.

        Raises:
            ClipChangedError: The file no longer has `clip.file_digest`, or changed during `read`.
        """
        if not (self.cache and digest):
            return read()
        arrays = self.cache.get(cache_key, digest)
        if arrays is None:
            with self._require_unchanged(clip):
                arrays = read()
            self.cache.put(cache_key, digest, arrays)
        return arrays

    def _read_in_process(self, reader: Reader[Any], clip: Clip) -> Arrays:
        """Read `clip` with `reader` in this process, using the memory cache if it has a digest."""

        def read() -> Arrays:
            with parsing():
                return reader.read(_convert_range_to_seconds(clip) if clip.in_frames else clip)

        if not clip.digest:
            return read()
        arrays = self.memory_cache.get(("arrays", make_read_key(reader, clip)), read, count_bytes)
        return {name: array.copy() for name, array in arrays.items()}

    @contextmanager
    def _require_unchanged(self, clip: Clip) -> Iterator[None]:
        """Raise `ClipChangedError` unless the file has `clip.file_digest` throughout the block.

        The file is hashed again once for each version of it, not for each of its chunks.
        """
        version = _get_file_version(clip.path)
        digest = self.memory_cache.get(
            ("digest", version), partial(compute_content_digest, clip.path), lambda _: 0
        )
        if digest != clip.file_digest:
            raise ClipChangedError(CHANGED_MESSAGE)
        try:
            yield
        finally:  # also after a decoding error, of which the change is the true cause
            if _get_file_version(clip.path) != version:
                raise ClipChangedError(CHANGED_MESSAGE)


def make_read_key(reader: Reader[Any], clip: Clip) -> Hashable:
    """Return the memory cache key of the arrays of `reader` for `clip`, which has a digest."""
    return reader.cache_key, reader.options, clip.path, clip.digest, repr(clip.file_options)


def count_bytes(arrays: Arrays) -> int:
    """Return the total size of `arrays` in bytes."""
    return sum(array.nbytes for array in arrays.values())


def build_prefetch_predicate(reader: Reader[Any]) -> Callable[[object], bool]:
    """Return the `is_slow` argument of `ClipLoader.map_items`, for one pass of `reader`."""
    claimed_chunks: ChunkIds = set()

    def is_slow(clip: object) -> bool:
        if not (isinstance(clip, Clip) and reader.is_slow(clip.path)):
            return False
        return not get_frame_wise(reader) or claim_new_chunks(clip, claimed_chunks)

    return is_slow


def claim_new_chunks(clip: Clip, claimed_chunks: ChunkIds) -> bool:
    """Add the estimated chunks of `clip` to `claimed_chunks`, and return whether any is new.

    Ranges that share a chunk would all block on one worker while the others were idle, so only
    the first should count as slow in `ClipLoader.map_items`. A wrong estimate costs only time.
    """
    if clip.end is None:
        return True
    chunk_length = CHUNK_SECONDS * (ASSUMED_FPS if clip.in_frames else 1)
    start = clip.start or 0
    end = max(start, clip.end - chunk_length / 20)  # rounding may drop the last frames
    new_chunks = {(clip.path, int(time // chunk_length)) for time in (start, end)} - claimed_chunks
    claimed_chunks |= new_chunks
    return bool(new_chunks)


def read_video_clock(path: Path) -> tuple[float, float] | None:
    """Return the start time and frame rate of the source video of the recording at `path`."""
    clock = read_small_array(path, VIDEO_CLOCK)
    if clock is None or clock.shape != (2,) or clock.dtype != float or not clock[1] > 0:
        return None
    return float(clock[0]), float(clock[1])


def attach_clip_name(error: ClipError, clip: object) -> ClipError:
    """Return a copy of `error` that names the file of `clip` and has no traceback."""
    return type(error)(error.reason, str(clip.path) if isinstance(clip, Clip) else "")


def check_clip_exists(clip: Clip) -> Path:
    """Return `clip.path`, or raise `ClipError` if it is neither a file nor a directory."""
    if not (clip.path.is_file() or clip.path.is_dir()):
        raise ClipError("the file is missing. Check its path.")
    return clip.path


def _get_file_version(path: Path) -> Hashable:
    """Return a key that changes when `path`, or any file in that directory, is modified."""
    with suppress(OSError):
        return file_key(path), *map(file_key, sorted(path.iterdir()) if path.is_dir() else ())
    return None


def _convert_range_to_seconds(clip: Clip) -> Clip:
    """Convert the range of `clip` from source video frames to seconds, if its file has a clock."""
    if not (clock := read_video_clock(clip.path)):
        return clip
    start_time, fps = clock
    end = None if clip.end is None else start_time + clip.end / fps
    start = start_time + (clip.start or 0) / fps
    return replace(clip, start=start, end=end, in_frames=False)


def _scan_video(path: Path) -> Arrays:
    return Video.open(Clip.at(path), MAX_RECORDING_SECONDS).to_arrays()


def _run_parser[Result](function: Callable[..., Result], *arguments: object) -> Result:
    with parsing():
        return function(*arguments)
