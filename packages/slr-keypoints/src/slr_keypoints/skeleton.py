"""The 55 joints that the networks take: 13 on the upper body and 21 on each hand."""

REST_HEIGHT = 1.15  # shoulder widths below the neck; a lower hand is at rest
WRIST_REST_HEIGHT = 0.9

SIDES = ("left", "right")
FINGERS = ("thumb", "index", "middle", "ring", "little")

HAND = ("root", *(f"{finger}_{part}" for finger in FINGERS for part in ("1", "2", "3", "tip")))
LEFT_HAND, RIGHT_HAND = (tuple(f"{side}_hand_{joint}" for joint in HAND) for side in SIDES)


def get_paired_names(*parts: str) -> tuple[str, ...]:
    """Return the left and right joint names of each of `parts`."""
    return tuple(f"{side}_{part}" for part in parts for side in SIDES)


BODY = ("nose", "neck", "mid_hip", *get_paired_names("eye", "ear", "shoulder", "elbow", "wrist"))
JOINTS = (*BODY, *LEFT_HAND, *RIGHT_HAND)


def get_joint_indices(*names: str) -> list[int]:
    """Return the index of each of `names` in `JOINTS`."""
    return [JOINTS.index(name) for name in names]


def _get_mirrored_name(name: str) -> str:
    side, _, part = name.partition("_")
    return {"left": f"right_{part}", "right": f"left_{part}"}.get(side, name)


NOSE = JOINTS.index("nose")
SHOULDERS, ELBOWS, WRISTS, HAND_ROOTS = (
    get_joint_indices(*get_paired_names(part))
    for part in ("shoulder", "elbow", "wrist", "hand_root")
)
BODY_SLICE = slice(0, len(BODY))
HAND_SLICE = slice(len(BODY), len(JOINTS))
MIRROR_INDICES = get_joint_indices(*map(_get_mirrored_name, JOINTS))

# The index of each joint's parent within one hand. The root is its own parent.
HAND_PARENTS = [
    0 if name.endswith(("root", "_1")) else index - 1 for index, name in enumerate(HAND)
]
FINGERTIPS = [HAND.index(f"{finger}_tip") for finger in FINGERS]
KNUCKLES = [HAND.index(f"{finger}_1") for finger in FINGERS[1:]]

BONES = (
    ("nose", "neck"),
    ("neck", "mid_hip"),
    *(
        bone
        for side in SIDES
        for bone in (
            ("nose", f"{side}_eye"),
            (f"{side}_eye", f"{side}_ear"),
            ("neck", f"{side}_shoulder"),
            (f"{side}_shoulder", f"{side}_elbow"),
            (f"{side}_elbow", f"{side}_wrist"),
        )
    ),
    *(
        (hand[HAND_PARENTS[index]], hand[index])
        for hand in (LEFT_HAND, RIGHT_HAND)
        for index in range(1, len(HAND))
    ),
)
