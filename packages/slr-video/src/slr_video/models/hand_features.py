"""Geometric features of hand and arm keypoints."""

from itertools import combinations

import torch
from torch import Tensor

from slr_video.arms import ARM, HAND_POINTS, INDEX, NOSE, WRIST

# A hand is its root, and then four points along each finger, from the thumb to the little one.
ROOT, TIPS, MIDDLE_JOINTS = 0, [4, 8, 12, 16, 20], [6, 10, 14, 18]
PARENTS = [ROOT if point % 4 == 1 or point == ROOT else point - 1 for point in range(HAND_POINTS)]
SPAN_STARTS, SPAN_ENDS = map(
    list, zip(*combinations([ROOT, *TIPS, *MIDDLE_JOINTS], 2), strict=True)
)
POSITION_POINTS = [ROOT, *TIPS[:3]]

SHAPE_FEATURES = 6 * HAND_POINTS + len(SPAN_STARTS) + 2 * len(POSITION_POINTS)
ARM_FEATURES = 2 * 2 * (3 * len(ARM) + 4)


def compute_bone_vectors(hands: Tensor) -> Tensor:
    """Return the (..., 21, xyz) vector to each keypoint of `hands` from its parent."""
    return hands - hands[..., PARENTS, :]


def compute_shape_features(hands: Tensor) -> Tensor:
    """Map (hands, 21, xyz) `hands` to (hands, SHAPE_FEATURES). The last 8 encode position."""
    shapes = hands - hands[:, :1]
    shapes = shapes / (shapes.square().sum(2).mean(1) + 1e-3).sqrt()[:, None, None]
    bone_vectors = compute_bone_vectors(shapes)
    directions = bone_vectors * (bone_vectors.square().sum(2, keepdim=True) + 0.003).rsqrt()
    spans = ((shapes[:, SPAN_STARTS] - shapes[:, SPAN_ENDS]).square().sum(2) + 1e-4).sqrt()
    parts = shapes, directions, spans, hands[:, POSITION_POINTS, :2]
    return torch.cat([part.flatten(1) for part in parts], 1)


def compute_arm_features(arms: Tensor) -> Tensor:
    """Map (clips, frames, 2, 8, xy) `arms` to (clips, frames, ARM_FEATURES).

    The features are positions, velocities, and the offsets from each hand to the face and to the
    other hand. tanh amplifies small movements and near contacts.
    """
    padded = torch.cat([arms[:, :1], arms, arms[:, -1:]], 1)
    velocities = (padded[:, 2:] - padded[:, :-2]) / 2
    other_side = arms.flip(2) * arms.new_tensor([-1, 1])  # in this side's coordinates
    ends = torch.cat([arms[..., [NOSE], :], other_side[..., [INDEX, WRIST, WRIST], :]], 3)
    offsets = arms[..., [INDEX, INDEX, INDEX, WRIST], :] - ends
    return torch.cat(
        [arms, velocities, (6 * velocities).tanh(), (2.5 * offsets).tanh()], 3
    ).flatten(2)
