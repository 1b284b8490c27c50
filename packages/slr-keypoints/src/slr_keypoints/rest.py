"""Rest detection, shared by clip trimming and live segmentation.

These functions take numpy arrays or torch tensors: the watcher runs without torch, and trimming
must export to ONNX.
"""

from typing import TYPE_CHECKING, Any, cast

from numpy.typing import NDArray

from slr_keypoints.options import PoseOptions
from slr_keypoints.skeleton import HAND_SLICE, WRISTS

if TYPE_CHECKING:
    from torch import Tensor


# By `input.trim`: the maximum displacement of a stationary joint, in shoulder widths.
STATIONARY_RADIUS = {"hands": 0.1, "arms": 0.06}


def is_raised[Array: (NDArray[Any], "Tensor")](points: Array, options: PoseOptions) -> Array:
    """Return a (frames,) mask of where a hand in `points` is above `options.rest_heights`.

    `points` is (frames, 55, xy), in shoulder widths from the neck.
    """
    hand_height, wrist_height = options.rest_heights
    raised: Any = (points[:, HAND_SLICE, 1] < hand_height).any(1)
    if options.trim == "arms":
        raised = raised | (points[:, WRISTS, 1] < wrist_height).any(1)
    return cast(Array, raised)


def has_moved_from[Array: (NDArray[Any], "Tensor")](
    reference: Array, points: Array, options: PoseOptions
) -> Array:
    """Return a (..., joints) mask of `points` beyond `STATIONARY_RADIUS` from `reference`.

    Both are (..., joints, xy), in shoulder widths.
    """
    has_moved: Array = ((points - reference) ** 2).sum(-1) > STATIONARY_RADIUS[options.trim] ** 2
    return has_moved
