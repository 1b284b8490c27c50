"""Reading keyframes from a video file or from frames in memory."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slr_core import Clip, ClipError, Reader
from slr_core.plugin_tools import (
    Arrays,
    PersonPosition,
    Video,
    describe_ambiguity,
    describe_selection,
    frame_step,
    is_video,
    length_caution,
)
from slr_video import arms
from slr_video.io import keyframes
from slr_video.io.decoding import decode_video_frames
from slr_video.io.keyframes import Indices
from slr_video.options import VideoOptions
from slr_video.readers import demo, drawing, framing

READER_VERSION = 7
MAX_FPS = 25
MAX_FRAMES = 300  # in memory at once; a longer clip is sampled at a lower rate
PREVIEW_SIZE = 128
PERSON_SEARCH_FRAME_COUNT = 16  # frames in which `input.person` is located
TRACKING_MAX_SIDE = 640  # pixels; the longest side of frames that are tracked

FrameArray = NDArray[np.uint8]


@dataclass(frozen=True)
class Frames:
    """A clip in memory.

    Args:
        pictures: uint8 RGB of (frames, height, width, 3), upright.
        fps: Frames per second.
    """

    pictures: FrameArray
    fps: float = 25


@dataclass(frozen=True)
class KeyframeSelection:
    """A clip's downscaled frames, and the indices of its keyframes."""

    pictures: FrameArray
    fps: float
    chosen: Indices
    square: framing.Square
    """The region to crop from each frame, including the margin."""
    decode_frames: Callable[[Indices, int], FrameArray]
    """Decodes the frames at the given indices, scaled to a maximum side."""
    full_side: int
    """The longest side of the source video."""

    def rotate(self, turns: int) -> Self:
        """Return the same frames after `turns` quarter turns anticlockwise."""
        x, y, side = self.square
        height, width = self.pictures.shape[1:3]
        for _ in range(turns):
            x, y, width, height = y, width - x, height, width
        return replace(
            self,
            pictures=np.rot90(self.pictures, turns, (1, 2)),
            square=(x, y, side),
            decode_frames=lambda indices, side: np.rot90(
                self.decode_frames(indices, side), turns, (1, 2)
            ),
        )


class VideoReader(Reader[VideoOptions]):
    """The base video reader. It returns `chosen`, `curve`, `fps` and `build_arrays`' result."""

    @abstractmethod
    def build_arrays(self, selection: KeyframeSelection) -> Arrays:
        """Return the arrays that hold the keyframes of `selection`."""

    @abstractmethod
    def animate(self, clip: Clip, arrays: Arrays) -> list[Image.Image]:
        """Return one preview image for each keyframe in `arrays`."""

    def accepts(self, path: Path) -> bool:
        return is_video(path)

    def read(self, clip: Clip) -> Arrays:
        if not self.accepts(clip.path):
            raise ClipError(
                "a video model needs a video file, such as .mp4, or a directory of numbered images."
            )
        video = Video.open(clip)
        frames, fps = video.sample(_get_sampling_fps(float(np.ptp(video.times))))
        return self._read_keyframes(
            lambda indices, side: decode_video_frames(video, frames[indices], side),
            len(frames),
            video.size,
            fps,
        )

    def adopt(self, clip: object) -> Arrays:
        frames = Frames(clip) if isinstance(clip, np.ndarray) else clip
        if not (isinstance(frames, Frames) and _is_rgb_video(frames)):
            raise ClipError(
                "a video model takes a path, or uint8 frames of (frames, height, width, 3) "
                "as an array or as slr_video.Frames with a positive fps."
            )
        count, height, width, _ = frames.pictures.shape
        step = frame_step(frames.fps, _get_sampling_fps(count / frames.fps))
        pictures = frames.pictures[::step]
        decode_frames = partial(_resize_frames, pictures)
        return self._read_keyframes(
            decode_frames, len(pictures), (width, height), frames.fps / step
        )

    def caution(self, arrays: Arrays) -> str | None:
        seconds = len(arrays["curve"]) / float(arrays["fps"])
        return describe_ambiguity(arrays.get("selection")) or length_caution(seconds)

    def note(self, arrays: Arrays) -> str | None:
        return describe_selection(arrays.get("selection"), is_turned="turns" in arrays)

    def poster(self, clip: Clip, arrays: Arrays) -> Image.Image:
        return drawing.draw_difference_curve(
            arrays["curve"], arrays["chosen"], self.animate(clip, arrays)
        )

    def write_demo(self, directory: Path) -> None:
        demo.write_demo(directory)

    def _make_cache_key(self, kind: str, *extra_parts: object) -> str:
        key_parts = (
            kind,
            READER_VERSION,
            self.options.keyframes,
            self.options.sampling,
            *extra_parts,
        )
        if self.options.person:
            key_parts += self.options.person, arms.get_tracker_revision()
        return " ".join(map(str, key_parts))

    def _read_keyframes(
        self,
        decode_frames: Callable[[Indices, int], FrameArray],
        count: int,
        size: tuple[int, int],
        fps: float,
    ) -> Arrays:
        options = self.options
        person_arrays: Arrays = {}
        if options.person and options.hands != "tracked":  # `CropReader` selects for itself
            decode_frames, size, person_arrays = _crop_to_person(
                decode_frames, count, size, fps, options.person
            )
        pictures = decode_frames(np.arange(count), self._get_decode_size(*size))
        grayscale = keyframes.normalize_grayscale(pictures)
        curve = keyframes.compute_difference_curve(grayscale, fps)
        if options.sampling == "even":
            chosen = keyframes.sample_uniform_indices(count, options.keyframes)
        else:
            chosen = keyframes.select_keyframes(curve, options.keyframes)
        height, width = pictures.shape[1:3]
        x, y, side = (
            framing.find_motion_square(grayscale[chosen], width, height)
            if options.crop
            else framing.get_full_square(width, height)
        )
        selection = KeyframeSelection(
            pictures, fps, chosen, (x, y, side * options.margin), decode_frames, max(size)
        )
        return (
            self.build_arrays(selection)
            | person_arrays
            | {"chosen": chosen, "curve": curve, "fps": np.array(fps)}
        )

    def _get_decode_size(self, width: int, height: int) -> int:
        """Return the longest side, in pixels, at which to decode `width` x `height` frames."""
        if self.options.uses_hand_crops:  # so that auxiliary targets use the same keyframes
            return TRACKING_MAX_SIDE
        if not self.options.crop:
            return self.options.stored_size
        return round(2 * self.options.size * min(2, max(width, height) / min(width, height)))


