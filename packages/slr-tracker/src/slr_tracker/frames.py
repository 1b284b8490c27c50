"""A timestamped image, and change detection on a part of it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Pixels = NDArray[np.uint8]  # (height, width, RGB)
Box = tuple[int, int, int, int]  # left, top, right, bottom

MIN_SAMPLE_COUNT = 48  # along a snapshot's shorter side
MIN_CHANGE = 12  # levels of 255; a smaller difference is noise
MAX_SNAPSHOT_SECONDS = 0.5  # after this, a network runs again even if nothing has changed


@dataclass
class Frame:
    """One image of a stream, with its time in seconds."""

    pixels: Pixels
    seconds: float

    @property
    def size(self) -> tuple[int, int]:
        """Width and height."""
        return self.pixels.shape[1], self.pixels.shape[0]

    @cached_property
    def image(self) -> Image.Image:
        return Image.fromarray(self.pixels)

    def clip_box(self, left: float, top: float, right: float, bottom: float) -> Box:
        """Clamp `left`, `top`, `right` and `bottom` to the frame, and round to integer pixels."""
        width, height = self.size
        left, right = (min(max(x, 0), width) for x in (left, right))
        top, bottom = (min(max(y, 0), height) for y in (top, bottom))
        return round(left), round(top), round(right), round(bottom)


class Snapshot:
    """A subsampled copy of a box in a frame, against which later frames are compared.

    Args:
        frame: The frame on which a network has just run.
        box: The area on which the network's result depends.
        tolerance: The fraction of `box` that may change before that result is stale.
    """

    def __init__(self, frame: Frame, box: Box, tolerance: float) -> None:
        left, top, right, bottom = box
        step = max(1, min(right - left, bottom - top) // MIN_SAMPLE_COUNT)
        self._rows, self._columns = slice(top, bottom, step), slice(left, right, step)
        self._samples, self._seconds = self._sample_pixels(frame), frame.seconds
        self._tolerance = tolerance

    def matches(self, frame: Frame) -> bool:
        """Return whether `frame` differs from the snapshot by less than the tolerance.

        The result is False once the snapshot is older than `MAX_SNAPSHOT_SECONDS`.
        """
        if frame.seconds - self._seconds > MAX_SNAPSHOT_SECONDS:
            return False
        changed = np.abs(self._sample_pixels(frame) - self._samples) >= MIN_CHANGE
        return bool(np.count_nonzero(changed) < self._tolerance * changed.size)

    def _sample_pixels(self, frame: Frame) -> NDArray[np.int16]:
        return frame.pixels[self._rows, self._columns].astype(np.int16)
