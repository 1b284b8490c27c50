"""Query-by-example search for a sign in long recordings, with no training."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from slr_core.clips.loader import attach_clip_name
from slr_core.datasets.extracted_files import read_source_identity
from slr_core.errors import ClipError, OptionError, option
from slr_core.inference.array_ops import Array, normalize
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.clip import Clip, attach_digests
from slr_core.plugins.capabilities import get_frame_wise
from slr_core.plugins.registry import default_base
from slr_core.progress import LOGGING_PROGRESS, Progress, by_reason
from slr_core.spotting.search_index import WINDOW_SECONDS, Indexer
from slr_core.spotting.streams import list_recordings
from slr_core.utils.atomic_write import PathLike
from slr_core.utils.results import unwrap_result

RANGE_PATTERN = re.compile(r"(.+)@((?:\d+:){0,2}\d*\.?\d+)-((?:\d+:){0,2}\d*\.?\d+)", re.DOTALL)
MAX_DURATION_RATIO = 6  # a match may be this many times longer or shorter than the example
MAX_EXAMPLE_SECONDS = 15  # under `MAX_DURATION_RATIO` times the longest window
MIN_GAP_SECONDS = 0.3  # between the centres of two matches
SCORING_BATCH_SIZE = 2**14


@dataclass(frozen=True)
class Match:
    """A time range that `find` matched to the query. Times are playback positions in seconds."""

    recording: str
    start: float
    end: float
    score: float
    """The cosine similarity of the embeddings. It ranks matches, and is not a probability."""


def find(
    examples: PathLike | Clip | Sequence[PathLike | Clip],
    corpus: PathLike | Sequence[PathLike],
    model: Model | None = None,
    *,
    top: int = 10,
    on_error: Callable[[ClipError], object] | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> list[Match]:
    """Find the time ranges in `corpus` that are most similar to `examples`.

    The first search of a recording tracks and indexes it, and later ones use the cache.

    Args:
        examples: One or more of the same sign: a clip's path, a time range written as
            "talk.mp4@61.5-1:03", or a `Clip`. An example's own range is excluded.
        corpus: Videos, keypoint files, or directories of them.
        model: The pose model that compares them. By default, the one that `teach` uses.
        top: The maximum number of matches.
        on_error: Called with the error of each recording that cannot be searched. By default the
            errors are reported to `progress`.
        progress: Receives progress, and notes on corrupt or unreadable recordings.

    Returns:
        Non-overlapping matches, in descending order of score.

    Raises:
        ClipError: An example cannot be read, shows no sign or is too long, or no recording
            can be read.
        DataError: A directory holds no recording.
        ModelError: The model cannot search a recording.
        OptionError: There is no example, `top` is under 1, or a range ends before it starts.
    """
    queries = [examples] if isinstance(examples, str | os.PathLike | Clip) else examples
    if top < 1 or not queries:
        raise OptionError(f"Give an example, and a {option('top')} of 1 or more.")
    indexer = Indexer(Recognizer.of(model or default_base()))
    clips = [attach_digests(_parse_example(example)) for example in queries]
    vectors, lengths = zip(*(_embed_example(indexer, clip) for clip in clips), strict=True)
    for clip, length in zip(clips, lengths, strict=True):
        if length >= MAX_EXAMPLE_SECONDS:
            raise ClipError(
                f"the example lasts {length:.0f} seconds, which is too long for one sign. Cut it, "
                "or give a range of it, as in talk.mp4@61.5-63.",
                str(clip.path),
            )
    query = normalize(np.sum(vectors, 0))
    seconds = max(WINDOW_SECONDS[0], sum(lengths) / len(lengths))

    corpus_paths = [corpus] if isinstance(corpus, str | os.PathLike) else corpus
    paths, matches, failures = list_recordings(corpus_paths, indexer.recognizer), [], []
    for path in paths:
        recording = attach_digests(Clip.at(path))
        try:
            times, embeddings = indexer.get_index(recording, progress)
        except ClipError as error:
            failures.append(attach_clip_name(error, recording))
            continue
        if len(times):
            blocks = np.split(
                embeddings, range(SCORING_BATCH_SIZE, len(embeddings), SCORING_BATCH_SIZE)
            )
            scores = np.concatenate([rows.astype(np.float32) @ query for rows in blocks])
            starts, ends = times.T
            ratios = (ends - starts) / seconds
            is_candidate = (ratios < MAX_DURATION_RATIO) & (ratios > 1 / MAX_DURATION_RATIO)
            for clip in clips:
                if _is_same_source(clip, recording):
                    is_candidate &= (ends <= (clip.start or 0)) | (starts >= (clip.end or np.inf))
            matches += _select_peaks(str(path), times[is_candidate], scores[is_candidate], top)
    if failures and len(failures) == len(paths):
        raise failures[0]
    if on_error:
        for failure in failures:
            on_error(failure)
    else:
        for line in by_reason((error.clip, error.reason) for error in failures):
            progress.note(f"Not searched: {line}")
    return sorted(matches, key=lambda match: -match.score)[:top]


def _parse_example(example: PathLike | Clip) -> Clip:
    if isinstance(example, Clip):
        return example
    if Path(example).exists() or not (match := RANGE_PATTERN.fullmatch(os.fspath(example))):
        return Clip.at(example)
    start, end = (_parse_timestamp(text) for text in match.groups()[1:])
    if end <= start:
        raise OptionError(f"{example} ends before it starts. Write it like talk.mp4@61.5-63.")
    return replace(Clip.at(match[1]), start=start, end=end)


def _is_same_source(example: Clip, recording: Clip) -> bool:
    """Return whether `example` and `recording` share a path stem, digest or source identity."""
    first, second = (
        {
            clip.path.resolve().with_suffix(""),
            clip.file_digest,
            *read_source_identity(clip.path).keys,
        }
        for clip in (example, recording)
    )
    return not first.isdisjoint(second)


def _parse_timestamp(text: str) -> float:
    return sum(float(part) * 60.0**index for index, part in enumerate(reversed(text.split(":"))))


def _embed_example(indexer: Indexer, clip: Clip) -> tuple[Array, float]:
    """Return the embedding of `clip` by `indexer`, and its duration in seconds.

    The duration excludes the rest pose before and after the sign, unless `clip` is a time range.
    """
    preprocessor = indexer.recognizer.preprocessor
    arrays = indexer.recognizer.loader.read(preprocessor.reader, clip)
    sample = unwrap_result(preprocessor.try_preprocess(clip, arrays))
    if (frame_wise := get_frame_wise(preprocessor.reader)) and clip.is_range:
        frame_count = len(arrays[frame_wise.rows])
        span = np.array([[0, frame_count - 1]])
        return indexer.embed_windows(arrays, span)[0], frame_count / float(arrays["fps"])
    seconds = preprocessor.measure_sign_seconds(arrays) or WINDOW_SECONDS[-2]
    return indexer.embed_samples(sample[None])[0], seconds


def _select_peaks(recording: str, times: Array, scores: Array, top: int) -> list[Match]:
    """Return the `top` windows of `times` by `scores`, after non-maximum suppression."""
    centres, lengths = times.mean(1), times[:, 1] - times[:, 0]
    peaks: list[Match] = []
    while len(peaks) < top and np.isfinite(scores).any():
        best = int(scores.argmax())
        start, end = times[best].tolist()
        peaks.append(Match(recording, start, end, float(scores[best])))
        min_distance = ((lengths + lengths[best]) / 2).clip(min=MIN_GAP_SECONDS)
        scores = np.where(abs(centres - centres[best]) < min_distance, -np.inf, scores)
    return peaks
