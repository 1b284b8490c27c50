"""The square region of a frame that is cropped for the network."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slr_core.plugin_tools import Picture

Square = tuple[float, float, float]  # centre x, centre y and side, in pixels

NOISE_LEVEL, MAX_CHANGE = 20, 40  # grey levels
MIN_SIDE_FRACTION = 0.35  # of the frame's shorter side


def get_full_square(width: int, height: int) -> Square:
    return width / 2, height / 2, max(width, height)


def find_motion_square(grayscale: NDArray[np.float32], width: int, height: int) -> Square:
    """Return the smallest square that holds 98% of the change in `grayscale` along each axis."""
    changed = np.clip(np.ptp(grayscale, axis=0) - NOISE_LEVEL, 0, MAX_CHANGE)
    if not changed.any():
        return get_full_square(width, height)
    (left, right), (top, bottom) = (
        _find_extent(changed.sum(axis)) * length for axis, length in ((0, width), (1, height))
    )
    side = max(1.05 * (right - left), 1.05 * (bottom - top), MIN_SIDE_FRACTION * min(width, height))
    return (left + right) / 2, (top + bottom) / 2, side


def crop_square(frame: Picture, square: Square, size: int) -> Picture:
    """Crop `square` from `frame` and resize it to `size`, with black padding outside the frame.

    A fourth channel is resized like the others.
    """
    x, y, side = square
    left, top, length = round(x - side / 2), round(y - side / 2), max(1, round(side))
    if frame.shape[2:] == (4,):  # as RGBA, the fourth would premultiply the others
        image = Image.frombytes("CMYK", frame.shape[1::-1], frame.tobytes())
    else:
        image = Image.fromarray(frame)
    cropped = image.crop((left, top, left + length, top + length))
    return np.asarray(cropped.resize((size, size), Image.Resampling.LANCZOS))


def _find_extent(weights: NDArray[np.float32]) -> NDArray[np.float64]:
    ends = np.searchsorted(np.cumsum(weights) / weights.sum(), [0.01, 0.99])
    return (ends + 0.5) / len(weights)
