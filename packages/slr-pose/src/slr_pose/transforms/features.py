"""Handshape, location and movement features.

Inputs are (batch, frames, 55, xyz + visibility). Features of a joint that is never visible in the
clip are zeroed, so that a missing point is not confused with a point at the neck.
"""

from itertools import combinations

import torch
from torch import Tensor

from slr_keypoints.skeleton import (
    ELBOWS,
    FINGERS,
    FINGERTIPS,
    HAND,
    HAND_PARENTS,
    HAND_ROOTS,
    HAND_SLICE,
    NOSE,
    SHOULDERS,
    WRISTS,
    get_joint_indices,
)

_PAIRED_JOINTS = [0, *FINGERTIPS, *(HAND.index(f"{finger}_2") for finger in FINGERS[1:])]
PAIR_STARTS, PAIR_ENDS = map(list, zip(*combinations(_PAIRED_JOINTS, 2), strict=True))

ARM_JOINTS = [NOSE, *SHOULDERS, *ELBOWS, *WRISTS]
_TRACKED_HAND_NAMES = ("root", "thumb_tip", "index_tip", "middle_tip", "little_tip")
LEFT_JOINTS, RIGHT_JOINTS = (
    get_joint_indices(*(f"{side}_hand_{joint}" for joint in _TRACKED_HAND_NAMES))
    for side in ("left", "right")
)
TRACKED_JOINTS = [*ARM_JOINTS, *LEFT_JOINTS, *RIGHT_JOINTS]
# Candidate contacts: each hand with the face, and one hand with the other.
_CONTACTS = [
    *((joint, NOSE) for joint in LEFT_JOINTS + RIGHT_JOINTS),
    *((left, right) for left in LEFT_JOINTS[:3] for right in RIGHT_JOINTS[:3]),
]
# The contact pairs, as indices into `TRACKED_JOINTS`.
CONTACT_STARTS, CONTACT_ENDS = (
    [*map(TRACKED_JOINTS.index, endpoints)] for endpoints in zip(*_CONTACTS, strict=True)
)

JOINT_FEATURE_COUNT = 6
HAND_FEATURE_COUNT = 1 + len(PAIR_STARTS) + len(HAND)
MOVEMENT_FEATURE_COUNT = 2 * (3 * len(TRACKED_JOINTS) + len(_CONTACTS))


def compute_handshapes(clips: Tensor) -> Tensor:
    """Return the (batch, frames, 2, 21, xyz) hands of `clips`, root-relative and of unit size.

    The left hand is mirrored, so that both hands share one network.
    """
    return _normalize_hands(clips).permute(2, 3, 4, 0, 1)


def _normalize_hands(clips: Tensor) -> Tensor:
    """Return the root-relative, unit-size hands of `clips` as (21, xyz, batch, frames, 2).

    With joints and axes first, indexing and broadcasting work on whole rows, which is faster.
    """
    hands = clips[:, :, HAND_SLICE].unflatten(2, (2, len(HAND))).permute(3, 4, 0, 1, 2).contiguous()
    is_present = (hands[:, 3:].amax(3, keepdim=True) > 0).to(clips.dtype)
    flips = clips.new_tensor([[-1, 1], [1, 1], [1, 1]])[:, None, None]
    scales = (flips * is_present).repeat(1, 1, 1, clips.shape[1], 1)
    handshapes = (hands[:, :3] - hands[:1, :3]) * scales
    size = handshapes.square().mean((0, 1)).mul(3).sqrt()
    return torch.div(handshapes, size + 0.02)


def compute_hand_features(clips: Tensor) -> tuple[Tensor, Tensor]:
    """Return the per-joint and per-hand features of the normalised `clips`.

    Returns:
        (batch, frames, 2, 21, JOINT_FEATURE_COUNT): positions and bone directions.
        (batch, frames, 2, HAND_FEATURE_COUNT): visibility, pairwise distances and bend cosines.
    """
    joints = _normalize_hands(clips)
    bones = joints - joints[HAND_PARENTS]
    bones = bones * (bones.square().sum(1, keepdim=True) + 0.003).rsqrt()
    distances = (joints[PAIR_STARTS] - joints[PAIR_ENDS]).square().sum(1).sqrt()
    bend_cosines = (bones * bones[HAND_PARENTS]).sum(1)
    global_features = torch.cat([clips[:, :, HAND_ROOTS][None, ..., 3], distances, bend_cosines])
    return torch.cat([joints, bones], 1).permute(2, 3, 4, 0, 1), global_features.permute(1, 2, 3, 0)


def compute_movement_features(clips: Tensor) -> Tensor:
    """Return the joint positions, velocities and contact offsets of `clips`.

    The shape is (batch, frames, MOVEMENT_FEATURE_COUNT). tanh amplifies small values.
    """
    tracked = clips[:, :, TRACKED_JOINTS]
    is_present = (tracked[..., 3].amax(1, keepdim=True) > 0).to(clips.dtype)  # visible in any frame
    is_present = torch.stack(
        [is_present, is_present], -1
    )  # broadcasting over a short last axis is slow
    points = tracked[..., :2]
    positions = points * is_present
    padded = torch.cat([positions[:, :1], positions, positions[:, -1:]], 1)
    velocities = (padded[:, 2:] - padded[:, :-2]) / 2
    offsets = points[:, :, CONTACT_STARTS] - points[:, :, CONTACT_ENDS]
    contacts = (2.5 * offsets).tanh() * (
        is_present[:, :, CONTACT_STARTS] * is_present[:, :, CONTACT_ENDS]
    )
    return torch.cat([positions, velocities, (8 * velocities).tanh(), contacts], 2).flatten(2)
