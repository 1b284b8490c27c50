"""Motion that the tracked person does not explain, which shows where another may be signing.

The detector costs as much as a frame of tracking, so it runs only where this finds motion.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from slr_tracker.body import Body
from slr_tracker.frames import Frame
from slr_tracker.names import BODY_NAMES, SIDES
from slr_tracker.people import TILE_FRACTION, Detection
from slr_tracker.regions import Region

GRID_SIZE = 128  # samples along the frame's longer side, at least
MIN_CHANGE = 24  # levels of 255 between consecutive frames
WINDOW_SIZE = 16  # samples: the side of the window in which changes are summed
MIN_CHANGE_COUNT = 40  # changed samples in one window, summed over frames
SEARCH_INTERVAL = 1  # seconds between searches, which bounds their cost on a moving background
REPEAT_WEIGHT = 0.1  # multiplies the weight of an area each time that it is searched
MIN_VIEW_FRACTION = 0.75  # of the frame's shorter side
PADDING = 0.5  # shoulder widths around each part of the body


def _get_indices(*parts: str, sides: tuple[str, ...] = SIDES) -> list[int]:
    return [BODY_NAMES.index(f"{side}_{part}") for side in sides for part in parts]


BODY_PARTS = [
    _get_indices("eye", "ear"),
    _get_indices("shoulder", "hip", "knee", "ankle"),
    *(
        _get_indices(*parts, sides=(side,))
        for side in SIDES
        for parts in (("shoulder", "elbow"), ("elbow", "wrist", "index", "pinky"))
    ),
]


class MotionMap:
    """An accumulator of frame differences outside the tracked body, for frames of `size`."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._size, self._step = size, max(1, max(size) // GRID_SIZE)
        shape = tuple(math.ceil(length / self._step) for length in reversed(size))
        self._pending, self._total = np.zeros(shape), np.zeros(shape)
        self._weights = np.ones(shape)
        self._previous: tuple[NDArray[np.int16], Body] | None = None
        self._search_time = -math.inf

    def update(self, frame: Frame, body: Body | None) -> None:
        """Accumulate the pixels of `frame` that changed outside `body` since the last frame."""
        samples = frame.pixels[:: self._step, :: self._step, 1].astype(np.int16)
        if body and self._previous:
            changed = np.abs(samples - self._previous[0]) >= MIN_CHANGE
            for pose in (body, self._previous[1]):
                padding = PADDING * pose.shoulder_width
                for part in BODY_PARTS:
                    points = pose.points[part, :2]
                    box = *(points.min(0) - padding), *(points.max(0) + padding)
                    changed[self._get_slices(*box)] = False
            self._pending += changed * self._weights
            self._total += changed
        self._previous = (samples, body) if body else None

    def pop_view(self, seconds: float) -> Region | None:
        """Return the region with the most accumulated motion, and reset its counts.

        Return None if `seconds` is within `SEARCH_INTERVAL` of the last search, or fewer than
        `MIN_CHANGE_COUNT` samples changed.
        """
        if seconds < self._search_time or self._pending.sum() < MIN_CHANGE_COUNT:
            return None
        sums = np.pad(self._pending, WINDOW_SIZE // 2)
        for axis in (0, 1):
            sums = sliding_window_view(sums, WINDOW_SIZE, axis).sum(-1)
        if sums.max() < MIN_CHANGE_COUNT:
            return None
        self._search_time = seconds + SEARCH_INTERVAL
        y, x = (float(index * self._step) for index in np.unravel_index(sums.argmax(), sums.shape))
        side = max(TILE_FRACTION * max(self._size), MIN_VIEW_FRACTION * min(self._size))
        area = self._get_slices(x - side / 3, y - side / 3, x + side / 3, y + side / 3)
        self._pending[area] = 0
        self._weights[area] *= REPEAT_WEIGHT
        return Region(x, y, side).shift_up(0.1)  # a face is above its hands

    def measure_motion(self, person: Detection) -> float:
        """Return the mean count of changes around the upper body of `person`."""
        (x, y), radius = person.face, 3 * person.radius
        area = self._total[self._get_slices(x - radius, y, x + radius, y + 2 * radius)]
        return float(area.sum() / max(area.size, 1))

    def _get_slices(self, *box: float) -> tuple[slice, slice]:
        """Convert `box` (left, top, right, bottom in pixels) to row and column slices."""
        left, top, right, bottom = (max(0, round(edge / self._step)) for edge in box)
        return slice(top, bottom), slice(left, right)
