"""Fingerprints of a keypoint clip that do not depend on the signer's size in the frame."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core.plugin_tools import (
    Arrays,
    Identity,
    fingerprint,
    fingerprint_point_sets,
    fingerprint_self_similarity,
    smooth_frames,
)
from slr_keypoints.fingerprints import HAND_GROUP_MASKS, compute_legacy_fingerprints
from slr_keypoints.skeleton import HAND, HAND_SLICE, JOINTS, NOSE, SHOULDERS

type Array = NDArray[Any]

# Models store these fingerprints. A change to this module needs a new field of `Identity`.
MAX_FRAME_COUNT = 1000  # a longer clip is subsampled, since smoothing is quadratic
MIN_FRAME_COUNT = 5  # a shorter trajectory is not distinctive once centred and scaled

# Precise fingerprints. Lengths are in hand radii: the RMS distance of joints from their centroid.
PRECISE_UNIT = 0.13
SPREAD_UNIT = 0.015  # of the standard deviation of the hands' positions
MIN_MOVING_RANGE, MAX_STATIC_RANGE = 0.9, 1.3  # a clip between the two counts as both kinds
LEVELS_PER_OCTAVE, LEVEL_MARGIN = 2, 0.15
DELAYS = (1, 3)  # in frames
HALF_HAND_WEIGHT = 0.7

# Invariant fingerprints. Lengths are in shoulder widths.
NOSE_HEIGHT = 0.6
POSITION_UNIT, HANDSHAPE_UNIT = 0.04, 0.06
MIN_MOVING_BODY_RANGE, MAX_STATIC_BODY_RANGE = 0.15, 0.25
STATIC_GAIN, STATIC_SMOOTHING_FRAMES = 2.5, 3
SELF_SIMILARITY_UNIT = 0.08
# Without a body, lengths are in mean distances of the joint groups from the hand's centroid.
NO_BODY_UNIT, MIN_NO_BODY_RANGE = 0.4, 1

_FINGER_GROUPS = (("thumb",), ("index", "middle"), ("ring", "little"))
_IS_PALM = np.array([name.endswith(("root", "_1")) for name in HAND])
# (4, 21): the palm and three groups of fingers. The mean of a group attenuates noise.
JOINT_GROUPS = np.stack(
    [_IS_PALM, *(~_IS_PALM & [name.startswith(group) for name in HAND] for group in _FINGER_GROUPS)]
)


def compute_identity(arrays: Arrays) -> Identity:
    """Return the fingerprints of a pose clip's `arrays`. A clip without hands has none."""
    indices = {name: index for index, name in enumerate(arrays["joints"].tolist())}
    source = arrays["points"][:: 1 + (len(arrays["points"]) - 1) // MAX_FRAME_COUNT]
    points = source[:, [indices.get(name, 0) for name in JOINTS], :2].astype(np.float64)
    points[:, [name not in indices for name in JOINTS]] = np.nan
    hands = list(points[:, HAND_SLICE].reshape(len(points), 2, len(HAND), 2).swapaxes(0, 1))
    return Identity(
        precise_fingerprints=tuple(_compute_precise_fingerprints(hands)),
        invariant_fingerprints=tuple(_compute_invariant_fingerprints(points, hands)),
        legacy_fingerprints=compute_legacy_fingerprints(arrays),
    )


def _compute_precise_fingerprints(hands: Sequence[Array]) -> Iterator[str]:
    """Yield fingerprints of `hands`, each a (frames, 21, xy) array.

    They are robust to rounding and trimming, except for one that is invariant to units and
    mirroring. A static handshape has no trajectory to distinguish takes, so all joints are used.
    """
    visible_hands = [
        hand[visible] for hand in hands if (visible := _is_visible(hand, HAND_GROUP_MASKS)).any()
    ]
    if not visible_hands:
        return
    radius = float(np.sqrt(np.nanvar(np.concatenate(visible_hands), axis=1).sum(1)).mean())
    if not radius:
        return
    trajectories = [
        _average_groups(hand, HAND_GROUP_MASKS) for hand in visible_hands
    ]  # (frames, 3, xy)
    motion_range = max(np.ptp(trajectory, axis=0).max() for trajectory in trajectories) / radius
    for unit in _quantize_unit(PRECISE_UNIT * radius):
        if motion_range > MIN_MOVING_RANGE:
            yield fingerprint(_add_delays(trajectory) / unit for trajectory in trajectories)
        if motion_range < MAX_STATIC_RANGE:
            joints = (np.nan_to_num(hand).reshape(len(hand), -1) for hand in visible_hands)
            yield fingerprint(trajectory / unit for trajectory in joints)
    positions = np.concatenate(trajectories)
    if motion_range > MIN_MOVING_RANGE and len(positions) >= MIN_FRAME_COUNT:
        center, units = positions.mean((0, 1)), SPREAD_UNIT * positions.std((0, 1)) + 1e-12
        yield fingerprint(
            _add_delays(np.abs(trajectory - center) / units) for trajectory in trajectories
        )


def _quantize_unit(unit: float) -> list[float]:
    """Round `unit` to a geometric series, so that duplicate clips get an identical unit.

    Near the boundary between two levels, both are returned.
    """
    level = LEVELS_PER_OCTAVE * math.log2(unit)
    levels = sorted({round(level - LEVEL_MARGIN), round(level + LEVEL_MARGIN)})
    return [2 ** (level / LEVELS_PER_OCTAVE) for level in levels]


def _add_delays(trajectory: Array) -> Array:
    """Return the (frames, 10) time-delay embedding of the (frames, 3, xy) `trajectory`."""
    indices = np.arange(len(trajectory))
    centroids = (
        trajectory[np.minimum(indices + delay, len(trajectory) - 1), 0] for delay in (0, *DELAYS)
    )
    return np.concatenate([*centroids, HALF_HAND_WEIGHT * trajectory[:, 1:].reshape(-1, 4)], axis=1)


def _compute_invariant_fingerprints(points: Array, hands: Sequence[Array]) -> Iterator[str]:
    """Yield fingerprints of `hands` in the affine basis of the shoulders and nose in `points`.

    No affine transform changes those coordinates. Each hand's x axis points to its own shoulder,
    so mirroring does not change them either.
    """
    masks = [_is_visible(hand, JOINT_GROUPS) for hand in hands]
    if not np.any(masks):
        return
    torso = points[:, [NOSE, *SHOULDERS]]
    if not len(torso := torso[np.isfinite(torso).all((1, 2))]):
        yield from _fingerprint_without_body(hands, masks)
        return
    nose, left, right = torso.mean(0)
    neck, tracks = (left + right) / 2, []
    for hand, mask, x_axis in zip(hands, masks, (left - right, right - left), strict=True):
        if mask.any():
            to_body = np.linalg.pinv(np.stack([x_axis, (nose - neck) / NOSE_HEIGHT]))
            tracks.append(_extract_hand_features((hand[mask] - neck) @ to_body))
    yield from _fingerprint_tracks(tracks)


def _fingerprint_tracks(tracks: Sequence[Array]) -> Iterator[str]:
    """Yield fingerprints of `tracks`, the `_extract_hand_features` arrays in shoulder widths."""
    units = np.repeat([POSITION_UNIT, HANDSHAPE_UNIT], [2, 2 * len(JOINT_GROUPS)])
    motion_range = max(np.ptp(track[:, :2], axis=0).max() for track in tracks)
    if motion_range > MIN_MOVING_BODY_RANGE:
        yield fingerprint_point_sets(track / units for track in tracks)
    if motion_range < MAX_STATIC_BODY_RANGE:
        # Takes of a static pose differ little. Smoothing removes noise, which allows a finer unit.
        smoothed = (smooth_frames(track, STATIC_SMOOTHING_FRAMES) for track in tracks)
        yield fingerprint_point_sets(STATIC_GAIN * track / units for track in smoothed)


def _fingerprint_without_body(hands: Sequence[Array], masks: Sequence[Array]) -> Iterator[str]:
    """Yield fingerprints of `hands`, using only the frames where `masks` are true.

    One kind is robust to noise. Moving hands also get one that is robust to time stretching.
    """
    visible = [(hand, mask) for hand, mask in zip(hands, masks, strict=True) if mask.any()]
    tracks = [_extract_hand_features(hand[mask]) for hand, mask in visible]
    visible_indices = np.flatnonzero(np.any(masks, axis=0))
    indices = np.arange(visible_indices[0], visible_indices[-1] + 1)
    columns = [
        np.interp(indices, np.flatnonzero(mask), column)
        for track, (_, mask) in zip(tracks, visible, strict=True)
        for column in track.T
    ]
    yield from fingerprint_self_similarity(np.stack(columns, axis=1), SELF_SIMILARITY_UNIT)

    # Distances from each hand's mean position, and between its joint groups, need no axes.
    groups = [track[:, 2:].reshape(len(track), -1, 2) for track in tracks]
    size = np.linalg.norm(np.concatenate(groups), axis=2).mean() + 1e-12
    point_sets = []
    for track, offsets in zip(tracks, groups, strict=True):
        position = track[:, :2] - track[:, :2].mean(0)
        first, second = np.triu_indices(len(JOINT_GROUPS), 1)
        vectors = position[:, None] + offsets, offsets[:, first] - offsets[:, second]
        point_sets.append(np.linalg.norm(np.concatenate(vectors, axis=1), axis=2) / size)
    if max(np.ptp(points, axis=0).max() for points in point_sets) > MIN_NO_BODY_RANGE:
        yield fingerprint_point_sets(points / NO_BODY_UNIT for points in point_sets)


def _extract_hand_features(hand: Array) -> Array:
    """Return (frames, 10) features of `hand`: its centroid, then each joint group's offset."""
    centroids = np.nanmean(hand, axis=1, keepdims=True)
    offsets = _average_groups(hand, JOINT_GROUPS) - centroids
    return np.concatenate([centroids, offsets], axis=1).reshape(len(hand), -1)


def _is_visible(hand: Array, groups: Array) -> Array:
    """Return a (frames,) mask of where `hand` has a finite joint in each of `groups`."""
    visible: Array = (np.isfinite(hand[:, None, :, 0]) & groups).any(2).all(1)
    return visible


def _average_groups(hand: Array, groups: Array) -> Array:
    """Return the (frames, groups, xy) mean of `hand` over each of `groups`, ignoring NaN."""
    members = np.isfinite(hand[:, None, :, 0]) & groups
    means: Array = members / members.sum(2, keepdims=True) @ np.nan_to_num(hand)
    return means
