"""Fingerprints of a video, from grayscale thumbnails, so that they are equal for every modality."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core.clips.fingerprints import fingerprint
from slr_core.clips.invariant_fingerprints import fingerprint_self_similarity, smooth_frames
from slr_core.media.clip import Clip
from slr_core.media.identity import Identity
from slr_core.media.video import Picture, Video, tap_frames
from slr_core.plugins.frame_wise import Arrays, FrameWise

# Models store these fingerprints. A change to this module needs a new field of `Identity`.
MAX_FPS = 30
DECODED_SIDE, THUMBNAIL_SIDE, LEGACY_SIDE = 128, 32, 16
MAX_FRAME_COUNT = 1000  # a longer clip is subsampled, since smoothing is quadratic
LEGACY_UNIT = 17  # gray levels, as the norm of the difference of two thumbnails

BLUR_PIXELS = 0.6  # against aliasing, which rotation and rescaling change
BACKGROUND_SECONDS = 0.2  # standard deviation of the temporal Gaussian that is subtracted
NOISE_FRACTION = 0.15  # of the largest standard deviation that any pixel has over time
MIN_NORMALIZED_MOTION = 0.4
MIN_MOTION = 1  # gray levels, as the norm of a frame's deviation
MIN_MOTION_FRACTION = 0.3  # of the clip's upper quartile; less is not amplified any further
PRECISE_UNIT = 0.18  # of the local motion
INVARIANT_UNIT = 0.16


def compute_video_identity(clip: Clip) -> Identity:
    """Decode `clip` and return its fingerprints."""
    video = Video.open(clip)
    frames, fps = video.sample(MAX_FPS)
    return compute_thumbnail_identity(_read_thumbnails(video, frames, fps))


def read_and_fingerprint(
    read: Callable[[Clip], Arrays], clip: Clip
) -> tuple[Arrays, Identity | None]:
    """Return `read(clip)` and `compute_video_identity(clip)`, from a single decoding pass.

    The identity is None if `read` does not decode through `Video.pictures`, or frames are lost.
    """
    video = Video.open(clip)
    frames, fps = video.sample(MAX_FPS)
    rows: dict[int, NDArray[np.float16]] = {}

    def store_row(index: int, image: Picture) -> None:
        rows[index] = _compute_thumbnail_row(image)

    with tap_frames(video, frames.tolist(), DECODED_SIDE, store_row):
        arrays = read(clip)
    if not rows.keys() >= set(frames.tolist()):
        return arrays, None
    thumbnails = np.stack([rows[index] for index in frames])
    return arrays, compute_thumbnail_identity({"thumbnails": thumbnails, "fps": np.array(fps)})


def compute_thumbnail_identity(arrays: Arrays) -> Identity:
    """Fingerprint the thumbnails in `arrays`. A static video has only a legacy fingerprint."""
    legacy, thumbnails = np.split(arrays[THUMBNAILS.rows], [LEGACY_SIDE**2], axis=1)
    identity = Identity(legacy_fingerprints=(fingerprint([_center_frames(legacy) / LEGACY_UNIT]),))
    stride = 1 + (len(thumbnails) - 1) // MAX_FRAME_COUNT
    blur = smooth_frames(np.eye(THUMBNAIL_SIDE), BLUR_PIXELS)
    images = blur @ thumbnails[::stride].reshape(-1, THUMBNAIL_SIDE, THUMBNAIL_SIDE) @ blur.T
    frames = _center_frames(images.reshape(len(images), -1))
    sigma = max(BACKGROUND_SECONDS * float(arrays["fps"]) / stride, 1)
    motion = _normalize_motion(_attenuate_static_pixels(frames), sigma)
    if not len(motion):
        return identity
    return identity | Identity(
        precise_fingerprints=(fingerprint([motion / PRECISE_UNIT]),),
        invariant_fingerprints=fingerprint_self_similarity(frames, INVARIANT_UNIT),
    )


def _normalize_motion(frames: NDArray[Any], sigma: float) -> NDArray[Any]:
    """High-pass filter `frames` at `sigma`, scale to a local norm of 1, and drop static frames.

    The background cancels and the signer's size divides out. Scaling locally keeps a fade or a
    title card, which different videos may share, from outweighing the signer.
    """
    deviations = frames - smooth_frames(frames, sigma)
    norms = np.sqrt(smooth_frames(np.square(deviations).sum(1, keepdims=True), sigma))
    min_norm = max(MIN_MOTION, MIN_MOTION_FRACTION * float(np.quantile(norms, 0.75)))
    normalized: NDArray[Any] = deviations / np.maximum(norms, min_norm)
    # Frames at rest lie near the origin in every video.
    return normalized.compress(np.linalg.norm(normalized, axis=1) > MIN_NORMALIZED_MOTION, axis=0)


def _attenuate_static_pixels(frames: NDArray[Any]) -> NDArray[Any]:
    """Apply a per-pixel Wiener gain to `frames`, to suppress noise in the static background."""
    variances = frames.var(0)
    noise_variance = NOISE_FRACTION**2 * variances.max() + 1e-6
    attenuated: NDArray[Any] = (frames - frames.mean(0)) * variances / (variances + noise_variance)
    return attenuated


def _center_frames(frames: NDArray[Any]) -> NDArray[Any]:
    centered: NDArray[Any] = frames - frames.mean(1, keepdims=True, dtype=np.float32)
    return centered


def _read_thumbnails(video: Video, frames: NDArray[np.intp], fps: float) -> Arrays:
    rows = [_compute_thumbnail_row(image) for image in video.pictures(frames, DECODED_SIDE)]
    return {"thumbnails": np.stack(rows), "fps": np.array(fps)}


def _compute_thumbnail_row(image: Picture) -> NDArray[np.float16]:
    """Return the pixels of the legacy thumbnail of `image`, then those of the larger one."""
    from PIL import Image

    grayscale = Image.fromarray(image).convert("F")
    sides = LEGACY_SIDE, THUMBNAIL_SIDE
    thumbnails = (grayscale.resize((side, side), Image.Resampling.BOX) for side in sides)
    return np.concatenate([np.asarray(each).ravel() for each in thumbnails], dtype=np.float16)


# With this, a recording is decoded once for the fingerprints of all its ranges.
THUMBNAILS = FrameWise("thumbnails 2", "thumbnails", MAX_FPS, _read_thumbnails)
