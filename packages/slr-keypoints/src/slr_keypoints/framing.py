"""Detection of framing that is too tight to show the hands."""

import numpy as np

from slr_keypoints.sequence import Keypoints
from slr_keypoints.skeleton import get_paired_names

MIN_HEIGHT_BELOW_SHOULDERS = 0.6  # shoulder widths, down to the frame's bottom edge
TIGHT_FRAMING_MESSAGE = (
    "The framing is too tight: the frame ends at the upper chest or above, so the hands leave "
    "it. Show the signer from the head to the waist."
)


def is_tightly_framed(keypoints: Keypoints) -> bool:
    """Return whether the frame of `keypoints` is cropped near the shoulders.

    The threshold is `MIN_HEIGHT_BELOW_SHOULDERS` shoulder widths above the bottom edge.
    """
    shoulders = keypoints.select(get_paired_names("shoulder"))[..., :2]
    shoulders = shoulders[np.isfinite(shoulders).all((1, 2))] * (keypoints.aspect, 1)
    if not len(shoulders):
        return False
    width = np.median(np.linalg.norm(shoulders[:, 0] - shoulders[:, 1], axis=1))
    return bool(1 - np.median(shoulders[..., 1]) < MIN_HEIGHT_BELOW_SHOULDERS * width)
