"""The pose modality's reader: keypoints from a video, a file or memory."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from slr_core import Clip, ClipError, Reader
from slr_core.plugin_tools import (
    Arrays,
    FrameWise,
    Identity,
    Memo,
    PersonPosition,
    Video,
    contact_sheet,
    describe_ambiguity,
    describe_selection,
    file_key,
    is_video,
    length_caution,
    nearest_rows,
    option,
    parsing,
)
from slr_keypoints import limits
from slr_keypoints.extraction import get_tracker_version, track_signer
from slr_keypoints.failures import FailureCode, build_failure_error
from slr_keypoints.framing import TIGHT_FRAMING_MESSAGE, is_tightly_framed
from slr_keypoints.identity import compute_identity
from slr_keypoints.io import conventions, loading
from slr_keypoints.io.formats.arrays import parse_bare_array
from slr_keypoints.memory_video import wrap_frames
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.sequence import Keypoints, Points, select_model_inputs
from slr_keypoints.skeleton import HAND_ROOTS, JOINTS, SHOULDERS

# Pillow and the modules that use it are imported on demand: classifying keypoints needs none.
if TYPE_CHECKING:
    from PIL import Image

    from slr_keypoints.streaming import PoseWatcher

CACHE_VERSION = 5
# Keys of optional arrays with one row per frame.
SELECTION_KEY = "points.selection"  # see `Selection`; present if there are several people
ROTATION_KEY = "points.turns"  # anticlockwise quarter turns that make the video upright
TRACKING_FAILURE_MESSAGE = (
    "Gloves, dim light and blur make tracking fail; the video plugin needs no tracker."
)
MISSING_FPS_MESSAGE = f"it does not say its frame rate. Give it, as in {option('input.fps', 25)}."
MIN_HAND_FRAME_FRACTION = 0.2  # below this, the tracker has probably failed
MAX_PREVIEW_FRAME_COUNT = 200
RECORDING_CACHE_BYTES = 2**30  # recordings cached for later ranges: about 20 hours at 15 fps


class PoseReader(Reader[PoseOptions]):
    """A keypoint reader. Keypoint files are fast to parse, so only tracking is cached."""

    def __init__(self, options: PoseOptions) -> None:
        super().__init__(options)
        self._recording_cache: Memo[Keypoints] = Memo(RECORDING_CACHE_BYTES)

    @property
    def cache_key(self) -> str:
        max_fps, person = self.options.max_fps, self.options.person
        return (
            f"pose {CACHE_VERSION}, {get_tracker_version()}, max_fps={max_fps:g}, person={person}"
        )

    def accepts(self, path: Path) -> bool:
        return loading.is_keypoint_path(path) or is_video(path)

    def read(self, clip: Clip) -> Arrays:
        if is_video(clip.path):
            video = Video.open(clip)
            return _track_frames(self.options.person, video, *video.sample(self.options.max_fps))
        if not clip.is_range:
            return _build_clip_arrays(self._read_keypoints(clip, limits.CLIP_LIMIT))
        file_options = tuple(
            getattr(self.options, name) for name in sorted(self.options.about_files)
        )
        recording = self._recording_cache.get(
            (file_key(clip.path), file_options),
            lambda: self._read_keypoints(clip, limits.RECORDING_LIMIT),
            lambda keypoints: keypoints.points.nbytes,
        )
        return _build_clip_arrays(_slice_recording(recording, clip))

    def adopt(self, clip: object) -> Arrays:
        if video := wrap_frames(clip, self.options.fps):
            return _track_frames(self.options.person, video, *video.sample(self.options.max_fps))
        return _build_clip_arrays(self._read_keypoints(clip, limits.CLIP_LIMIT))

    def load(self, path: Path) -> Keypoints:
        """Read all frames of `path`, bypassing the cache. See `Keypoints.load`."""
        try:
            if not (path.is_file() or path.is_dir()):
                raise ClipError("the file is missing. Check its path.")
            with parsing():
                if is_video(path):
                    return Keypoints.from_arrays(self.read(Clip.at(path)))
                return self._read_keypoints(Clip.at(path), limits.RECORDING_LIMIT)
        except ClipError as error:
            raise ClipError(error.reason, str(path)) from None

    def frame_wise(self) -> FrameWise:
        read_chunk = partial(_track_chunk, self.options.person)
        return FrameWise(self.cache_key, "points", self.options.max_fps, read_chunk)

    def read_recording(self, source: object) -> Arrays:
        keypoints = self._read_keypoints(source, limits.RECORDING_LIMIT)
        if keypoints.fps is None:
            raise ClipError(MISSING_FPS_MESSAGE)
        return _build_clip_arrays(keypoints)

    def compute_identity(self, arrays: Arrays) -> Identity:
        return compute_identity(arrays)

    def note(self, arrays: Arrays) -> str | None:
        notes = (
            str(arrays["note"]) if "note" in arrays else None,
            describe_selection(
                arrays.get(SELECTION_KEY), is_turned=bool(_find_dominant_rotation(arrays))
            ),
        )
        return " Also, ".join(filter(None, notes)) or None

    def rates(self, arrays: Arrays) -> dict[str, float]:
        return {
            "frames with a body": _compute_visible_fraction(arrays, SHOULDERS),
            "frames with a hand": _compute_visible_fraction(arrays, HAND_ROOTS),
        }

    def caution(self, arrays: Arrays) -> str | None:
        if ambiguity := describe_ambiguity(arrays.get(SELECTION_KEY)):
            return ambiguity
        if (
            hand_fraction := _compute_visible_fraction(arrays, HAND_ROOTS)
        ) < MIN_HAND_FRAME_FRACTION:
            cause = (
                TIGHT_FRAMING_MESSAGE
                if is_tightly_framed(Keypoints.from_arrays(arrays))
                else TRACKING_FAILURE_MESSAGE
            )
            return f"a hand was found in only {hand_fraction:.0%} of its frames. {cause}"
        return length_caution(len(arrays["points"]) / float(arrays["fps"]))

    def animate(self, clip: Clip, arrays: Arrays) -> list[Image.Image]:
        from PIL import Image

        from slr_keypoints import drawing

        keypoints = Keypoints.from_arrays(arrays)
        preview_indices = range(0, len(keypoints), 1 + len(keypoints) // MAX_PREVIEW_FRAME_COUNT)
        if not is_video(clip.path):
            return list(drawing.draw_on_blank_images(keypoints, preview_indices))
        video = Video.open(clip)
        frame_indices, _ = video.sample(self.options.max_fps)
        turns = _find_dominant_rotation(arrays)
        images = (
            Image.fromarray(np.rot90(frame, turns))
            for frame in video.pictures(frame_indices[preview_indices], drawing.IMAGE_SIDE)
        )
        points = keypoints.select(JOINTS)[preview_indices]
        points = _convert_fractions(points, keypoints.size, _rotate_size(video.size, turns))
        return list(drawing.draw_on_images(points, images))

    def draw_anonymous(self, arrays: Arrays) -> Image.Image:
        from slr_keypoints import drawing

        keypoints = Keypoints.from_arrays(arrays)
        frame_indices = [index * len(keypoints) // 8 for index in range(8)]
        return contact_sheet(
            list(drawing.draw_on_blank_images(keypoints, frame_indices)), columns=4
        )

    def get_graph_inputs(self, arrays: Arrays) -> Arrays:
        return select_model_inputs(arrays)

    def explain_failure(self, failure_code: int, arrays: Arrays) -> ClipError:
        return build_failure_error(FailureCode(failure_code), Keypoints.from_arrays(arrays))

    def write_demo(self, folder: Path) -> None:
        from slr_keypoints import demo

        demo.write_demo(folder)

    def watcher(self) -> PoseWatcher:
        from slr_keypoints.streaming import PoseWatcher

        return PoseWatcher(self.options)

    def _read_keypoints(self, source: object, limit: limits.SizeLimit) -> Keypoints:
        """Return all keypoints of `source`, a `Clip` or in-memory data, in slr's conventions."""
        if isinstance(source, Clip):
            source = loading.read(source.path, self.options, limit)
        elif isinstance(source, np.ndarray):
            source = parse_bare_array(source, self.options)
        if not isinstance(source, Keypoints):
            raise ClipError(
                f"a pose model takes a path, slr_keypoints.Keypoints or a numpy array of "
                f"keypoints or uint8 RGB frames, not a {type(source).__name__}."
            )
        fps = source.fps or self.options.fps
        limit.check_frame_count(len(source), fps)
        return conventions.normalize_conventions(source, self.options).replace(fps=fps)


