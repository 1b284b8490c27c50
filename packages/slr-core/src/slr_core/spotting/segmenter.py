"""Temporal segmentation: from a stream of moments to segments that may each be one sign.

Rest divides the stream into active segments. Sliding windows with the durations of the model's
signs are scored by one network without test-time augmentation, and weighted interval scheduling
selects among them. This also separates signs that have no rest between them.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from slr_core.inference.array_ops import Array
from slr_core.inference.recognizer import Recognizer
from slr_core.plugins.watcher import Moment, Watcher
from slr_core.utils.results import partition_results

REST_SECONDS = 0.2  # of no signing end an active segment
DEFAULT_SIGN_SECONDS = 1.2  # for a model that stores no durations
MAX_TEMPO_RATIO = 1.8  # a sign may be this many times faster or slower than its stored duration
WINDOW_LENGTH_RATIO = 1.35  # between consecutive window lengths
STRIDES_PER_WINDOW = 4
OVERLAP_FRACTION = 0.04  # of a window, at each end, may overlap its neighbour
# Each window's score is reduced by this fraction of the median duration. Otherwise one sign would
# score higher as several shorter windows.
WINDOW_PENALTY = 0.45

type Segment = Sequence[Moment]


@dataclass(frozen=True)
class SignDurations:
    """The durations of a model's signs in seconds, and the range of window lengths."""

    by_label: Array
    median: float
    min_window: float
    max_window: float

    @classmethod
    def from_recognizer(cls, recognizer: Recognizer) -> Self:
        """Build from `recognizer.sign_seconds`. A label with no duration takes the median."""
        stored = recognizer.sign_seconds
        median = float(np.median([*stored.values()] or DEFAULT_SIGN_SECONDS))
        by_label = np.array([stored.get(label, median) for label in recognizer.labels], np.float32)
        short, long = np.quantile(by_label, [0.05, 0.95]).tolist()
        return cls(by_label, median, short / MAX_TEMPO_RATIO, long * MAX_TEMPO_RATIO)

    def list_windows(self, seconds: float) -> list[tuple[float, float]]:
        """Return the start and end of each sliding window over a segment that lasts `seconds`."""
        windows = [(0.0, seconds)] if seconds <= self.max_window else []
        length = self.min_window
        while length < min(seconds / WINDOW_LENGTH_RATIO**0.5, self.max_window):
            stride_count = math.ceil(STRIDES_PER_WINDOW * (seconds - length) / length)
            starts = np.linspace(0, seconds - length, stride_count + 1).tolist()
            windows += [(start, start + length) for start in starts]
            length *= WINDOW_LENGTH_RATIO
        return windows

    def score_windows(self, seconds: Array, label_indices: Array, probabilities: Array) -> Array:
        """Score windows by their length in `seconds`, their `probabilities` and a duration prior.

        Confidence is -log(1 - p), because p is near 1 both for the window that fits a sign and for
        one that extends into the next. A window covers at most its sign's duration, so two
        repetitions score higher as two windows than as one.

        Args:
            seconds: (windows,) lengths.
            label_indices: (windows,) top-1 labels.
            probabilities: (windows,) top-1 probabilities.
        """
        confidence = -np.log((1 - probabilities).clip(min=1e-4))
        durations = self.by_label[label_indices]
        tempo = np.log(seconds / durations) / math.log(MAX_TEMPO_RATIO**2)
        scores: Array = np.minimum(seconds, durations) * confidence * np.exp(-(tempo**2) / 2)
        return scores - WINDOW_PENALTY * self.median


