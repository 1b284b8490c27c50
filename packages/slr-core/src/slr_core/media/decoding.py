"""Decoding selected frames from a range of a video file."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from slr_core.errors import ClipError
from slr_core.media import seeking
from slr_core.media.containers import CONVERSION_HINT, open_video_stream

IndexedFrames = Iterator[tuple[int, av.VideoFrame]]

# A truncated recording loses a few frames at its ends. The nearest decodable frame replaces them.
MAX_LOST_FRAMES, MAX_LOST_FRACTION = 4, 0.1
# Frames of these formats are counted while decoding: they lack timestamps, or cannot seek.
UNTIMED_FORMATS = ("avi", "gif", "mpeg", "apng", "webp_anim")


@dataclass
class FrameTap:
    """A second consumer of a decoding pass, which receives frames at a different size."""

    pending: set[int]
    """The indices of the frames that it has not yet received."""
    size: tuple[int, int]
    callback: Callable[[int, NDArray[np.uint8]], None]
    """Receives each frame's index and its RGB pixels, scaled by area averaging."""
    _scaler: VideoReformatter = field(default_factory=VideoReformatter)

    def forward_frames(self, frames: IndexedFrames) -> IndexedFrames:
        """Yield `frames` unchanged, and pass those with an index in `pending` to `callback`."""
        for index, frame in frames:
            if index in self.pending:
                self.pending.remove(index)
                self.callback(index, _convert_to_rgb(self._scaler, frame, self.size, "AREA"))
            yield index, frame


@dataclass(frozen=True)
class RangeDecoder:
    """A decoder for one range of a file. The fields are those of `Video`."""

    path: Path
    times: NDArray[np.float64]
    fps: float
    first_frame: int
    clock_offset: float
    keyframes: seeking.Keyframes

    def decode_images(
        self, indices: list[int], size: tuple[int, int], interpolation: str, tap: FrameTap | None
    ) -> Iterator[NDArray[np.uint8]]:
        """Yield the frames at `indices` as RGB images, scaled to `size` with `interpolation`.

        The frames in `tap.pending` are passed to `tap.callback` in the same decoding pass.

        Raises:
            ClipError: No frame is decoded, or the undecodable frames exceed both
                `MAX_LOST_FRAMES` and `MAX_LOST_FRACTION` of `indices`.
        """
        scaler = VideoReformatter()
        with closing(self._decode_frames([*indices, *(tap.pending if tap else ())])) as source:
            frames = tap.forward_frames(source) if tap else source
            decoded_index, frame, lost_count = -1, None, 0
            max_lost_count = max(MAX_LOST_FRAMES, MAX_LOST_FRACTION * len(indices))
            for index in indices:
                while decoded_index < index and (latest := next(frames, None)):
                    decoded_index, frame = latest
                lost_count += decoded_index != index
                if frame is None or lost_count > max_lost_count:
                    raise ClipError(
                        f"it is damaged: some frames cannot be decoded. {CONVERSION_HINT}"
                    )
                yield _convert_to_rgb(scaler, frame, size, interpolation)
            last_tapped_index = max(tap.pending, default=-1) if tap else -1
            while decoded_index < last_tapped_index and (latest := next(frames, None)):
                decoded_index = latest[0]

    def _decode_frames(self, indices: list[int]) -> Generator[tuple[int, av.VideoFrame]]:
        """Yield (index in `times`, frame) pairs for the range, seeking to it where possible.

        Frames outside `indices` may be omitted.
        """
        earlier = self.keyframes[self.keyframes[:, 0] < self.first_frame - seeking.MAX_REORDERING]
        if len(earlier) > 1 and earlier[-2, 0]:
            (first_index, timestamp, byte_offset), (second_index, *_) = earlier[-2:].tolist()
            with open_video_stream(self.path) as (container, stream):
                if packets := seeking.seek_to_keyframe(container, stream, timestamp, byte_offset):
                    if container.format.name in UNTIMED_FORMATS:
                        yield from self._index_by_count(
                            seeking.enumerate_frames(packets, stream, first_index, second_index)
                        )
                    else:
                        yield from self._index_by_time(packets, stream, indices)
                    return
        with open_video_stream(self.path) as (container, stream):
            if container.format.name in UNTIMED_FORMATS:
                frames = seeking.decode_packets(container.demux(stream), stream)
                yield from self._index_by_count(enumerate(frames))
                return
            if self.first_frame and container.format.name not in seeking.INEXACT_SEEK_FORMATS:
                # A keyframe can be stored ahead of frames that are presented before it.
                seconds = self.times[0] + self.clock_offset - seeking.MAX_REORDERING / self.fps
                timestamp = int(float(seconds) / (stream.time_base or 1))
                container.seek(max(0, timestamp), stream=stream)
            yield from self._index_by_time(container.demux(stream), stream, indices)

    def _index_by_count(self, frames: Iterable[tuple[int, av.VideoFrame]]) -> IndexedFrames:
        for frame_number, frame in frames:
            if frame_number >= self.first_frame:
                yield frame_number - self.first_frame, frame

    def _index_by_time(
        self, packets: seeking.Packets, stream: av.VideoStream, indices: list[int]
    ) -> IndexedFrames:
        stream_times = self.times + self.clock_offset
        timestamps = np.round(stream_times / float(stream.time_base or 1)).astype(np.int64)
        skipped = set(timestamps.tolist()) - set(timestamps[indices].tolist())
        first_timestamp, index = int(timestamps[0]), -1

        def is_skipped(timestamp: int) -> bool:
            return timestamp < first_timestamp or timestamp in skipped

        for frame in seeking.decode_packets(packets, stream, is_skipped):
            seconds = frame.time or 0
            if index < 0 and seconds < stream_times[0] - seeking.TIME_TOLERANCE:
                continue
            index = max(index + 1, int(stream_times.searchsorted(seconds - seeking.TIME_TOLERANCE)))
            yield index, frame


def _convert_to_rgb(
    scaler: VideoReformatter, frame: av.VideoFrame, size: tuple[int, int], interpolation: str
) -> NDArray[np.uint8]:
    scaled = scaler.reformat(frame, *size, "rgb24", interpolation=interpolation, threads=1)
    return np.asarray(scaled.to_ndarray(), np.uint8)
