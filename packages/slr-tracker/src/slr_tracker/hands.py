"""Each hand's 21 landmarks, from MediaPipe Hands' network (https://arxiv.org/abs/2006.10214).

Departures from MediaPipe Holistic: a hand's previous region moves with its arm; a second region is
tried after a low score, and two more for a raised hand that neither contains; the network runs
again on a hand that fits its region poorly; and one hand is never reported as both.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from slr_tracker import model_files
from slr_tracker.arms import Arm
from slr_tracker.body import Body
from slr_tracker.frames import Frame, Snapshot
from slr_tracker.names import HAND_NAMES, SIDES
from slr_tracker.networks import Network
from slr_tracker.regions import Floats, Region, Tolerance

# Thresholds on the network's presence score.
MIN_REFIT_SCORE = 0.2
MIN_SCORE = 0.5  # a hand below this is not reported
CONFIDENT_SCORE = 0.8  # no further region is tried
MIN_REUSE_SCORE = 0.9  # in the next frame, the hand's region is tried before the cropper runs

MAX_DUPLICATE_DISTANCE = 0.1  # fraction of the region between two detections of one hand
MAX_STATIC_CHANGE = 0.01  # fraction of a hand's region; one moving finger changes more
MAX_EMPTY_CHANGE = 0.04  # fraction of a region in which no hand was detected
DEPTH_SCALE = 0.4  # the unit of the network's z, relative to that of its x

STATIC_ARM_TOLERANCE = Tolerance(shift=0.2)
SLOW_ARM_TOLERANCE = Tolerance(shift=0.1, angle=0.5)
SAME_REGION_TOLERANCE = Tolerance(shift=0.25, scale=0.4, angle=0.7)
REFIT_TOLERANCE = Tolerance(shift=0.15, scale=0.3, angle=0.6)

PALM_INDICES = [
    index for index, name in enumerate(HAND_NAMES) if name.endswith(("root", "1", "2", "thumb_3"))
]
KNUCKLE_INDICES = [
    HAND_NAMES.index(f"{finger}_1") for finger in ("index", "middle", "middle", "ring")
]


@dataclass(frozen=True)
class Hand:
    """One detected hand."""

    points: Floats
    """(21, xyz), in pixels."""
    score: float
    """The probability that a hand is present."""
    handedness: float
    """The probability, from its shape alone, that it is a right hand."""
    region: Region
    """The region that fits `points` best."""


@dataclass(frozen=True)
class HandState:
    """The result of the latest search for one side's hand."""

    hand: Hand | None
    arm_region: Region
    """The coarse region that the body's landmarks gave."""
    snapshot: Snapshot


