"""Decoding from the middle of a video whose container seeks inexactly or has no timestamps.

This applies to AVI files and MPEG streams. Their keyframes are indexed when the video is opened. A
seek then targets a time before one of them, and packets are skipped until that keyframe arrives.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from av import Packet, VideoFrame, VideoStream
    from av.container import InputContainer

type Packets = Iterable[Packet[VideoStream]]
Keyframes = NDArray[np.int64]
"""(keyframes, 3): each keyframe's packet index, timestamp and byte offset."""

INEXACT_SEEK_FORMATS = ("avi", "mpeg", "mpegts")
SEEK_MARGIN_SECONDS = 1
MAX_REORDERING = 16  # frames between a packet's decoding order and its presentation order
TIME_TOLERANCE = 1e-6  # seconds by which two equal times may differ through rounding


def build_keyframe_table(rows: list[tuple[int, int, int]]) -> Keyframes:
    """Return `rows` as a column-major array, in which a binary search needs no copy."""
    return np.asfortranarray(np.array(rows, np.int64).reshape(-1, 3))


def select_keyframes(keyframes: Keyframes, start: int, stop: int) -> Keyframes:
    """Return the `keyframes` from frame `start` to `stop`, and the two needed to reach `start`."""
    start_row, stop_row = np.searchsorted(keyframes[:, 0], [start - MAX_REORDERING, stop])
    return keyframes[max(0, start_row - 2) : stop_row]


def seek_to_keyframe(
    container: InputContainer, stream: VideoStream, timestamp: int, byte_offset: int
) -> Packets | None:
    """Seek `container` to the keyframe at `timestamp`, and return the packets of `stream`.

    Return None if the seek fails or passes the keyframe.

    The keyframe is identified by `byte_offset`, because a stream's timestamps can repeat.
    """
    from av import FFmpegError

    margin = round(SEEK_MARGIN_SECONDS / (stream.time_base or 1))
    with suppress(FFmpegError):
        container.seek(max(timestamp - margin, 0), stream=stream)
        packets = container.demux(stream)
        for packet in packets:
            if packet.pos == byte_offset and packet.is_keyframe:
                return chain([packet], packets)
            if (packet.pos or 0) > byte_offset:
                break
    return None


def decode_packets(
    packets: Packets, stream: VideoStream, is_skipped: Callable[[int], bool] = lambda _: False
) -> Iterator[VideoFrame]:
    """Yield the frames of `packets`. If `is_skipped(pts)`, only a reference frame is decoded."""
    from av import InvalidDataError

    for packet in packets:
        can_skip = packet.pts is not None and is_skipped(packet.pts)
        stream.codec_context.skip_frame = "NONREF" if can_skip else "DEFAULT"
        with suppress(InvalidDataError):
            yield from packet.decode()


def enumerate_frames(
    packets: Packets, stream: VideoStream, first_index: int, second_index: int
) -> Iterator[tuple[int, VideoFrame]]:
    """Decode `packets`, and yield (frame index, frame) from the keyframe at `second_index`.

    In an open GOP, some frames after the first keyframe reference earlier ones and are dropped, so
    counting starts at the second. The frames of all earlier packets are presented before it, as
    are those of a few later packets.

    Args:
        packets: The packets from the first keyframe on.
        stream: The stream that decodes them.
        first_index: The packet index of the first keyframe.
        second_index: The packet index of the second keyframe.
    """
    frames = decode_packets(_assign_timestamps(packets, first_index), stream)
    leading_count = 0
    for frame in frames:
        if frame.key_frame and (frame.pts or 0) >= second_index:
            yield from enumerate(chain([frame], frames), (frame.pts or 0) + leading_count)
            return
        leading_count += (frame.pts or 0) > second_index


def _assign_timestamps(packets: Packets, index: int) -> Packets:
    """Yield `packets` with `pts` counting from `index`. The decoder copies it to each frame."""
    for packet in packets:
        if packet.size:
            packet.pts, index = index, index + 1
        yield packet
