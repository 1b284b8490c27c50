"""Frame-by-frame detection of signing activity: a hand is raised and moving."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from slr_core import Moment, Watcher
from slr_core.plugin_tools import Arrays, Picture, frame_step
from slr_keypoints import drawing, extraction
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.rest import has_moved_from, is_raised
from slr_keypoints.sequence import Keypoints, Points
from slr_keypoints.skeleton import HAND_ROOTS, HAND_SLICE, JOINTS, SHOULDERS, WRISTS
from slr_keypoints.stream_input import FrameConverter, Size

if TYPE_CHECKING:
    from slr_tracker import Tracker

MOTION_WINDOW_SECONDS = 0.5  # hands that are stationary for longer are at rest, at any height
MIN_MOVING_FRACTION = 0.1  # of the visible joints, so that one jittering joint is not motion
MOTION_JOINTS = [*WRISTS, *range(len(JOINTS))[HAND_SLICE]]
MAX_STORED_FPS = 30  # for stored keypoints; a higher rate adds no information
CAMERA_FPS_MULTIPLIER = 1.2  # cameras deliver frames unevenly, so a higher rate is requested


class PoseWatcher(Watcher):
    """A signing detector. `Moment.data` is a frame's (55, xyz) points and its size."""

    longest_side = extraction.LONGEST_SIDE

    def __init__(self, options: PoseOptions) -> None:
        self.options, self.max_fps = options, CAMERA_FPS_MULTIPLIER * options.max_fps
        self._history: deque[tuple[float, Points]] = deque()
        self._converter = FrameConverter(options)

    @cached_property
    def tracker(self) -> Tracker:
        """The live tracker, created lazily because a watcher is pickled before its first frame."""
        return extraction.create_tracker(self.options.person)

    def see(self, seconds: float, picture: Picture) -> Moment:
        tracked_points = self.tracker.track(picture, seconds).points
        points = Keypoints(tracked_points[None], MEDIAPIPE).select(JOINTS)
        return self._build_live_moment(seconds, points[0], (picture.shape[1], picture.shape[0]))

    def see_data(self, seconds: float, data: object) -> Moment:
        """Return the `Moment` at `seconds` for `data`, one frame from an external tracker.

        Args:
            seconds: The frame's timestamp.
            data: A one-frame `Keypoints`, or a (joints, 2 or 3) array in a known joint order.
                NaN marks a missing joint.

        Raises:
            ClipError: `data` is not one frame of keypoints, or the stream fits no convention.
        """
        return self._build_live_moment(seconds, *self._converter.convert_frame(data))

    def _build_live_moment(self, seconds: float, points: Points, size: Size) -> Moment:
        (moment,) = self._classify_frames([seconds], points[None], size)
        return replace(moment, lines=list(drawing.iterate_bone_lines(points)))

    def follow(self, seconds: float, arrays: Arrays) -> Iterator[Moment]:
        keypoints, fps = Keypoints.from_arrays(arrays), float(arrays["fps"])
        frame_indices = np.arange(0, len(keypoints), frame_step(fps, MAX_STORED_FPS))
        times = (seconds + frame_indices / fps).tolist()
        return self._classify_frames(times, keypoints.select(JOINTS)[frame_indices], keypoints.size)

    def clip(self, moments: Sequence[Moment]) -> Keypoints:
        points = np.stack([moment.data[0] for moment in moments])
        first_visible_index = int(np.isfinite(points).any((1, 2)).argmax())
        size = moments[first_visible_index].data[1]
        duration = moments[-1].seconds - moments[0].seconds
        fps = (len(moments) - 1) / duration if duration > 0 else None
        return Keypoints(points, JOINTS, size=size, fps=fps, checked=True)

    def _classify_frames(self, times: list[float], points: Points, size: Size) -> Iterator[Moment]:
        """Yield a `Moment` with the signing state of each frame of `points`, at `times`."""
        points_2d = points[..., :2] * np.array(size, np.float32)
        left, right = points_2d[:, SHOULDERS].swapaxes(0, 1)
        shoulder_widths = np.linalg.norm(left - right, axis=1)
        has_body = shoulder_widths > 0
        # Positions are scaled after the comparison, or jitter in the width would count as motion.
        positions = points_2d - (left + right)[:, None] / 2
        shoulder_widths = np.where(has_body, shoulder_widths, np.nan)
        minima, maxima = (
            bound / shoulder_widths[:, None, None]
            for bound in self._compute_bounds(times, positions[:, MOTION_JOINTS])
        )
        moving_counts = has_moved_from(minima, maxima, self.options).sum(1)
        is_hand_raised = is_raised(positions / shoulder_widths[:, None, None], self.options)
        is_signing = is_hand_raised & (
            moving_counts > MIN_MOVING_FRACTION * np.isfinite(positions[:, MOTION_JOINTS, 0]).sum(1)
        )
        is_hand_lost = is_hand_raised & np.isnan(points[:, HAND_ROOTS, 0]).all(1)
        for index, seconds in enumerate(times):
            tracking_issue = "No hands seen" if is_hand_lost[index] else None
            tracking_issue = tracking_issue if has_body[index] else "No head and shoulders seen"
            yield Moment(
                seconds, bool(is_signing[index]), tracking_issue, data=(points[index], size)
            )

    def _compute_bounds(self, times: list[float], positions: Points) -> tuple[Points, Points]:
        """Return the rolling minimum and maximum of `positions` over `MOTION_WINDOW_SECONDS`."""
        self._history.extend(zip(times, positions, strict=True))
        timestamps, history = (np.array(column) for column in zip(*self._history, strict=True))
        current_indices = np.arange(len(timestamps) - len(times), len(timestamps))
        # The window always includes the previous frame, however old it is.
        start_indices = np.minimum(
            timestamps.searchsorted(timestamps[current_indices] - MOTION_WINDOW_SECONDS),
            (current_indices - 1).clip(0),
        )
        minima = maxima = positions
        for lag in range(1, (current_indices - start_indices).max() + 1):
            lagged = history[np.maximum(current_indices - lag, start_indices)]
            minima, maxima = np.fmin(minima, lagged), np.fmax(maxima, lagged)
        for _ in range(start_indices[-1]):
            self._history.popleft()
        return minima, maxima
