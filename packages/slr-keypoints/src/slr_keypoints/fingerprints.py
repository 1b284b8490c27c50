"""The legacy fingerprints that release 0.3.0 stored for keypoints: each hand's trajectory."""

import numpy as np

from slr_core.plugin_tools import Arrays, fingerprint
from slr_keypoints.skeleton import HAND, LEFT_HAND, RIGHT_HAND

# Models store fingerprints, so a change to anything in this module needs a migration.
FRAME_UNIT = 0.006  # of the frame: above two-decimal rounding, below variation between takes
SPREAD_UNIT = 0.015  # of the standard deviation of the hands' positions in the clip
# The hands' range of motion, in frame fractions. A clip between the two counts as both kinds.
MIN_MOVING_RANGE, MAX_STATIC_RANGE = 0.04, 0.06
MIN_FRAME_COUNT = 5  # a shorter trajectory is not distinctive once centred and scaled
IS_THUMB_SIDE = np.arange(len(HAND)) < HAND.index("middle_1")

# (3, 21): masks of the whole hand and of its two halves. Averaging attenuates rounding errors.
HAND_GROUP_MASKS = np.stack([np.ones_like(IS_THUMB_SIDE), IS_THUMB_SIDE, ~IS_THUMB_SIDE])


def compute_legacy_fingerprints(arrays: Arrays) -> tuple[str, ...]:
    """Return the legacy fingerprints of a clip's `arrays`, or () if no hand is visible.

    Moving hands get one that is robust to rounding and trimming, and one that is invariant to units
    and mirroring. A static handshape has no trajectory to distinguish takes, so all joints count.
    """
    indices = {name: index for index, name in enumerate(arrays["joints"].tolist())}
    hands, trajectories = [], []
    for names in (LEFT_HAND, RIGHT_HAND):
        if not all(name in indices for name in names):
            continue
        hand = arrays["points"][:, [indices[name] for name in names], :2]
        is_member = np.isfinite(hand[..., 0])[:, None] & HAND_GROUP_MASKS  # (frames, 3, 21)
        counts, hand = is_member.sum(2, keepdims=True), np.where(np.isfinite(hand), hand, 0)
        if (is_visible := counts.all((1, 2))).any():
            hands.append(hand[is_visible])
            group_means = is_member.astype(np.float32) @ hand / counts.clip(1)  # (frames, 3, xy)
            trajectories.append(group_means[is_visible])
    if not trajectories:
        return ()

    motion_range = max(np.ptp(trajectory, axis=0).max() for trajectory in trajectories)
    variants = []
    if motion_range > MIN_MOVING_RANGE:
        variants.append([trajectory / FRAME_UNIT for trajectory in trajectories])
        if len(positions := np.concatenate(trajectories)) >= MIN_FRAME_COUNT:
            centre, spread = positions.mean((0, 1)), positions.std((0, 1)) + 1e-9
            variants.append(
                [
                    np.abs(trajectory - centre) / (spread * SPREAD_UNIT)
                    for trajectory in trajectories
                ]
            )
    if motion_range < MAX_STATIC_RANGE:
        variants.append([hand / FRAME_UNIT for hand in hands])
    return tuple(
        fingerprint(trajectory.reshape(len(trajectory), -1) for trajectory in variant)
        for variant in variants
    )
