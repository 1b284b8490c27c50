"""Opening a video container, and scanning its packets for frame times and orientation."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from slr_core.errors import ClipError
from slr_core.media import seeking

MAX_PIXELS = 8192 * 4320
# Players show the timeline of these formats unchanged, even if the video stream starts late. In
# other formats the clock has an arbitrary origin, and players count from the first packet.
ZERO_BASED_FORMATS = ("mov", "matroska")
# Containers only: FFmpeg would otherwise follow a playlist to other files or hosts.
FORMAT_WHITELIST = "mov,matroska,webm,avi,gif,apng,webp_anim,mpeg,mpegts,asf,flv,ogg,dv,mxf"
CONVERSION_HINT = "Check that it plays, or convert it: ffmpeg -i FILE converted.mp4"


@contextmanager
def open_video_stream(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the container at `path` and its best video stream.

    Raises:
        ClipError: The file is empty or has no video stream, or FFmpeg fails inside the block.
    """
    if path.is_file() and not path.stat().st_size:
        raise ClipError("the file is empty. Copy or record it again.")
    options = {"format_whitelist": FORMAT_WHITELIST}
    try:
        with av.open(str(path.absolute()), options=options) as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise ClipError(f"it has no video track that can be decoded. {CONVERSION_HINT}")
            stream.codec_context.thread_count = 1  # clips run in parallel instead
            yield container, stream
    except av.FFmpegError as error:
        raise ClipError(
            f"it is not a readable video ({error.strerror}). {CONVERSION_HINT}"
        ) from None


def scan_container(path: Path, max_seconds: float) -> dict[str, Any]:
    """Return the fields of a `Video` for the file at `path`, decoding only its first frame.

    The scan stops as soon as the duration is known to exceed `max_seconds`.
    """
    with open_video_stream(path) as (container, stream):
        check_frame_size(stream.codec_context.width, stream.codec_context.height)
        times: list[float] = []
        keyframes: list[tuple[int, int, int]] = []
        first_frame, clock_offset = None, _get_clock_offset(container)
        seeks_inexactly = container.format.name in seeking.INEXACT_SEEK_FORMATS
        for packet in container.demux(stream):
            if first_frame is None and packet.size:
                first_frame = next(iter(packet.decode()), None)
            if packet.size and not (packet.is_discard or packet.is_corrupt):
                if seeks_inexactly and packet.is_keyframe and packet.pos and packet.dts is not None:
                    keyframes.append((len(times), packet.dts, packet.pos))
                times.append(_get_presentation_time(packet, stream, len(times)) - clock_offset)
                # Decoding order differs from presentation order by less than a second.
                if times[-1] > times[0] + max_seconds + 1:
                    break
        first_frame = first_frame or next(iter(stream.decode()), None)
        if first_frame is None or not times:
            raise ClipError(f"it has no frame that can be decoded. {CONVERSION_HINT}")
        sorted_times = np.sort(times)
        if container.format.name == "avi":  # its timestamps include the decoder's delay
            sorted_times -= sorted_times[0]
        mirrored, degrees = _read_orientation(first_frame)
        turns = round(degrees / 90)
        return {
            "codec": stream.codec_context.name,
            "stored_size": (first_frame.width, first_frame.height),
            "pixel_aspect": float(stream.sample_aspect_ratio or 1),
            "turns": turns % 4,
            "times": sorted_times,
            "claimed_frames": stream.frames,
            "mirrored": mirrored,
            "tilt": degrees - 90 * turns,
            "clock_offset": clock_offset,
            "keyframes": seeking.build_keyframe_table(keyframes),
        }


def check_frame_size(width: int, height: int) -> None:
    """Raise `ClipError` if `width * height` exceeds `MAX_PIXELS`."""
    if width * height > MAX_PIXELS:
        raise ClipError(
            f"its frames are {width}x{height}, over the limit of 8192x4320. Scale it down."
        )


def _get_clock_offset(container: InputContainer) -> float:
    if container.format.name.startswith(ZERO_BASED_FORMATS):
        return 0
    return (container.start_time or 0) / av.time_base


def _get_presentation_time(
    packet: av.Packet[av.VideoStream], stream: av.VideoStream, packet_index: int
) -> float:
    """Return the presentation time of `packet` in seconds, on the stream's clock."""
    time_base = stream.time_base or 0
    # An MPEG program stream has timestamps for only some of its frames.
    if packet.pts is None or not time_base or stream.container.format.name == "mpeg":
        start_time = (stream.start_time or 0) * time_base
        return float(start_time + packet_index / (stream.guessed_rate or 25))
    return float(packet.pts * time_base)


def _read_orientation(frame: av.VideoFrame) -> tuple[bool, int]:
    """Return the horizontal flip and anticlockwise degrees of the display matrix of `frame`.

    The matrix maps (x, y) to (ax + cy, bx + dy), with y downwards. FFmpeg reports its scaling as
    the pixel aspect ratio.
    """
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 0
    (a, b), (c, d) = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].tolist()
    # A horizontal flip preserves the y axis, so the image of that axis gives the rotation.
    return a * d < b * c, round(math.degrees(math.atan2(c, d)))
