"""A person's body and hand keypoints from images, with MediaPipe's models on LiteRT."""

from slr_tracker.live import LiveTracker
from slr_tracker.model_files import ModelError
from slr_tracker.names import BODY, LEFT_HAND, NAMES, RIGHT_HAND
from slr_tracker.scene import Person, Scene, SceneTracker
from slr_tracker.tracker import Tracked, Tracker

REVISION = 3
"""Incremented whenever the output for the same frames changes, to invalidate cached results."""

__all__ = [
    "BODY",
    "LEFT_HAND",
    "NAMES",
    "REVISION",
    "RIGHT_HAND",
    "LiveTracker",
    "ModelError",
    "Person",
    "Scene",
    "SceneTracker",
    "Tracked",
    "Tracker",
]
