"""The body's 33 landmarks, from BlazePose's landmark network (https://arxiv.org/abs/2006.10204)."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from slr_tracker import model_files
from slr_tracker.frames import Box, Frame, Snapshot
from slr_tracker.names import BODY, BODY_NAMES, SIDES
from slr_tracker.networks import Network, sigmoid
from slr_tracker.people import Detection, PersonDetector
from slr_tracker.regions import Floats, Region, Tolerance

MIN_PRESENCE = 0.5
REGION_SCALE = 1.25  # the side of the network's region, relative to the person's bounding square
ALIGNMENT_INDICES = [33, 34]  # two auxiliary landmarks, which define that square
MAX_STATIC_CHANGE = 0.05  # fraction of the body's box; a hand changes less, an arm more
MAX_EMPTY_CHANGE = 0.005  # fraction of a frame with no person
REUSE_TOLERANCE = Tolerance(shift=0.03, scale=0.06, angle=0.06)  # hysteresis against jitter
REFIT_TOLERANCE = Tolerance(shift=0.1, scale=0.2, angle=0.2)  # beyond it, run again
HEATMAP_OFFSETS = np.arange(-3, 4)  # the heatmap cells around a landmark that refine it
MIN_PEAK = 0.5
SHOULDER_INDICES = [BODY_NAMES.index(f"{side}_shoulder") for side in SIDES]
MIN_SHOULDER_VISIBILITY = 0.5
FACE_RADIUS = 0.6  # shoulder widths


@dataclass(frozen=True)
class Body:
    """One detected body."""

    points: Floats
    """(33, xyz), in pixels."""
    visibility: Floats
    """(33,), from 0 to 1."""
    region: Region
    """The network's input region for the next frame."""

    def __getitem__(self, name: str) -> Floats:
        """Return the (xy,) of the landmark `name`."""
        return self.points[BODY_NAMES.index(name), :2]

    @property
    def shoulder_width(self) -> float:
        return math.dist(self["left_shoulder"], self["right_shoulder"])

    def to_detection(self) -> Detection:
        """Return the person's position and size, which are more precise than the detector's."""
        radius = FACE_RADIUS * self.shoulder_width
        return Detection(self["nose"], radius, self.region.scale_by(1 / REGION_SCALE))

    def compute_box(self, frame: Frame) -> Box:
        """Return the padded bounding box of all landmarks, clipped to `frame`."""
        points, padding = self.points[:, :2], self.shoulder_width / 2
        return frame.clip_box(*(points.min(0) - padding), *(points.max(0) + padding))


