"""Conversion of the array shapes that other projects store to (frames, joints, values)."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slr_core import ClipError
from slr_keypoints.orders import JOINT_COUNTS, MEDIAPIPE_BODY
from slr_keypoints.skeleton import HAND

VALUES_PER_POINT = (2, 3, 4)
# Flattened frames as tutorials save them: the body comes first, and only it has visibilities.
LENGTHS_WITH_BODY_VISIBILITY = (258, 1662, 1692)
# The joint count for each other flattened length. Where two counts fit, xyz is assumed.
JOINT_COUNT_BY_LENGTH = {count * values: count for values in (4, 2, 3) for count in JOINT_COUNTS}
SINGLE_FRAME_ERROR = (
    "it holds one frame, and a clip is a sequence of frames. Give the directory that holds one "
    "clip's numbered frames, such as frame-0.npy and frame-1.npy."
)


def is_frame_shape(shape: tuple[int, ...]) -> bool:
    """Return whether an array of `shape` is one frame: flat, or (joints, values)."""
    return len(shape) == 1 or (
        len(shape) == 2 and shape[0] in JOINT_COUNTS and shape[1] in VALUES_PER_POINT
    )


def reshape_keypoints(points: ArrayLike, joint_count: int | None = None) -> NDArray[Any]:
    """Return `points` as (frames, joints, 2 to 4 values), without copying where possible.

    Args:
        points: A clip with flattened frames, with its coordinates or joints first, with an axis for
            the two hands, or with singleton axes for a batch or a person.
        joint_count: The number of joints, if known.

    Raises:
        ClipError: The array is not numeric, or has none of those shapes.
    """
    try:
        array = np.asarray(points)
    except TypeError, ValueError:
        array = np.array("")
    if array.dtype.kind not in "fiu":
        raise ClipError("keypoints must be one array of numbers, with NaN for missing points.")
    if isinstance(points, np.ma.MaskedArray):
        array = np.where(np.ma.getmaskarray(points), np.nan, array)
    if array.ndim == 1:
        raise ClipError(SINGLE_FRAME_ERROR)

    values = _unflatten_frames(array) if array.ndim == 2 else _squeeze_extra_axes(array)
    if values.ndim == 2 and len(values):
        if is_frame_shape(values.shape):
            raise ClipError(SINGLE_FRAME_ERROR)
        raise ClipError(
            f"its shape is {array.shape}, and rows of {array.shape[1]} values are not a known "
            "layout of joints. If they include angles, labels or other features, keep only the "
            "coordinates, and save them as (frames, joints, 2 or 3)."
        )
    if values.ndim == 3:
        values = _transpose_frames_first(
            values, JOINT_COUNTS if joint_count is None else frozenset([joint_count])
        )
    if values.ndim != 3 or values.shape[2] not in VALUES_PER_POINT or not len(values):
        raise ClipError(
            f"the array's shape is {array.shape}. Keypoints are (frames, joints, 2 or 3): "
            "stack one person's frames of one clip into one array."
        )
    return values


def _unflatten_frames(frames: NDArray[Any]) -> NDArray[Any]:
    frame_count, row_length = frames.shape
    if row_length in LENGTHS_WITH_BODY_VISIBILITY:
        body_length = 4 * len(MEDIAPIPE_BODY)
        body = frames[:, :body_length].reshape(frame_count, len(MEDIAPIPE_BODY), 4)
        other_parts = frames[:, body_length:].reshape(
            frame_count, (row_length - body_length) // 3, 3
        )
        return np.concatenate(
            [body, np.pad(other_parts, ((0, 0), (0, 0), (0, 1)), constant_values=1)], 1
        )
    if joint_count := JOINT_COUNT_BY_LENGTH.get(row_length):
        return frames.reshape(frame_count, joint_count, row_length // joint_count)
    return frames


def _squeeze_extra_axes(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim > 3 and array.shape[-3:-1] == (2, len(HAND)):
        array = array.reshape(*array.shape[:-3], 2 * len(HAND), array.shape[-1])
    while array.ndim > 3 and 1 in array.shape:
        array = array.squeeze(array.shape.index(1))
    return array


def _transpose_frames_first(array: NDArray[Any], joint_counts: frozenset[int]) -> NDArray[Any]:
    """Transpose `array` to (frames, joints, values), identifying each axis by its length."""
    for axes in ((0, 1, 2), (1, 2, 0), (0, 2, 1), (1, 0, 2)):
        _, joint_count, value_count = (array.shape[axis] for axis in axes)
        # (21, 17, 3) is more likely 21 frames of an unknown skeleton than 17 frames of one hand.
        is_ambiguous = axes == (1, 0, 2) and joint_count <= 2 * len(HAND)
        if joint_count in joint_counts and value_count in VALUES_PER_POINT and not is_ambiguous:
            return array.transpose(axes)
    return array
