"""The body keypoints that locate each hand, and their detection with slr-tracker.

Arrays of points have an axis of two sides, the person's left and then the right. The left side's x
is negated, so that it looks like a right side, and mirroring a clip only swaps the two.
"""

import threading
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core import PluginError
from slr_core.plugin_tools import (
    Arrays,
    PersonPosition,
    Picture,
    Selection,
    missing_extra,
    select_person,
)

Points = NDArray[np.float32]

ARM = ("nose", "mouth", "shoulder", "elbow", "wrist", "pinky", "index", "thumb")
NOSE, _, SHOULDER, ELBOW, WRIST, PINKY, INDEX, _ = range(len(ARM))
KNUCKLES = [PINKY, INDEX]  # a hand's crop is centred between them
HAND_POINTS = 21

_trackers = threading.local()  # per thread; creating one takes a tenth of a clip's time


def has_tracker() -> bool:
    return find_spec("slr_tracker") is not None


def get_tracker_revision() -> int:
    """Return a number that changes whenever the tracker's output changes for equal frames.

    Raises:
        PluginError: slr-tracker is not installed.
    """
    if not has_tracker():
        raise missing_extra("Finding hands in video", "slr-video", "hands")
    from slr_tracker import REVISION

    return REVISION


@dataclass(frozen=True)
class TrackedSigner:
    """The selected person of a clip."""

    points: Points
    """(frames, 75, xyz) as slr-tracker returns them, in fractions of the upright frame."""
    turns: int = 0
    """The quarter turns, anticlockwise, that set the frames upright."""
    selection: Selection | None = None
    """How the person was selected, if there are several."""

    def to_arrays(self) -> Arrays:
        """Return `turns` and `selection` as arrays, omitting each if it is 0 or None."""
        turns = {"turns": np.array(self.turns)} if self.turns else {}
        return turns | ({} if self.selection is None else {"selection": self.selection})


def track_signer(
    frames: NDArray[np.uint8],
    times: NDArray[Any],
    position: PersonPosition | None,
    *,
    hands: bool,
    rotate: bool = True,
) -> TrackedSigner:
    """Track the person at `position` in `frames`, or the most active one if it is None.

    Raises:
        PluginError: slr-tracker or one of its model files is missing.
    """
    get_tracker_revision()
    import slr_tracker

    trackers = vars(_trackers)
    if (kind := "hands" if hands else "body") not in trackers:
        try:
            trackers[kind] = slr_tracker.SceneTracker(hands=hands)
        except slr_tracker.ModelError as error:
            raise PluginError(str(error)) from None
    tracker: slr_tracker.SceneTracker = trackers[kind]
    scene = tracker.track_scene(
        lambda: frames, times.tolist(), exhaustive=position is not None, rotate=rotate
    )
    if not (people := scene.people):
        shape = len(frames), len(slr_tracker.NAMES), 3
        return TrackedSigner(np.full(shape, np.nan, np.float32))
    index, selection = select_person(
        [person.position for person in people], [person.activity for person in people], position
    )
    return TrackedSigner(people[index].tracked.points, scene.turns, selection)


def get_bounds(points: Points, frame: Picture) -> NDArray[np.float64]:
    """Return ((left, top), (right, bottom)) of the head and arm `points`, in `frame` fractions."""
    arms = group_points_by_side(points, frame)[:, :, : len(ARM), :2]
    padding = np.nanmedian(np.linalg.norm(arms[:, 0, SHOULDER] - arms[:, 1, SHOULDER], axis=1)) / 2
    corners = np.nanmin(arms, (0, 1, 2)) - padding, np.nanmax(arms, (0, 1, 2)) + padding
    bounds: NDArray[np.float64] = (np.array(corners, float) / frame.shape[1::-1]).clip(0, 1)
    return bounds


def group_points_by_side(points: Points, frame: Picture) -> Points:
    """Convert (frames, 75, xyz) `points` to (frames, 2, `ARM` + hand, xyz) in `frame` pixels.

    The left side's x is not negated.
    """
    from slr_tracker import LEFT_HAND, NAMES, RIGHT_HAND

    rows = [
        [NAMES.index(part if part == "nose" else f"{side}_{part}") for part in ARM]
        + list(range(hand.start, hand.stop))
        for side, hand in (("left", LEFT_HAND), ("right", RIGHT_HAND))
    ]
    height, width = frame.shape[:2]
    return points[:, rows] * np.array([width, height, width], np.float32)


def normalize_points(points: Points, x: float, y: float, unit: float) -> Points:
    """Subtract (`x`, `y`) from `points`, divide by `unit`, and negate the left side's x."""
    normalized: Points = (points - np.array([x, y, 0], np.float32)) / np.float32(unit)
    normalized[:, 0, :, 0] *= -1
    return normalized
