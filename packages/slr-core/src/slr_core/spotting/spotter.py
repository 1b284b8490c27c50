"""Segmenting a stream of moments, and classifying each segment."""

from collections.abc import Iterable, Iterator, Sequence

from slr_core.errors import ModelError
from slr_core.inference.recognizer import Recognizer
from slr_core.plugins.capabilities import create_watcher
from slr_core.plugins.watcher import Moment
from slr_core.spotting.segmenter import Segment, Segmenter
from slr_core.spotting.spots import Spot
from slr_core.utils.results import partition_results

SEGMENT_BATCH_SIZE = 64


class Spotter:
    """Classifies each segment from a `Segmenter`, as `predict` would classify it as a clip.

    Args:
        recognizer: Supplies the labels, and the threshold under which a spot is unsure.
        buffer_length_factor: See `Segmenter`.

    Raises:
        ModelError: The model's modality does not support streaming.
    """

    def __init__(self, recognizer: Recognizer, buffer_length_factor: float) -> None:
        modalities = sorted({member.preprocessor.modality.name for member in recognizer.members})
        if (
            len(modalities) > 1
            or (watcher := create_watcher(recognizer.preprocessor.reader)) is None
        ):
            raise ModelError(
                f"A model of {' and '.join(modalities)} cannot follow a signer through time. "
                "Use a pose model."
            )
        self.recognizer, self.watcher = recognizer, watcher
        self.segmenter = Segmenter(recognizer, watcher, buffer_length_factor)
        self.last_end = 0.0

    def add_moment(self, moment: Moment) -> list[Spot]:
        """Return the spots that `moment` completes, including unsure ones."""
        segments = self.segmenter.add_moment(moment)
        return self._classify_segments(segments) if segments else []

    def spot_moments(self, moments: Iterable[Moment]) -> Iterator[Spot]:
        """Yield the spots in the remaining `moments` of a stream, classified in batches."""
        segments: list[Segment] = []
        for moment in moments:
            segments += self.segmenter.add_moment(moment)
            if len(segments) >= SEGMENT_BATCH_SIZE:
                yield from self._classify_segments(segments)
                segments = []
        yield from self._classify_segments(segments + self.segmenter.flush_buffer())

    def _classify_segments(self, segments: Sequence[Segment]) -> list[Spot]:
        clips = list(map(self.watcher.clip, segments))
        predictions, _ = partition_results(range(len(clips)), self.recognizer.predict_each(clips))
        spots = []
        for index, prediction in predictions:
            # Segments may overlap slightly, but annotations on one tier may not.
            start, end = max(segments[index][0].seconds, self.last_end), segments[index][-1].seconds
            label, probability = prediction.label, prediction.probability
            spot = Spot(start, end, label, probability, prediction.unsure, tuple(prediction.signs))
            spots.append(spot.with_keypoints(clips[index]))
            self.last_end = end
        return spots
