"""Upright frames at a constant rate from any video file or image sequence.

PyAV and Pillow are imported on first use, so that a command on keypoint files starts faster.
"""

import json
import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from slr_core.errors import ClipError
from slr_core.media import image_sequences, seeking
from slr_core.media.animations import is_animation
from slr_core.media.clip import MAX_CLIP_SECONDS, Clip

if TYPE_CHECKING:
    from slr_core.media.decoding import FrameTap

Picture = NDArray[np.uint8]  # (height, width, RGB)
Interpolation = Literal["AREA", "BILINEAR"]

MAX_RECORDING_SECONDS = 12 * 3600
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".gif", ".mpg", ".mpeg", ".mts", ".wmv"}
    | {".flv", ".3gp", ".3g2", ".ogv", ".m2ts", ".m2t", ".ts", ".dv", ".mxf", ".vob", ".asf"}
)


def is_video(path: Path) -> bool:
    """Return whether `path` has a video suffix, or is an animation or an image sequence.

    Args:
        path: A file, or a directory of numbered images.
    """
    if os.path.isdir(path):
        return bool(image_sequences.list_numbered_images(path))
    return path.suffix.lower() in VIDEO_SUFFIXES or is_animation(path)


@dataclass(frozen=True)
class Video:
    """A video, or a time range of one. Its length comes from the packets, never the header."""

    path: Path
    codec: str
    stored_size: tuple[int, int]
    """Width and height as encoded."""
    pixel_aspect: float
    turns: int
    """The anticlockwise quarter turns that set a frame upright."""
    times: NDArray[np.float64]
    """The presentation time of each frame in the range, in seconds on a player's timeline."""
    first_frame: int
    """The index of the range's first frame in the whole video."""
    claimed_frames: int
    """The frame count in the header, which may be wrong."""
    mirrored: bool = False
    """Whether a frame is flipped horizontally for display, before it is rotated."""
    tilt: int = 0
    """The anticlockwise rotation, in degrees, that remains after the quarter turns."""
    clock_offset: float = 0
    """The stream time, in seconds, at which a player's timeline starts."""
    frame_files: tuple[Path, ...] = ()
    """The range's image files, if the video is an image sequence."""
    keyframes: seeking.Keyframes = field(default_factory=lambda: seeking.build_keyframe_table([]))
    """The seek index, for containers that have no exact one."""

    @classmethod
    def open(cls, clip: Clip, max_seconds: float = MAX_CLIP_SECONDS) -> Self:
        """Read the frame times of `clip` from its packets, decoding only the first frame.

        Args:
            clip: The file or directory, and the requested range of it.
            max_seconds: The maximum duration of the range.

        Raises:
            ClipError: It cannot be decoded, exceeds a limit, or has no frame in the range.
        """
        from slr_core.media.containers import scan_container

        if clip.frame_index:
            indexed_range = cls.from_arrays(clip.path, dict(clip.frame_index))
            return indexed_range.part(Clip.at(clip.path), max_seconds)
        if clip.path.is_dir():
            video = cls._from_image_sequence(clip.path)
        else:
            properties = scan_container(clip.path, math.inf if clip.is_range else max_seconds)
            video = cls(clip.path, first_frame=0, **properties)
        return video.part(clip, max_seconds)

    def part(self, clip: Clip, max_seconds: float = MAX_CLIP_SECONDS) -> Self:
        """Return the range that `clip` selects from this video, which must not be a range itself.

        Raises:
            ClipError: The range has no frame, or lasts longer than `max_seconds`.
        """
        if self.frame_files and clip.is_range and not clip.in_frames:
            raise ClipError(
                "a directory of images has no frame rate for a range in seconds. "
                "Give the range in the columns start_frame and end_frame."
            )
        return self.between(*_find_frame_range(clip, self.times, max_seconds))

    def between(self, first: int, last: int) -> Self:
        """Return the range with the frames `times[first:last]`."""
        start, stop = self.first_frame + int(first), self.first_frame + int(last)
        return replace(
            self,
            times=self.times[first:last],
            first_frame=start,
            frame_files=self.frame_files[first:last],
            keyframes=seeking.select_keyframes(self.keyframes, start, stop),
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Serialize every field except `path`, for the cache."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        arrays = {name: values.pop(name) for name in ("times", "keyframes")}
        values |= {"path": None, "frame_files": [file.name for file in self.frame_files]}
        return arrays | {"others": np.array(json.dumps(values).encode())}

    @classmethod
    def from_arrays(cls, path: Path, arrays: dict[str, NDArray[Any]]) -> Self:
        """Deserialize `arrays`, a result of `to_arrays`, for the video at `path`."""
        values = json.loads(arrays["others"].item())
        values |= {
            "path": path,
            "stored_size": tuple(values["stored_size"]),
            "frame_files": tuple(path / name for name in values["frame_files"]),
        }
        return cls(**values, times=arrays["times"], keyframes=arrays["keyframes"])

    @classmethod
    def _from_image_sequence(cls, directory: Path) -> Self:
        from slr_core.media.containers import check_frame_size

        files = image_sequences.sort_frame_files(directory)
        size = image_sequences.read_image(files[0]).size
        check_frame_size(*size)
        return cls(
            directory,
            "pictures",
            size,
            pixel_aspect=1,
            turns=0,
            times=np.arange(len(files), dtype=np.float64) / image_sequences.ASSUMED_FPS,
            first_frame=0,
            claimed_frames=len(files),
            frame_files=tuple(files),
        )

    @property
    def start(self) -> float:
        """The presentation time of the range's first frame, in seconds."""
        return float(self.times[0])

    @property
    def size(self) -> tuple[int, int]:
        """The display width and height."""
        width, height = self.stored_size
        width = max(1, round(width * self.pixel_aspect))
        return (height, width) if self.turns % 2 else (width, height)

    @cached_property
    def fps(self) -> float:
        """The typical frame rate, ignoring dropped frames."""
        intervals = np.diff(self.times)
        intervals = intervals[intervals > 0]
        if not len(intervals):
            return 25.0
        # Averaged, because some containers round each timestamp to a millisecond.
        return float(1 / intervals[intervals < 1.5 * np.median(intervals)].mean())

    def sample(self, max_fps: float) -> tuple[NDArray[np.intp], float]:
        """Resample to a constant rate of about `max_fps` or less.

        The rate is `fps` divided by an integer, so a constant-rate file gives a constant stride.

        Returns:
            The index of the frame that is displayed at each sample time, and the rate. Sample `k`
            is at `start + k / rate` seconds.
        """
        rate = self.fps / frame_step(self.fps, max_fps)
        half_interval = 0.5 / self.fps
        sample_times = np.arange(
            self.times[0] + half_interval, self.times[-1] + 1.5 * half_interval, 1 / rate
        )
        return np.searchsorted(self.times, sample_times) - 1, rate

    def decoded_size(self, longest_side: int) -> tuple[int, int]:
        """Return the unrotated output (width, height), downscaled to `longest_side` pixels."""
        scale = min(1, longest_side / max(self.size))
        width, height = (max(2, round(side * scale / 2) * 2) for side in self.size)
        return (height, width) if self.turns % 2 else (width, height)

    def pictures(
        self, frames: Iterable[int], longest_side: int, *, interpolation: Interpolation = "AREA"
    ) -> Iterator[Picture]:
        """Decode `frames` and yield them one at a time, upright.

        Args:
            frames: Indices into `times`, in ascending order.
            longest_side: The maximum width and height of an output image, in pixels.
            interpolation: The downscaling filter for a video file. "BILINEAR" is slightly faster.

        Raises:
            ClipError: Too many frames cannot be decoded.
        """
        from slr_core.media.decoding import RangeDecoder

        indices, size = list(frames), self.decoded_size(longest_side)
        if self.frame_files:
            images = self._read_image_files(indices, size)
        else:
            decoder = RangeDecoder(
                self.path, self.times, self.fps, self.first_frame, self.clock_offset, self.keyframes
            )
            images = decoder.decode_images(indices, size, interpolation, _get_tap(self))
        for image in images:
            yield _orient_image(self, image)

    def _read_image_files(self, indices: list[int], size: tuple[int, int]) -> Iterator[Picture]:
        from PIL import Image

        for file in (self.frame_files[index] for index in indices):
            image = image_sequences.read_image(file)
            if image.size != self.stored_size:
                raise ClipError(
                    f"{file.name} and {self.frame_files[0].name} differ in size, so they are not "
                    "frames of one video. slr reads moving signs, not separate photographs."
                )
            yield np.array(image.resize(size, Image.Resampling.BOX))


# The video that `tap_frames` is observing in this context, and its tap.
_active_tap: ContextVar[tuple[Video, FrameTap] | None] = ContextVar("active_tap", default=None)


@contextmanager
def tap_frames(
    video: Video,
    indices: Iterable[int],
    longest_side: int,
    callback: Callable[[int, Picture], None],
) -> Iterator[None]:
    """Pass the frames at `indices` to `callback` when `video` is decoded inside the block.

    Args:
        video: The range to observe.
        indices: The frames to receive. One may never arrive, as when nothing decodes `video`.
        longest_side: As for `Video.pictures`.
        callback: Receives, at most once, each index and the image that `video.pictures` gives.
    """
    from slr_core.media.decoding import FrameTap

    def forward_image(index: int, image: Picture) -> None:
        callback(index, _orient_image(video, image))

    tap = FrameTap(set(indices), video.decoded_size(longest_side), forward_image)
    with _active_tap.set((video, tap)):
        yield


def frame_step(fps: float, max_fps: float) -> int:
    """Return the frame stride that reduces `fps` to about `max_fps` or less."""
    return max(1, math.ceil(fps / max_fps - 0.05))


def write_video(path: Path, pictures: Iterable[Picture], fps: int = 25) -> None:
    """Encode `pictures`, which must have an even width and height, as H.264 at `path`."""
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "veryfast", "threads": "1"})
        for index, image in enumerate(pictures):
            if index == 0:
                stream.codec_context.height, stream.codec_context.width = image.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())


