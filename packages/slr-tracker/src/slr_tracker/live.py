"""Following the signer among several people in a stream, which cannot be read twice."""

import math
from collections.abc import Callable

import numpy as np

from slr_tracker.arms import Arm
from slr_tracker.body import Body
from slr_tracker.frames import Frame
from slr_tracker.motion import MotionMap
from slr_tracker.names import SIDES
from slr_tracker.people import compute_tiles
from slr_tracker.regions import Floats
from slr_tracker.tracker import Tracked, Tracker

MIN_REST_SECONDS = 1  # for which the followed person's arms are down before another can take over


class LiveTracker(Tracker):
    """A `Tracker` that switches to a person with a raised arm while the followed one is at rest.

    Args:
        hands: As for `Tracker`.
        select: Replaces that rule. It is called whenever a person has to be chosen, with everyone's
            (people, xy) in pixels, and returns the index of the one to follow.
    """

    def __init__(
        self, *, hands: bool = True, select: Callable[[Floats], int] | None = None
    ) -> None:
        self._select = select
        super().__init__(hands=hands)

    def reset(self) -> None:
        super().reset()
        self._motion: MotionMap | None = None
        self._raised_time = -math.inf

    def _track_frame(self, frame: Frame) -> Tracked:
        body = self._body.track(frame)
        if self._select is None:
            other = self._find_active_person(frame, body)
        elif body and self._body.detections:
            detections = self._body.detections + self._body.detector.detect_in_views(
                frame, compute_tiles(*frame.size)
            )
            people = [body, *self._body.confirm_new_people(frame, detections, [body])]
            other = people[self._select(np.array([person["nose"] for person in people]))]
        else:
            other = None
        if other and other is not body:
            self._body.switch_to(body := other)
            if self._hands:
                self._hands.reset()
        return self._track_hands(frame, body)

    def _find_active_person(self, frame: Frame, body: Body | None) -> Body | None:
        self._motion = self._motion or MotionMap(frame.size)
        self._motion.update(frame, body)
        if body is None:
            return None
        if _has_raised_arm(body):
            self._raised_time = frame.seconds
        if frame.seconds - self._raised_time < MIN_REST_SECONDS:
            return None
        if not (view := self._motion.pop_view(frame.seconds)):
            return None
        detections = self._body.detector.detect_in_views(frame, [view])
        others = self._body.confirm_new_people(frame, detections, [body])
        return next(filter(_has_raised_arm, others), None)


def _has_raised_arm(body: Body) -> bool:
    return any(Arm(body, side).is_raised for side in SIDES)
