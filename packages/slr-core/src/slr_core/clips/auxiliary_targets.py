"""Auxiliary training targets, which an `AuxiliaryTargetReader` extracts from training clips."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core.clips.loader import ClipLoader
from slr_core.errors import ClipError
from slr_core.media.clip import Clip
from slr_core.plugins.reader import AuxiliaryTargetReader, Reader
from slr_core.progress import SILENT_PROGRESS, Progress
from slr_core.recipes.factories import build_reader
from slr_core.recipes.recipe import Recipe

AUTO_OPTION_SAMPLE_SIZE = 16


def sample_clips_for_auto_options(clips: Sequence[Clip]) -> Sequence[Clip]:
    """Return the evenly spaced sample of `clips` from which options on `auto` are resolved."""
    existing_clips = [clip for clip in clips if clip.digest]
    return existing_clips[:: max(1, len(existing_clips) // AUTO_OPTION_SAMPLE_SIZE)]


def resolve_reader_options(
    recipe: Recipe, training_clips: Sequence[Clip], loader: ClipLoader, progress: Progress
) -> Recipe:
    """Return `recipe` with the reader's options on `auto` resolved from `training_clips`."""
    sample = _iter_targets(
        build_reader(recipe), sample_clips_for_auto_options(training_clips), loader
    )
    return _apply_resolved_options(
        recipe, (targets for targets in sample if targets is not None), progress
    )


def disable_auxiliary_targets(recipe: Recipe) -> Recipe:
    """Return `recipe` with its reader's `auto` options resolved for no auxiliary targets."""
    return _apply_resolved_options(recipe, [], SILENT_PROGRESS)


def read_auxiliary_targets(
    reader: Reader[Any], clips: Sequence[Clip], loader: ClipLoader, progress: Progress
) -> NDArray[np.float32] | None:
    """Stack the auxiliary targets of `clips`, NaN where missing. None if all are missing."""
    stacked = None
    for index, targets in enumerate(_iter_targets(reader, clips, loader)):
        if targets is not None:
            if stacked is None:
                stacked = np.full((len(clips), *targets.shape), np.nan, np.float32)
            stacked[index] = targets
        progress.advance("Reading auxiliary targets", index + 1, len(clips))
    return stacked


def _apply_resolved_options(
    recipe: Recipe, targets: Iterable[NDArray[Any]], progress: Progress
) -> Recipe:
    return recipe.with_input(build_reader(recipe).settle(targets, progress))


def _iter_targets(
    reader: Reader[Any], clips: Sequence[Clip], loader: ClipLoader
) -> Iterator[NDArray[Any] | None]:
    if isinstance(reader, AuxiliaryTargetReader) and (target_reader := reader.hint_reader()):
        for arrays in loader.read_clips(target_reader, clips):
            yield None if isinstance(arrays, ClipError) else arrays["hints"]
