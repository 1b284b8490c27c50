"""Selection of the signer among several people, whose order varies between frames."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from slr_core import ClipError
from slr_core.plugin_tools import PersonPosition, Selection, select_person
from slr_keypoints.sequence import Points

MAX_PERSON_COUNT = 200
MIN_TRACK_FRACTION = 0.1  # of the longest track; a shorter one is a passer-by or a false detection
MIN_DISPLACEMENT = 0.15  # shoulder widths; a smaller displacement of a wrist is jitter


def select_signer(
    frames: Sequence[Sequence[Points]], joints: Sequence[str], position: PersonPosition | None
) -> tuple[Points, Selection | None]:
    """Select the person at `position` in `frames`, or else the one with most wrist motion.

    Args:
        frames: For each frame, the (joints, axes) of each person in it.
        joints: The name of each joint.
        position: The value of `input.person`.

    Returns:
        That person's (frames, joints, axes), with NaN where they are not visible, and the record
        of the selection if there are several people.

    Raises:
        ClipError: There are more than `MAX_PERSON_COUNT` people.
    """
    frames = [[person for person in people if np.isfinite(person).any()] for people in frames]
    axis_count = next((people[0].shape[1] for people in frames if people), 2)
    track = {frame_index: people[0] for frame_index, people in enumerate(frames) if people}
    selection = None
    if max(map(len, frames), default=0) > 1:
        # If nobody moves, the first track is selected: the largest and most often visible.
        tracks = sorted(
            _build_tracks(frames), key=lambda track: -sum(map(_compute_size, track.values()))
        )
        activity = np.stack([_measure_activity(track, joints, len(frames)) for track in tracks])
        lengths = np.array([len(track) for track in tracks])
        is_candidate = lengths >= MIN_TRACK_FRACTION * lengths.max()
        is_candidate[activity.sum(1).argmax()] = True
        tracks = list(compress(tracks, is_candidate))
        positions = [_compute_median_position(track) for track in tracks]
        index, selection = select_person(positions, activity[is_candidate], position)
        track = tracks[index]
    points = np.full((len(frames), len(joints), axis_count), np.nan, np.float32)
    for frame_index, person in track.items():
        points[frame_index] = person
    return points, selection


def _build_tracks(frames: Sequence[Sequence[Points]]) -> list[dict[int, Points]]:
    """Greedily match each detection in `frames` to the nearest track, or start a new track."""
    tracks: list[dict[int, Points]] = []
    last_detections: list[Points] = []
    for frame_index, people in enumerate(frames):
        if max(len(tracks), len(people)) > MAX_PERSON_COUNT:
            raise ClipError(f"it shows over {MAX_PERSON_COUNT} people. Crop it to the signer.")
        pairs = sorted(
            (_compute_distance(person, last_detection), person_index, track_index)
            for person_index, person in enumerate(people)
            for track_index, last_detection in enumerate(last_detections)
        )
        unmatched = dict(enumerate(people))
        for distance, person_index, track_index in pairs:
            if (
                person_index in unmatched
                and frame_index not in tracks[track_index]
                and distance < _compute_size(last_detections[track_index]) / 2
            ):
                person = unmatched.pop(person_index)
                tracks[track_index][frame_index] = last_detections[track_index] = person
        tracks += [{frame_index: person} for person in unmatched.values()]
        last_detections += unmatched.values()
    return tracks


def _measure_activity(track: dict[int, Points], joints: Sequence[str], frame_count: int) -> Points:
    """Return the per-frame wrist motion of `track` relative to the torso, in shoulder widths."""
    wrists, shoulders, torso = (
        [name.endswith(parts) for name in joints]
        for parts in (("wrist", "hand_root"), "shoulder", ("shoulder", "hip", "nose"))
    )
    points = np.stack(list(track.values()))[..., :2]
    widths = np.linalg.norm(np.diff(points[:, shoulders], axis=1), axis=-1)
    width = np.median(widths[widths > 0]) if (widths > 0).any() else _compute_size(points[0]) / 2
    torso_steps = np.ma.masked_invalid(np.diff(points[:, torso], axis=0, prepend=points[:1, torso]))
    torso_offsets = np.ma.median(torso_steps, axis=1).filled(0).cumsum(0)
    trajectories = (points[:, wrists] - torso_offsets[:, None]) / (width or 1)
    anchors = np.full(trajectories.shape[1:], np.nan)  # each wrist's position at its latest step
    activity = np.zeros(frame_count, np.float32)
    for frame_index, positions in zip(track, trajectories, strict=True):
        distances = np.linalg.norm(positions - anchors, axis=1)
        has_moved = distances >= MIN_DISPLACEMENT
        activity[frame_index] = distances[has_moved].sum()
        is_updated = has_moved | np.isnan(anchors[:, 0])
        anchors[is_updated] = positions[is_updated]
    return activity


def _compute_median_position(track: dict[int, Points]) -> Points:
    position: Points = np.nanmedian(np.concatenate(list(track.values()))[:, :2], axis=0)
    return position


def _compute_distance(first: Points, second: Points) -> float:
    """Return the 10th percentile of the per-joint distances between `first` and `second`."""
    distances = np.linalg.norm((first - second)[:, :2], axis=1)
    distances = distances[np.isfinite(distances)]
    return float(np.quantile(distances, 0.1)) if distances.size else np.inf


def _compute_size(person: Points) -> float:
    """Return the longer side of the bounding box of `person`."""
    return float((np.nanmax(person[:, :2], 0) - np.nanmin(person[:, :2], 0)).max())
