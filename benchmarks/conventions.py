"""Count the predictions that change when clips are converted to other keypoint conventions.

python benchmarks/conventions.py WLASL100_KEYPOINTS

The directory holds WLASL's index and `keypoints/ID.npy`: (frames, 75, xyz), NaN where missing.
"""

import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core import ClipError, Recognizer

Points = NDArray[Any]

BODY, LEFT, RIGHT = slice(0, 33), slice(33, 54), slice(54, 75)
BODY_MIRROR_INDICES = [
    0,
    4,
    5,
    6,
    1,
    2,
    3,
    *(joint + (1 if joint % 2 else -1) for joint in range(7, 33)),
]


def concatenate_joints(clip: Points, *groups: slice | list[int] | int) -> Points:
    """Concatenate joint groups of `clip`. An integer adds that many random face points."""
    random = np.random.default_rng(0)
    return np.hstack(
        [
            clip[:, :1] + random.normal(0, 0.03, (group, 3))
            if isinstance(group, int)
            else clip[:, group]
            for group in groups
        ]
    )


def shuffle_hands(clip: Points) -> Points:
    """Swap the two hands in a random half of the frames."""
    is_swapped = np.random.default_rng(0).random(len(clip)) < 0.5
    return np.where(is_swapped[:, None, None], concatenate_joints(clip, BODY, RIGHT, LEFT), clip)


def make_wrist_relative(clip: Points) -> Points:
    return np.hstack(
        [clip[:, BODY], *(clip[:, hand] - clip[:, hand][:, :1] for hand in (LEFT, RIGHT))]
    )


def add_visibility(clip: Points) -> Points:
    """Append a visibility channel. Missing joints get a random position and low visibility."""
    visibility = np.where(np.isnan(clip[..., :1]), 0.02, 0.9)
    random_positions = np.random.default_rng(0).uniform(0.3, 0.7, clip.shape)
    return np.dstack([np.where(np.isnan(clip), random_positions, clip), visibility])


CONVENTIONS: dict[str, Callable[[Points], Points]] = {
    "missing as -1": lambda clip: np.nan_to_num(clip, nan=-1),
    "missing as -999": lambda clip: np.nan_to_num(clip, nan=-999),
    "zeros, then centred": lambda clip: np.nan_to_num(clip) - (0.47, 0.52, 0),
    "right hand first": lambda clip: concatenate_joints(clip, BODY, RIGHT, LEFT),
    "hands in any order": shuffle_hands,
    "hands before body, flat": lambda clip: concatenate_joints(clip, LEFT, RIGHT, BODY).reshape(
        -1, 225
    ),
    "body between hands": lambda clip: concatenate_joints(clip, LEFT, BODY, RIGHT),
    "x flipped, sides kept": lambda clip: clip * (-1, 1, 1) + (1, 0, 0),
    "mirrored video": lambda clip: (
        concatenate_joints(clip, BODY_MIRROR_INDICES, RIGHT, LEFT) * (-1, 1, 1) + (1, 0, 0)
    ),
    "y up": lambda clip: clip * (1, -1, 1) + (0, 1, 0),
    "x and y negated": lambda clip: clip * (-1, -1, 1),
    "y before x": lambda clip: clip[..., [1, 0, 2]],
    "axes first": lambda clip: clip.transpose(2, 0, 1)[..., None],
    "pixels": lambda clip: clip * 256,
    "visibility": add_visibility,
    "543, holistic": lambda clip: concatenate_joints(clip, BODY, 468, LEFT, RIGHT),
    "543, kaggle": lambda clip: concatenate_joints(clip, 468, LEFT, BODY, RIGHT),
    "543, asl-citizen": lambda clip: concatenate_joints(clip, BODY, RIGHT, LEFT, 468),
    "553, sem-lex": lambda clip: concatenate_joints(clip, 478, BODY, LEFT, RIGHT),
    "wrist-relative hands": make_wrist_relative,
}


def predict_labels(recognizer: Recognizer, clips: Iterable[Points]) -> list[str | None]:
    """Return the top-1 label of each clip, or None if the clip is rejected."""
    results = recognizer.predict_each(list(clips))
    return [None if isinstance(result, ClipError) else result.label for result in results]


def report_changes(name: str, actual: list[str | None], expected: list[str | None]) -> None:
    pairs = list(zip(actual, expected, strict=True))
    changed_count = sum(label not in (None, reference) for label, reference in pairs)
    rejected_count = sum(label is None and reference is not None for label, reference in pairs)
    print(f"{name:40} {changed_count:3} of {len(pairs)} changed, {rejected_count:3} rejected")


def main(data_directory: Path) -> None:
    index = json.loads(next(data_directory.glob("*.json")).read_text())
    test_entries = [
        entry for sign in index for entry in sign["instances"] if entry["split"] == "test"
    ]
    clips = [
        np.load(data_directory / f"keypoints/{entry['video_id']}.npy").astype(float)
        for entry in test_entries
    ]
    recognizer = Recognizer.load()
    expected = predict_labels(recognizer, clips)
    for name, convert in CONVENTIONS.items():
        report_changes(name, predict_labels(recognizer, map(convert, clips)), expected)
    wrist_relative_recognizer = Recognizer.load(overrides={"input.hands_about_wrists": True})
    report_changes(
        "wrist-relative hands, with the option",
        predict_labels(wrist_relative_recognizer, map(make_wrist_relative, clips)),
        expected,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
