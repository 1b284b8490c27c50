"""RGB frames in memory, presented to the tracker as a `Video`."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slr_core import Clip, ClipError
from slr_core.plugin_tools import Picture, Video
from slr_keypoints.orders import JOINT_COUNTS
from slr_keypoints.shapes import reshape_keypoints

DEFAULT_FPS = 25  # the default of `slr_video.Frames`


@dataclass(frozen=True)
class MemoryVideo(Video):
    """A video whose frames are a (frames, height, width, 3) array."""

    frame_array: NDArray[np.uint8] = field(kw_only=True, repr=False)

    def pictures(
        self, frames: Iterable[int], longest_side: int, *, interpolation: str = "AREA"
    ) -> Iterator[Picture]:
        from PIL import Image  # deferred: reading keypoints does not need it

        size = self.decoded_size(longest_side)
        resampling = Image.Resampling.BOX if interpolation == "AREA" else Image.Resampling.BILINEAR
        for index in frames:
            image = Image.fromarray(self.frame_array[self.first_frame + index])
            yield np.array(image.resize(size, resampling))


def wrap_frames(source: object, default_fps: float | None) -> Video | None:
    """Return `source` as a video, or None if it does not hold RGB frames.

    Args:
        source: A uint8 (frames, height, width, 3) array, or an object with such an array as
            `pictures` and its rate as `fps`. An array in a keypoint layout is not a video.
        default_fps: The frame rate of a bare array.

    Raises:
        ClipError: `pictures` or `fps` is invalid, or the video exceeds the limit for a clip.
    """
    if hasattr(source, "pictures") and hasattr(source, "fps"):
        frames, fps = source.pictures, source.fps
    elif _is_rgb_array(source) and not _has_keypoint_layout(np.asarray(source)):
        frames, fps = source, default_fps or DEFAULT_FPS
    else:
        return None
    if not _is_rgb_array(frames):
        raise ClipError("`pictures` must be a non-empty uint8 array of (frames, height, width, 3).")
    if not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
        raise ClipError(f"fps is {fps!r}. Give a positive number of frames per second.")
    frame_count, height, width, _ = frames.shape
    video = MemoryVideo(
        Path(),
        codec="rawvideo",
        stored_size=(width, height),
        pixel_aspect=1,
        turns=0,
        times=np.arange(frame_count, dtype=np.float64) / float(fps),
        first_frame=0,
        claimed_frames=frame_count,
        frame_array=frames,
    )
    return video.part(Clip.at(video.path))  # enforces the duration limit of a clip


def _is_rgb_array(value: object) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype == np.uint8
        and value.shape[3:] == (3,)
        and value.size > 0
    )


def _has_keypoint_layout(array: NDArray[np.uint8]) -> bool:
    """Return whether a 4-D `array` is keypoints with a batch axis or an axis for the two hands."""
    try:
        return reshape_keypoints(array).shape[1] in JOINT_COUNTS
    except ClipError:
        return False
