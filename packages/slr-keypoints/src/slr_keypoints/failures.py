"""Failure codes for clips that cannot be classified, and the error for each."""

from enum import IntEnum

from slr_core import ClipError, NoSignError
from slr_keypoints.framing import TIGHT_FRAMING_MESSAGE, is_tightly_framed
from slr_keypoints.sequence import Keypoints
from slr_keypoints.skeleton import JOINTS, SHOULDERS


class FailureCode(IntEnum):
    """The reason why a clip is unusable. If several apply, the lowest code is reported."""

    NONE = 0
    NO_SIGNER = 1
    NO_HANDS = 2
    NO_SHOULDERS = 3
    ZERO_SCALE = 4


FAILURE_MESSAGES = {
    FailureCode.NO_SIGNER: "no signer was found. Show the head, shoulders and hands in good light.",
    FailureCode.NO_HANDS: (
        "no hands were found. Keep them in the frame with the head and shoulders, since hands "
        "are found from the body, and keep them bare, well lit and not edge-on. "
        "`slr show` draws what was tracked."
    ),
    FailureCode.NO_SHOULDERS: "the signer's shoulders were not found. Keep both in the frame.",
    FailureCode.ZERO_SCALE: (
        "the signer has no size: the shoulders or the hands' joints coincide, or are never visible "
        "in the same frame. Inspect the clip with `slr show`."
    ),
}


def build_failure_error(failure_code: FailureCode, keypoints: Keypoints) -> ClipError:
    """Return the error for `keypoints`, whose preprocessing failed with `failure_code`."""
    if failure_code is FailureCode.NO_HANDS and is_tightly_framed(keypoints):
        return NoSignError(f"no hands were found. {TIGHT_FRAMING_MESSAGE}")
    missing_joints = [JOINTS[index] for index in SHOULDERS if JOINTS[index] not in keypoints.joints]
    if (
        failure_code is FailureCode.NO_SHOULDERS and missing_joints
    ):  # the format is the cause, not the signer
        return ClipError(
            f"it lacks the joints {' and '.join(missing_joints)}, which this model needs. "
            "For hands alone, teach or train a model from clips like it."
        )
    return NoSignError(FAILURE_MESSAGES[failure_code])
