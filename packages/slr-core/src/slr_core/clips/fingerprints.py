"""Fingerprints robust to re-encoding, rounding and trimming, but distinct between takes.

A clip is a trajectory in a feature space, such as hand positions or grayscale thumbnails. Each bit
is the sign of one random Fourier feature (Rahimi and Recht, 2007) summed along the trajectory, as
in SimHash (Charikar, 2002). Trajectories within one unit of each other share most of their bits,
and all others about half. The sum is weighted by arc length, so pauses and the frame rate have
little effect. It discards the order of the frames, so a clip cannot be reconstructed from it.
"""

import base64
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Models store fingerprints, so a change to anything in this module needs a migration.
FINGERPRINT_BITS = 256
MAX_STEP = 2  # in feature units; clamps a frame's weight, so that no single frame dominates


def fingerprint(paths: Iterable[NDArray[Any]]) -> str:
    """Return the SimHash of the feature trajectories in `paths`, such as one per hand.

    Args:
        paths: Each is (frames, values), with a frame or more and no NaN. Scale them so that a
            copy's frame lies well within 1 of the original's, and another take's further away.

    Returns:
        256 bits in base64.
    """
    total = np.zeros(FINGERPRINT_BITS, np.float32)
    for path in paths:
        steps = np.linalg.norm(np.diff(path, axis=0), axis=1) if len(path) > 1 else np.ones(1)
        padded_steps = np.concatenate([steps[:1], steps, steps[-1:]])[: len(path) + 1]
        weights = np.minimum((padded_steps[:-1] + padded_steps[1:]) / 2, MAX_STEP) + 1e-3
        directions, phases = _build_projection(path.shape[1])
        total += weights.astype(np.float32) @ np.cos(path.astype(np.float32) @ directions + phases)
    return base64.b64encode(np.packbits(total > 0).tobytes()).decode()


@cache
def _build_projection(dimensions: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rng = np.random.RandomState(0)  # the legacy generator's stream never changes
    phases = rng.uniform(0, 2 * np.pi, FINGERPRINT_BITS)
    directions = rng.standard_normal((dimensions, FINGERPRINT_BITS))
    return directions.astype(np.float32), phases.astype(np.float32)
