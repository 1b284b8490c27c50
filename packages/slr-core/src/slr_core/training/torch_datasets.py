"""Any data set as torch `Dataset`s, for a custom training loop."""

from collections.abc import Sequence
from contextlib import ExitStack

import torch
from torch import Tensor

from slr_core.clips.auxiliary_targets import disable_auxiliary_targets
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.splits import SplitBy, split_datasets
from slr_core.errors import ClipError
from slr_core.media.clip import SPLIT_NAMES, Clip, SplitName
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.recipes.factories import build_transforms
from slr_core.recipes.recipe import Recipe
from slr_core.training.data import build_training_data
from slr_core.training.mirror_pairs import apply_random_mirror
from slr_core.training.sample_store import SampleStore
from slr_core.utils.distributed import DistributedContext


class TorchDataset(torch.utils.data.Dataset[tuple[Tensor, int]]):
    """The samples of one split, as `torch_datasets` returns them.

    An item is a network input and its label's index in `labels`. A `DataLoader` may have any number
    of workers.

    Attributes:
        labels: The training labels, then those found only in other splits. All splits share it.
        clips: The source clip of each item.
        failures: The clips that failed to load, with their errors. `evaluate` counts those with
            a `NoSignError` as misses.
        input_shape: The shape of one item's input.
        augment: Whether each item is randomly augmented, using torch's global
            generator. It is true for the training split, and may be changed.
    """

    def __init__(
        self,
        samples: SampleStore,
        recipe: Recipe,
        labels: list[str],
        mirror_pairs: Sequence[int],
        *,
        augment: bool,
    ) -> None:
        self._samples, self._transforms = samples, build_transforms(recipe)
        self._mirror_pairs, self._targets = mirror_pairs, samples.get_label_indices(labels)
        self.labels, self.augment = labels, augment
        self.clips: list[Clip] = samples.clips
        self.failures: list[tuple[Clip, ClipError]] = samples.failures
        self.input_shape = self._transforms.input_shape

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[tuple[Tensor, int]]:
        """Return the items at `indices`, augmented as one batch for speed."""
        rows = [range(len(self))[index] for index in indices]  # list indexing semantics
        batch, targets = self._samples.get_batch(rows), self._targets[rows]
        if not self.augment:
            inputs = self._transforms.views(batch)[0]
        else:
            if self._transforms.options.mirror:
                batch = apply_random_mirror(self._transforms, batch, targets, self._mirror_pairs)
            inputs = self._transforms.augment(batch)
        return list(zip(inputs, targets.tolist(), strict=True))


def torch_datasets(
    data: DatasetLike | list[DatasetLike],
    recipe: Recipe | str,
    *,
    split_by: SplitBy | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> dict[SplitName, TorchDataset]:
    """Load, split and preprocess `data` as `train` does with `recipe`, with bounded memory use.

    Args:
        data: A directory, an index, a `DataSource` or a `Dataset`, or a list of them.
        recipe: A recipe, or a plugin's name for its default one. Only `input` options apply.
        split_by: "official", "signer" or "random". By default, the first that the data allows.
        progress: Receives progress updates and notes.

    Returns:
        A torch `Dataset` under each of "train", "val" and "test".

    Raises:
        DataError: The data cannot be understood or split, or too little of it is usable.
    """
    with ExitStack() as resources:
        training_data = build_training_data(
            data,
            disable_auxiliary_targets(Recipe.named(recipe)),
            lambda datasets: [split_datasets(datasets, split_by)],
            distributed=DistributedContext(),
            resources=resources,
            progress=progress,
        )
        (split,) = training_data.splits
        training, validation = training_data.load_split(split)
        test = training_data.load_samples(split.clips_by_split["test"], "test")
        labels = sorted({clip.label for clip in training.clips})
        mirror_pairs = training_data.detect_mirror_pairs(training, labels)
        labels += sorted({clip.label for clip in (*validation.clips, *test.clips)} - set(labels))
        return {
            name: TorchDataset(
                samples.to_shared(),
                training_data.recipe,
                labels,
                mirror_pairs,
                augment=name == "train",
            )
            for name, samples in zip(SPLIT_NAMES, (training, validation, test), strict=True)
        }
