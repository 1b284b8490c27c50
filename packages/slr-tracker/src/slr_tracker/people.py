"""Person detection, with BlazePose's detector (https://arxiv.org/abs/2006.10204)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from slr_tracker import model_files
from slr_tracker.frames import Frame
from slr_tracker.networks import Network, sigmoid
from slr_tracker.regions import Floats, Region

MIN_SCORE = 0.5
TILE_FRACTION = 0.4  # of the frame's longer side
TILE_STEP = 0.8  # the maximum stride, in tiles, so that one tile contains a small face entirely
MIN_TILE_PIXELS = 160  # in a smaller tile, a person's hands would have too few pixels to track
TILE_SEARCH_SECONDS = 1  # between searches of the tiles, which take several times as long
SAME_FACE_RADII = 0.75  # the largest distance from a face's centre to its nose
NEAR_VIEW_RADII = 7  # the side of the view in which a lost person is searched for

# (anchors, xy): the centres of three grids' cells, in fractions of the detector's square.
ANCHORS = np.array(
    [
        ((column + 0.5) / cell_count, (row + 0.5) / cell_count)
        for cell_count, anchors_per_cell in ((28, 2), (14, 2), (7, 6))
        for row in range(cell_count)
        for column in range(cell_count)
        for _ in range(anchors_per_cell)
    ]
)
# The points of a detection: the corner and centre of its face, its hips, and above its head.
CORNER, FACE, HIPS, TOP = range(4)


@dataclass(frozen=True)
class Detection:
    """One person in one frame, in pixels."""

    face: Floats
    """(xy,): the centre of the face."""
    radius: float
    """Half the diagonal of the face's box. The detector overestimates it for a small face."""
    region: Region
    """The person's bounding square."""

    def contains_point(self, point: Floats) -> bool:
        """Return whether `point` is within `SAME_FACE_RADII` radii of the face centre."""
        return math.dist(self.face, point) <= SAME_FACE_RADII * self.radius


class PersonDetector:
    """A detector that searches the whole frame and, if it is empty, its tiles."""

    def __init__(self) -> None:
        self._network = Network(model_files.PERSON, outputs=(0, 1), black_level=-1)
        self.reset()

    def reset(self) -> None:
        self._next_tile_search_time = -math.inf

    def detect_people(self, frame: Frame) -> list[Detection]:
        """Return the people in `frame`, in descending order of score times face radius."""
        width, height = frame.size
        people = self.detect_in_views(frame, [Region(width / 2, height / 2, max(width, height))])
        if not people and frame.seconds >= self._next_tile_search_time:
            self._next_tile_search_time = frame.seconds + TILE_SEARCH_SECONDS
            people = self.detect_in_views(frame, compute_tiles(width, height))
        return people

    def detect_near(self, frame: Frame, previous: Detection) -> list[Detection]:
        """Return the people whose face is near `previous.face`, the nearest first."""
        x, y = previous.face.tolist()
        view = Region(x, y, NEAR_VIEW_RADII * previous.radius)
        return sorted(
            self.detect_in_views(frame, [view]), key=lambda person: math.dist(person.face, (x, y))
        )

    def detect_in_views(self, frame: Frame, views: Iterable[Region]) -> list[Detection]:
        """Run the detector on `views`, and merge its output by weighted non-maximum suppression."""
        candidates = [detection for view in views for detection in self._run_network(frame, view)]
        if not candidates:
            return []
        points, scores = map(np.array, zip(*candidates, strict=True))
        radii = np.linalg.norm(points[:, FACE] - points[:, CORNER], axis=1)
        people = []
        while (scores * radii).any():
            best_index = (scores * radii).argmax()
            is_same_face = (
                np.linalg.norm(points[:, FACE] - points[best_index, FACE], axis=1)
                <= radii[best_index]
            )
            person = np.average(points, 0, scores * is_same_face)
            region = Region.from_points(person[HIPS], person[TOP])
            people.append(Detection(person[FACE], float(radii[best_index]), region))
            scores[is_same_face] = 0
        return people

    def _run_network(self, frame: Frame, view: Region) -> Iterable[tuple[Floats, float]]:
        """Yield the (4, xy) pixel points and score of each candidate in `view` of `frame`."""
        offsets, logits = self._network(frame, view)
        scores = sigmoid(logits[:, 0])
        for anchor in np.flatnonzero(scores >= MIN_SCORE):
            face, extent, hips, top = offsets[anchor, :8].reshape(4, 2) / self._network.size
            points = np.stack([face - extent / 2, face, hips, top]) + ANCHORS[anchor]
            yield view.to_frame_coordinates(points), float(scores[anchor])


def compute_tiles(width: int, height: int) -> list[Region]:
    """Return overlapping tiles of a `width` x `height` frame, or [] below `MIN_TILE_PIXELS`."""
    side = TILE_FRACTION * max(width, height)
    if side < MIN_TILE_PIXELS:
        return []
    x_centres, y_centres = (
        np.linspace(side / 2, length - side / 2, 1 + math.ceil((length / side - 1) / TILE_STEP))
        if length > side
        else [length / 2]
        for length in (width, height)
    )
    return [Region(x, y, side) for y in y_centres for x in x_centres]
