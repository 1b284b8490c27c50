"""Listing evaluation clips with the source options that a model was trained with."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace
from functools import reduce
from itertools import chain
from operator import or_
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.digests import hash_key
from slr_core.datasets.discovery import list_dataset, load_dataset
from slr_core.datasets.identities import compute_identities
from slr_core.datasets.joining import align_label_case, drop_rare_labels
from slr_core.datasets.source import DatasetLike, DataSource, to_data_source
from slr_core.errors import DataError, OptionError, option
from slr_core.inference.recognizer import Recognizer
from slr_core.media.clip import Clip
from slr_core.model_store.source_record import SourceRecord
from slr_core.progress import SILENT_PROGRESS, Progress, first_few
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name


def list_evaluation_clips(
    recognizer: Recognizer, data: DatasetLike | list[DatasetLike], progress: Progress
) -> list[Clip]:
    """Return the clips of `data`, read as in training and with `recognizer`'s label spellings."""
    datasets = data if isinstance(data, list) else [data]
    modalities = {member.preprocessor.modality.name for member in recognizer.members}
    if not 0 < len(datasets) <= len(modalities):
        raise OptionError("Give one data set. Only a fusion of pose with video takes two.")

    def is_clip(path: Path) -> bool:
        results = (reader.accepts(path) for reader in recognizer.readers)
        return any(results) if len(datasets) > 1 else all(results)

    def list_clips(data: DatasetLike) -> tuple[Clip, ...]:
        data, dataset = _load_as_in_training(data, recognizer, is_clip, progress)
        readers = recognizer.readers
        dataset = align_label_case(dataset, recognizer.labels)
        # Training drops the rare labels of some data sets, so evaluation drops them too.
        (filtered,) = drop_rare_labels([dataset], protected_labels=recognizer.labels)
        dataset = filtered if filtered.clips else dataset
        return compute_identities(dataset, data, readers, recognizer.loader, progress).clips

    clips, *other_forms = map(list_clips, datasets)
    forms = group_by(chain(*other_forms), lambda clip: clip.id)
    if unmatched_ids := sorted(forms.keys() - {clip.id for clip in clips}):
        raise DataError(
            f"The first data set lacks {first_few(unmatched_ids)}. The others must be the same "
            "clips in another form, as `slr prepare` writes them."
        )
    return [
        replace(
            clip,
            forms=(clip_forms := tuple(forms.get(clip.id, ()))),
            identity=reduce(or_, (form.identity for form in clip_forms), clip.identity),
        )
        for clip in clips
    ]


def _load_as_in_training(
    data: DatasetLike, recognizer: Recognizer, is_clip: Callable[[Path], bool], progress: Progress
) -> tuple[DatasetLike, Dataset]:
    """Load `data`. A path without options inherits those that `recognizer` recorded for it."""
    if isinstance(data, Dataset) or (source := to_data_source(data)) != DataSource(source.path):
        return data, load_dataset(data, is_clip, progress)
    recorded = [
        (record, restored)
        for record in recognizer.card.index.sources
        if (restored := record.restore_source(source.path, is_clip))
    ]
    source = _choose_layout_options(source, recorded, recognizer.labels, is_clip)
    dataset = load_dataset(source, is_clip, progress)
    # Options such as the aspect describe the files, so they never apply to other files.
    for record, restored in recorded:
        if restored.overrides and _contains_recorded_clips(dataset, record):
            source = replace(source, overrides=restored.overrides)
            file_options = tuple(source.overrides.items())
            clips = (replace(clip, file_options=file_options) for clip in dataset.clips)
            dataset = replace(dataset, clips=tuple(clips))
            break
    field_values = {item.name: getattr(source, item.name) for item in fields(source)}
    field_values |= field_values.pop("overrides")
    if options := [
        option(key, value) for key, value in field_values.items() if value and key != "path"
    ]:
        progress.note(f"Reading {source.path} as in training: {', '.join(options)}.")
    return source, dataset


def _choose_layout_options(
    default_source: DataSource,
    recorded: list[tuple[SourceRecord, DataSource]],
    labels: list[str],
    is_clip: Callable[[Path], bool],
) -> DataSource:
    """Return the source in `recorded` that lists its recorded clips, without `overrides`.

    Failing that, return `default_source`, unless only a recorded source yields any of `labels`.
    """
    known_labels = set(map(casefold_name, labels))

    def list_known_label_clips(source: DataSource) -> Dataset:
        with suppress(DataError, OptionError):
            clips = list_dataset(source, is_clip, SILENT_PROGRESS).clips
            return Dataset(
                tuple(clip for clip in clips if casefold_name(clip.label) in known_labels)
            )
        return Dataset(())

    fallback = None
    for record, restored in recorded:
        if (source := replace(restored, overrides={})) != default_source:
            dataset = list_known_label_clips(source)
            if _contains_recorded_clips(dataset, record):
                return source
            fallback = fallback or (source if dataset.clips else None)
    return (
        fallback
        if fallback and not list_known_label_clips(default_source).clips
        else default_source
    )


def _contains_recorded_clips(dataset: Dataset, record: SourceRecord) -> bool:
    """Return whether `dataset` and `record` overlap in at least half of the smaller one's clips."""
    keys = {hash_key(clip.digest) for clip in dataset.clips if clip.digest}
    shared_count = len(keys.intersection(record.clip_keys))
    return 0 < 2 * shared_count >= min(len(keys), len(record.clip_keys))
