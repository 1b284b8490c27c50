"""Body measurements, from which `conventions` infers how keypoints were stored.

A position is the complex number x + iy, with y pointing down, so that a distance is an `abs` and a
rotation or reflection is arithmetic. Lengths are in body sizes: the largest of the shoulder width,
the upper arm lengths and the nose-to-shoulder distances, which is also valid in profile.
"""

import math
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_keypoints.sequence import Keypoints
from slr_keypoints.skeleton import get_paired_names

MAX_MEASURED_FRAMES = 256

# In 15,000 real clips, palm length is 0.03 to 0.49 body sizes, every clip has a hand within 0.81 of
# a wrist, and the largest fit error is 2.3.
MIN_PALM_LENGTH, MAX_PALM_LENGTH = 0.01, 0.7
MAX_CLOSEST_WRIST_DISTANCE = 1.0
MAX_FIT_ERROR = 3.0
TYPICAL_NECK_LENGTH, TYPICAL_UPPER_ARM_LENGTH, TYPICAL_PALM_LENGTH = 0.55, 0.85, 0.26
MISSING_WRIST_DISTANCE = 0.5  # a neutral value
MISSING_MEASUREMENT_ERROR = 0.5  # per unavailable measurement, to favour visible joints

MEASURED_JOINTS = (
    "nose",
    *get_paired_names("shoulder", "elbow", "wrist", "hand_root", "hand_middle_1"),
)
NOSE, SHOULDERS, ELBOWS, WRISTS, ROOTS, KNUCKLES = [0, 0], [1, 2], [3, 4], [5, 6], [7, 8], [9, 10]
# Each segment runs from one pair of joints to another, so it has a left and a right value.
SEGMENTS = {
    "shoulders": (SHOULDERS[::-1], SHOULDERS),
    "neck": (NOSE, SHOULDERS),
    "upper arm": (SHOULDERS, ELBOWS),
    "palm": (ROOTS, KNUCKLES),
    "same-side wrist": (ROOTS, WRISTS),
    "opposite wrist": (ROOTS, WRISTS[::-1]),
}
SEGMENT_STARTS, SEGMENT_ENDS = (np.array(joints) for joints in zip(*SEGMENTS.values(), strict=True))


class Anatomy:
    """A body's proportions and orientation, as medians over a clip. NaN if never visible.

    Attributes:
        positions: (frames, joints) complex positions of `MEASURED_JOINTS`.
        has_body: Whether both shoulders are visible in any one frame.
        size: The body size, in the keypoints' units.
        shoulder_vector: From the right shoulder to the left. Nearly 1 when facing the camera.
        neck_vector: From the nose to the shoulders' midpoint. About 0.5i when upright.
        upper_arm_vector: From the shoulders to the elbows. About 0.8i when the arms hang.
        palm_lengths: The palm length of each visible hand.
        same_side_distances: (frames, 2 hands) from each hand's root to the wrist on its side.
        opposite_side_distances: Likewise, to the opposite wrist.
        nearest_wrist_distances: Likewise, to the nearer wrist.
    """

    def __init__(self, keypoints: Keypoints, *, every_frame: bool = False) -> None:
        self.positions = _get_complex_positions(
            keypoints, every_frame=every_frame
        )  # (frames, joints)
        vectors = (
            self.positions[:, SEGMENT_ENDS] - self.positions[:, SEGMENT_STARTS]
        )  # (frames, segments, sides)
        lengths = np.abs(vectors)
        medians = compute_nanmedian(
            np.concatenate([vectors[:, :3].real, vectors[:, :3].imag, lengths[:, :4]], 1)
        )
        x, y, median_lengths = medians[:3].tolist(), medians[3:6].tolist(), medians[6:].tolist()

        self.size = max(
            (
                side_length
                for segment in median_lengths[:3]
                for side_length in segment
                if side_length > 0
            ),
            default=math.nan,
        )
        self.shoulder_vector = complex(x[0][0], y[0][0]) / self.size
        self.has_body = abs(self.shoulder_vector) > 0
        self.neck_vector, self.upper_arm_vector = (
            complex(_average_sides(x[segment]), _average_sides(y[segment])) / self.size
            for segment in (1, 2)
        )
        self.palm_lengths = [
            palm_length / self.size for palm_length in median_lengths[3] if palm_length >= 0
        ]

        is_hand_visible = ~np.isnan(self.positions[:, None, ROOTS].real)
        distances = lengths[:, 4:] / self.size
        distances[is_hand_visible & np.isnan(distances)] = MISSING_WRIST_DISTANCE
        self.same_side_distances, self.opposite_side_distances = distances[:, 0], distances[:, 1]
        self.nearest_wrist_distances = np.minimum(
            self.same_side_distances, self.opposite_side_distances
        )

    @cached_property
    def fit_error(self) -> float:
        """The deviation from a typical signer, invariant to axis orientation. Usually under 1."""
        if not self.has_body:
            return math.inf
        shoulder_direction = self.shoulder_vector / abs(self.shoulder_vector)
        neck = self.neck_vector / shoulder_direction
        arms = self.upper_arm_vector / shoulder_direction
        distances = np.minimum(self.nearest_wrist_distances, 1)
        distances = distances[distances >= 0]
        deviations = (
            1 - abs(self.shoulder_vector),
            abs(neck.real) + abs(abs(neck.imag) - TYPICAL_NECK_LENGTH),
            abs(arms.real) + abs(abs(arms.imag) - TYPICAL_UPPER_ARM_LENGTH),
            2
            * max(
                (abs(palm_length - TYPICAL_PALM_LENGTH) for palm_length in self.palm_lengths),
                default=math.nan,
            ),
            2 * float(distances.mean()) if distances.size else math.nan,
        )
        return sum(
            MISSING_MEASUREMENT_ERROR if math.isnan(value) else value for value in deviations
        )

    @property
    def implausibility(self) -> str | None:
        """The reason why these points cannot be one person's body and hands, or None."""
        if min(self.palm_lengths, default=TYPICAL_PALM_LENGTH) > MAX_PALM_LENGTH:
            return "its hands are far too large for its body"
        if max(self.palm_lengths, default=TYPICAL_PALM_LENGTH) < MIN_PALM_LENGTH:
            return "its hands are far too small for its body"
        if np.fmin.reduce(self.nearest_wrist_distances, axis=None) > MAX_CLOSEST_WRIST_DISTANCE:
            return "its hands are never near its wrists"
        if self.fit_error > MAX_FIT_ERROR:
            return "its head, shoulders and arms are not in plausible positions"
        return None