class BodyTracker:
    """A tracker for one person, which runs the detector only when the person is lost.

    Attributes:
        detector: The person detector.
        detections: The detector's results for the latest frame, if it ran.
    """

    def __init__(self) -> None:
        self.detector = PersonDetector()
        self._network = Network(model_files.BODY, outputs=(0, 1, 3))  # points, presence, heatmaps
        self.reset()

    def reset(self) -> None:
        self.detector.reset()
        self.detections: list[Detection] = []
        self._target: Detection | None = None
        self._others: Sequence[Detection] = ()
        self._body: Body | None = None
        self._snapshot: Snapshot | None = None

    def set_target(self, target: Detection, others: Sequence[Detection]) -> None:
        """Track only `target` until `reset`, rejecting bodies nearer to one of `others`."""
        self.reset()
        self._target, self._others = target, others

    def switch_to(self, body: Body) -> None:
        """Track `body` from the next frame on."""
        self._body, self._snapshot = body, None

    def confirm_new_people(
        self, frame: Frame, detections: Iterable[Detection], known_bodies: Iterable[Body]
    ) -> list[Body]:
        """Return the bodies at `detections`, excluding duplicates and `known_bodies`."""
        faces, bodies = [body.to_detection() for body in known_bodies], []
        for detection in detections:
            if any(detection.contains_point(other.face) for other in faces):
                continue
            body = self._confirm_detection(frame, detection)
            if body and not any(other.contains_point(body["nose"]) for other in faces):
                faces.append(body.to_detection())
                bodies.append(body)
        return bodies

    def track(self, frame: Frame) -> Body | None:
        """Return the body in `frame`, which is the previous one if its box has not changed."""
        self.detections = []
        if self._snapshot and self._snapshot.matches(frame):
            return self._body
        body = self._track_region(frame, self._body.region) if self._body else None
        if body is None:
            detector, target = self.detector, self._target
            self.detections = (
                detector.detect_near(frame, target) if target else detector.detect_people(frame)
            )
            if self.detections:
                body = self._track_region(frame, self.detections[0].region.scale_by(REGION_SCALE))
            if body is None and target and (confirmed := self._confirm_detection(frame, target)):
                body = self._track_region(frame, confirmed.region)
        self._body = body
        if body:
            self._snapshot = Snapshot(frame, body.compute_box(frame), MAX_STATIC_CHANGE)
        else:
            self._snapshot = Snapshot(frame, (0, 0, *frame.size), MAX_EMPTY_CHANGE)
        return body

    def _confirm_detection(self, frame: Frame, detection: Detection) -> Body | None:
        """Return the body at `detection`, if the network confirms its face and shoulders."""
        body = self._fit_body(frame, detection.region.scale_by(REGION_SCALE))
        if body is None or not detection.contains_point(body["nose"]):
            return None
        return body if body.visibility[SHOULDER_INDICES].min() >= MIN_SHOULDER_VISIBILITY else None

    def _track_region(self, frame: Frame, region: Region) -> Body | None:
        """Return the body in `region` of `frame`, or None if absent or nearer a non-target."""
        body = self._fit_body(frame, region)
        if body and self._target:
            distance = math.dist(body["nose"], self._target.face)
            if any(math.dist(body["nose"], other.face) < distance for other in self._others):
                return None
            self._target = body.to_detection()
        return body

    def _fit_body(self, frame: Frame, region: Region) -> Body | None:
        """Detect the body in `region` of `frame`, again if it exceeds `REFIT_TOLERANCE`."""
        body = self._run_network(frame, region)
        if body and not region.is_close(body.region, REFIT_TOLERANCE):
            return self._run_network(frame, body.region)
        return body

    def _run_network(self, frame: Frame, region: Region) -> Body | None:
        values, presence, heatmaps = self._network(frame, region)
        if presence[0] < MIN_PRESENCE:
            return None
        values = values.reshape(-1, 5)  # x, y, z, and the logits of visibility and presence
        points = region.to_frame_coordinates(
            refine_with_heatmaps(values[:, :3] / self._network.size, heatmaps)
        )
        fitted = Region.from_points(*points[ALIGNMENT_INDICES]).scale_by(REGION_SCALE)
        next_region = region if region.is_close(fitted, REUSE_TOLERANCE) else fitted
        return Body(points[BODY], sigmoid(values[BODY, 3]), next_region)


def refine_with_heatmaps(points: Floats, heatmaps: Floats) -> Floats:
    """Move `points` to their window centroids in `heatmaps`, where the peak reaches `MIN_PEAK`.

    Args:
        points: (points, xyz), in fractions of the region.
        heatmaps: (cells, cells, points) of logits.
    """
    cell_count, channels = len(heatmaps), np.arange(len(points))[:, None, None]
    centres = (points[:, :2] * cell_count).astype(int)
    columns = centres[:, 0, None, None] + HEATMAP_OFFSETS
    rows = centres[:, 1, None, None] + HEATMAP_OFFSETS[:, None]
    is_inside = (columns >= 0) & (columns < cell_count) & (rows >= 0) & (rows < cell_count)
    windows = heatmaps[rows % cell_count, columns % cell_count, channels]  # (points, 7, 7)
    weights = sigmoid(windows) * is_inside
    has_peak = (weights.max((1, 2)) >= MIN_PEAK) & ((centres >= 0) & (centres < cell_count)).all(1)
    moments = np.stack([(weights * columns).sum((1, 2)), (weights * rows).sum((1, 2))], 1)
    points = points.copy()
    points[has_peak, :2] = moments[has_peak] / weights[has_peak].sum((1, 2))[:, None] / cell_count
    return points
