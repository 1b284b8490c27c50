"""Keyframe selection by inter-frame difference."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Curve = NDArray[np.float64]
Indices = NDArray[np.intp]

SMOOTHING_SECONDS = 0.2
MAX_REPEATS = 4  # a longer run of identical frames is a hold, not a low frame rate
STATIC_THRESHOLD = 0.02  # grey levels of mean difference
FADE_THRESHOLD = 0.8  # of the median brightness
MIN_PEAK_FRACTION = 0.3  # of the highest peak; lower maxima are noise
REST_THRESHOLD = 0.15  # of the highest difference
TRIM_FRACTION = 0.03  # of the cumulative motion, at each end


def normalize_grayscale(frames: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return `frames` as downsampled (frames, height, width) with equal mean brightness.

    Leading and trailing frames below `FADE_THRESHOLD` times the median brightness are replaced by
    the nearest frame that reaches it.
    """
    step = max(1, min(frames.shape[1:3]) // 64)
    grayscale = frames[:, ::step, ::step, 1].astype(np.float32)
    brightness = grayscale.mean((1, 2)) + 1e-3
    grayscale *= (np.median(brightness) / brightness)[:, None, None]
    lit_indices = np.flatnonzero(brightness >= FADE_THRESHOLD * np.median(brightness))
    normalized: NDArray[np.float32] = grayscale[
        np.clip(np.arange(len(grayscale)), lit_indices[0], lit_indices[-1])
    ]
    return normalized


def compute_difference_curve(grayscale: NDArray[np.float32], fps: float) -> Curve:
    """Return the (frames - 1,) smoothed mean absolute inter-frame difference of `grayscale`."""
    steps = np.abs(np.diff(grayscale, axis=0)).mean((1, 2), dtype=np.float64)
    if not len(steps):
        return np.zeros(0)
    radius = max(1, round(SMOOTHING_SECONDS * fps / 2))
    window = np.hanning(2 * radius + 3)[1:-1]
    padded = np.pad(_spread_over_duplicate_frames(steps), radius, "edge")
    return np.convolve(padded, window / window.sum(), "valid")


def is_static(curve: Curve) -> bool:
    return bool(curve.max(initial=0) < STATIC_THRESHOLD)


def find_local_maxima(curve: Curve) -> Indices:
    """Return the indices of the peaks of `curve`, highest first. A plateau counts once."""
    if len(curve) < 3 or is_static(curve):
        return np.zeros(0, np.intp)
    rounded = curve.round(6)
    inner = rounded[1:-1]
    peaks = 1 + np.flatnonzero((inner > rounded[:-2]) & (inner >= rounded[2:]))
    peaks = peaks[curve[peaks] >= MIN_PEAK_FRACTION * curve.max()]
    return np.array(sorted(peaks, key=lambda peak: -curve[peak]), np.intp)


def select_keyframes(curve: Curve, count: int) -> Indices:
    """Return the indices of `count` keyframes, in time order.

    They are the highest maxima of `curve`. Any remainder is spaced evenly in cumulative motion, so
    that few fall in rest. A static clip is sampled uniformly, and a short one repeats frames.
    """
    if is_static(curve):
        return sample_uniform_indices(len(curve) + 1, count)
    peaks = find_local_maxima(curve)[:count]
    # The square root leaves some frames for the slow parts, where the handshape is sharpest.
    density = np.sqrt(np.maximum(curve - np.quantile(curve, 0.1), 0)) + 1e-6
    density[curve < REST_THRESHOLD * curve.max()] *= 0.3
    quantiles = np.linspace(TRIM_FRACTION, 1 - TRIM_FRACTION, count)
    fill_indices = list(np.searchsorted(np.cumsum(density) / density.sum(), quantiles))
    for peak in peaks:
        fill_indices.remove(min(fill_indices, key=lambda frame: abs(frame - peak)))
    return np.sort(np.array([*peaks, *fill_indices], np.intp))


def compute_change_map(frames: NDArray[np.uint8], frame: int, fps: float) -> NDArray[np.uint8]:
    """Return the absolute per-pixel change of `frames` at index `frame`, per 1/25 second."""
    grayscale = frames[frame : frame + 1 + MAX_REPEATS, ..., 1]
    if len(grayscale) == 1:
        return np.zeros(grayscale.shape[1:], np.uint8)
    coarse = grayscale[:, ::4, ::4].astype(np.float32)
    gains = (coarse[0].mean() + 1) / (coarse[1:].mean((1, 2), keepdims=True) + 1)
    sizes = np.abs(coarse[1:] * gains - coarse[0]).mean((1, 2))
    offset = int((sizes > 0.05 * sizes.max()).argmax())  # the next frame that is not a duplicate
    step = np.abs(grayscale[1 + offset] * gains[offset] - grayscale[0])
    return np.array(np.minimum(step * fps / 25, 255).round(), np.uint8)


def sample_uniform_indices(frames: int, count: int) -> Indices:
    """Return `count` uniformly spaced indices into `frames` frames."""
    return ((np.arange(count) + 0.5) * frames / count).astype(np.intp)


def _spread_over_duplicate_frames(steps: Curve) -> Curve:
    """Average each difference in `steps` over the duplicate frames that precede it."""
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(steps, MAX_REPEATS), 2 * MAX_REPEATS + 1
    )
    moving = np.flatnonzero(steps > 0.05 * windows.max(1))
    spread = steps.copy()
    for before, after in pairwise(moving):
        if after - before <= MAX_REPEATS:
            spread[before + 1 : after + 1] = steps[before + 1 : after + 1].mean()
    return spread
