"""The data pipeline of `train`, `crossvalidate` and `torch_datasets`: list, split and load."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from slr_core.clips.auxiliary_targets import (
    read_auxiliary_targets,
    resolve_reader_options,
    sample_clips_for_auto_options,
)
from slr_core.clips.loader import ClipLoader
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.extraction import populate_cache
from slr_core.datasets.problems import report_clip_problems
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.splits import SplitAssignment
from slr_core.errors import ClipError, DataError
from slr_core.few_shot.durations import estimate_sign_durations
from slr_core.media.clip import Clip
from slr_core.model_store.metadata import ModelMetadata
from slr_core.plugins.reader import Reader
from slr_core.progress import Progress, first_few
from slr_core.recipes.factories import build_reader, build_transforms
from slr_core.recipes.recipe import Recipe
from slr_core.torch_backend.encoder import TorchPreprocessor
from slr_core.training.listing import list_datasets, report_splits
from slr_core.training.mirror_pairs import find_mirror_pairs
from slr_core.training.sample_store import SampleStore
from slr_core.utils.distributed import DistributedContext
from slr_core.utils.grouping import group_by
from slr_core.utils.results import drop_errors

MAX_DURATION_SAMPLES = 10  # for each label, in one call of `load_samples`

type SplitFunction = Callable[[list[Dataset]], list[SplitAssignment]]
"""Returns one assignment of the clips to splits, or one for each cross-validation fold."""


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """A run's clips, splits and options. Each clip is preprocessed once, on first use."""

    source: DatasetLike | list[DatasetLike]
    datasets: list[Dataset]
    splits: list[SplitAssignment]
    metadata: ModelMetadata
    """The terms and sources of the data and of the base model."""
    planned_recipe: Recipe
    """The recipe with the reader's options resolved. The run's plan records it."""
    reference_clips: Sequence[Clip]
    """The clips that resolve `auto` options: the training split or, with folds, every clip."""
    reader: Reader[Any]
    """One instance for the run, so that it can cache a long recording between its ranges."""
    loader: ClipLoader
    distributed: DistributedContext
    progress: Progress
    resources: ExitStack
    """Closes the sample store when the run ends."""
    _seconds_by_clip_id: dict[str, float | None] = field(default_factory=dict, init=False)

    @property
    def clips(self) -> list[Clip]:
        """Every listed clip, including the duplicates that are in no split."""
        return [clip for dataset in self.datasets for clip in dataset.clips]

    @cached_property
    def recipe(self) -> Recipe:
        """The recipe with every `auto` input option resolved.

        It is lazy because it reads clips, which a run does only after it has locked its directory.
        """
        clips = sample_clips_for_auto_options(self.reference_clips)
        clip_arrays = drop_errors(self.loader.read_clips(self.reader, clips))
        transforms = build_transforms(self.planned_recipe)
        return self.planned_recipe.with_input(transforms.settle(clip_arrays))

    @cached_property
    def preprocessor(self) -> TorchPreprocessor:
        """The preprocessor of `recipe`, which every ensemble member shares."""
        return TorchPreprocessor.from_recipe(self.recipe)

    @cached_property
    def _store(self) -> SampleStore:
        store = SampleStore(self.reader, self.preprocessor.transforms, self.loader)
        return self.resources.enter_context(closing(store))

    def populate_shared_cache(self) -> None:
        """Fill the disk cache, with the clips sharded across ranks. Every rank must call this."""
        if self.distributed.size == 1:
            return
        validation = (clip for split in self.splits for clip in split.clips_by_split["val"])
        clips = {clip.id: clip for clip in (*self.reference_clips, *validation)}.values()
        slow_clips = [clip for clip in clips if self.reader.is_slow(clip.path)]
        populate_cache(self.reader, slow_clips, self.loader, self.distributed, self.progress)
        shard = self.distributed.get_shard(self.reference_clips)
        read_auxiliary_targets(self.reader, shard, self.loader, self.progress)

    def load_samples(self, clips: Sequence[Clip], description: str) -> SampleStore:
        """Return the samples of `clips`, and report the failures among those not loaded before.

        Args:
            clips: Any of the listed clips.
            description: Names them in the progress message, as "validation" does.
        """
        if not (new_clips := [clip for clip in clips if clip not in self._store]):
            return self._store.select_clips(clips)
        warnings, duration_ids = [], {clip.id for clip in _sample_clips_for_durations(new_clips)}
        results = zip(new_clips, self.loader.read_clips(self.reader, new_clips), strict=True)
        for clip, arrays in self.progress.track(
            f"Reading {description} clips", results, len(new_clips)
        ):
            self._store.add_sample(clip, sample := self.preprocessor.try_preprocess(clip, arrays))
            if not isinstance(arrays, ClipError) and not isinstance(sample, ClipError):
                warnings.append((clip.id, self.reader.caution(arrays)))
                if clip.id in duration_ids:
                    seconds = self.preprocessor.transforms.sign_seconds(arrays)
                    self._seconds_by_clip_id[clip.id] = seconds
        failures = self._store.select_clips(new_clips).failures
        errors = ((clip.id, error.reason) for clip, error in failures)
        report_clip_problems(self.progress, errors=errors, warnings=warnings)
        return self._store.select_clips(clips)

    def load_split(self, split: SplitAssignment) -> tuple[SampleStore, SampleStore]:
        """Return the training samples and the validation samples of `split`.

        Raises:
            DataError: Too few labels or clips are usable for training.
        """
        training = self.load_samples(split.clips_by_split["train"], "training")
        labels, min_count = {clip.label for clip in training.clips}, 2 * self.distributed.size
        if len(labels) < 2 or len(training) < min_count:
            first_error = f" First error: {training.failures[0][1]}" if training.failures else ""
            raise DataError(
                f"Training needs two signs or more and {min_count} clips or more. Usable "
                f"signs: {len(labels)}; clips: {len(training)}.{first_error}"
            )
        all_labels = {clip.label for clips in split.clips_by_split.values() for clip in clips}
        if missing := sorted(all_labels - labels):
            self.progress.note(f"No usable training clip, so not learnt: {first_few(missing)}.")
        return training, self.load_samples(split.clips_by_split["val"], "validation")

    def load_auxiliary_targets(self, samples: SampleStore) -> Tensor | None:
        """Return an auxiliary target row for each of `samples`, or None if the reader has none."""
        targets = read_auxiliary_targets(self.reader, samples.clips, self.loader, self.progress)
        return None if targets is None else torch.from_numpy(targets)

    def estimate_sign_seconds(self, samples: SampleStore) -> dict[str, float]:
        """Return each label's duration, estimated from a subset of `samples`."""
        return estimate_sign_durations(
            (clip.label, self._seconds_by_clip_id.get(clip.id)) for clip in samples.clips
        )

    def detect_mirror_pairs(self, samples: SampleStore, labels: Sequence[str]) -> list[int]:
        """Report and return the indices of `labels` whose mirrored `samples` match another."""
        if not self.recipe.input.mirror:
            return []
        transforms, targets = self.preprocessor.transforms, samples.get_label_indices(labels)
        if mirror_pairs := find_mirror_pairs(transforms, samples, targets, len(labels)):
            names = first_few([labels[index] for index in mirror_pairs])
            self.progress.note(f"Not mirrored, as their mirror images are other signs: {names}.")
        return mirror_pairs


