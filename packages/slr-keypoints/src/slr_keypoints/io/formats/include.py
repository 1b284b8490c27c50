"""The JSON format of the INCLUDE dataset's code: MediaPipe's x and y, in separate lists."""

import re
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, FailFast, ValidationError

from slr_core import ClipError
from slr_keypoints.io.conventions import swap_hands
from slr_keypoints.limits import SizeLimit
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import HANDS, MEDIAPIPE_BODY
from slr_keypoints.sequence import Keypoints

VIDEO_SIZE = (1920, 1080)

# Without FailFast, validation builds an error for each of millions of invalid values.
CoordinateRows = Annotated[list[Annotated[list[float | None], FailFast()]], FailFast()]


class IncludeClip(BaseModel):
    pose_x: CoordinateRows
    pose_y: CoordinateRows
    hand1_x: CoordinateRows
    hand1_y: CoordinateRows
    hand2_x: CoordinateRows
    hand2_y: CoordinateRows


def is_clip_header(header: bytes) -> bool:
    """Return whether `header`, the first bytes of a JSON file, starts an INCLUDE clip."""
    return bool(re.match(rb'[^{\[]*\{[^{]*"(pose|hand1)_x"\s*:', header))


def read_clip(path: Path, options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Read the INCLUDE JSON file `path`, and assign each hand to the nearer wrist."""
    try:
        text = path.read_text("utf-8-sig")
        limit.check_json_size(text)
        clip = IncludeClip.model_validate_json(text)
    except ValidationError, UnicodeDecodeError:
        raise ClipError(
            "it is not valid INCLUDE JSON in UTF-8. Write it again from its video."
        ) from None
    limit.check_frame_count(len(clip.pose_x))
    x = np.hstack([np.array(part, float) for part in (clip.pose_x, clip.hand1_x, clip.hand2_x)])
    y = np.hstack([np.array(part, float) for part in (clip.pose_y, clip.hand1_y, clip.hand2_y)])
    body = MEDIAPIPE_BODY[: x.shape[-1] - len(HANDS)]  # early releases track only the upper 25
    points, joints = np.stack([x, y], axis=-1), (*body, *HANDS)
    if options.aspect != 1:
        return swap_hands(Keypoints(points, joints, size=(options.aspect, 1)))
    keypoints = swap_hands(Keypoints(points, joints, size=VIDEO_SIZE))
    return keypoints.replace("the frame is 16:9, as in INCLUDE's videos")
