"""Listing the data sets of a run, and reporting how they are split."""

from collections.abc import Sequence
from typing import Any

from slr_core.clips.loader import ClipLoader
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.identities import compute_identities
from slr_core.datasets.joining import drop_rare_labels, harmonize_datasets
from slr_core.datasets.source import DatasetLike, DataSource, to_data_source
from slr_core.datasets.splits import SplitAssignment
from slr_core.errors import OptionError
from slr_core.model_store.metadata import ModelMetadata
from slr_core.plugins.reader import Reader
from slr_core.progress import Progress, first_few, quantity
from slr_core.recipes.recipe import Recipe, apply_file_overrides
from slr_core.utils.distributed import DistributedContext


def list_datasets(
    data: DatasetLike | list[DatasetLike],
    recipe: Recipe,
    reader: Reader[Any],
    loader: ClipLoader,
    base_metadata: ModelMetadata | None,
    distributed: DistributedContext,
    progress: Progress,
) -> tuple[list[Dataset], ModelMetadata]:
    """List and harmonize the data sets in `data`. Return them, and metadata with their sources."""
    if not (sources := data if isinstance(data, list) else [data]):
        raise OptionError("The list of data sets is empty. Give one or more.")
    metadata = ModelMetadata.inherit_from(*([base_metadata] if base_metadata else []))
    datasets, names = [], []
    for source in sources:
        if isinstance(source, DataSource):
            apply_file_overrides([recipe], source.overrides)  # rejects all but file options
        dataset = load_dataset(source, reader.accepts, progress)
        datasets.append(
            compute_identities(dataset, source, [reader], loader, progress, distributed)
        )
        names.append(
            "data" if isinstance(source, Dataset) else to_data_source(source).path.resolve().name
        )
        metadata = metadata.with_source(source, dataset, [reader])
    return drop_rare_labels(harmonize_datasets(datasets, names), progress), metadata


def report_splits(
    datasets: Sequence[Dataset],
    splits: list[SplitAssignment],
    unrestricted: list[SplitAssignment],
    progress: Progress,
) -> None:
    """Report the sizes of `datasets` and `splits`, and the excluded duplicates, to `progress`.

    Args:
        datasets: The listed data.
        splits: One assignment, or one for each fold.
        unrestricted: `splits` before the base model's clips were taken out of the held-out splits.
        progress: Receives the notes.
    """
    if splits != unrestricted:
        progress.note("Clips that the base model has seen are not held out.")
    clips = [clip for dataset in datasets for clip in dataset.clips]
    if len(splits) == 1:
        split_text, duplicate_ids = (
            splits[0].format_summary(),
            [clip.id for clip in splits[0].duplicates],
        )
    else:
        test_ids = {clip.id for split in unrestricted for clip in split.clips_by_split["test"]}
        split_text = f"{len(splits)} folds"
        duplicate_ids = [clip.id for clip in clips if clip.id not in test_ids]
    label_count = len({clip.label for clip in clips})
    signer_count = len({(clip.signer, clip.origin) for clip in clips if clip.signer})
    signer_text = f" by {quantity(signer_count, 'signer')}" if signer_count else ""
    size_text = f"{quantity(len(clips), 'clip')} of {quantity(label_count, 'sign')}{signer_text}"
    progress.note(f"{size_text}: {split_text}.")
    if duplicate_ids:
        subject = quantity(len(duplicate_ids), "copy of another clip", "copies of other clips")
        progress.note(f"Left out {subject}: {first_few(duplicate_ids)}.")