class Segmenter:
    """Buffers the moments of the current active segment, and splits it into signs.

    Args:
        recognizer: Supplies the labels and their durations.
        watcher: Converts moments to clips.
        buffer_length_factor: During continuous signing, the buffer holds this many of the longest
            window before it emits segments. Higher repeats less work; lower has less latency.
    """

    def __init__(
        self, recognizer: Recognizer, watcher: Watcher, buffer_length_factor: float
    ) -> None:
        self.ensemble = recognizer.ensemble.keep_heaviest_member()
        self.first_label_indices = np.array([indices[0] for indices in self.ensemble.sign_labels])
        self.watcher, self.durations = watcher, SignDurations.from_recognizer(recognizer)
        self.max_buffer_seconds = buffer_length_factor * self.durations.max_window
        self.buffer: list[Moment] = []
        self.last_signing_time: float | None = None

    def add_moment(self, moment: Moment) -> list[Segment]:
        """Buffer `moment`, and return the segments that it completes."""
        if moment.signing:
            self.last_signing_time = moment.seconds
        elif self.last_signing_time is None:
            self.buffer = [moment]  # the next sign may start in this frame
            return []
        self.buffer.append(moment)
        if moment.seconds - self.last_signing_time >= REST_SECONDS:
            return self.flush_buffer()
        if moment.seconds - self.buffer[0].seconds < self.max_buffer_seconds:
            return []
        # Segments that end after the cutoff may be incomplete, so they stay in the buffer.
        cutoff = moment.seconds - self.durations.median
        segments = self._split_segment(self.buffer)
        complete = [segment for segment in segments if segment[-1].seconds <= cutoff]
        ends = (segment[-1].seconds for segment in complete)
        buffer_start = max([cutoff - self.durations.max_window, *ends])
        self.buffer = [buffered for buffered in self.buffer if buffered.seconds >= buffer_start]
        return complete

    def flush_buffer(self) -> list[Segment]:
        """End the current active segment, and return the segments in it."""
        end = -math.inf if self.last_signing_time is None else self.last_signing_time
        active = [moment for moment in self.buffer if moment.seconds <= end]
        self.buffer, self.last_signing_time = [], None
        seconds = active[-1].seconds - active[0].seconds if active else 0
        if seconds < self.durations.min_window / MAX_TEMPO_RATIO:
            return []
        # A movement with no selected window is returned whole, so that it is reported as unsure.
        fallback: list[Segment] = [active] if seconds <= self.durations.max_window else []
        return self._split_segment(active) or fallback

    def _split_segment(self, active: Segment) -> list[Segment]:
        times = np.array([moment.seconds for moment in active]) - active[0].seconds
        windows = np.reshape(self.durations.list_windows(times[-1]), (-1, 2))
        spans = np.interp(windows, times, np.arange(len(times))).round().astype(int)
        spans = np.unique(spans[spans[:, 0] < spans[:, 1]], axis=0)
        if len(spans) < 2:
            return []
        by_sign = np.nan_to_num(self.ensemble.sum_synonyms(self._classify_windows(active, spans)))
        scores = self.durations.score_windows(
            np.diff(times[spans])[:, 0], self.first_label_indices[by_sign.argmax(1)], by_sign.max(1)
        )
        selected = select_intervals(times[spans].tolist(), scores.tolist())
        return [active[first : last + 1] for first, last in spans[selected]]

    def _classify_windows(self, active: Segment, spans: Array) -> Array:
        """Return (windows, labels) probabilities for `spans` of `active`, or 0 if unusable."""
        (member,) = self.ensemble.members
        preprocessor, reader = member.preprocessor, member.preprocessor.reader
        probabilities = np.zeros((len(spans), len(self.ensemble.labels)), np.float32)
        indices = list(range(len(spans)))
        samples = preprocessor.extract_windows(reader.adopt(self.watcher.clip(active)), spans)
        if samples is None:
            clips = (self.watcher.clip(active[first : last + 1]) for first, last in spans)
            results = (preprocessor.try_preprocess(clip, reader.adopt(clip)) for clip in clips)
            if not (usable := dict(partition_results(indices, results)[0])):
                return probabilities
            indices, samples = list(usable), np.stack(list(usable.values()))
        probabilities[indices] = np.concatenate(
            [
                self.ensemble.classify_batches([batch], use_tta=False)
                for batch in preprocessor.split_batches(samples)
            ]
        )
        return probabilities


def select_intervals(intervals: Sequence[Sequence[float]], scores: Sequence[float]) -> list[int]:
    """Solve weighted interval scheduling, with `OVERLAP_FRACTION` of overlap allowed.

    Returns:
        The indices, in time order, of the `intervals` whose `scores` have the highest sum.
    """
    trimmed = sorted(
        (end - OVERLAP_FRACTION * (end - start), start + OVERLAP_FRACTION * (end - start), index)
        for index, (start, end) in enumerate(intervals)
    )
    ends = [end for end, _, _ in trimmed]
    best: list[tuple[float, list[int]]] = [(0, [])]  # best[n] uses the first n intervals to end
    for _, start, index in trimmed:
        total, selected = best[bisect_right(ends, start)]
        total += scores[index]
        best.append((total, [*selected, index]) if total > best[-1][0] else best[-1])
    return best[-1][1]
