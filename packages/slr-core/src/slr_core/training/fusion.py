"""Late fusion: an ensemble of trained models, with weights fitted on their validation clips."""

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import torch

from slr_core.datasets.source import DatasetLike
from slr_core.errors import ClipError, DataError, ModelError, option
from slr_core.evaluation.compare import broadcast_datasets, get_model_names
from slr_core.evaluation.evaluate import drop_extra_duplicates
from slr_core.evaluation.listing import list_evaluation_clips
from slr_core.evaluation.metrics import Outcome, Scores
from slr_core.inference.array_ops import Array
from slr_core.inference.member import ModelOutput
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.clip import Clip
from slr_core.model_store.leakage_index import ClipRecord, LeakageIndex, hash_identity
from slr_core.model_store.metadata import ModelMetadata
from slr_core.model_store.storage import check_no_model_exists
from slr_core.progress import LOGGING_PROGRESS, SILENT_PROGRESS, Progress, first_few
from slr_core.recipes.options import MAX_MEMBERS
from slr_core.training.calibration import fit_rejection_threshold
from slr_core.training.selection import fit_weights
from slr_core.utils.results import map_results, partition_results, unwrap_result


def fuse(
    models: Sequence[Model],
    data: DatasetLike | list[DatasetLike],
    *,
    out: str | os.PathLike[str],
    progress: Progress = LOGGING_PROGRESS,
) -> Recognizer:
    """Combine `models` with equal labels into an ensemble weighted on `data`, and save it to `out`.

    Args:
        models: Two or more recognizers, model directories or ready-made models' names.
        data: Their training data: one data set for all, or a list with one for each.
        out: The new model's directory.
        progress: Receives progress updates and notes.

    Returns:
        The fused model, whose card has its validation scores.

    Raises:
        ModelError: Their labels differ, one was taught or trained on another's held-out clips, or
            `out` holds a model.
        DataError: `data` has no usable clip that is in every model's validation split.
    """
    sources, names = broadcast_datasets(models, data), get_model_names(models)
    check_no_model_exists(Path(out))
    recognizers = [Recognizer.of(model) for model in models]
    _check_compatible(list(zip(names, recognizers, strict=True)))

    labels = recognizers[0].labels
    clips_by_model = [
        list_evaluation_clips(
            component, source, SILENT_PROGRESS if source in sources[:index] else progress
        )
        for index, (component, source) in enumerate(zip(recognizers, sources, strict=True))
    ]
    indexes = [
        component.card.index.restore_ids(clips)
        for component, clips in zip(recognizers, clips_by_model, strict=True)
    ]
    _check_no_leaks(list(zip(names, indexes, strict=True)))
    validation_clips = _find_common_validation_clips(indexes, clips_by_model, labels)
    outputs_by_model = [
        _compute_outputs(*model, progress)
        for model in zip(names, recognizers, validation_clips, strict=True)
    ]
    results = (_stack_outputs(outputs) for outputs in zip(*outputs_by_model, strict=True))
    usable, failures = partition_results(validation_clips[0], results)
    if not usable:
        raise DataError(
            f"No validation clip is usable by every model. First error: {failures[0][1]}"
        )

    # Each is (clips, models, labels).
    logits, similarity_logits = np.stack([outputs for _, outputs in usable]).transpose(2, 0, 1, 3)
    targets = np.array([labels.index(clip.label) for clip, _ in usable])
    weights = fit_weights(torch.from_numpy(logits), torch.from_numpy(targets)).numpy()
    weight_texts = (
        f"{name} {weight:.2f}" for name, weight in zip(names, weights.tolist(), strict=True)
    )
    progress.note(
        f"Fusion weights, which also calibrate the confidence: {', '.join(weight_texts)}."
    )
    members = [
        replace(member, weight=member.weight * weight)
        for component, weight in zip(recognizers, weights.tolist(), strict=True)
        for member in component.members
    ]

    sign_seconds = max((component.sign_seconds for component in recognizers), key=len)
    recognizer = Recognizer(
        labels, members, synonyms=recognizers[0].synonyms, sign_seconds=sign_seconds
    )
    output = ModelOutput(weights @ logits, weights @ similarity_logits)
    recognizer, output = fit_rejection_threshold(recognizer, output, targets)
    probabilities = recognizer.ensemble.compute_probabilities(output)
    predictions = zip((clip for clip, _ in usable), probabilities, strict=True)
    outcomes = [Outcome.from_prediction(*pair, recognizer) for pair in (*predictions, *failures)]
    cards = [component.card for component in recognizers]
    card = ModelMetadata.inherit_from(*cards).with_fields(
        language=cards[0].language, index_source=_merge_indexes([card.index for card in cards])
    )
    signers = {
        signer
        for index, clips in zip(indexes, clips_by_model, strict=True)
        for signer in index.find_training_signers(clips)
    }
    metrics = {"val": Scores("val", outcomes, labels, signers).summary()}
    recognizer = replace(recognizer, card=card.with_fields(metrics=metrics))
    recognizer.save(out)
    return recognizer


