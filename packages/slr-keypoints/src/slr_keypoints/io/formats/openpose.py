"""OpenPose's output: a directory with one JSON file per frame."""

import re
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from slr_core import ClipError
from slr_keypoints.limits import SizeLimit
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import OPENPOSE_BODIES
from slr_keypoints.people import select_signer
from slr_keypoints.sequence import Keypoints, Points, mask_low_confidence
from slr_keypoints.skeleton import HAND, LEFT_HAND, RIGHT_HAND

FILE_NAME_PATTERN = re.compile(r"(?!\.)(.*?)([0-9]+)_keypoints\.json", re.IGNORECASE)
MAX_FRAME_MEGABYTES = 2  # a person with face and hands takes about 4 kB
JOINTS = (*(name for name in OPENPOSE_BODIES[25] if name), *LEFT_HAND, *RIGHT_HAND)


class OpenPosePerson(BaseModel):
    pose_keypoints_2d: list[float]
    hand_left_keypoints_2d: list[float] = []
    hand_right_keypoints_2d: list[float] = []


class OpenPoseFrame(BaseModel):
    people: list[OpenPosePerson]


def list_frame_files(directory: Path) -> dict[int, Path]:
    """Return the OpenPose JSON files in `directory`, keyed by frame number."""
    matches = [
        (match, path)
        for path in directory.iterdir()
        if (match := FILE_NAME_PATTERN.fullmatch(path.name))
    ]
    return {int(match[2]): path for match, path in matches}


def read_clip(files: dict[int, Path], options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Read the `files` from `list_frame_files`, and select the signer among the people in them."""
    directory = next(iter(files.values())).parent
    prefixes = sorted(
        {
            match[1]
            for path in directory.iterdir()
            if (match := FILE_NAME_PATTERN.fullmatch(path.name))
        }
    )
    if len(prefixes) > 1:
        raise ClipError(
            f"it holds frames of several clips ({prefixes[0]}…, {prefixes[1]}…). "
            "Put each in a separate directory."
        )
    frame_numbers = range(min(files), max(files) + 1)
    limit.check_frame_count(frame_numbers.stop - frame_numbers.start)
    limit.check_byte_count(sum(path.stat().st_size for path in files.values()))
    frames = [_read_people(files[number]) if number in files else [] for number in frame_numbers]
    points, selection = select_signer(frames, JOINTS, options.person)
    return Keypoints(points, JOINTS, size=(options.aspect, 1)).replace(selection=selection)


def _read_people(path: Path) -> list[Points]:
    if path.stat().st_size > MAX_FRAME_MEGABYTES * 2**20:
        raise ClipError(
            f"{path.name} is over the limit of {MAX_FRAME_MEGABYTES} MB for one frame. "
            "Delete it or write it again."
        )
    try:
        people = OpenPoseFrame.model_validate_json(path.read_text("utf-8-sig")).people
    except UnicodeDecodeError:
        raise ClipError(f"{path.name} is not UTF-8 text. Delete it or write it again.") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the file"
        raise ClipError(
            f"{path.name} is not OpenPose's JSON ({location}: {first_error['msg']}). "
            "Delete it or write it again."
        ) from None
    return [_parse_person(person, path) for person in people]


def _parse_person(person: OpenPosePerson, path: Path) -> Points:
    body = person.pose_keypoints_2d
    hands = (person.hand_left_keypoints_2d, person.hand_right_keypoints_2d)
    if len(body) / 3 not in OPENPOSE_BODIES or any(
        len(hand) not in (0, 3 * len(HAND)) for hand in hands
    ):
        raise ClipError(
            f"{path.name} has a body of {len(body) // 3} points or an incomplete hand. "
            "Run OpenPose with BODY_25 or COCO, and --hand."
        )
    joints = np.full((len(JOINTS), 2), np.nan, np.float32)
    parts = (OPENPOSE_BODIES[len(body) // 3], LEFT_HAND, RIGHT_HAND)
    for names, values in zip(parts, (body, *hands), strict=True):
        if values:
            points = np.reshape(values, (-1, 3))[[bool(name) for name in names]]
            indices = [JOINTS.index(name) for name in names if name]
            joints[indices] = mask_low_confidence(points[:, :2], points[:, 2])
    return joints
