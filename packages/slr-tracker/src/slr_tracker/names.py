"""The 75 points, in MediaPipe Holistic's order. Left and right are anatomical."""

SIDES = ("left", "right")


def _pair_names(*parts: str) -> tuple[str, ...]:
    return tuple(f"{side}_{part}" for part in parts for side in SIDES)


BODY_NAMES = (
    "nose",
    *(f"{side}_{part}" for side in SIDES for part in ("eye_inner", "eye", "eye_outer")),
    *_pair_names("ear", "mouth", "shoulder", "elbow", "wrist", "pinky", "index", "thumb"),
    *_pair_names("hip", "knee", "ankle", "heel", "foot_index"),
)
FINGERS = ("thumb", "index", "middle", "ring", "little")
HAND_NAMES = (
    "root",
    *(f"{finger}_{joint}" for finger in FINGERS for joint in ("1", "2", "3", "tip")),
)

NAMES = (*BODY_NAMES, *(f"{side}_hand_{name}" for side in SIDES for name in HAND_NAMES))
BODY = slice(0, len(BODY_NAMES))
LEFT_HAND = slice(BODY.stop, BODY.stop + len(HAND_NAMES))
RIGHT_HAND = slice(LEFT_HAND.stop, len(NAMES))
