"""Optional protocols of a modality. Defining a protocol's method is enough to implement it.

A method that may return None lets an implementation disable the capability for some options.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from slr_core.errors import PluginError
from slr_core.media.clip import Clip
from slr_core.plugins.frame_wise import Arrays, FrameWise
from slr_core.plugins.transforms import ExportForm
from slr_core.plugins.watcher import Moment, Watcher

if TYPE_CHECKING:
    from PIL.Image import Image


@runtime_checkable
class AnimationReader(Protocol):
    """A reader that can render its arrays as images, for `show`, the web page and reports."""

    def animate(self, clip: Clip, arrays: Arrays) -> list[Image]:
        """Render the `arrays` of `clip` as a sequence of images, in time order."""


@runtime_checkable
class AnonymousDrawingReader(Protocol):
    """A reader that can render a clip without source pixels, for shareable reports."""

    def draw_anonymous(self, arrays: Arrays) -> Image | None:
        """Draw `arrays` as one image that contains no pixel of the source video."""


@runtime_checkable
class DemoReader(Protocol):
    """A reader that can generate data, for training without a data set and `check_architecture`."""

    def write_demo(self, directory: Path, /) -> None:
        """Write a small data set into `directory`, with one subdirectory per sign."""


@runtime_checkable
class FrameWiseReader(Protocol):
    """A reader whose arrays have one row per frame.

    A long video is then read once, in chunks, and its ranges are sliced from those instead of
    being passed to `Reader.read`.
    """

    def frame_wise(self) -> FrameWise | None:
        """Return the `FrameWise` reader for video chunks, or None to disable chunked reading."""


@runtime_checkable
class RecordingReader(Protocol):
    """A `FrameWiseReader` that also reads recordings for which `Reader.is_slow` is false."""

    def read_recording(self, source: object) -> Arrays:
        """Read all frames of the recording `source`, of any duration.

        Args:
            source: A `Clip`, whose range is ignored, or a recording in memory.

        Returns:
            Arrays that start at 0 seconds, with the frame rate in the array `fps`.

        Raises:
            ClipError: `source` cannot be read, or its frame rate is unknown.
        """


@runtime_checkable
class StreamingReader(Protocol):
    """A reader that can track a signer through a stream, for `spot` and the live page."""

    def watcher(self) -> Watcher | None:
        """Create a `Watcher` for one video stream, or return None if streaming is disabled."""


@runtime_checkable
class ChunkWatcher(Protocol):
    """A watcher that accepts the chunks of a recording, for `spot` and `find`."""

    def follow(self, seconds: float, arrays: Arrays) -> Iterator[Moment]:
        """Process `arrays`, the next chunk of a recording, which starts at `seconds`.

        Args:
            seconds: The timestamp of the first frame.
            arrays: The reader's result for the frames.

        Yields:
            The results for the frames, in time order.
        """


@runtime_checkable
class ExportableTransforms(Protocol):
    """Transforms that can be part of an exported model."""

    def export_form(self) -> ExportForm | None:
        """Return the exported model's inputs and their preprocessing."""


def require_animation(reader: object) -> AnimationReader:
    """Return `reader` if it implements `AnimationReader`, or else raise `PluginError`."""
    if not isinstance(reader, AnimationReader):
        raise make_unsupported_error(reader, "draw clips", "animate")
    return reader


def require_demo(reader: object) -> DemoReader:
    """Return `reader` if it implements `DemoReader`, or else raise `PluginError`."""
    if not isinstance(reader, DemoReader):
        raise make_unsupported_error(reader, "generate a demo data set", "write_demo")
    return reader


def require_recordings(reader: object) -> RecordingReader:
    """Return `reader` if it implements `RecordingReader`, or else raise `PluginError`."""
    if not isinstance(reader, RecordingReader):
        raise make_unsupported_error(reader, "read this kind of recording", "read_recording")
    return reader


def require_chunks(watcher: object) -> ChunkWatcher:
    """Return `watcher` if it implements `ChunkWatcher`, or else raise `PluginError`."""
    if not isinstance(watcher, ChunkWatcher):
        raise make_unsupported_error(watcher, "process a recording", "follow")
    return watcher


def get_frame_wise(reader: object) -> FrameWise | None:
    """Return the frame-wise reader of `reader`, or None if it has none."""
    return reader.frame_wise() if isinstance(reader, FrameWiseReader) else None


def create_watcher(reader: object) -> Watcher | None:
    """Create a watcher, or return None if `reader` does not support streams."""
    return reader.watcher() if isinstance(reader, StreamingReader) else None


def draw_anonymous_image(reader: object, arrays: Arrays) -> Image | None:
    """Draw `arrays` without source pixels, or return None if `reader` cannot."""
    return reader.draw_anonymous(arrays) if isinstance(reader, AnonymousDrawingReader) else None


def get_export_form(transforms: object) -> ExportForm | None:
    """Return the export form of `transforms`, or None if they cannot be exported."""
    return transforms.export_form() if isinstance(transforms, ExportableTransforms) else None


def make_unsupported_error(component: object, operation: str, method_name: str) -> PluginError:
    """Create the error for an `operation` whose `method_name` is not defined by `component`."""
    return PluginError(
        f"This modality cannot {operation}: {type(component).__name__} does not define "
        f"`{method_name}`. Use another plugin, or add that method to this one."
    )
