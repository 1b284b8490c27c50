"""Measurements of one person's tracked clip: hand movement and orientation."""

import math

import numpy as np
from numpy.typing import NDArray

from slr_tracker.names import FINGERS, NAMES, SIDES
from slr_tracker.tracker import Tracked

MIN_CONFIDENCE = 0.5
# In shoulder widths.
REST_HEIGHT = 1.0  # below the neck; a lower point is at rest
MIN_STEP = 0.15  # a smaller displacement is jitter
MAX_STEP = 0.5  # a larger one is clipped, since it may be a tracking error
HOLD_ACTIVITY = 1e-4  # for each frame with a raised hand, so that a held sign outranks rest

MIN_TURN_AGREEMENT = 0.75  # of the frames with a body

HAND_JOINTS = [
    NAMES.index(f"{side}_{part}")
    for side in SIDES
    for part in ("wrist", "index", *(f"hand_{finger}_tip" for finger in FINGERS))
]


def measure_activity(tracked: Tracked, size: tuple[int, int]) -> NDArray[np.float32]:
    """Return the per-frame motion of the raised hands in `tracked`, in shoulder widths.

    Args:
        tracked: A clip in which the person is detected at least once.
        size: The width and height of its frames.
    """
    left, right = (tracked[f"{side}_shoulder"][:, :2] * size for side in SIDES)
    width = max(float(np.nanmedian(np.linalg.norm(left - right, axis=1))), 1)
    points = (tracked.points[:, HAND_JOINTS, :2] * size - (left + right)[:, None] / 2) / width
    is_raised = (tracked.confidence[:, HAND_JOINTS] >= MIN_CONFIDENCE) & (
        points[..., 1] < REST_HEIGHT
    )
    anchors = np.full(points.shape[1:], np.nan)  # each joint's position at its latest step
    activity = np.zeros(len(points), np.float32)
    for index, (positions, raised) in enumerate(zip(points, is_raised, strict=True)):
        distances = np.linalg.norm(positions - anchors, axis=1)
        has_moved = raised & (distances >= MIN_STEP)
        steps = np.where(has_moved, np.minimum(distances, MAX_STEP), 0).reshape(len(SIDES), -1)
        counts = raised.reshape(len(SIDES), -1).sum(1)
        activity[index] = (steps.sum(1) / np.maximum(counts, 1)).sum()
        activity[index] += HOLD_ACTIVITY * raised.any()
        is_updated = has_moved | (raised & np.isnan(distances))
        anchors[is_updated] = positions[is_updated]
    return activity


def estimate_turns(tracked: Tracked, size: tuple[int, int]) -> int:
    """Return the anticlockwise quarter turns that make the torso in `tracked` upright.

    The result is 0 unless a fraction `MIN_TURN_AGREEMENT` of the frames agree.
    """
    neck, hips = (
        tracked[f"left_{part}"] + tracked[f"right_{part}"] for part in ("shoulder", "hip")
    )
    right, down = ((neck - hips)[:, :2] * size).T
    angles = np.arctan2(right, -down)
    turns = np.round(angles[np.isfinite(angles)] / (math.pi / 2)).astype(int) % 4
    counts = np.bincount(turns, minlength=4)
    return int(counts.argmax()) if counts.max() >= MIN_TURN_AGREEMENT * len(turns) else 0