def _get_tap(video: Video) -> FrameTap | None:
    if not (active := _active_tap.get()):
        return None
    observed, tap = active
    is_same_range = observed.path == video.path and np.array_equal(observed.times, video.times)
    return tap if is_same_range else None


def _orient_image(video: Video, image: Picture) -> Picture:
    """Apply the display matrix of `video` to a decoded `image`."""
    from PIL import Image

    image = np.rot90(image[:, ::-1] if video.mirrored else image, video.turns)
    if video.tilt:
        image = np.array(Image.fromarray(image).rotate(video.tilt, Image.Resampling.BILINEAR))
    return np.ascontiguousarray(image)


def _find_frame_range(
    clip: Clip, times: NDArray[np.float64], max_seconds: float
) -> tuple[int, int]:
    """Return the start and stop indices in `times` of the range that `clip` selects.

    Raise `ClipError` if the range is empty or longer than `max_seconds`.
    """
    bounds = np.array([clip.start or -math.inf, math.inf if clip.end is None else clip.end])
    bounds = bounds - seeking.TIME_TOLERANCE
    indices = np.ceil(bounds).clip(0, len(times)) if clip.in_frames else times.searchsorted(bounds)
    start, stop = map(int, indices)
    if start >= stop:
        template = "frame {:.0f}" if clip.in_frames else "{:.1f} s"
        nearest_index = min(start, len(times) - 1)
        nearest = template.format(nearest_index if clip.in_frames else times[nearest_index])
        reason = "it ends" if start == len(times) else "its next frame is"
        raise ClipError(
            f"{reason} at {nearest} and it has no frame in the range from "
            f"{template.format(clip.start or 0)}. If it is already cut, leave out start and end."
        )
    if times[stop - 1] - times[start] > max_seconds:
        if max_seconds >= MAX_RECORDING_SECONDS:
            raise ClipError("it is longer than the limit of 12 hours. Cut it into parts.")
        raise ClipError(
            f"it is longer than the limit of {max_seconds:g} seconds. Cut it, or give its "
            "start and end in a manifest. `slr spot` finds the signs in up to 12 hours."
        )
    return start, stop