class KeyframeReader(VideoReader):
    """A reader that returns `keyframes`: (keyframes, side, side, RGB + change)."""

    @property
    def cache_key(self) -> str:
        options = self.options
        kind = "video for hands" if options.uses_hand_crops else "video"
        return self._make_cache_key(kind, options.frame_size, options.margin, options.crop)

    def build_arrays(self, selection: KeyframeSelection) -> Arrays:
        def crop_keyframe(index: int) -> FrameArray:
            layers = (
                selection.pictures[index],
                keyframes.compute_change_map(selection.pictures, index, selection.fps),
            )
            return framing.crop_square(
                np.dstack(layers), selection.square, self.options.stored_size
            )

        distinct = {index: crop_keyframe(index) for index in set(selection.chosen)}
        return {"keyframes": np.stack([distinct[index] for index in selection.chosen])}

    def animate(self, clip: Clip, arrays: Arrays) -> list[Image.Image]:
        return [
            Image.fromarray(keyframe[..., :3]).resize((PREVIEW_SIZE,) * 2)
            for keyframe in arrays["keyframes"]
        ]


def _crop_to_person(
    decode_frames: Callable[[Indices, int], FrameArray],
    count: int,
    size: tuple[int, int],
    fps: float,
    position: PersonPosition,
) -> tuple[Callable[[Indices, int], FrameArray], tuple[int, int], Arrays]:
    """Wrap `decode_frames` to crop and rotate each frame to the person at `position`.

    Returns:
        The decoder, the cropped (width, height), and the result of `TrackedSigner.to_arrays`.
    """
    search_indices = keyframes.sample_uniform_indices(count, PERSON_SEARCH_FRAME_COUNT)
    pictures = decode_frames(search_indices, TRACKING_MAX_SIDE)
    signer = arms.track_signer(pictures, search_indices / fps, position, hands=False)
    bounds = np.array([[0.0, 0], [1, 1]])
    if signer.selection is not None:
        bounds = arms.get_bounds(signer.points, np.rot90(pictures[0], signer.turns))

    def read_cropped(indices: Indices, longest_side: int) -> FrameArray:
        upright = np.rot90(
            decode_frames(indices, max(longest_side, TRACKING_MAX_SIDE)), signer.turns, (1, 2)
        )
        (left, top), (right, bottom) = np.round(bounds * upright.shape[2:0:-1]).astype(int)
        return _resize_frames(
            upright[:, top:bottom, left:right], np.arange(len(indices)), longest_side
        )

    if not signer.to_arrays():
        return decode_frames, size, {}
    width, height = np.ceil((bounds[1] - bounds[0]) * (size[::-1] if signer.turns % 2 else size))
    return read_cropped, (int(width), int(height)), signer.to_arrays()


def _get_sampling_fps(seconds: float) -> float:
    return min(MAX_FPS, MAX_FRAMES / max(seconds, 1))


def _resize_frames(pictures: FrameArray, indices: Indices, longest_side: int) -> FrameArray:
    def resize_frame(index: int) -> FrameArray:
        image = Image.fromarray(pictures[index])
        image.thumbnail((longest_side, longest_side), Image.Resampling.BOX)
        return np.asarray(image)

    return np.stack([resize_frame(index) for index in indices])


def _is_rgb_video(frames: Frames) -> bool:
    pictures = frames.pictures
    has_shape = isinstance(pictures, np.ndarray) and pictures.ndim == 4 and pictures.shape[3] == 3
    return (
        has_shape and pictures.size > 0 and pictures.dtype == np.uint8 and 0 < frames.fps < math.inf
    )
