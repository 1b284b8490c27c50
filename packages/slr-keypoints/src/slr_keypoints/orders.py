"""The joint order of each keypoint source.

An empty name marks a point that no network uses, such as a face mesh point.
"""

from slr_keypoints.skeleton import LEFT_HAND, RIGHT_HAND, get_paired_names

Order = tuple[str, ...]


def make_unused_names(count: int) -> Order:
    """Return placeholder names for `count` unused points."""
    return ("",) * count


def _get_side_names(side: str, *parts: str) -> Order:
    return tuple(f"{side}_{part}" for part in parts)


MEDIAPIPE_BODY = (
    "nose",
    *_get_side_names("left", "eye_inner", "eye", "eye_outer"),
    *_get_side_names("right", "eye_inner", "eye", "eye_outer"),
    *get_paired_names("ear", "mouth", "shoulder", "elbow", "wrist", "pinky", "index", "thumb"),
    *get_paired_names("hip", "knee", "ankle", "heel", "foot_index"),
)
HANDS = (*LEFT_HAND, *RIGHT_HAND)
MEDIAPIPE = (*MEDIAPIPE_BODY, *HANDS)

_OPENPOSE_ARMS = (
    "nose",
    "neck",
    *_get_side_names("right", "shoulder", "elbow", "wrist"),
    *_get_side_names("left", "shoulder", "elbow", "wrist"),
)
_OPENPOSE_LEGS_AND_HEAD = (
    *_get_side_names("right", "hip", "knee", "ankle"),
    *_get_side_names("left", "hip", "knee", "ankle"),
    *("right_eye", "left_eye", "right_ear", "left_ear"),
)
OPENPOSE_BODIES = {
    25: (*_OPENPOSE_ARMS, "mid_hip", *_OPENPOSE_LEGS_AND_HEAD, *make_unused_names(6)),
    18: (*_OPENPOSE_ARMS, *_OPENPOSE_LEGS_AND_HEAD),
}

_COCO_BODY = (
    "nose",
    *get_paired_names("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle"),
)
COCO_WHOLEBODY = (
    *_COCO_BODY,
    *make_unused_names(6 + 68),
    *HANDS,
)  # the feet and the face are unused
HALPE = (*_COCO_BODY, *make_unused_names(9 + 68), *HANDS)  # AlphaPose's 136 points
# OpenPose's BODY_135 has no hand roots. `Keypoints` substitutes the wrists.
OPENPOSE_135 = (
    *_COCO_BODY,
    *make_unused_names(8),
    *LEFT_HAND[1:],
    *RIGHT_HAND[1:],
    *make_unused_names(70),
)

# The layout, or sequence of parts, for each value of `input.order`.
NAMED_LAYOUTS = {
    "holistic": "body, face, left hand, right hand",
    "kaggle": "face, left hand, body, right hand",
    "asl-citizen": "body, right hand, left hand, face",
    "sem-lex": "face, body, left hand, right hand",
}
_LAYOUTS_WITH_FACE = (
    *NAMED_LAYOUTS.values(),
    "left hand, right hand, body, face",
    "left hand, right hand, face, body",
    "face, left hand, right hand, body",
)
_LAYOUTS_WITHOUT_FACE = (
    "body, left hand, right hand",
    "left hand, right hand, body",
    "left hand, body, right hand",
)


def _build_orders(body: Order, face_point_count: int = 0) -> dict[str, Order]:
    parts = {
        "body": body,
        "face": make_unused_names(face_point_count),
        "left hand": LEFT_HAND,
        "right hand": RIGHT_HAND,
    }
    return {
        layout: tuple(name for part in layout.split(", ") for name in parts[part])
        for layout in (_LAYOUTS_WITH_FACE if face_point_count else _LAYOUTS_WITHOUT_FACE)
    }


# By joint count, then by layout: the orders in which projects concatenate the parts. Each also
# covers the order with the hands swapped, which is detected from the wrists.
ORDERS_BY_LAYOUT = {
    75: _build_orders(MEDIAPIPE_BODY),
    137: _build_orders(OPENPOSE_BODIES[25], face_point_count=70),
    543: _build_orders(MEDIAPIPE_BODY, face_point_count=468),
    553: _build_orders(MEDIAPIPE_BODY, face_point_count=478),
}

# By joint count: the order assumed for unnamed points. Orders with a face have no default.
DEFAULT_ORDERS = {
    21: RIGHT_HAND,
    42: HANDS,
    67: (*OPENPOSE_BODIES[25], *HANDS),
    75: MEDIAPIPE,
    133: COCO_WHOLEBODY,
    135: OPENPOSE_135,
    136: HALPE,
}
JOINT_COUNTS = frozenset(DEFAULT_ORDERS) | frozenset(ORDERS_BY_LAYOUT)
COUNTS_WITH_CONFIDENCE = (67, 133, 135, 136, 137)  # the third value is a confidence, not z
