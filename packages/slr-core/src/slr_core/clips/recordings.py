"""A recording of any duration, as consecutive chunks that start at playback time 0."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from typing import Any

from slr_core.clips.chunks import CHUNK_SECONDS, Timeline, make_blank_chunk, slice_frames
from slr_core.clips.loader import ClipLoader, attach_clip_name, check_clip_exists, read_video_clock
from slr_core.errors import ClipChangedError, ClipError, ModelError, parsing
from slr_core.media.clip import Clip, attach_digests
from slr_core.plugins.capabilities import get_frame_wise, require_recordings
from slr_core.plugins.frame_wise import Arrays, FrameWise
from slr_core.plugins.reader import Reader
from slr_core.progress import first_few

MAX_FAILED_CHUNK_FRACTION = 0.1  # of a video's chunks; a video with more is rejected


@dataclass(frozen=True)
class Recording:
    """An opened video, keypoint file or in-memory keypoint sequence. See `open_recording`."""

    frames_key: str
    """The name of the array that has a row for each frame."""
    fps: float
    frame_count: int
    chunks: Iterator[Arrays]
    """Consecutive arrays of a few seconds each, which the caller must not modify. A corrupt chunk
    is filled with NaN. If over a tenth of the chunks are corrupt, iteration raises `ClipError`."""
    notes: list[str]
    """Messages for the user, such as the times of corrupt chunks. Iterating `chunks` appends."""
    video_clock: tuple[float, float] | None
    """The first timestamp and the frame rate of the source video, if there is one."""
    failures: list[ClipError] = field(default_factory=list)
    """The errors of the chunks that were filled with NaN. Iterating `chunks` appends."""

    @property
    def duration(self) -> float:
        """The duration in seconds."""
        return self.frame_count / self.fps


def open_recording(reader: Reader[Any], source: object, loader: ClipLoader) -> Recording:
    """Read the length and frame rate of `source`. A video's chunks are tracked lazily.

    Args:
        reader: A reader that supports `frame_wise`.
        source: A `Clip`, whose range is ignored, or an in-memory recording.
        loader: Provides the workers and the cache for a video.

    Raises:
        ClipError: The source is missing or unreadable, has no frame rate, or is over 12 hours long.
        ModelError: `reader` does not support `frame_wise`.
    """
    if isinstance(source, Clip):
        reader = reader.for_files(dict(source.file_options))
    if (frame_wise := get_frame_wise(reader)) is None:
        raise ModelError("This model cannot follow a signer through time. Use a pose model.")
    try:
        if isinstance(source, Clip) and reader.is_slow(check_clip_exists(source)):
            return _open_video(reader, frame_wise, source, loader)
        with parsing():
            arrays = require_recordings(reader).read_recording(source)
    except ClipError as error:
        raise attach_clip_name(error, source) from None
    frames_key = frame_wise.rows
    fps, frame_count = float(arrays["fps"]), len(arrays[frames_key])
    chunk_size = max(1, round(CHUNK_SECONDS * fps))
    chunks = (
        slice_frames(arrays, frames_key, start, start + chunk_size)
        for start in range(0, frame_count, chunk_size)
    )
    notes = [note] if (note := reader.note(arrays)) else []
    clock = read_video_clock(source.path) if isinstance(source, Clip) else None
    return Recording(frames_key, fps, frame_count, chunks, notes, clock)


def _open_video(
    reader: Reader[Any], frame_wise: FrameWise, clip: Clip, loader: ClipLoader
) -> Recording:
    """Open the video `clip` as a `Recording` whose chunks `loader` reads lazily, in parallel."""
    clip = attach_digests(clip, clip.file_digest)
    video = loader.scan_video(clip)
    timeline, frames_key = Timeline(video, frame_wise.max_fps), frame_wise.rows
    notes: list[str] = []
    failures: list[ClipError] = []

    def iter_chunks() -> Iterator[Arrays]:
        chunk_indices = timeline.get_chunk_indices(0, timeline.row_count)
        read = partial(loader.read_chunk, frame_wise, clip, timeline)
        failed_start_times: list[str] = []
        start_times_by_note: dict[str, list[str]] = {}
        next_row, template = 0, None
        for chunk_index, chunk in enumerate(loader.map_items(read, chunk_indices)):
            chunk_rows = timeline.get_chunk_rows(chunk_index)
            start_time = str(timedelta(seconds=round(chunk_rows.start / timeline.fps)))
            if isinstance(chunk, ClipChangedError):
                raise attach_clip_name(chunk, clip)
            if isinstance(chunk, ClipError):
                failures.append(chunk)
                failed_start_times.append(start_time)
                if len(failed_start_times) > MAX_FAILED_CHUNK_FRACTION * len(chunk_indices):
                    raise attach_clip_name(chunk, clip)
                continue
            if next_row < chunk_rows.start:
                yield make_blank_chunk(chunk, frames_key, chunk_rows.start - next_row)
            if note := reader.note(chunk):
                start_times_by_note.setdefault(note, []).append(start_time)
            yield chunk
            next_row, template = chunk_rows.stop, chunk
        if template and next_row < timeline.row_count:
            yield make_blank_chunk(template, frames_key, timeline.row_count - next_row)
        for note, start_times in start_times_by_note.items():
            prefix = f"in the {CHUNK_SECONDS} seconds from {first_few(start_times)}, "
            notes.append(note if len(start_times) == len(chunk_indices) else prefix + note)
        if failed_start_times:
            notes.append(
                f"it cannot be decoded for about {CHUNK_SECONDS} seconds from "
                f"{first_few(failed_start_times)}. That interval was skipped."
            )

    clock = video.start, video.fps
    return Recording(
        frames_key, timeline.fps, timeline.row_count, iter_chunks(), notes, clock, failures
    )
