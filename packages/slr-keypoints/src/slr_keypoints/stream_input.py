"""Validation and convention inference for keypoints that arrive one frame at a time."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core import ClipError
from slr_keypoints.io import conventions
from slr_keypoints.io.formats.arrays import parse_bare_array
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import JOINT_COUNTS
from slr_keypoints.sequence import Keypoints, Points
from slr_keypoints.shapes import VALUES_PER_POINT
from slr_keypoints.skeleton import HAND_ROOTS, JOINTS

type Size = tuple[float, float]

CONTEXT_FRAME_COUNT = 15
MAX_REJECTED_FRAME_COUNT = 10  # up to this many are tracker glitches, not a wrong convention
PIXEL_MARGIN = 1.25  # without a frame size: the assumed side, over the first largest coordinate


class FrameConverter:
    """A converter of one stream's frames to slr's conventions.

    One frame is insufficient to infer a convention, so each is checked together with the last
    `CONTEXT_FRAME_COUNT` frames that contained a hand.
    """

    def __init__(self, options: PoseOptions) -> None:
        self._options = options
        self._layout: object = None
        self._context: deque[NDArray[Any]] = deque(maxlen=CONTEXT_FRAME_COUNT)
        self._rejected_count = 0
        self._pixel_size: Size | None = None

    def convert_frame(self, data: object) -> tuple[Points, Size]:
        """Return `data` as (55, xyz) points in fractions of the frame, and the frame size.

        All points are NaN if no person is visible or the frame fails the anatomy check.

        Raises:
            ClipError: `data` is not one frame of keypoints, or the stream fits no convention.
        """
        values = _get_frame_values(data)
        template = data if isinstance(data, Keypoints) else None
        size = template.size if template else (self._options.aspect, 1)
        if (layout := (values.shape, template and template.joints, size)) != self._layout:
            self._layout, self._pixel_size = layout, None
            self._context.clear()
        empty_frame = np.full((len(JOINTS), 3), np.nan, np.float32), self._pixel_size or size
        if len(np.unique(values[np.isfinite(values[:, 0]), 0])) < 2:  # NaN or a sentinel value
            return empty_frame

        window = np.stack([*self._context, values])
        try:
            keypoints = conventions.normalize_conventions(
                template.replace(points=window)
                if template
                else parse_bare_array(window, self._options),
                self._options,
            )
        except ClipError:
            self._rejected_count += 1
            if self._rejected_count > MAX_REJECTED_FRAME_COUNT:
                raise
            return empty_frame
        points = keypoints.select(JOINTS)[-1]
        if np.isfinite(points[HAND_ROOTS, 0]).any():
            self._context.append(values.copy())
            self._rejected_count = 0
        if keypoints.size in (size, size[::-1]):
            return points, keypoints.size
        return self._rescale_pixels(points, keypoints.size[0], size)

    def _rescale_pixels(self, points: Points, side: float, size: Size) -> tuple[Points, Size]:
        """Rescale `points` from the per-frame scale `side` to the stream's fixed pixel size."""
        if self._pixel_size is None:
            is_in_pixels = min(size) > conventions.MAX_NORMALIZED_COORDINATE
            self._pixel_size = size if is_in_pixels else (PIXEL_MARGIN * side, PIXEL_MARGIN * side)
        width, height = self._pixel_size
        return points * (side / np.array([width, height, width], np.float32)), self._pixel_size


def _get_frame_values(data: object) -> NDArray[Any]:
    """Return the (joints, values) array of `data`, or raise `ClipError` if it is not one frame."""
    if isinstance(data, Keypoints):
        if len(data) != 1:
            raise ClipError(
                f"the Keypoints have {len(data)} frames. Give one at a time, as in "
                "keypoints[index : index + 1]."
            )
        return np.asarray(data.points[0])
    if not isinstance(data, np.ndarray):
        raise ClipError(
            "a live frame must be a uint8 RGB image, a one-frame slr_keypoints.Keypoints or a "
            f"numpy array of (joints, 2 or 3), not a {type(data).__name__}."
        )
    if data.dtype.kind not in "fiu" or data.ndim != 2 or data.shape[1] not in VALUES_PER_POINT:
        raise ClipError(
            f"the array is {data.dtype} of shape {data.shape}. Give an image as uint8 RGB of "
            "(height, width, 3), or one frame's keypoints as numbers of (joints, 2 or 3)."
        )
    if len(data) not in JOINT_COUNTS:
        raise ClipError(
            f"the array has {len(data)} joints, and the known counts are {sorted(JOINT_COUNTS)}. "
            "Name each joint with slr_keypoints.Keypoints."
        )
    return np.ma.asarray(data, float).filled(np.nan)
