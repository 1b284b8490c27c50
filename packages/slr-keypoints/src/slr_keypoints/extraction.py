"""Keypoints from video, with slr-tracker. No other module imports it, since it is optional."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from slr_core import PluginError
from slr_core.plugin_tools import PersonPosition, Selection, Video, select_person
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.sequence import Points

if TYPE_CHECKING:
    from slr_tracker import SceneTracker, Tracker

LONGEST_SIDE = 960  # enough for a hand to fill the tracker's 224 pixels

_thread_state = threading.local()  # caches each thread's tracker, which is slow to construct


@dataclass(frozen=True)
class TrackedSigner:
    """The selected person of a video."""

    points: Points
    """(frames, 75, xyz), in fractions of the upright frame."""
    turns: int = 0
    """The quarter turns, anticlockwise, that set the video's frames upright."""
    selection: Selection | None = None
    """How the person was selected, if there are several."""


def track_signer(
    video: Video, frames: Sequence[int] | NDArray[np.intp], position: PersonPosition | None
) -> TrackedSigner:
    """Track the person at `position` in `video`, or the most active one if it is None.

    Args:
        video: The video to decode.
        frames: Indices into `video.times`, in order.
        position: The value of `input.person`.
    """
    if not hasattr(_thread_state, "tracker"):
        with _import_tracker() as slr_tracker:
            _thread_state.tracker = slr_tracker.SceneTracker()
    tracker: SceneTracker = _thread_state.tracker
    scene = tracker.track_scene(
        partial(video.pictures, frames, LONGEST_SIDE, interpolation="BILINEAR"),  # the fastest
        video.times[np.asarray(frames, np.intp)].tolist(),
        exhaustive=position is not None,
    )
    if not (people := scene.people):
        return TrackedSigner(np.full((len(frames), len(MEDIAPIPE), 3), np.nan, np.float32))
    index, selection = select_person(
        [person.position for person in people], [person.activity for person in people], position
    )
    return TrackedSigner(people[index].tracked.points, scene.turns, selection)


def create_tracker(position: PersonPosition | None = None) -> Tracker:
    """Create a tracker for one stream. It is not picklable, so call this in the using process.

    Args:
        position: The value of `input.person`.

    Raises:
        PluginError: slr-tracker or one of its model files is missing.
    """

    def select_by_position(positions: NDArray[Any]) -> int:
        return select_person(positions, np.zeros((len(positions), 0)), position)[0]

    with _import_tracker() as slr_tracker:
        tracker: Tracker = slr_tracker.LiveTracker(select=select_by_position if position else None)
    return tracker


@contextmanager
def _import_tracker() -> Iterator[ModuleType]:
    """Yield `slr_tracker`. Its absence and its `ModelError` are raised as `PluginError`."""
    if not find_spec("slr_tracker"):
        raise PluginError(
            "Extracting keypoints from video needs slr-tracker. "
            "In a clone of slr, run: pip install ./packages/slr-tracker"
        )
    import slr_tracker

    try:
        yield slr_tracker
    except slr_tracker.ModelError as error:
        raise PluginError(str(error)) from None


def get_tracker_version() -> str:
    """Return a cache key component that changes whenever the tracker's output does."""
    if not find_spec("slr_tracker"):
        return "no tracker"
    from slr_tracker import REVISION

    return f"slr-tracker revision {REVISION}"
