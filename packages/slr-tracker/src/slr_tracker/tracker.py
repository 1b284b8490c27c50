"""The single-person tracker, which maps timestamped frames to named keypoints."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slr_tracker.body import Body, BodyTracker
from slr_tracker.frames import Frame, Pixels
from slr_tracker.hands import HandTracker
from slr_tracker.names import BODY, LEFT_HAND, NAMES, RIGHT_HAND


@dataclass(frozen=True)
class Tracked:
    """One person's keypoints in a frame or, with a leading frame axis, in a clip.

    `tracked["left_wrist"]` selects one point by its name in `NAMES`.
    """

    points: NDArray[np.float32]
    """(75, xyz), NaN if missing. x is a fraction of the frame's width, from the left, and y of its
    height, from the top. z increases away from the camera, in the unit of x: from the hips for
    the body, and from the root for a hand."""
    confidence: NDArray[np.float32]
    """(75,), from 0 to 1: the visibility of a body point, or the presence score of a hand.
    Occluded body points are estimated, with low confidence. An undetected point has 0."""

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in NAMES:
            raise KeyError(f"{name!r} is not one of slr_tracker.NAMES")
        return self.points[..., NAMES.index(name), :]


class Tracker:
    """A tracker for the most prominent person in one stream of frames at a time.

    `SceneTracker` and `LiveTracker` also consider the other people in view.

    A tracker uses one core and shares no state with other trackers. Create one for each thread.

    Args:
        hands: Whether to track the hands. Tracking only the body is faster.

    Raises:
        ModelError: A model file is missing or corrupt.
    """

    def __init__(self, *, hands: bool = True) -> None:
        self._body = BodyTracker()
        self._hands = HandTracker() if hands else None
        self.reset()

    def reset(self) -> None:
        """Clear all state, so that the next frame starts a new stream."""
        self._seconds, self._size = -math.inf, (0, 0)
        self._body.reset()
        if self._hands:
            self._hands.reset()

    def track(self, picture: Pixels, seconds: float) -> Tracked:
        """Return the keypoints in `picture`, the stream's next frame, at time `seconds`.

        Args:
            picture: (height, width, RGB) of uint8, upright.
            seconds: The frame's time. Times need not be evenly spaced. A time before the previous
                one, or a frame of a different size, starts a new stream.

        Returns:
            The frame's 75 points.

        Raises:
            ValueError: `picture` has another shape or dtype, or `seconds` is not finite.
        """
        frame = validate_frame(Frame(np.asarray(picture), seconds))
        if seconds < self._seconds or frame.size != self._size:
            self.reset()
        self._seconds, self._size = seconds, frame.size
        return self._track_frame(frame)

    def _track_frame(self, frame: Frame) -> Tracked:
        return self._track_hands(frame, self._body.track(frame))

    def _track_hands(self, frame: Frame, body: Body | None) -> Tracked:
        """Return the points of `body` and of its hands, in fractions of the frame."""
        points = np.full((len(NAMES), 3), np.nan, np.float32)
        confidence = np.zeros(len(NAMES), np.float32)
        if body:
            points[BODY], confidence[BODY] = body.points, body.visibility
        if self._hands:
            hands = self._hands.track(frame, body)
            for rows, hand in zip((LEFT_HAND, RIGHT_HAND), hands, strict=True):
                if hand:
                    points[rows], confidence[rows] = hand.points, hand.score
        width, height = frame.size
        points /= np.array([width, height, width], np.float32)
        return Tracked(points, confidence)

    def track_clip(self, pictures: Iterable[Pixels], times: Iterable[float]) -> Tracked:
        """Reset the tracker, and return the keypoints of `pictures` at `times`.

        Args:
            pictures: As for `track`, in time order.
            times: Each frame's time in seconds. Any beyond the last frame are ignored, so
                `itertools.count(step=1 / 15)` works for a constant rate.

        Returns:
            (frames, 75, xyz) points and (frames, 75) confidence.

        Raises:
            ValueError: As for `track`, or there are fewer `times` than `pictures`.
        """
        self.reset()
        times = iter(times)
        return stack_frames([self.track(pixels, next(times, math.nan)) for pixels in pictures])


def stack_frames(frames: Sequence[Tracked]) -> Tracked:
    """Stack the per-frame results `frames` along a new leading axis."""
    return Tracked(
        np.array([frame.points for frame in frames], np.float32).reshape(-1, len(NAMES), 3),
        np.array([frame.confidence for frame in frames], np.float32).reshape(-1, len(NAMES)),
    )


def validate_frame(frame: Frame) -> Frame:
    """Return `frame`, or raise `ValueError` if its pixels or its time are invalid."""
    pixels, seconds = frame.pixels, frame.seconds
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise ValueError(
            f"The frame has shape {pixels.shape} and dtype {pixels.dtype}. "
            "Give (height, width, 3) of uint8, in RGB order."
        )
    if not math.isfinite(seconds):
        raise ValueError(f"The frame's time is {seconds}. Give each frame a time in seconds.")
    return frame