def build_training_data(
    source: DatasetLike | list[DatasetLike],
    recipe: Recipe,
    split_function: SplitFunction,
    *,
    distributed: DistributedContext,
    resources: ExitStack,
    progress: Progress,
    listing_progress: Progress | None = None,
    base_metadata: ModelMetadata | None = None,
) -> TrainingData:
    """List and split the clips of `source`, and resolve the reader's options.

    Args:
        source: One data set, or several to join.
        recipe: Its input options may be `auto`.
        split_function: Assigns the listed clips to splits.
        distributed: All its ranks must call this function.
        resources: Closes the result's sample store.
        progress: Receives progress updates and notes, also from the result's methods.
        listing_progress: Replaces `progress` while the clips are listed.
        base_metadata: Of the model to fine-tune. Clips that it has seen are not held out.

    Raises:
        DataError: The data cannot be listed or split.
    """
    reader, loader = build_reader(recipe), ClipLoader()
    datasets, metadata = list_datasets(
        source, recipe, reader, loader, base_metadata, distributed, listing_progress or progress
    )
    splits = unrestricted = split_function(datasets)
    if base_metadata:
        splits = [split.restrict_by_base_model(base_metadata.find_splits) for split in splits]
    report_splits(datasets, splits, unrestricted, progress)
    all_clips = [clip for dataset in datasets for clip in dataset.clips]
    reference_clips = splits[0].clips_by_split["train"] if len(splits) == 1 else all_clips
    resolved_values = distributed.run_on_main_and_broadcast(
        lambda: resolve_reader_options(recipe, reference_clips, loader, progress).values()
    )
    planned_recipe = recipe.with_values(resolved_values)
    return TrainingData(
        source=source,
        datasets=datasets,
        splits=splits,
        metadata=metadata,
        planned_recipe=planned_recipe,
        reference_clips=reference_clips,
        reader=reader if planned_recipe.input == reader.options else build_reader(planned_recipe),
        loader=loader,
        distributed=distributed,
        progress=progress,
        resources=resources,
    )


def _sample_clips_for_durations(clips: Sequence[Clip]) -> list[Clip]:
    groups = group_by(clips, lambda clip: clip.label).values()
    return [clip for group in groups for clip in group[:: 1 + len(group) // MAX_DURATION_SAMPLES]]
