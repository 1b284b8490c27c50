"""Validation of a preprocessed clip, shared by the library and exported graphs."""

import torch
from torch import Tensor

from slr_keypoints.failures import FailureCode
from slr_keypoints.skeleton import HAND_ROOTS, SHOULDERS

MAX_COORDINATE = 1000  # in shoulder widths from the neck; exceeded only at near-zero scale


def compute_failure_code(points: Tensor, normalized: Tensor | None, *, needs_body: bool) -> Tensor:
    """Return the `FailureCode` of `points` as a tensor, without data-dependent branching.

    Args:
        points: (frames, 55, axes) raw points, with NaN where missing.
        normalized: (frames, 55, xyz + visibility), if the clip was normalised.
        needs_body: Whether both shoulders must be visible in one frame.
    """
    is_visible = ~points[..., 0].isnan()
    checks = {
        FailureCode.NO_SIGNER: is_visible.any(),
        FailureCode.NO_HANDS: is_visible[:, HAND_ROOTS].any(),
    }
    if needs_body:
        checks[FailureCode.NO_SHOULDERS] = is_visible[:, SHOULDERS].all(1).any()
    if normalized is not None:
        has_hand = (normalized[:, HAND_ROOTS, 3] > 0).any()
        checks[FailureCode.ZERO_SCALE] = has_hand & (normalized.abs() < MAX_COORDINATE).all()
    result = torch.tensor(int(FailureCode.NONE))
    for failure_code in reversed(checks):
        result = torch.where(checks[failure_code], result, int(failure_code))
    return result