def _check_compatible(models: Sequence[tuple[str, Recognizer]]) -> None:
    if sum(len(model.members) for _, model in models) > MAX_MEMBERS:
        raise ModelError(f"The models have over {MAX_MEMBERS} networks in total. Fuse fewer.")
    for (name, first), (other_name, other) in permutations(models, 2):
        if first.is_taught:
            raise ModelError(f"{name} was taught, so it has no validation clips. Train it instead.")
        if extra := sorted(set(first.labels) - set(other.labels)):
            raise ModelError(
                f"{name} knows signs that {other_name} does not: {first_few(extra)}. "
                "Train both on the same signs."
            )


def _check_no_leaks(indexes: Sequence[tuple[str, LeakageIndex]]) -> None:
    for (name, first), (other_name, other) in permutations(indexes, 2):
        # Fusion pairs the models' clips by id, so an equal id is a leak, as is equal content.
        training_ids = {
            record.id
            for record in first.clips
            if record.part == "train" and record.identity.keys and record.id is not None
        }
        held_out = [record for record in other.clips if record.part != "train"]
        leaked = [
            record
            for record, match in zip(held_out, first.match_clips(held_out), strict=True)
            if match.part == "train" or record.id in training_ids
        ]
        if leaked:
            ids = [record.id for record in leaked if record.id]
            raise ModelError(
                f"{name} trained on {len(leaked)} validation or test clips of {other_name}"
                f"{f' ({first_few(ids)})' if ids else ''}, so their fusion could not be weighted "
                f"or scored without bias. Train both with the same data and {option('split_by')}, "
                f"and without {option('refit', True)}."
            )


def _merge_indexes(indexes: Sequence[LeakageIndex]) -> LeakageIndex:
    """Return the first of `indexes`, with the clips of the others as inherited records."""
    first, *others = indexes
    # An inherited duplicate of a primary record would exclude the test clips that resemble it.
    primary_keys = {_get_record_key(record) for record in first.clips}
    parents = [replace(first, clips=[])]
    for other in others:
        clips = [item for item in other.clips if _get_record_key(item) not in primary_keys]
        parents.append(replace(other, clips=clips))
    inherited = LeakageIndex.inherit_from(parents).inherited
    clips = first.clips
    if any(
        record.part == "train"
        for other in parents[1:]
        for record in (*other.clips, *other.inherited)
    ):
        # The first run judged its held-out signers without these training clips.
        clips = [
            record.model_copy(update={"signer_familiarity": "unknown"})
            if record.signer_familiarity == "new"
            else record
            for record in clips
        ]
    sources = [source for index in indexes for source in index.sources]
    return replace(first, clips=clips, inherited=inherited, sources=sources)


def _get_record_key(record: ClipRecord) -> Hashable:
    """Return the split and hashed identity of `record`, which anonymization does not change."""
    return record.part, replace(hash_identity(record.identity), legacy_fingerprints=())


def _find_common_validation_clips(
    indexes: Sequence[LeakageIndex], clips_by_model: Sequence[Sequence[Clip]], labels: Sequence[str]
) -> list[list[Clip]]:
    """Filter each list in `clips_by_model` to the clips that all `indexes` assign to "val"."""
    clip_maps = []
    for index, all_clips in zip(indexes, clips_by_model, strict=True):
        clips = [clip for clip in all_clips if clip.label in labels]
        matches = dict(zip((clip.id for clip in clips), index.match_clips(clips), strict=True))
        validation_clips = [clip for clip in clips if matches[clip.id].part == "val"]
        clip_maps.append(
            {clip.id: clip for clip in drop_extra_duplicates(validation_clips, matches, "val")}
        )
    common_ids = [
        clip_id
        for clip_id in clip_maps[0]
        if all(clip_id in clips_by_id for clips_by_id in clip_maps)
    ]
    if not common_ids:
        raise DataError(
            "The data has no clip on which every model validated, so there is nothing to fit the "
            "weights on. Give the data that they were trained with."
        )
    return [[clips_by_id[clip_id] for clip_id in common_ids] for clips_by_id in clip_maps]


def _compute_outputs(
    name: str, model: Recognizer, clips: Sequence[Clip], progress: Progress
) -> list[Array | ClipError]:
    """Return the output of `model` for each of `clips` as a (2, labels) array, or its error."""

    def score_batches(batches: list[Array]) -> Array:
        return np.stack(model.ensemble.score_encodings(model.ensemble.encode_batches(batches)), 1)

    results = map_results(lambda result: result.value, model.run_inference(clips, score_batches))
    return list(progress.track(f"Scoring {name}", results, len(clips)))


def _stack_outputs(outputs: Sequence[Array | ClipError]) -> Array | ClipError:
    """Stack `outputs`, one per model for the same clip, or return the first error among them."""
    try:
        return np.stack(list(map(unwrap_result, outputs)))
    except ClipError as error:
        return error
