"""Centring, scaling, rest trimming and resampling of a clip's raw joints.

Everything here exports to ONNX for any frame count. Hence there is no data-dependent branching,
and `sort` and `cumsum` replace `median` and `searchsorted`. NaN marks a missing point until
`interpolate_joints` fills it. NaN is never sorted, because runtimes disagree on its order.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from slr_keypoints.options import PoseOptions
from slr_keypoints.rest import has_moved_from, is_raised
from slr_keypoints.skeleton import BODY_SLICE, HAND, HAND_SLICE, KNUCKLES, SHOULDERS, WRISTS

# By `input.trim`: how many frames to keep of a static pose before or after the sign.
HOLD_FRAME_COUNTS = {"hands": 1, "arms": 3}
SHOULDER_TO_PALM_RATIO = 3.2  # estimates the shoulder width if there is no body


def normalize_clip(points: Tensor, frame_count: int, options: PoseOptions) -> Tensor:
    """Centre, scale and trim `points`, and resample them to `frame_count` frames.

    (any frames, 55, xyz), all axes in one unit -> (`frame_count`, 55, xyz + visibility), in
    shoulder widths from the neck.
    """
    is_signing = find_signing_frames(points, options)
    # The centre and scale are estimated from the signing frames only.
    points = _center_and_scale_keypoints(
        torch.where(is_signing[:, None, None], points, torch.nan), options
    )
    start_index, signing_count = (is_signing.cumsum(0) == 0).sum(), is_signing.sum()
    times = start_index + torch.linspace(0, 1, frame_count, device=points.device) * (
        signing_count - 1
    )
    return _resample_clip(points, times, options)


def normalize_untrimmed_clip(points: Tensor, options: PoseOptions) -> Tensor:
    """Normalise `points` as `normalize_clip` does, without trimming or changing the length."""
    return _resample_clip(
        _center_and_scale_keypoints(points, options), torch.arange(points.shape[0]).float(), options
    )


def _resample_clip(points: Tensor, times: Tensor, options: PoseOptions) -> Tensor:
    torso = points[:, BODY_SLICE]
    if not options.uses_body:
        torso = torch.full_like(torso, torch.nan)
    hands = _split_hands(points)
    # While a hand is missing, it keeps its shape and follows the body's wrist.
    frame_times = torch.arange(points.shape[0], device=points.device).float()
    roots = hands[:, :, 0] - interpolate_joints(torso[:, WRISTS], frame_times)[..., :3]
    handshapes = (hands - hands[:, :, :1]).flatten(1, 2)
    torso, roots, handshapes = interpolate_joints(
        torch.cat([torso, roots, handshapes], 1), times
    ).split([torso.shape[1], 2, handshapes.shape[1]], dim=1)
    root_positions = (torso[:, WRISTS] + roots)[..., :2].repeat_interleave(len(HAND), dim=1)
    # Depth is kept within each hand only: trackers' body depth is noise.
    torso = torso * torso.new_tensor([1, 1, 0, 1])
    return torch.cat(
        [torso, torch.cat([handshapes[..., :2] + root_positions, handshapes[..., 2:]], -1)], 1
    )


def interpolate_joints(points: Tensor, times: Tensor) -> Tensor:
    """Interpolate `points` linearly at fractional frame `times`, skipping missing frames.

    (frames, joints, axes), (times,) -> (times, joints, axes + visibility). A joint that is never
    visible is all zeros, including its visibility.
    """
    frame_count = points.shape[0]
    by_axis = points.permute(2, 0, 1)  # broadcasting over a short last axis is slow
    is_visible = ~by_axis[0].isnan()  # (frames, joints)
    frame_indices = torch.arange(frame_count, device=points.device)[:, None]
    visible_indices = torch.where(is_visible, frame_indices, frame_count - 1).sort(0).values
    visible_counts = is_visible.long().cumsum(0)
    floor = times.long()
    previous_indices = visible_indices.gather(0, (visible_counts[floor] - 1).clamp(min=0))
    next_indices = visible_indices.gather(
        0, visible_counts[floor].minimum(visible_counts[-1:] - 1).clamp(min=0)
    )
    weights = (
        (times[:, None] - previous_indices) / (next_indices - previous_indices).clamp(min=1)
    ).clamp(0, 1)

    zero_filled = torch.where(is_visible, by_axis, 0).flatten(1)
    joint_indices = torch.arange(points.shape[1], device=points.device)
    start, end = (
        zero_filled[:, index * points.shape[1] + joint_indices]
        for index in (previous_indices, next_indices)
    )
    ceiling = (floor + 1).clamp(max=frame_count - 1)
    visibility = (
        is_visible[floor].float().lerp(is_visible[ceiling].float(), (times - floor)[:, None])
    )
    return torch.cat([start.lerp(end, weights), visibility[None]]).permute(1, 2, 0).contiguous()


def _split_hands(points: Tensor) -> Tensor:
    return torch.unflatten(points[:, HAND_SLICE], 1, (2, len(HAND)))  # (frames, 2, 21, axes)


def _compute_nanmedian(values: Tensor) -> Tensor:
    """Return the median of `values` along axis 0, ignoring NaN, or NaN if all are NaN."""
    is_valid = ~values.isnan()
    sorted_values = torch.where(is_valid, values, torch.inf).sort(0).values
    valid_count = is_valid.long().sum(0, keepdim=True)
    lower, upper = (
        sorted_values.gather(0, index // 2)
        for index in ((valid_count - 1).clamp(min=0), valid_count)
    )
    return torch.where(valid_count > 0, (lower + upper) / 2, torch.nan)[0]


def _estimate_from_shoulders(points: Tensor) -> tuple[Tensor, Tensor]:
    left, right = points[:, SHOULDERS].unbind(1)
    return _compute_nanmedian((left + right) / 2), _compute_nanmedian(
        (left - right)[:, :2].norm(dim=-1)
    )


def _estimate_from_hands(points: Tensor) -> tuple[Tensor, Tensor]:
    hands = _split_hands(points).flatten(0, 1)
    palm_lengths = (hands[:, KNUCKLES] - hands[:, :1]).norm(dim=-1).mean(-1)
    return _compute_nanmedian(hands.mean(1)), _compute_nanmedian(
        palm_lengths
    ) * SHOULDER_TO_PALM_RATIO


def _estimate_from_origin(points: Tensor) -> tuple[Tensor, Tensor]:
    """Return the shoulder centre and width of `points`, or 0 and 1 if they are missing."""
    centre, width = _estimate_from_shoulders(points)
    return centre.nan_to_num(0), width.nan_to_num(1)


def stabilize_hand_sides(points: Tensor) -> Tensor:
    """Assign a consistent side to the hand in the one-handed frames of `points`.

    Without a body, trackers alternate between sides. The hand is assigned to the nearer trajectory
    of the two-handed frames or, if there are none, to its most frequent side.
    """
    hands = _split_hands(points)
    is_visible = ~hands[:, :, 0, 0].isnan()  # (frames, 2)
    has_both = is_visible.all(1)
    single_hand = torch.where(is_visible[:, :1, None], hands[:, 0], hands[:, 1])
    frame_times = torch.arange(hands.shape[0], device=hands.device).float()
    trajectories = interpolate_joints(
        torch.where(has_both[:, None, None], hands[:, :, 0, :2], torch.nan), frame_times
    )
    distance = (trajectories[..., :2] - single_hand[:, :1, :2]).norm(dim=-1)
    left_surplus = is_visible[:, 0].sum() - is_visible[:, 1].sum()
    is_mostly_left = (left_surplus > 0) | ((left_surplus == 0) & is_visible[:, 0])
    is_left = (has_both.any() & (distance[:, 0] < distance[:, 1])) | (
        ~has_both.any() & is_mostly_left
    )
    side_mask = torch.stack([is_left, ~is_left], 1)[..., None, None]
    reassigned = torch.where(side_mask, single_hand[:, None], torch.nan)
    hands = torch.where(has_both[:, None, None, None], hands, reassigned)
    return torch.cat([points[:, BODY_SLICE], hands.flatten(1, 2)], 1)


def _center_and_scale_keypoints(points: Tensor, options: PoseOptions) -> Tensor:
    estimators = {
        "shoulders": _estimate_from_shoulders,
        "hands": _estimate_from_hands,
        "origin": _estimate_from_origin,
    }
    centre, width = estimators[options.anchor or "shoulders"](points)
    return (points - centre.repeat(points.shape[1], 1)) / width


def find_signing_frames(points: Tensor, options: PoseOptions) -> Tensor:
    """Return a (frames,) mask of `points`, from the first to the last raised, moving hand."""
    points = _center_and_scale_keypoints(points, options)
    motion_points = points[:, HAND_SLICE, :2]
    has_hand = ~motion_points[..., 0].isnan().all(1)
    span = _narrow_span(torch.ones_like(has_hand), _fill_span(has_hand))
    if options.uses_body:
        span = _narrow_span(span, _fill_span(is_raised(points, options)))
        if options.trim == "arms":
            motion_points = torch.cat([motion_points, points[:, WRISTS, :2]], 1)

    # A static pose before or after the sign counts as rest, at any height.
    hold_count = HOLD_FRAME_COUNTS[options.trim]
    span_counts = span.long().cumsum(0)
    end_indices = torch.stack([(span_counts == 0).sum(), (span_counts < span_counts[-1]).sum()])
    end_poses = motion_points[end_indices][:, None]  # the first and last frames
    visibility_changed = (
        motion_points[..., 0].isnan() != end_poses[..., 0].isnan()
    )  # appeared or disappeared
    differs_from_first, differs_from_last = (
        (has_moved_from(end_poses, motion_points, options) | visibility_changed).any(2) & span
    ).unbind()
    is_moving = (differs_from_first.cumsum(0) > 0) & (
        differs_from_last.flip(0).cumsum(0).flip(0) > 0
    )
    # Keep a few frames of each hold, which show the handshape with the least blur.
    moving_counts = pad(is_moving.long(), (hold_count + 1, hold_count)).cumsum(0)
    is_near_motion = moving_counts[2 * hold_count + 1 :] > moving_counts[: -2 * hold_count - 1]
    return _narrow_span(span, is_near_motion & span)


def _fill_span(mask: Tensor) -> Tensor:
    """Return a mask that is true from the first to the last true element of `mask`."""
    return (mask.cumsum(0) > 0) & (mask.flip(0).cumsum(0).flip(0) > 0)


def _narrow_span(span: Tensor, narrower: Tensor) -> Tensor:
    """Return `narrower`, or `span` if `narrower` is empty."""
    return narrower | (span & ~narrower.any())
