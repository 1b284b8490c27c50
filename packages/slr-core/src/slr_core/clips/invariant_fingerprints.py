"""Fingerprints that survive augmentation: rotation, noise, scaling, trimming and time stretch.

Both functions reduce a clip to an unordered set of feature vectors. The fingerprint is the SimHash
of that set's kernel mean embedding, as in `fingerprints`, so a clip cannot be rebuilt from it.
"""

import base64
from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Models store these fingerprints. A change to this module needs a new field of `Identity`.
INVARIANT_BITS = 1024
MAX_POINT_COUNT = 1024  # bounds the cost of the density estimate, which is quadratic

MIN_FRAME_COUNT = 8
RESAMPLED_FRAME_COUNT = 48
SMOOTHING_FRACTION = 0.03  # standard deviation of the temporal Gaussian, relative to the clip
WINDOW_SAMPLE_COUNT = 7
MIN_WINDOW_FRACTION, MAX_WINDOW_FRACTION = 0.3, 0.85
EDGE_FRACTION = 0.12  # windows that reach this near an end of the clip lose weight


def fingerprint_point_sets(point_sets: Iterable[NDArray[Any]]) -> str:
    """Return a fingerprint of the regions that `point_sets` cover, independent of point density.

    Args:
        point_sets: Each is (points, values), finite, and unchanged by the augmentations to ignore.
            Scale them so that an augmented copy's point lies within 1 of the original's.

    Returns:
        1,024 bits in base64.
    """
    samples = (points[:: 1 + (len(points) - 1) // MAX_POINT_COUNT] for points in point_sets)
    return _encode_signs(np.sum([_embed_points(points) for points in samples], axis=0))


def fingerprint_self_similarity(frames: NDArray[Any], unit: float) -> tuple[str, ...]:
    """Return a 1-tuple with a fingerprint of the pairwise distances between `frames`.

    Each time window contributes the distance matrix of evenly spaced frames, divided by its root
    mean square. No rotation, reflection, translation or uniform scaling of `frames` changes that.
    The tuple is empty if `frames` is constant or has fewer than `MIN_FRAME_COUNT` rows.

    Args:
        frames: (frames, values), finite.
        unit: The tolerance between a window's normalised distances in the original and in a copy.
    """
    if len(frames) < MIN_FRAME_COUNT or not np.ptp(frames, axis=0).any():
        return ()
    times = np.linspace(0, len(frames) - 1, RESAMPLED_FRAME_COUNT)
    sigma = max(SMOOTHING_FRACTION * len(frames), 0.5)
    resampled = smooth_frames(frames - frames.mean(0), sigma, times)
    interpolation, window_weights = _build_windows()
    distances = np.sqrt(_compute_squared_distances(resampled))
    matrices = interpolation @ distances @ interpolation.mT  # (windows, samples, samples)
    features = matrices[:, *np.triu_indices(WINDOW_SAMPLE_COUNT, 1)]
    scales = np.sqrt(np.square(features).mean(1)) + 1e-12
    points = features / (scales[:, None] * unit)
    return (_encode_signs(_embed_points(points, window_weights * scales)),)


def smooth_frames(
    frames: NDArray[Any], sigma: float, times: NDArray[Any] | None = None
) -> NDArray[np.float32]:
    """Smooth `frames` on axis 0 with a Gaussian of `sigma` frames, sampled at `times` if given."""
    indices = np.arange(len(frames), dtype=np.float32)
    offsets = (indices if times is None else times.astype(np.float32))[:, None] - indices
    kernel = _compute_gaussian(np.square(offsets / sigma))
    smoothed: NDArray[np.float32] = kernel / kernel.sum(1, keepdims=True) @ frames.astype("float32")
    return smoothed


def _embed_points(points: NDArray[Any], weights: NDArray[Any] | float = 1) -> NDArray[Any]:
    """Sum the random Fourier features of `points`, weighted by `weights` over local density."""
    points = points.astype(np.float32)
    density = _compute_gaussian(_compute_squared_distances(points - points.mean(0))).sum(1)
    directions, phases = _build_projection(points.shape[1])
    features = np.cos(points @ directions + phases)
    embedding: NDArray[Any] = (weights / density).astype(np.float32) @ features
    return embedding


def _compute_gaussian(squared_distances: NDArray[Any]) -> NDArray[Any]:
    # Clipping avoids subnormal floats, which are slow.
    values: NDArray[Any] = np.exp(-0.5 * np.minimum(squared_distances, 60))
    return values


def _compute_squared_distances(points: NDArray[Any]) -> NDArray[Any]:
    gram = points @ points.T
    norms = np.diag(gram)
    distances: NDArray[Any] = np.maximum(norms[:, None] + norms - 2 * gram, 0)
    return distances


def _encode_signs(values: NDArray[Any]) -> str:
    return base64.b64encode(np.packbits(values > 0).tobytes()).decode()


@cache
def _build_windows() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return (windows, samples, frames) linear interpolation weights, and each window's weight."""
    last_index = RESAMPLED_FRAME_COUNT - 1
    starts, ends = np.triu_indices(RESAMPLED_FRAME_COUNT)
    sizes = np.interp(
        (ends - starts) / last_index, (MIN_WINDOW_FRACTION, MAX_WINDOW_FRACTION), (0, 1)
    )
    selected = (sizes > 0) & (sizes < 1)
    starts, ends, sizes = starts[selected], ends[selected], sizes[selected]
    times = np.linspace(starts, ends, WINDOW_SAMPLE_COUNT, axis=1)
    interpolation = np.maximum(1 - np.abs(times[..., None] - np.arange(last_index + 1)), 0)
    margins = np.minimum(starts, last_index - ends) + 1
    weights = np.sin(np.pi * sizes) * np.minimum(margins / (EDGE_FRACTION * last_index), 1)
    return interpolation.astype(np.float32), weights.astype(np.float32)


@cache
def _build_projection(dimensions: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    rng = np.random.RandomState(1)  # the legacy generator's stream never changes
    phases = rng.uniform(0, 2 * np.pi, INVARIANT_BITS).astype(np.float32)
    return rng.standard_normal((dimensions, INVARIANT_BITS)).astype(np.float32), phases