def compute_nanmedian(values: NDArray[Any]) -> NDArray[Any]:
    """Return the upper median of `values` over axis 0, ignoring NaN. Faster than NumPy's."""
    columns = np.sort(values.reshape(len(values), -1), axis=0)  # NaN sorts last
    middle_indices = np.count_nonzero(columns == columns, axis=0) // 2
    medians: NDArray[Any] = columns[middle_indices, np.arange(len(middle_indices))]
    return medians.reshape(values.shape[1:])


def sample_frames(points: NDArray[Any], max_count: int) -> NDArray[Any]:
    """Return at most `max_count` frames of `points`, preferring those with more visible joints.

    Most frames of a recording may contain no person or no hands.
    """
    if len(points) <= max_count:
        return points
    visible_counts = np.count_nonzero(np.isfinite(points[..., 0]) & (points[..., 0] != 0), axis=1)
    frame_indices = np.flatnonzero(
        visible_counts > visible_counts[visible_counts > 0].min(initial=points.shape[1])
    )
    if len(frame_indices) < min(max_count, len(points) // 100 + 1):
        frame_indices = np.flatnonzero(visible_counts >= visible_counts.max(initial=0))
    sample: NDArray[Any] = points[frame_indices[:: math.ceil(len(frame_indices) / max_count)]]
    return sample


def _get_complex_positions(keypoints: Keypoints, *, every_frame: bool) -> NDArray[np.complex64]:
    columns, absent_indices = _find_columns(keypoints.joints)
    points = keypoints.points.take(columns, axis=1)
    points[:, absent_indices] = np.nan
    if not every_frame:
        points = sample_frames(points, MAX_MEASURED_FRAMES)
    positions = np.empty(points.shape[:2], np.complex64)
    positions.real, positions.imag = points[..., 0] * keypoints.aspect, points[..., 1]
    return positions


@lru_cache(maxsize=64)
def _find_columns(joints: tuple[str, ...]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return each measured joint's index in `joints`, and the indices of absent measured joints."""
    columns = [joints.index(name) if name in joints else 0 for name in MEASURED_JOINTS]
    return np.array(columns), np.flatnonzero([name not in joints for name in MEASURED_JOINTS])


def _average_sides(sides: list[float]) -> float:
    left, right = sides
    return right if math.isnan(left) else left if math.isnan(right) else (left + right) / 2
