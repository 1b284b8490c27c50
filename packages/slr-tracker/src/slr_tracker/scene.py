"""Tracking everyone in a clip, upright, so that the caller can select the signer."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slr_tracker.activity import estimate_turns, measure_activity
from slr_tracker.body import Body
from slr_tracker.frames import Frame, Pixels
from slr_tracker.motion import MotionMap
from slr_tracker.people import SAME_FACE_RADII, Detection, compute_tiles
from slr_tracker.tracker import Tracked, Tracker, stack_frames, validate_frame

MAX_OTHER_PEOPLE = 5  # of a larger crowd, those with the most motion are tracked
MIN_PRESENCE_FRAMES = 5  # a shorter track is a false detection, unless the clip is as short


@dataclass(frozen=True)
class Person:
    """One person in a clip."""

    tracked: Tracked
    """(frames, 75, xyz) points and their confidence, in fractions of the upright frame."""
    position: tuple[float, float]
    """The median x and y of the nose, in pixels of the upright frame."""
    activity: NDArray[np.float32]
    """(frames,): how far the raised hands travel, in shoulder widths."""


@dataclass(frozen=True)
class Scene:
    """All the people who were detected in a clip."""

    people: list[Person]
    """The one with the largest face comes first. Empty if nobody was detected."""
    turns: int
    """The quarter turns, anticlockwise as in `np.rot90`, that set the frames upright."""


@dataclass(frozen=True)
class _FirstPass:
    """The result of the first pass over a clip."""

    tracked: Tracked
    """The most prominent person, exactly as `Tracker.track_clip` gives them."""
    size: tuple[int, int]
    first: Detection | None
    """Where that person was first detected."""
    others: list[tuple[int, Detection]]
    """Each other person's frame index and detection."""


class SceneTracker(Tracker):
    """A `Tracker` that can also track all the people in a clip. It takes the same arguments."""

    def track_scene(
        self,
        read_frames: Callable[[], Iterable[Pixels]],
        times: Sequence[float],
        *,
        exhaustive: bool = False,
        rotate: bool = True,
    ) -> Scene:
        """Track each person in the frames from `read_frames`, with one frame in memory.

        One upright person takes one pass, with the points and nearly the cost of `track_clip`.
        A rotation and each further person take another pass.

        Args:
            read_frames: Returns the clip's frames, of one size and as for `track`, on every call.
            times: Each frame's time in seconds, in order.
            exhaustive: Also search for small people who do not move.
            rotate: Turn the frames if the most prominent person is sideways or upside down.

        Raises:
            ValueError: As for `track`, or the counts of frames and times differ.
        """
        turns = 0

        def iterate_frames() -> Iterator[Frame]:
            for pixels, seconds in zip(read_frames(), times, strict=True):
                validate_frame(Frame(np.asarray(pixels), seconds))
                yield Frame(np.ascontiguousarray(np.rot90(pixels, turns)), seconds)

        try:
            first_pass = self._run_first_pass(iterate_frames(), exhaustive=exhaustive)
            if rotate and (turns := estimate_turns(first_pass.tracked, first_pass.size)):
                first_pass = self._run_first_pass(iterate_frames(), exhaustive=exhaustive)
            tracks = self._track_people(first_pass, iterate_frames)
        finally:
            self.reset()
        return Scene([_make_person(tracked, first_pass.size) for tracked in tracks], turns)

    def _run_first_pass(self, frames: Iterable[Frame], *, exhaustive: bool) -> _FirstPass:
        """Track the most prominent person in `frames`, and collect the other detections."""
        self.reset()
        results, size, first, motion = [], (0, 0), None, None
        others: list[tuple[int, Detection]] = []
        known_bodies: list[Body] = []
        for index, frame in enumerate(frames):
            size, motion = frame.size, motion or MotionMap(frame.size)
            body = self._body.track(frame)
            results.append(self._track_hands(frame, body))
            motion.update(frame, body)
            if body is None:
                continue
            detections = self._body.detections
            if view := motion.pop_view(frame.seconds):
                detections = detections + self._body.detector.detect_in_views(frame, [view])
            if first is None:
                first = body.to_detection()
                if exhaustive:
                    detections = detections + self._body.detector.detect_in_views(
                        frame, compute_tiles(*size)
                    )
            new_bodies = self._body.confirm_new_people(frame, detections, [body, *known_bodies])
            known_bodies += new_bodies
            others += [(index, new_body.to_detection()) for new_body in new_bodies]
        if motion:
            others.sort(key=lambda other: -motion.measure_motion(other[1]))
        return _FirstPass(stack_frames(results), size, first, others[:MAX_OTHER_PEOPLE])

    def _track_people(
        self, first_pass: _FirstPass, iterate_frames: Callable[[], Iterable[Frame]]
    ) -> list[Tracked]:
        """Return one track per distinct person in `first_pass`, the most prominent first."""
        if first_pass.first is None:
            return []
        tracks, size = [first_pass.tracked], first_pass.size
        targets = [first_pass.first, *(detection for _, detection in first_pass.others)]

        def track_target(target: Detection) -> Tracked:
            self.reset()
            self._body.set_target(
                target, [other for other in targets if not target.contains_point(other.face)]
            )
            return stack_frames([self._track_frame(frame) for frame in iterate_frames()])

        for index, detection in first_pass.others:
            if any(detection.contains_point(_get_noses(track, size)[index]) for track in tracks):
                continue  # a person who moves is detected at several positions
            tracked = track_target(detection)
            distances = np.linalg.norm(
                _get_noses(tracked, size) - _get_noses(tracks[0], size), axis=1
            )
            is_distinct = distances > SAME_FACE_RADII * detection.radius
            if is_distinct.sum() < min(MIN_PRESENCE_FRAMES, math.ceil(len(distances) / 2)):
                continue
            tracks.append(tracked)
            if (distances <= SAME_FACE_RADII * detection.radius).any():
                # The first pass has no target, and has jumped to this person.
                retracked = track_target(first_pass.first)
                tracks[0] = retracked if retracked.confidence.any() else tracks[0]
        return tracks


def _get_noses(tracked: Tracked, size: tuple[int, int]) -> NDArray[np.float64]:
    """Return the (frames, xy) nose positions of `tracked`, in pixels of a frame of `size`."""
    noses: NDArray[np.float64] = tracked["nose"][:, :2] * np.array(size, float)
    return noses


def _make_person(tracked: Tracked, size: tuple[int, int]) -> Person:
    x, y = np.nanmedian(_get_noses(tracked, size), axis=0).tolist()
    return Person(tracked, (x, y), measure_activity(tracked, size))