def _track_frames(
    person: PersonPosition | None, video: Video, frame_indices: NDArray[np.intp], fps: float
) -> Arrays:
    signer = track_signer(video, frame_indices, person)
    size = _rotate_size(video.size, signer.turns)
    arrays = Keypoints(signer.points, MEDIAPIPE, size=size, fps=fps).to_arrays()
    if signer.selection is not None:
        arrays[SELECTION_KEY] = signer.selection
    if signer.turns:
        arrays[ROTATION_KEY] = np.full(len(frame_indices), signer.turns, np.float32)
    return arrays


def _track_chunk(
    person: PersonPosition | None, video: Video, frame_indices: NDArray[np.intp], fps: float
) -> Arrays:
    """Track `person` in `frame_indices` of `video`, in fractions of the unrotated `video.size`."""
    arrays = _track_frames(person, video, frame_indices, fps)
    points = _convert_fractions(arrays["points"], tuple(arrays["size"]), video.size)
    return arrays | {"points": points, "size": np.array(video.size, float)}


def _find_dominant_rotation(arrays: Arrays) -> int:
    """Return the most frequent quarter-turn count in `arrays[ROTATION_KEY]`, or 0 if absent."""
    turns = np.nan_to_num(arrays.get(ROTATION_KEY, np.zeros(1))).astype(int)
    return int(np.bincount(turns).argmax())


