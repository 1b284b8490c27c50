"""Detection of sentinel values, such as -1, that mark missing points instead of NaN."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from slr_keypoints.sequence import Keypoints
from slr_keypoints.skeleton import HAND

MIN_LARGE_SENTINEL = 9999  # larger than any frame in pixels


def mask_sentinels(keypoints: Keypoints) -> Keypoints:
    """Return `keypoints` with sentinel points replaced by NaN.

    A sentinel is a point at (c, c) for a negative or very large integer c, or a whole hand or body
    collapsed to one position. The latter results from centring or flipping zero-filled points.
    """
    x, y = keypoints.points[..., 0], keypoints.points[..., 1]
    diagonal = x[x == y]
    out_of_range = diagonal[(diagonal <= -1) | (diagonal >= MIN_LARGE_SENTINEL)]
    sentinels = {(value, value) for value in np.unique(out_of_range).tolist() if value.is_integer()}
    is_missing = _find_collapsed_joints(x, y)
    if is_missing is None:
        if not sentinels:
            return keypoints
        is_missing = np.zeros(x.shape, bool)
    else:
        # A round position that marks a missing hand also marks individual missing joints.
        positions = np.unique(x[is_missing] + 1j * y[is_missing])
        is_round = (positions.real == positions.imag) | (positions == positions.round())
        sentinels |= {
            (position.real, position.imag) for position in positions[is_round][:4].tolist()
        }
    for sentinel_x, sentinel_y in sentinels:
        is_missing |= (x == sentinel_x) & (y == sentinel_y)
    points = np.where(is_missing[..., None], np.float32("nan"), keypoints.points)
    return keypoints.replace("a constant marks missing points", points=points)


def _find_collapsed_joints(x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Return a (frames, joints) mask of runs of 21+ joints with equal `x` and `y`, or None."""
    stride = len(HAND) // 2  # every such run contains two adjacent sampled columns
    sampled_x, sampled_y = x[:, ::stride], y[:, ::stride]
    if not (
        (sampled_x[:, 1:] == sampled_x[:, :-1]) & (sampled_y[:, 1:] == sampled_y[:, :-1])
    ).any():
        return None
    equals_next = (x[:, 1:] == x[:, :-1]) & (y[:, 1:] == y[:, :-1])
    if equals_next.all() or x.shape[1] < len(HAND):  # a constant clip has no sentinel
        return None
    is_run_start = sliding_window_view(equals_next, len(HAND) - 1, axis=1).all(-1)
    is_collapsed = np.zeros(x.shape, bool)
    for offset in range(len(HAND)):
        is_collapsed[:, offset : offset + is_run_start.shape[1]] |= is_run_start
    return is_collapsed if is_run_start.any() else None
