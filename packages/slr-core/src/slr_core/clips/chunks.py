"""Splitting a long video into short chunks at a constant frame rate, so each is read once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core.media.clip import Clip
from slr_core.media.video import Video, frame_step
from slr_core.plugins.frame_wise import Arrays, FrameWise

# Longer chunks waste work on an isolated range. Shorter ones decode more frames before their start.
CHUNK_SECONDS = 5


@dataclass(frozen=True)
class Timeline:
    """A video resampled to a constant rate: row `k` is the frame shown at `k / fps` seconds."""

    video: Video
    max_fps: float

    @cached_property
    def fps(self) -> float:
        """The video's nominal rate divided by an integer, so constant-rate frames step evenly."""
        return self.video.fps / frame_step(self.video.fps, self.max_fps)

    @cached_property
    def row_count(self) -> int:
        """The number of rows in the whole video."""
        end = self.video.times[-1] + 0.75 / self.video.fps
        return max(1, math.ceil((end - self._phase) * self.fps))

    def get_chunk_indices(self, first: int, last: int) -> range:
        """Return the indices of the chunks that contain the rows in `range(first, last)`."""
        return range(self._get_chunk_index(first), self._get_chunk_index(last - 1) + 1)

    def get_chunk_rows(self, chunk_index: int) -> range:
        """Return the row indices of the chunk at `chunk_index`."""
        return range(
            self._get_first_row(chunk_index),
            min(self._get_first_row(chunk_index + 1), self.row_count),
        )

    def get_clip_rows(self, clip: Clip) -> range:
        """Return the row indices of the time range of `clip`.

        Raises:
            ClipError: The range has no frame, or is too long for a clip.
        """
        segment = self.video.part(clip)
        if clip.in_frames or clip.end is None:
            end = float(segment.times[-1]) + 1 / self.video.fps
        else:
            end = clip.end
        start = segment.start if clip.in_frames else clip.start or 0
        rows = nearest_rows(max(start, self.video.start), end, self.fps)
        return range(min(rows.start, self.row_count - 1), min(rows.stop, self.row_count))

    def get_chunk_frames(self, chunk_index: int) -> tuple[Video, NDArray[np.intp]]:
        """Return the video segment of chunk `chunk_index`, and each row's frame index in it.

        Rows before the start of the video stream use its first frame.
        """
        sample_times = np.array(self.get_chunk_rows(chunk_index)) / self.fps + self._phase
        frames = np.maximum(np.searchsorted(self.video.times, sample_times) - 1, 0)
        return self.video.between(frames[0], frames[-1] + 1), frames - frames[0]

    def _get_first_row(self, chunk_index: int) -> int:
        return math.ceil(chunk_index * self._rows_per_chunk)

    def _get_chunk_index(self, row: int) -> int:
        return math.floor(row / self._rows_per_chunk)

    @cached_property
    def _rows_per_chunk(self) -> Fraction:
        """A fraction, so that chunk `k` starts at `k * CHUNK_SECONDS` without drift."""
        return max(Fraction(1), Fraction(CHUNK_SECONDS * self.fps).limit_denominator(1000))

    @property
    def _phase(self) -> float:
        """The sampling offset: mid-frame, where rounding of timestamps has no effect."""
        frame_interval = 1 / self.video.fps
        return (self.video.start + 0.25 * frame_interval) % frame_interval + 0.25 * frame_interval


def nearest_rows(start: float, end: float, fps: float) -> range:
    """Return the row indices from `start` to `end` seconds at `fps`: at least one row.

    Args:
        start: The start time in seconds.
        end: The end time in seconds.
        fps: Rows per second.

    Returns:
        Zero-based row indices.
    """
    first = round(start * fps)
    return range(first, max(first + 1, round(end * fps)))


def read_chunk(frame_wise: FrameWise, video: Video, frames: NDArray[np.intp], fps: float) -> Arrays:
    """Read one row per index in `frames` from `video`. A repeated index is decoded once."""
    unique_frames, inverse_indices = np.unique(frames, return_inverse=True)
    arrays = frame_wise.read(video, unique_frames, fps)
    return arrays | {
        name: arrays[name][inverse_indices] for name in _list_row_arrays(arrays, frame_wise.rows)
    }


def concatenate_chunks(chunks: Sequence[Arrays], rows: str) -> Arrays:
    """Concatenate consecutive `chunks` of one recording. `rows` is `FrameWise.rows`."""
    templates = {name: chunk[name] for chunk in chunks for name in _list_row_arrays(chunk, rows)}
    concatenated = {
        name: np.concatenate(
            [
                chunk[name] if name in chunk else _fill_nan(template, len(chunk[rows]))
                for chunk in chunks
            ]
        )
        for name, template in templates.items()
    }
    return chunks[0] | concatenated


def slice_frames(arrays: Arrays, rows: str, first: int, last: int) -> Arrays:
    """Return a view of the rows `first:last` of `arrays`. `rows` is `FrameWise.rows`."""
    return arrays | {name: arrays[name][first:last] for name in _list_row_arrays(arrays, rows)}


def make_blank_chunk(template: Arrays, rows: str, row_count: int) -> Arrays:
    """Return `template` with its per-frame arrays, named by `rows`, as `row_count` NaN rows."""
    names = _list_row_arrays(template, rows)
    return template | {name: _fill_nan(template[name], row_count) for name in names}


def _list_row_arrays(arrays: Arrays, rows: str) -> list[str]:
    return [name for name in arrays if name == rows or name.startswith(f"{rows}.")]


def _fill_nan(template: NDArray[Any], row_count: int) -> NDArray[Any]:
    return np.full((row_count, *template.shape[1:]), np.nan, template.dtype)