def _rotate_size(size: tuple[int, int], turns: int) -> tuple[int, int]:
    return size[::-1] if turns % 2 else size


def _convert_fractions(
    points: Points, source_size: tuple[float, ...], target_size: tuple[float, ...]
) -> Points:
    """Rescale `points` from fractions of `source_size` to `target_size`, about (0.5, 1)."""
    if source_size == target_size:
        return points
    origin = np.array([0.5, 1, 0], np.float32)
    scale = np.divide(source_size, target_size, dtype=np.float32)[[0, 1, 0]]
    converted: Points = origin + (points - origin) * scale
    return converted


def _slice_recording(recording: Keypoints, clip: Clip) -> Keypoints:
    frames_per_unit = 1 if clip.in_frames else recording.fps
    if frames_per_unit is None:
        raise ClipError(MISSING_FPS_MESSAGE)
    end = len(recording) / frames_per_unit if clip.end is None else clip.end
    frame_range = nearest_rows(clip.start or 0, end, frames_per_unit)
    if not len(points := recording.points[frame_range.start : frame_range.stop]):
        raise ClipError(
            "it has no frame in its range. If it is already cut, leave out start and end."
        )
    limits.CLIP_LIMIT.check_frame_count(len(points))
    selection = (
        None
        if recording.selection is None
        else recording.selection[frame_range.start : frame_range.stop]
    )
    return recording.replace(points=points.copy(), selection=selection)


def _build_clip_arrays(keypoints: Keypoints) -> Arrays:
    arrays = keypoints.to_arrays()
    if keypoints.selection is not None:
        arrays[SELECTION_KEY] = keypoints.selection
    if not keypoints.notes:
        return arrays
    note = f"Keypoints were read in another convention: {'; '.join(keypoints.notes)}."
    return arrays | {"note": np.array(note)}


def _compute_visible_fraction(arrays: Arrays, joint_indices: list[int]) -> float:
    """Return the fraction of frames in `arrays` where any of `joint_indices` is visible."""
    requested_names = {JOINTS[index] for index in joint_indices}
    points = arrays["points"][:, [name in requested_names for name in arrays["joints"].tolist()], 0]
    return float(np.isfinite(points).any(1).mean())
