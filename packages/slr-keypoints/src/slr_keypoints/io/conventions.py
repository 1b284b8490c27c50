"""Inference of the convention of external keypoints from anatomy, and conversion to slr's.

Projects differ in their missing-value sentinels, part order, side labels and axis orientation, and
files do not record these. Anatomy determines them: the head is above the arms, the left shoulder is
on the frame's right, and each hand is at its wrist. Each step converts the keypoints only on clear
evidence, and adds a note when it does. Points that are implausible in every convention are refused.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core import ClipError
from slr_core.plugin_tools import option
from slr_keypoints import orders
from slr_keypoints.io.anatomy import (
    KNUCKLES,
    ROOTS,
    WRISTS,
    Anatomy,
    compute_nanmedian,
    sample_frames,
)
from slr_keypoints.io.sentinels import mask_sentinels
from slr_keypoints.options import PoseOptions
from slr_keypoints.sequence import Keypoints, mask_low_confidence
from slr_keypoints.skeleton import SIDES

MAX_NORMALIZED_COORDINATE = 8  # frame fractions are far below this, and most pixels above
LAYOUT_SAMPLE_FRAME_COUNT = 64
GOOD_FIT_ERROR = 1.0  # an order below this is accepted without trying the others
MAX_ROTATED_FIT_ERROR = 1.25  # nearly all signers are below this; tumbling people are not
MAX_LAYOUT_FIT_ERROR = 1.8  # wrong orders are above this

# Lengths are in body sizes, as `Anatomy` measures them.
MAX_WRIST_DISTANCE = 0.5  # from a hand's root, for it to count as attached
MIN_AXIS_LENGTH = 0.4  # a shorter vector does not determine an axis direction
MAX_ROOT_OFFSET = 0.25  # median distance from (0, 0) of a wrist-relative root

# In real clips, hands are at most 1.37 times as far from the same-side wrists as from the opposite
# ones, and at most 7% of a clip's frames have them clearly on the wrong wrists.
MIN_SWAPPED_RATIO = 1.5
MIN_SWAPPED_FRACTION = 0.12
MIN_DISTANCE_MARGIN = 0.35  # by which a wrist must be nearer for a clear assignment

DISABLE_CHECK_OPTION = option("input.check_anatomy", False)


def normalize_conventions(keypoints: Keypoints, options: PoseOptions) -> Keypoints:
    """Convert `keypoints` to slr's units, axes, joint order and missing-value encoding.

    Args:
        keypoints: The input, which is not modified.
        options: Its file options resolve what anatomy leaves ambiguous.

    Returns:
        Keypoints with a note for each conversion. Points that need none are unchanged.

    Raises:
        ClipError: The points are implausible in every convention, or the hands are wrist-relative.
    """
    if keypoints.checked or not keypoints.joints:
        return keypoints
    if not options.check_anatomy:
        return _convert_pixels(keypoints, Anatomy(keypoints)).replace(checked=True)

    keypoints = mask_sentinels(_apply_confidence_channel(keypoints))
    anatomy = Anatomy(keypoints)
    attach_hands = partial(_attach_hands_to_wrists, allowed=options.hands_about_wrists)
    for step in (_convert_pixels, _reorder_parts, attach_hands, _orient_axes, _assign_hand_sides):
        converted = step(keypoints, anatomy)
        if converted is not keypoints:
            keypoints, anatomy = converted, Anatomy(converted)
    if anatomy.has_body and (reason := anatomy.implausibility):
        raise ClipError(
            f"these points are not a body in any known convention: {reason}. Keep the body and "
            "the hands in the same coordinates, and name the joints with slr_keypoints.Keypoints. "
            f"To use them unchanged, give {DISABLE_CHECK_OPTION}."
        )
    return keypoints.replace(checked=True)


def infer_layout(values: NDArray[Any], expected: str | None, *, by_anatomy: bool) -> str:
    """Infer the order of the body, face and hands in the unnamed points `values`.

    Args:
        values: (frames, joints, values), with a joint count in `orders.ORDERS_BY_LAYOUT`.
        expected: The layout to try first, and the fallback if no body is visible.
        by_anatomy: If false, return `expected` unchecked.

    Returns:
        A key of `orders.ORDERS_BY_LAYOUT` for that joint count.

    Raises:
        ClipError: Anatomy does not determine the layout, and `expected` is None.
    """
    candidates = orders.ORDERS_BY_LAYOUT[values.shape[1]]
    if expected:
        candidates = {expected: candidates[expected], **candidates}
    if layout := (_find_best_layout(values, candidates) if by_anatomy else None) or expected:
        return layout
    descriptions = "; ".join(f"{name} is {parts}" for name, parts in orders.NAMED_LAYOUTS.items())
    raise ClipError(
        f"{values.shape[1]} points come in several orders, and no visible body determines which. "
        f"Name it, as in {option('input.order', 'holistic')}: {descriptions}."
    )


def swap_hands(keypoints: Keypoints, frame_mask: NDArray[np.bool_] | None = None) -> Keypoints:
    """Swap the left and right hands of `keypoints` in the frames where `frame_mask` is true.

    If `frame_mask` is None, swap them wherever that reduces the hand-to-wrist distance.
    """
    if frame_mask is None:
        anatomy = Anatomy(keypoints, every_frame=True)
        frame_mask = (
            np.nansum(anatomy.same_side_distances - anatomy.opposite_side_distances, axis=1) > 0
        )
    points = keypoints.points.copy()
    left, right = (_find_hand_columns(keypoints, side) for side in SIDES)
    frame_indices = np.flatnonzero(frame_mask)[:, None]
    points[frame_indices, left + right] = points[frame_indices, right + left]
    return keypoints.replace(points=points)


def _find_best_layout(values: NDArray[Any], candidates: Mapping[str, orders.Order]) -> str | None:
    """Return the key of `candidates` with the lowest anatomical fit error on `values`.

    The first below `GOOD_FIT_ERROR` is returned early; None if none is below
    `MAX_LAYOUT_FIT_ERROR`.
    """
    sample = sample_frames(values, LAYOUT_SAMPLE_FRAME_COUNT)
    fit_errors = {}
    for layout, joints in candidates.items():
        candidate = _apply_confidence_channel(Keypoints(sample, joints))
        fit_errors[layout] = Anatomy(mask_sentinels(candidate)).fit_error
        if fit_errors[layout] < GOOD_FIT_ERROR:
            return layout
    best_layout = min(fit_errors, key=fit_errors.__getitem__)
    return best_layout if fit_errors[best_layout] < MAX_LAYOUT_FIT_ERROR else None


def _apply_confidence_channel(keypoints: Keypoints) -> Keypoints:
    """Mask low-confidence `keypoints` and zero their z, if the z channel holds confidences.

    Depth is about zero at each hand's root and often negative. A confidence is neither.
    """
    third_values = keypoints.points[..., 2]
    if (
        np.fmin.reduce(third_values, axis=None) < 0
        or not 0.5 < np.fmax.reduce(third_values, axis=None) < 1.5
    ):
        return keypoints
    root_values = third_values[:, [name.endswith("_hand_root") for name in keypoints.joints]]
    if not (root_values > 0.3).any():
        return keypoints
    points = mask_low_confidence(keypoints.points, third_values) * np.array([1, 1, 0], np.float32)
    return keypoints.replace("the third value is a confidence", points=points)


def _convert_pixels(keypoints: Keypoints, anatomy: Anatomy) -> Keypoints:
    """Divide `keypoints` by their maximum coordinate, if `anatomy` shows they are in pixels."""
    heights = np.abs(anatomy.positions.imag)
    if 2 * np.count_nonzero(heights > MAX_NORMALIZED_COORDINATE) <= np.count_nonzero(heights >= 0):
        return keypoints
    side = float(np.fmax.reduce(keypoints.points[..., :2], axis=None, initial=1))
    points = keypoints.points / np.float32(side)
    # Some writers scale MediaPipe's x and y to pixels but not its z, which is then unusable.
    is_hand_joint = ["_hand_" in name for name in keypoints.joints]
    if not (np.abs(keypoints.points[:, is_hand_joint, 2]) > 1).any():
        points[np.isfinite(points[..., 2]), 2] = 0
    return keypoints.replace(points=points, size=(side, side))


def _reorder_parts(keypoints: Keypoints, anatomy: Anatomy) -> Keypoints:
    """Relabel MediaPipe `keypoints` with the best layout, if `anatomy.fit_error` is high."""
    if keypoints.joints != orders.MEDIAPIPE or anatomy.fit_error < GOOD_FIT_ERROR:
        return keypoints
    candidates = orders.ORDERS_BY_LAYOUT[len(orders.MEDIAPIPE)]
    layout = _find_best_layout(keypoints.points, candidates)
    if layout is None or candidates[layout] == keypoints.joints:
        return keypoints
    return keypoints.replace(f"the order is {layout}", joints=candidates[layout])


def _attach_hands_to_wrists(keypoints: Keypoints, anatomy: Anatomy, *, allowed: bool) -> Keypoints:
    """Translate wrist-relative hands in `keypoints`, or raise `ClipError` unless `allowed`."""
    if not _is_wrist_relative(anatomy):
        return keypoints
    if not allowed:
        raise ClipError(
            "each hand is relative to its wrist, so its position is lost and some signs "
            "would be misclassified. Save the hands in frame coordinates. To move them to the "
            f"body's wrists instead, give {option('input.hands_about_wrists', True)}."
        )
    points = keypoints.points.copy()
    for side in SIDES:
        columns = _find_hand_columns(keypoints, side)
        is_visible = np.isfinite(points[:, columns, 0]).any(1)
        if (
            name := f"{side}_hand_root"
        ) in keypoints.joints:  # all zeros, so it was read as missing
            root_index = keypoints.joints.index(name)
            points[is_visible, root_index] = np.nan_to_num(points[is_visible, root_index])
        wrists = keypoints.select([f"{side}_wrist"])[..., :2] if anatomy.has_body else 0.5
        points[:, columns, :2] += wrists
    return keypoints.replace("each hand is relative to its wrist", points=points)


def _is_wrist_relative(anatomy: Anatomy) -> bool:
    """Return whether the hands in `anatomy` have their roots at or near the origin (0, 0)."""
    roots, knuckles = anatomy.positions[:, ROOTS], anatomy.positions[:, KNUCKLES]
    if np.isnan(roots).all():
        return bool(np.isfinite(knuckles).any() and not np.nanmin(np.abs(knuckles)) > anatomy.size)
    if not anatomy.has_body or (anatomy.nearest_wrist_distances <= MAX_WRIST_DISTANCE).any():
        return False
    return bool(
        np.isfinite(anatomy.positions[:, WRISTS]).any()
        and compute_nanmedian(np.abs(roots).ravel()) < MAX_ROOT_OFFSET * anatomy.size
    )


def _orient_axes(keypoints: Keypoints, anatomy: Anatomy) -> Keypoints:
    """Swap or flip the axes of `keypoints` so y points down and x to the left shoulder."""
    if not anatomy.has_body:
        return keypoints
    x_axis = anatomy.shoulder_vector
    y_axis = sum(
        (vector for vector in (anatomy.neck_vector, anatomy.upper_arm_vector) if abs(vector) >= 0),
        0j,
    )
    is_transposed = abs(x_axis.imag) > 2 * abs(x_axis.real) and abs(y_axis.real) > 2 * abs(
        y_axis.imag
    )
    if is_transposed:
        x_axis, y_axis = (complex(vector.imag, vector.real) for vector in (x_axis, y_axis))
    flips = x_axis.real < -MIN_AXIS_LENGTH, y_axis.imag < -MIN_AXIS_LENGTH
    # A reflection is never physical, but a person can really be sideways or upside down.
    is_rotation = (is_transposed + sum(flips)) == 2
    if not (is_transposed or any(flips)) or (
        is_rotation and anatomy.fit_error > MAX_ROTATED_FIT_ERROR
    ):
        return keypoints

    points = keypoints.points[..., [1, 0, 2] if is_transposed else [0, 1, 2]]
    for axis in np.flatnonzero(flips):
        # 1 - x keeps fractions inside the frame. Negated values are negated back.
        values = points[..., axis]
        points[..., axis] = (1 if np.nanmean(values) > 0 else 0) - values
    if is_transposed:
        note = "the frame is rotated by 90 degrees" if is_rotation else "y comes before x"
    elif is_rotation:
        note = "the frame is upside down"
    else:
        note = "x is flipped and the sides are not" if flips[0] else "y points up"
    size = keypoints.size[::-1] if is_transposed and is_rotation else keypoints.size
    return keypoints.replace(note, points=points, size=size)


def _assign_hand_sides(keypoints: Keypoints, anatomy: Anatomy) -> Keypoints:
    """Swap the hands of `keypoints` if `anatomy` places them nearer the opposite wrists."""
    # Distances are clamped, so that one outlying hand does not dominate the sum.
    current_distances = np.minimum(anatomy.same_side_distances, 1)
    swapped_distances = np.minimum(anatomy.opposite_side_distances, 1)
    left_count, right_count = (len(_find_hand_columns(keypoints, side)) for side in SIDES)
    if not (current_distances > swapped_distances).any() or left_count != right_count:
        return keypoints
    hand_counts = np.count_nonzero(current_distances >= 0, axis=1)
    current_distances = np.nansum(current_distances, axis=1)
    swapped_distances = np.nansum(swapped_distances, axis=1)
    wrong_frame_count, correct_frame_count = (
        np.count_nonzero(
            (far - near > MIN_DISTANCE_MARGIN * hand_counts)
            & (near < MAX_WRIST_DISTANCE / 2 * hand_counts)
        )
        for near, far in (
            (swapped_distances, current_distances),
            (current_distances, swapped_distances),
        )
    )
    if min(wrong_frame_count, correct_frame_count) > max(
        1, MIN_SWAPPED_FRACTION * np.count_nonzero(hand_counts)
    ):
        return swap_hands(keypoints).replace("the hand order varies between frames")
    if current_distances.sum() > MIN_SWAPPED_RATIO * swapped_distances.sum():
        all_frames = np.ones(len(keypoints), bool)
        return swap_hands(keypoints, all_frames).replace("the two hands are exchanged")
    return keypoints


def _find_hand_columns(keypoints: Keypoints, side: str) -> list[int]:
    """Return the indices in `keypoints.joints` of the hand on `side`, sorted by joint name."""
    prefix = f"{side}_hand_"
    columns = [column for column, name in enumerate(keypoints.joints) if name.startswith(prefix)]
    return sorted(columns, key=keypoints.joints.__getitem__)
