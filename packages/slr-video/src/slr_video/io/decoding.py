"""Decoding a clip's frames, with scaling in the decoder."""

import sys
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core.plugin_tools import Picture, Video
from slr_video.io.keyframes import Indices

DECORD_CODECS = ("h264", "hevc")
DECORD_SUFFIXES = (".mp4", ".m4v", ".mov")


def decode_video_frames(video: Video, frames: Indices, longest_side: int) -> NDArray[np.uint8]:
    """Return `frames` of `video` as upright (frames, height, width, RGB), within `longest_side`."""
    if is_decord_compatible(video):
        decord = _import_decord()
        try:
            images = np.stack(list(_decode_with_decord(video, frames, longest_side)))
            # At some widths, such as 96 and 144, it takes each row's padding for more channels.
            if images.shape[-1] == 3:
                return images
        except decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration:
            pass  # PyAV reads what decord cannot, or raises a clear error
    return np.stack(list(video.pictures(frames, longest_side)))


def is_decord_compatible(video: Video) -> bool:
    """Return whether decord can read `video`: a complete, upright H.264 or HEVC file.

    decord fails on browsers' WebM, hangs on a wrong frame count, and seeks inexactly.
    """
    is_supported = video.codec in DECORD_CODECS and video.path.suffix.lower() in DECORD_SUFFIXES
    is_upright = not (video.turns or video.mirrored or video.tilt)
    return is_supported and is_upright and video.claimed_frames == len(video.times)


@cache
def _import_decord() -> Any:
    """Import decord on first use, because importing it before torch crashes CUDA.

    Even its CPU build would load every NVIDIA library that torch brings, 0.5 GB in each worker,
    so those are hidden from it.
    """
    hide_nvidia = "nvidia" not in sys.modules and "+cu" not in metadata.version("decord2")
    if hide_nvidia:
        sys.modules["nvidia"] = None  # type: ignore[assignment]
    try:
        import decord
    finally:
        if hide_nvidia:
            del sys.modules["nvidia"]
    return decord


def _decode_with_decord(video: Video, frames: Indices, longest_side: int) -> Iterator[Picture]:
    width, height = video.decoded_size(longest_side)
    reader = _import_decord().VideoReader(
        str(video.path.absolute()), width=width, height=height, num_threads=1
    )
    position, image = 0, np.zeros(0, np.uint8)
    for frame in frames.tolist():  # in order, never by `get_batch`, which can hang
        if frame > position:
            reader.skip_frames(frame - position)
        if frame >= position:
            image, position = reader.next().asnumpy(), frame + 1
        yield image
