"""Few-shot teaching: a base model's networks with new prototype heads, and no training."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.identities import compute_identities
from slr_core.datasets.joining import align_label_case
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.synonyms import report_synonyms
from slr_core.errors import ModelError, OptionError, option, suggest_name
from slr_core.few_shot.example_selection import (
    check_replacements,
    read_examples,
)
from slr_core.few_shot.fitting import fit_taught_model
from slr_core.few_shot.negatives import NegativeSet
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.clip import Clip
from slr_core.model_store.leakage_index import ClipRecord
from slr_core.model_store.metadata import ModelMetadata
from slr_core.model_store.storage import check_no_model_exists
from slr_core.plugins.registry import default_base
from slr_core.progress import LOGGING_PROGRESS, Progress, first_few
from slr_core.torch_backend.encoder import TorchPreprocessor, replace_preprocessor
from slr_core.utils.results import drop_errors
from slr_core.utils.text import casefold_name

ADAPTATION_SAMPLE_SIZE = 16


def teach(
    data: DatasetLike | None,
    model: Model | None = None,
    *,
    add: bool = False,
    forget: Collection[str] = (),
    not_signs: DatasetLike | None = None,
    out: str | os.PathLike[str] | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> Recognizer:
    """Build a recognizer from the few-shot examples in `data`, without training `model`.

    Args:
        data: A directory, an index, a `DataSource` or a `Dataset`. Every clip is an example, except
            those marked as validation or test. If None, only the model's existing signs change.
        model: The base model, whose networks embed the clips. It is not modified. By default it is
            asl2000, or asl100 where that is not installed.
        add: Keep the model's signs, taught or trained. One that the data has gains the
            examples that it does not have yet.
        forget: Signs of the model to drop, while keeping its others as `add` does. One that the
            data has is replaced.
        not_signs: Negatives, such as clips of talking. 20% are held out to measure false accepts.
        out: A directory to save the result in.
        progress: Receives progress updates and notes.

    Returns:
        The new recognizer, which shares the base's networks.

    Raises:
        DataError: The data cannot be understood, or has no usable example at all or of a sign
            that it should replace.
        ModelError: `out` holds a model, or the base cannot learn new signs or retain old ones.
        OptionError: A sign to forget is not the model's, or no sign would be left.
    """
    if out is not None:
        check_no_model_exists(Path(out))
    if data is None and not forget and not_signs is None:
        raise OptionError(f"Give examples to teach, or signs to drop with {option('forget')}.")
    base = Recognizer.of(default_base() if model is None else model)
    forget = [forget] if isinstance(forget, str) else forget
    add = add or bool(forget) or data is None
    retained_labels = _get_retained_labels(base, forget) if add else []
    readers = base.readers
    card, dataset, examples = ModelMetadata.inherit_from(base.card), Dataset(()), []
    if data is not None:
        dataset = load_dataset(data, base.accepts, progress)
        dataset = align_label_case(
            compute_identities(dataset, data, readers, base.loader, progress), retained_labels
        )
        card = card.with_source(data, dataset, readers)
        base = base if retained_labels else _adapt_input_options(base, dataset.clips, progress)
    negatives = None
    if not_signs is not None:
        negatives = NegativeSet.from_data(
            not_signs, readers, retained_labels + dataset.labels, dataset.clips, progress
        )
    if data is not None:
        examples = read_examples(base, dataset, progress)
        check_replacements(forget, dataset, examples)

    taught = fit_taught_model(base, examples, progress, retained_labels, negatives)
    if not add:
        _report_dropped_labels(base, taught, progress)
    report_synonyms([group for group in taught.synonyms if group not in base.synonyms], progress)
    records = [ClipRecord.from_clip(clip, clip.split or "train") for clip in dataset.clips]
    card = card.with_fields(clips=records, language=base.card.language if add else None)
    taught = replace(
        taught, card=negatives.score_held_out(taught, card, progress) if negatives else card
    )
    if out is not None:
        taught.save(out)
    return taught


def _get_retained_labels(base: Recognizer, forget: Collection[str]) -> list[str]:
    if any(member.prototype_head is None for member in base.members):
        raise ModelError(
            "This model stores no prototypes, so its signs cannot be retained with new ones. "
            "Retrain it with this version of slr, or teach all the signs from their clips."
        )
    label_keys = {casefold_name(label) for label in base.labels}
    for sign in forget:
        if casefold_name(sign) not in label_keys:
            raise OptionError(f"The model has no sign {sign!r}. {suggest_name(sign, base.labels)}")
    forgotten_keys = set(map(casefold_name, forget))
    return [label for label in base.labels if casefold_name(label) not in forgotten_keys]


def _adapt_input_options(base: Recognizer, clips: Sequence[Clip], progress: Progress) -> Recognizer:
    """Return `base` with the input options that `clips` require, such as for hands-only clips."""
    sample, adapted = clips[:: 1 + len(clips) // ADAPTATION_SAMPLE_SIZE], {}
    for options, preprocessor in {
        member.preprocessor.options: member.preprocessor for member in base.members
    }.items():
        clip_arrays = drop_errors(base.loader.read_clips(preprocessor.reader, sample))
        if changes := preprocessor.transforms.adapt(clip_arrays):
            new_options = type(options)(**options.model_dump() | changes)
            adapted[options] = TorchPreprocessor(preprocessor.modality, new_options)
        for key, value in changes.items():
            progress.note(f"To suit these clips, the model uses {option(f'input.{key}', value)}.")
    members = [
        replace_preprocessor(member, new_preprocessor)
        if (new_preprocessor := adapted.get(member.preprocessor.options))
        else member
        for member in base.members
    ]
    return replace(base, members=members)


def _report_dropped_labels(base: Recognizer, taught: Recognizer, progress: Progress) -> None:
    label_keys = set(map(casefold_name, taught.labels))
    if dropped_labels := [label for label in base.labels if casefold_name(label) not in label_keys]:
        progress.note(
            f"Left behind {len(dropped_labels)} of the base model's signs: "
            f"{first_few(dropped_labels)}. {option('add', True)} keeps them."
        )
