"""Evaluation of a recogniser on held-out clips."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.digests import hash_key, is_hashed
from slr_core.datasets.problems import report_clip_problems
from slr_core.datasets.signers import LOCAL_ORIGIN_PREFIX
from slr_core.datasets.source import DatasetLike, to_data_source
from slr_core.errors import ClipError, DataError, OptionError
from slr_core.evaluation.listing import list_evaluation_clips
from slr_core.evaluation.metrics import EXCLUSION_REASONS, Exclusion, Outcome, Scores
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.clip import SPLIT_NAMES, Clip, SplitName
from slr_core.model_store.leakage_index import ClipRecord, IndexMatch, LeakageIndex, get_local_id
from slr_core.model_store.metadata import ModelMetadata
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

UNNAMED_CLIP_ID = "(unnamed)"  # the id of a recorded clip that the data no longer lists


def evaluate(
    model: Model,
    data: DatasetLike | list[DatasetLike],
    *,
    split: SplitName | Literal["all"] = "test",
    progress: Progress = LOGGING_PROGRESS,
) -> Scores:
    """Score `model` on the clips of `data` that its training run assigned to `split`.

    A clip that the model's leakage index lacks belongs to its official split, or else to test.

    Args:
        model: A recogniser, a model directory or its zip, or a ready-made model's name.
        data: A directory, an index file, a `DataSource` or a `Dataset`. For a fusion of pose with
            video, a list of the same clips in two forms; each member reads its modality's form.
        split: "test", "val", "train" or "all".
        progress: Receives progress updates and notes.

    Returns:
        Each clip's outcome, and the accuracies over them.

    Raises:
        DataError: `data` cannot be parsed, or has no clip in `split` that can be scored.
    """
    if split not in (*SPLIT_NAMES, "all"):
        raise OptionError(f"There is no split {split!r}. Choose test, val, train or all.")
    recognizer = Recognizer.of(model)
    index = recognizer.card.index  # read first, so that a missing file fails early
    clips = list_evaluation_clips(recognizer, data, progress)
    index = index.restore_ids(clips)
    matches = dict(zip((clip.id for clip in clips), index.match_clips(clips), strict=True))
    clips = _restore_recorded_origins(clips, matches)
    selected = [
        clip for clip in clips if split in ("all", matches[clip.id].part or clip.split or "test")
    ]
    excluded = []
    if split in ("val", "test"):
        selected = drop_extra_duplicates(selected, matches, split)
        selected_ids = {clip.id for clip in selected}
        excluded = [
            Outcome(clip, reason=f"{EXCLUSION_REASONS[cause]}.", counts=False, exclusion=cause)
            for clip in clips
            if clip.id not in selected_ids
            and (cause := _find_exclusion(clip, matches[clip.id], split))
        ]
    if not selected:
        raise DataError(_describe_empty_split(split, recognizer.card, excluded))

    # A label that the run listed but did not train on counts as an error. Others are excluded.
    labels = set(recognizer.labels)
    scorable = [clip for clip in selected if clip.label in labels or matches[clip.id].is_exact]
    outcomes = _score_clips(recognizer, scorable, progress)
    outcomes += [
        Outcome(
            clip,
            reason=f"the model does not know the sign {clip.label}.",
            counts=False,
            exclusion="unknown_sign",
        )
        for clip in sorted(set(selected) - set(scorable), key=lambda clip: clip.id)
    ]
    outcomes += [*excluded, *_list_removed_clips(index, matches, split)]
    if not any(outcome.counts for outcome in outcomes):
        first_outcome = outcomes[0]
        raise DataError(
            f"None of {len(outcomes)} clips can be scored. "
            f"{first_outcome.clip.id}: {first_outcome.reason}"
        )
    return Scores(
        split,
        outcomes,
        recognizer.labels,
        training_signers=index.find_training_signers(clips),
        already_seen=sum(
            outcome.counts and matches[outcome.clip.id].part in ("train", "val")
            for outcome in outcomes
        ),
        recorded_familiarity=index.find_recorded_familiarity(clips),
        data_paths=_get_data_paths(data),
    )


def _score_clips(
    recognizer: Recognizer, clips: Sequence[Clip], progress: Progress
) -> list[Outcome]:
    outcomes, warnings = [], []
    results = recognizer.run_inference(clips, recognizer.ensemble.classify_batches)
    for clip, result in zip(clips, results, strict=True):
        if isinstance(result, ClipError):
            outcomes.append(Outcome.from_prediction(clip, result, recognizer))
        else:
            outcomes.append(Outcome.from_prediction(clip, result.value, recognizer))
            warnings.append((clip.id, result.warning))
        progress.advance("Scoring clips", len(outcomes), len(clips))
    report_clip_problems(progress, warnings=warnings)
    return outcomes


def drop_extra_duplicates(
    clips: Sequence[Clip], matches: Mapping[str, IndexMatch], split_name: SplitName
) -> list[Clip]:
    """Return `clips` with at most as many duplicates as `matches` records in `split_name`."""
    extra_ids = set()
    for records, duplicates in group_by(
        clips, lambda clip: frozenset(matches[clip.id].records)
    ).items():
        if records:
            recorded_ids = [get_local_id(record) for record in records if record.part == split_name]
            candidates = [
                clip
                for clip in duplicates
                if get_local_id(clip) in recorded_ids or clip.split in (None, split_name)
            ]
            candidates.sort(
                key=lambda clip: (
                    get_local_id(clip) not in recorded_ids,
                    not matches[clip.id].is_exact,
                )
            )
            extra_ids |= {clip.id for clip in duplicates} - {
                clip.id for clip in candidates[: len(recorded_ids)]
            }
    return [clip for clip in clips if clip.id not in extra_ids]


def _find_exclusion(clip: Clip, match: IndexMatch, split: SplitName) -> Exclusion | None:
    """Return the cause that excludes `clip` from `split`, given its leakage index `match`.

    Return None for a clip that the run assigned to another split, and for an exact duplicate.
    """
    if (clip.split or "test") != split or match.part is None:
        return None
    if SPLIT_NAMES.index(match.part) >= SPLIT_NAMES.index(split):
        return "augmented_copy" if match.part == split and not match.is_exact else None
    if match.is_exact and clip.split is None:
        return None
    if any(SPLIT_NAMES.index(record.part) < SPLIT_NAMES.index(split) for record in match.inherited):
        return "seen_by_base"
    return "seen_by_model"


def _restore_recorded_origins(
    clips: Sequence[Clip], matches: Mapping[str, IndexMatch]
) -> list[Clip]:
    """Set the `origin` of `clips` to the most frequent one in `matches`, to undo a rename."""

    def find_origin(clip: Clip) -> str | None:
        for record in (*matches[clip.id].records, *matches[clip.id].inherited):
            if is_hashed(record.origin) or casefold_name(record.signer or "") == casefold_name(
                clip.signer or ""
            ):
                return record.origin
        return None

    ((origin, _),) = Counter(map(find_origin, clips)).most_common(1)
    if origin in (None, LOCAL_ORIGIN_PREFIX):
        return list(clips)
    return [
        clip if hash_key(clip.origin or "") == origin else replace(clip, origin=origin)
        for clip in clips
    ]


def _list_removed_clips(
    index: LeakageIndex, matches: Mapping[str, IndexMatch], split: str
) -> list[Outcome]:
    """Return an unscored outcome for each clip of `split` in `index` that `matches` lacks."""
    matched_records: set[ClipRecord] = {
        record for match in matches.values() for record in match.records
    }
    removed_records = [
        record
        for record in index.clips
        if record not in matched_records and record.id not in matches
    ]
    if len(index.sources) > 1 or len(removed_records) > len(index.clips) / 2:
        return []  # the data is only a subset of the model's data
    return [
        Outcome(
            Clip.at(record.id or UNNAMED_CLIP_ID),
            reason=f"{EXCLUSION_REASONS['vanished']}.",
            counts=False,
            exclusion="vanished",
        )
        for record in removed_records
        if split in ("all", record.part)
    ]


def _get_data_paths(data: DatasetLike | list[DatasetLike]) -> list[Path]:
    datasets = data if isinstance(data, list) else [data]
    return [to_data_source(item).path for item in datasets if not isinstance(item, Dataset)]


def _describe_empty_split(split: str, metadata: ModelMetadata, excluded: Sequence[Outcome]) -> str:
    if metadata.refit and (test_metrics := metadata.metrics.get("test")):
        return (
            f"This model was refitted on every clip, so none is left for {split}. Before that it "
            f"scored {test_metrics['top1']:.1%} top-1 on {test_metrics['clips']} test clips "
            f"(signers: {test_metrics['signers']}). Score it on new clips."
        )
    base_count = sum(outcome.exclusion == "seen_by_base" for outcome in excluded)
    cause = (
        f"the model's base trained or validated on {base_count:,} of them"
        if base_count
        else "the model used each of them in another split"
    )
    return (
        f"The data has no {split} clips that can be scored: {cause}. Give new clips, preferably "
        "from a signer who was not in training."
    )
