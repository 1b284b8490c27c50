"""Batched inference over many clips, which reads and preprocesses each clip once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from slr_core.clips.loader import ClipLoader
from slr_core.errors import ClipError, DataError
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Preprocessor
from slr_core.media.clip import Clip
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.reader import Reader
from slr_core.progress import Progress
from slr_core.utils.results import drop_errors, partition_results, unwrap_result

type BatchFunction[T] = Callable[[list[Array]], Iterable[T]]
"""Takes a preprocessed batch for each preprocessor, and returns one value for each clip."""


@dataclass(frozen=True)
class ClipResult[T]:
    """A value that was computed for one usable clip."""

    value: T
    warning: str | None
    note: str | None
    arrays: Arrays
    """The clip as the first preprocessor's reader returned it."""


def run_batched_inference[T](
    preprocessors: Sequence[Preprocessor],
    clips: Sequence[object],
    loader: ClipLoader,
    function: BatchFunction[T],
) -> Iterator[ClipResult[T] | ClipError]:
    """Read and preprocess `clips`, and apply `function` to them a batch at a time.

    Args:
        preprocessors: One for each member. Those with equal options run only once.
        clips: `Clip`s, or clips in memory.
        loader: Reads the clips.
        function: Receives only the usable clips.

    Yields:
        For each clip in order, its result or the first error that it caused.
    """
    by_options = {preprocessor.options: preprocessor for preprocessor in preprocessors}
    batch_size = min(preprocessor.batch_size for preprocessor in preprocessors)
    results = _preprocess_clips(list(by_options.values()), clips, loader)
    for batch in batched(results, batch_size, strict=False):
        values: Iterator[T] = iter(())
        if samples := [result.value for result in drop_errors(batch)]:
            stacks = dict(zip(by_options, map(np.stack, zip(*samples, strict=True)), strict=True))
            values = iter(function([stacks[each.options] for each in preprocessors]))
        for result in batch:
            yield result if isinstance(result, ClipError) else replace(result, value=next(values))  # type: ignore[arg-type,misc]


def collect_results[T](
    clips: Sequence[Clip], results: Iterable[T | ClipError], task: str, progress: Progress
) -> tuple[list[tuple[Clip, T]], list[tuple[Clip, ClipError]]]:
    """Partition `clips` by their `results` into (clip, value) pairs and (clip, error) pairs.

    Each result advances `task` on `progress`.

    Raises:
        DataError: Every result is an error.
    """
    successes, failures = partition_results(clips, progress.track(task, results, len(clips)))
    if not successes:
        first_error = f" First error: {failures[0][1]}" if failures else ""
        raise DataError(f"None of the {len(clips)} clips is usable.{first_error}")
    return successes, failures


def _preprocess_clips(
    preprocessors: Sequence[Preprocessor], clips: Sequence[object], loader: ClipLoader
) -> Iterator[ClipResult[list[Array]] | ClipError]:
    """Read `clips` with `loader`, and yield each one's samples for `preprocessors`, or its error.

    Preprocessors with equivalent readers share one read.
    """
    # A reader's cache key may import a tracker, so it is computed only if there are two to compare.
    keys = [len(preprocessors) > 1 and _make_reader_key(each.reader) for each in preprocessors]
    readers = {key: each.reader for key, each in zip(keys, preprocessors, strict=True)}
    streams = [
        loader.read_clips(reader, map(reader.best_form, clips)) for reader in readers.values()
    ]
    for clip, *reads in zip(clips, *streams, strict=True):
        arrays: dict[object, Any] = dict(zip(readers, reads, strict=True))
        try:
            samples = [
                unwrap_result(preprocessor.try_preprocess(clip, arrays[key]))
                for key, preprocessor in zip(keys, preprocessors, strict=True)
            ]
        except ClipError as error:
            yield error.with_traceback(None)
            continue
        warning = note = None
        for key, reader in readers.items():
            warning, note = warning or reader.caution(arrays[key]), note or reader.note(arrays[key])
        yield ClipResult(samples, warning, note, arrays[keys[0]])


def _make_reader_key(reader: Reader[Any]) -> tuple[object, ...]:
    names = sorted(reader.options.about_files)
    return reader.cache_key, repr([getattr(reader.options, name) for name in names])
