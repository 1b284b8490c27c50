"""The types of what a reader returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core.media.video import Video

Arrays = dict[str, NDArray[Any]]
"""The named arrays that a reader returns for a clip, such as its keypoints or keyframes."""


@dataclass(frozen=True)
class FrameWise:
    """A video reader whose arrays have one row per frame, so they can be sliced and joined.

    Args:
        cache_key: Its name and version, and the options that `read` uses.
        rows: The name of the float array with one row per frame. A row of NaN means that nothing
            was detected. Arrays named `ROWS.NAME` also have one row of floats per frame, and a
            chunk may omit them. All other arrays are constant over a recording.
        max_fps: The approximate maximum rate at which frames are sampled.
        read: Takes a video, ascending indices into its `times`, and the rate to store as `fps`.
            It is called in worker processes, and must keep no state between calls.
    """

    cache_key: str
    rows: str
    max_fps: float
    read: Callable[[Video, NDArray[np.intp], float], Arrays]