class HandTracker:
    """A tracker for the hands at the ends of a body's arms."""

    def __init__(self) -> None:
        self._cropper = Network(model_files.HAND_REGION, outputs=(0,))
        self._network = Network(model_files.HAND, outputs=(0, 1, 2))  # points, score, handedness
        self.reset()

    def reset(self) -> None:
        self._states: dict[str, HandState | None] = dict.fromkeys(SIDES)

    def track(self, frame: Frame, body: Body | None) -> list[Hand | None]:
        """Return the left and the right hand of `body` in `frame`."""
        for side, previous in self._states.items():
            if body and (arm := Arm(body, side)).is_in_view(frame):
                self._states[side] = self._track_hand(frame, arm, previous)
            else:
                self._states[side] = None
        left, right = self._get_hands()
        if left and right and are_duplicates(left, right):
            self._states["left" if left.handedness + right.handedness > 1 else "right"] = None
        return self._get_hands()

    def _get_hands(self) -> list[Hand | None]:
        return [state.hand if state else None for state in self._states.values()]

    def _track_hand(self, frame: Frame, arm: Arm, previous: HandState | None) -> HandState:
        """Reuse the `previous` result if its region is unchanged, or else run the network."""
        arm_region = arm.coarse_region
        if (
            previous
            and previous.arm_region.is_close(arm_region, STATIC_ARM_TOLERANCE)
            and previous.snapshot.matches(frame)
        ):
            return previous
        regions = self._propose_regions(frame, arm_region, previous)
        hand = self._detect_best_hand(frame, regions)
        if hand.score < MIN_SCORE and arm.is_raised:
            hand = self._detect_best_hand(frame, arm.fallback_regions)
        if hand.score < MIN_SCORE:
            snapshot = Snapshot(frame, arm_region.compute_box(frame), MAX_EMPTY_CHANGE)
            return HandState(None, arm_region, snapshot)
        snapshot = Snapshot(frame, hand.region.compute_box(frame), MAX_STATIC_CHANGE)
        return HandState(hand, arm_region, snapshot)

    def _propose_regions(
        self, frame: Frame, arm_region: Region, previous: HandState | None
    ) -> Iterator[Region]:
        """Yield candidate hand regions from `previous` and `arm_region`, most likely first."""
        if previous is None or previous.hand is None:
            yield self._refine_region(frame, arm_region)
            return
        predicted = previous.hand.region.translate_by(
            arm_region.x - previous.arm_region.x, arm_region.y - previous.arm_region.y
        )
        if (
            previous.hand.score >= MIN_REUSE_SCORE
            and previous.arm_region.is_close(arm_region, SLOW_ARM_TOLERANCE)
            and arm_region.is_close(predicted, STATIC_ARM_TOLERANCE)
        ):
            yield predicted
            yield self._refine_region(frame, arm_region)
            return
        refined = self._refine_region(frame, arm_region)
        is_confirmed = refined.is_close(predicted, SAME_REGION_TOLERANCE)
        yield from (predicted, refined) if is_confirmed else (refined, predicted)

    def _detect_best_hand(self, frame: Frame, regions: Iterable[Region]) -> Hand:
        """Return the highest-scoring hand in `regions`, stopping early at `CONFIDENT_SCORE`."""
        attempts: list[tuple[Hand, Region]] = []
        for region in regions:
            attempts.append((hand := self._run_network(frame, region), region))
            if hand.score >= CONFIDENT_SCORE:
                break
        hand, region = max(attempts, key=lambda attempt: attempt[0].score)
        if hand.score >= MIN_REFIT_SCORE and not region.is_close(hand.region, REFIT_TOLERANCE):
            refitted = self._run_network(frame, hand.region)
            if refitted.score >= min(hand.score, CONFIDENT_SCORE):
                return refitted
        return hand

    def _refine_region(self, frame: Frame, arm_region: Region) -> Region:
        """Return the hand region that the cropper network predicts within `arm_region`."""
        (output,) = self._cropper(frame, arm_region)
        centre, bottom = arm_region.to_frame_coordinates(output.reshape(2, 2) / self._cropper.size)
        return Region.from_points(centre, 2 * centre - bottom).shift_up(0.1)

    def _run_network(self, frame: Frame, region: Region) -> Hand:
        values, score, handedness = self._network(frame, region)
        fractions = values.reshape(-1, 3) / self._network.size / (1, 1, DEPTH_SCALE)
        points = region.to_frame_coordinates(fractions)
        return Hand(points, float(score[0]), float(handedness[0]), fit_region(points))


def fit_region(points: Floats) -> Region:
    """Return a region twice the extent of the palm in `points`, oriented wrist to knuckles."""
    oriented = Region.from_points(points[0, :2], points[KNUCKLE_INDICES, :2].mean(0))
    palm = points[PALM_INDICES, :2] @ oriented.axes.T
    minimum, extent = palm.min(0), np.ptp(palm, axis=0)
    x, y = (minimum + extent * (0.5, 0.4)) @ oriented.axes  # a tenth above the centre
    return Region(float(x), float(y), 2 * float(extent.max()), oriented.angle)


def are_duplicates(first: Hand, second: Hand) -> bool:
    """Return whether `first` and `second` are one hand that was detected from both arms."""
    distance = np.linalg.norm(first.points[:, :2] - second.points[:, :2], axis=1).mean()
    return bool(distance < MAX_DUPLICATE_DISTANCE * first.region.side)
