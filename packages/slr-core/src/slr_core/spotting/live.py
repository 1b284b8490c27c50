"""Sign spotting in a live stream of camera frames or keypoints."""

from typing import Protocol, Self, runtime_checkable

import numpy as np

from slr_core.errors import ClipError, parsing
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.plugins.specs import DEFAULT_MODEL
from slr_core.plugins.watcher import Moment
from slr_core.spotting.spots import Spot
from slr_core.spotting.spotter import Spotter
from slr_core.utils.worker_pool import RemoteObject

BUFFER_LENGTH_FACTOR = 2  # see `Segmenter`; it is low to keep the latency low
FRAME_FORMAT_MESSAGE = "Give each frame as uint8 RGB of (height, width, 3)."


@runtime_checkable
class DataWatcher(Protocol):
    """A `Watcher` that also accepts frames that the caller has already tracked."""

    def see_data(self, seconds: float, data: object) -> Moment:
        """Convert the tracked `data` at time `seconds` to a `Moment`, or raise `ClipError`."""


class Live:
    """Spots signs in a stream of frames or keypoints. Use it as a context manager, or `close` it.

    Args:
        model: A pose model: a recogniser, a model directory or a ready-made model's name.

    Raises:
        ModelError: The model's modality does not support streaming.
    """

    def __init__(self, model: Model = DEFAULT_MODEL) -> None:
        self.use(model)
        self.max_fps = self._spotter.watcher.max_fps
        self._worker: RemoteObject | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def use(self, model: Model) -> None:
        """Classify all further signs with `model`, which must have the same modality.

        Raises:
            ModelError: The model's modality does not support streaming.
        """
        self._spotter = Spotter(Recognizer.of(model), BUFFER_LENGTH_FACTOR)

    def see(self, seconds: float, picture: object) -> tuple[Moment, list[Spot]]:
        """Process `picture`, the stream's next frame, whose timestamp is `seconds`.

        Args:
            seconds: The frame's time, on any clock that starts at zero or later.
            picture: uint8 RGB of (height, width, 3), upright and not mirrored. Or the frame's
                keypoints from your own tracker: a one-frame `Keypoints`, or (joints, 2 or 3).

        Returns:
            The frame's state, and the signs that it completes, including unsure ones.

        Raises:
            ClipError: `picture` has another shape or type.
        """
        with parsing():
            moment = self._observe_frame(seconds, picture)
        return moment, self._spotter.add_moment(moment)

    def finish(self) -> list[Spot]:
        """Return the signs that are still in progress when the stream ends."""
        return list(self._spotter.spot_moments(()))

    def close(self) -> None:
        """Stop the worker process, which the first camera frame starts."""
        if self._worker:
            self._worker.close()

    def _observe_frame(self, seconds: float, frame: object) -> Moment:
        if isinstance(frame, np.ndarray) and (frame.dtype == np.uint8 or frame.shape[2:] == (3,)):
            if not (frame.dtype == np.uint8 and frame.shape[2:] == (3,) and frame.size):
                raise ClipError(FRAME_FORMAT_MESSAGE)
            self._worker = self._worker or RemoteObject(self._spotter.watcher)
            moment: Moment = self._worker.call_method("see", seconds, np.ascontiguousarray(frame))
            return moment
        if not isinstance(watcher := self._spotter.watcher, DataWatcher):
            raise ClipError(FRAME_FORMAT_MESSAGE)
        return watcher.see_data(seconds, frame)
