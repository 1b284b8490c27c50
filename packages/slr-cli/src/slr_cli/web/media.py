"""Image and video encoding and decoding in formats that browsers support."""

import io
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image

from slr_cli.web.temporary_files import create_temporary_directory
from slr_core import ClipError
from slr_core.plugin_tools import Picture, write_video

MAX_FRAME_SIDE = 1920


def decode_jpeg(jpeg: bytes) -> Picture:
    """Return `jpeg` as a (height, width, 3) RGB array, or raise `ClipError`."""
    with suppress(OSError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        if max(image.size) <= MAX_FRAME_SIDE:
            return np.asarray(image.convert("RGB"))
    raise ClipError(f"Send each frame as a JPEG of at most {MAX_FRAME_SIDE} pixels a side.")


def encode_jpeg(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "JPEG", quality=85)
    return content.getvalue()


def encode_mp4(frames: Sequence[Image.Image], fps: float) -> bytes:
    """Encode `frames` as MP4, cropped to the even dimensions that the codec requires."""
    width, height = (side - side % 2 for side in frames[0].size)
    cropped_frames = (
        np.asarray(frame.convert("RGB").crop((0, 0, width, height))) for frame in frames
    )
    with create_temporary_directory() as directory:
        write_video(path := directory / "take.mp4", cropped_frames, max(1, round(fps)))
        return path.read_bytes()
