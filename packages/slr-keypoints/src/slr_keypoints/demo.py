"""Synthetic signing data, for trying training without a dataset."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_keypoints.sequence import Keypoints
from slr_keypoints.skeleton import BODY, JOINTS, MIRROR_INDICES

SIGNER_COUNT, TAKE_COUNT = 6, 2
HANDSHAPES = {"flat": (0, 0, 0, 0, 0), "point": (1, 0, 1, 1, 1)}  # each finger's curl
# The hand's x and y at time t in [0, 1], in shoulder widths from the neck.
TRAJECTORIES: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    "circle": lambda t: (-0.3 + 0.3 * np.cos(7 * t), 0.2 + 0.3 * np.sin(7 * t)),
    "wave": lambda t: (-0.7 + 0.25 * np.sin(13 * t), -0.4 + 0 * t),
    "drop": lambda t: (-0.15 + 0 * t, -0.5 + 1.1 * t),
}
REST_POSE = {
    "nose": (0, -0.6),
    "neck": (0, 0),
    "mid_hip": (0, 1.6),
    **{
        f"{side}_{part}": (x_sign * x, y)
        for side, x_sign in (("left", 1), ("right", -1))
        for part, x, y in (
            ("eye", 0.1, -0.72),
            ("ear", 0.22, -0.66),
            ("shoulder", 0.5, 0),
            ("elbow", 0.65, 0.8),
            ("wrist", 0.55, 1.5),
        )
    },
}


def write_demo(output_directory: Path) -> None:
    """Write six synthetic signs to `output_directory`, as `signer/sign/take.npz`."""
    rng = np.random.default_rng(0)
    for signer_index in range(SIGNER_COUNT):
        for trajectory in TRAJECTORIES:
            for handshape in HANDSHAPES:
                for take_index in range(TAKE_COUNT):
                    clip = generate_clip(trajectory, handshape, rng, left_handed=signer_index == 2)
                    clip.save(
                        output_directory
                        / f"signer-{signer_index}"
                        / f"{handshape}-{trajectory}"
                        / f"{take_index}.npz"
                    )


def generate_clip(
    trajectory: str, handshape: str, rng: np.random.Generator, *, left_handed: bool = False
) -> Keypoints:
    """Generate a synthetic clip of `handshape` along `trajectory`, with rest at both ends."""
    times = np.linspace(-0.4, 1.4, rng.integers(30, 50))
    raise_fraction = np.clip(np.minimum(times + 0.3, 1.3 - times) / 0.3, 0, 1)[:, None]
    sign_positions = np.stack(TRAJECTORIES[trajectory](times.clip(0, 1)), 1) + rng.normal(
        0, 0.06, 2
    )
    wrist = raise_fraction * sign_positions + (1 - raise_fraction) * REST_POSE["right_wrist"]

    points = np.full((len(times), len(JOINTS), 3), np.nan)
    points[:, : len(BODY)] = [(*REST_POSE[name], 0) for name in BODY]
    points[:, JOINTS.index("right_wrist"), :2] = wrist
    points[:, JOINTS.index("right_elbow"), :2] += 0.15 * (wrist - REST_POSE["right_wrist"])
    hand = _build_hand(HANDSHAPES[handshape], tilt=rng.normal(0.2, 0.15))
    points[:, JOINTS.index("right_hand_root") :] = np.pad(wrist, ((0, 0), (0, 1)))[:, None] + hand
    if left_handed:
        points = points[:, MIRROR_INDICES] * (-1, 1, 1)
    points += rng.normal(0, 0.004, points.shape)
    frame_points = points * rng.uniform(0.22, 0.3) + (*rng.uniform(0.35, 0.5, 2), 0)
    return Keypoints(frame_points, JOINTS, size=(480, 480), fps=25)


def _build_hand(curls: tuple[int, ...], tilt: float) -> NDArray[np.float64]:
    """Return wrist-relative (21, xyz) joints for finger `curls`, rotated by `tilt` radians."""
    joints = [np.zeros(3)]
    for spread_angle, curl in zip((0.9, 0.3, 0.05, -0.2, -0.45), curls, strict=True):
        direction = np.array([np.sin(spread_angle + tilt), -np.cos(spread_angle + tilt), 0])
        joints.append(0.24 * direction)
        for bend_angle in curl * np.array([1.0, 2.2, 3.0]):
            joints.append(
                joints[-1] + 0.08 * (np.cos(bend_angle) * direction - (0, 0, np.sin(bend_angle)))
            )
    return np.stack(joints)
