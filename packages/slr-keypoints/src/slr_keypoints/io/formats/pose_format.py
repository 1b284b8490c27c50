"""`.pose` files, through the pose-format package."""

import os
import re
import struct
from pathlib import Path

import numpy as np

from slr_core import ClipError
from slr_core.plugin_tools import missing_extra
from slr_keypoints.limits import SizeLimit
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import OPENPOSE_135, make_unused_names
from slr_keypoints.people import select_signer
from slr_keypoints.sequence import Keypoints, Points, mask_low_confidence
from slr_keypoints.skeleton import HAND, LEFT_HAND, RIGHT_HAND

# The component names of MediaPipe Holistic, of OpenPose, and of COCO-WholeBody and AlphaPose.
BODY_PATTERN = re.compile(r"POSE_LANDMARKS|pose_keypoints_2d|BODY(_\d+)?")
HAND_PATTERNS = {
    re.compile(r"LEFT_HAND_LANDMARKS|hand_left_keypoints_2d|LEFT_HAND(_\d+)?"): LEFT_HAND,
    re.compile(r"RIGHT_HAND_LANDMARKS|hand_right_keypoints_2d|RIGHT_HAND(_\d+)?"): RIGHT_HAND,
}
MAX_HEADER_BYTES = 2**20
# By version, the fields that begin the body: frame rate, frame count and person count.
BODY_FORMATS = {0.0: "<HH", 0.1: "<HHH", 0.2: "<fIH"}


def read_clip(path: Path, options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Read the .pose file `path`, and select one person according to `options.person`."""
    try:
        from pose_format import Pose
    except ImportError:
        raise missing_extra("Reading .pose files", "slr-keypoints", "formats") from None
    _check_header(path, limit)
    pose = Pose.read(path.read_bytes())
    components = pose.header.components
    names = [
        name
        for component in components
        for name in _get_joint_names(component.name, component.points)
    ]
    if not any(names):
        raise ClipError(
            f"its components are {[component.name for component in components]}. "
            "Only MediaPipe Holistic's, OpenPose's, AlphaPose's and COCO-WholeBody's are supported."
        )
    is_used = [bool(name) for name in names]
    joints = tuple(name for name in names if name)
    axis_count = 3 if components[0].format.startswith("XYZ") else 2
    points = np.asarray(pose.body.data)[
        :, :, is_used, :axis_count
    ]  # (frames, people, joints, axes)
    frames = mask_low_confidence(points, np.asarray(pose.body.confidence)[:, :, is_used])
    if frames.shape[1] == 1:
        signer, selection = frames[:, 0], None
    else:
        signer, selection = select_signer(list(map(list, frames)), joints, options.person)
    dimensions = pose.header.dimensions
    size = _infer_frame_size(signer, dimensions.width, dimensions.height, options)
    return Keypoints(signer, joints, size=size, fps=pose.body.fps).replace(selection=selection)


def _check_header(path: Path, limit: SizeLimit) -> None:
    """Raise `ClipError` if the header of `path` is invalid or declares a size above `limit`."""
    from pose_format import PoseHeader
    from pose_format.utils.reader import BufferReader

    with path.open("rb") as file:
        reader = BufferReader(file.read(MAX_HEADER_BYTES))
    header = PoseHeader.read(reader)
    if (version := round(header.version, 3)) not in BODY_FORMATS:
        raise ClipError("it is not a .pose file of version 0.0 to 0.2. Save it again as one.")
    body = struct.Struct(BODY_FORMATS[version])
    _, frame_count, *person_counts = body.unpack_from(reader.buffer, reader.read_offset)
    body_offset = reader.read_offset + body.size
    person_bytes = 4 * header.total_points() * (header.num_dims() + 1)
    frame_bytes = person_bytes * (person_counts[0] if person_counts else 1)
    if version and frame_bytes:
        stored_count = (path.stat().st_size - body_offset) // frame_bytes
        # Version 0.1 stores the count modulo 2**16, so the library derives it from the file's size.
        if version == 0.1 and stored_count % 2**16 == frame_count:
            frame_count = stored_count
        if stored_count < frame_count or (version == 0.1 and stored_count != frame_count):
            raise ClipError(
                f"it is damaged: it declares {frame_count:,} frames, but holds {stored_count:,}. "
                "Copy or save it again."
            )
    limit.check_frame_count(frame_count)
    limit.check_byte_count(frame_count * frame_bytes)
    if not version:
        _check_single_person(path, body_offset, frame_count, person_bytes)


def _check_single_person(path: Path, offset: int, frame_count: int, person_bytes: int) -> None:
    """Raise `ClipError` if a frame of the version 0.0 file `path` has more than one person."""
    with path.open("rb") as file:
        file.seek(offset)
        for _ in range(frame_count):
            (person_count,) = struct.unpack("<H", file.read(2))
            if person_count > 1:
                raise ClipError(
                    "it lists several people in version 0.0 of the format, where only the first "
                    "can be read. Give the video, or the tracker's original output."
                )
            file.seek(person_count * (2 + person_bytes), os.SEEK_CUR)  # an int16 id comes first


def _infer_frame_size(
    points: Points, width: int, height: int, options: PoseOptions
) -> tuple[float, float]:
    """Return the frame size that `points` are fractions of. It is ignored for pixel coordinates."""
    x = points[..., 0]
    if np.count_nonzero(x < 0) > np.count_nonzero(x > 0) / 10:
        return 1, 1  # `Pose.normalize` has centred them, in one unit for both axes
    # A writer that does not know the size leaves zeros or a square.
    return (width, height) if width != height and width and height else (options.aspect, 1)


def _get_joint_names(component_name: str, point_names: list[str]) -> tuple[str, ...]:
    if component_name == "BODY_135" and len(point_names) == len(OPENPOSE_135):
        return OPENPOSE_135
    for pattern, hand in HAND_PATTERNS.items():
        if pattern.fullmatch(component_name) and len(point_names) == len(HAND):
            return hand
    return (
        tuple(map(_normalize_joint_name, point_names))
        if BODY_PATTERN.fullmatch(component_name)
        else make_unused_names(len(point_names))
    )


def _normalize_joint_name(name: str) -> str:
    """Convert `name` to snake case: LEFT_SHOULDER and LShoulder become left_shoulder."""
    words = re.sub(r"(?<=.)(?=[A-Z][a-z])", "_", name).lower().split("_")
    return "_".join({"l": "left", "r": "right"}.get(word, word) for word in words)
