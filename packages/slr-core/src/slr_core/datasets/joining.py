"""Aligning the labels and ids of data sets with each other, or with a model's labels."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.discovery import EXTERNAL_PATH_PLACEHOLDER, number_repeated_ids
from slr_core.datasets.signers import LOCAL_ORIGIN_PREFIX
from slr_core.media.clip import Clip
from slr_core.progress import LOGGING_PROGRESS, Progress, first_few, quantity
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name


def align_label_case(dataset: Dataset, labels: Iterable[str]) -> Dataset:
    """Return `dataset` with the spelling of `labels` for each label that differs only in case."""
    spellings = {casefold_name(label): label for label in labels}
    aligned_labels = {label: spellings.get(casefold_name(label), label) for label in dataset.labels}
    clips = (replace(clip, label=aligned_labels[clip.label]) for clip in dataset.clips)
    return replace(dataset, clips=tuple(clips))


def harmonize_datasets(datasets: Sequence[Dataset], names: Sequence[str]) -> list[Dataset]:
    """Return `datasets` with one spelling per label, and clip ids prefixed by `names`.

    Args:
        datasets: Results of `compute_identities`.
        names: Their directory names, which prefix the clip ids if there are several data sets.
    """
    if len(datasets) == 1:
        return list(datasets)
    name_counts: Counter[str] = Counter()
    harmonized: list[Dataset] = []
    for dataset, name in zip(datasets, names, strict=True):
        name_counts[name] += 1
        prefix = name if name_counts[name] == 1 else f"{name}#{name_counts[name]}"
        earlier_labels = (label for earlier in harmonized for label in earlier.labels)
        clips = (
            replace(
                clip,
                id=f"{prefix}/{clip.id}",
                id_prefix=f"{prefix}/",
                origin=clip.origin if dataset.public_name else LOCAL_ORIGIN_PREFIX + prefix,
            )
            for clip in align_label_case(dataset, earlier_labels).clips
        )
        unreadable = {f"{prefix}/{key}": reason for key, reason in dataset.unreadable.items()}
        harmonized.append(replace(dataset, clips=tuple(clips), unreadable=unreadable))
    return harmonized


def make_ids_distinct(clips: Sequence[Clip]) -> list[Clip]:
    """Return `clips`, with each repeated id prefixed by the directories that disambiguate it.

    The same file listed twice gets the suffix `#2`.
    """
    ids = [clip.id for clip in clips]
    for clip_id, indices in group_by(range(len(clips)), ids.__getitem__).items():
        if len(indices) == 1:
            continue
        name = clip_id.removeprefix(f"{EXTERNAL_PATH_PLACEHOLDER}/")
        paths = (Path(os.path.abspath(clips[index].path)) for index in indices)
        parents = [path.parts[1 : -1 - name.count("/")] for path in paths]
        depth = next(
            depth
            for depth in count(1)
            if len({parts[-depth:] for parts in parents}) == len(set(parents))
        )
        for index, parts in zip(indices, parents, strict=True):
            ids[index] = "/".join((*parts[-depth:], name))
    clips_with_ids = zip(clips, number_repeated_ids(ids), strict=True)
    return [replace(clip, id=clip_id) for clip, clip_id in clips_with_ids]


def drop_rare_labels(
    datasets: Sequence[Dataset],
    progress: Progress = LOGGING_PROGRESS,
    protected_labels: Iterable[str] = (),
) -> list[Dataset]:
    """Drop each label whose clip count over all `datasets` is below its data set's `min_clips`.

    Args:
        datasets: Data sets with consistently spelled labels.
        progress: Receives a note that names the dropped labels.
        protected_labels: Labels that are never dropped, such as a model's.
    """
    counts = Counter(clip.label for dataset in datasets for clip in dataset.clips)
    protected, filtered_datasets = set(protected_labels), []
    for dataset in datasets:
        rare_labels = {
            label for label in dataset.labels if counts[label] < dataset.min_clips
        } - protected
        if rare_labels:
            progress.note(
                f"Left out {quantity(len(rare_labels), 'sign')} with fewer than "
                f"{dataset.min_clips} clips: {first_few(sorted(rare_labels))}. "
                "`slr teach` needs only one."
            )
        clips = (clip for clip in dataset.clips if clip.label not in rare_labels)
        filtered_datasets.append(replace(dataset, clips=tuple(clips)))
    return filtered_datasets
