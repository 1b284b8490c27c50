"""Paired comparison of models on the same clips: accuracy, size, latency and significance."""

import os
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import combinations, count, takewhile
from pathlib import Path
from typing import Any, Literal

from slr_core.clips.loader import ClipLoader
from slr_core.datasets.source import DatasetLike
from slr_core.errors import DataError, OptionError
from slr_core.evaluation.evaluate import evaluate
from slr_core.evaluation.metrics import Outcome, PooledScores, Scores
from slr_core.evaluation.significance import apply_holm_correction, compute_mcnemar_p_value
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.model_store.storage import FOLD_DIRECTORY_NAME
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.utils.results import drop_errors
from slr_core.utils.text import casefold_name

MAX_P_VALUE = 0.05  # the significance level
TIMED_CLIP_COUNT = 15


@dataclass(frozen=True)
class Candidate:
    """One model of a comparison."""

    name: str
    scores: Scores
    """The scores on the clips that all the models have in common."""
    parameters: int
    megabytes: float
    """The size of its weights and prototypes."""
    milliseconds: float
    """The latency of its networks at batch size 1, excluding decoding and tracking."""


@dataclass(frozen=True)
class Difference:
    """The paired test of two models."""

    first: str
    second: str
    top1: float
    """The top-1 accuracy of `first` minus that of `second`."""
    only_first: int
    """The number of clips that only `first` classifies correctly."""
    only_second: int
    p_value: float
    """The p-value of McNemar's exact test, with Holm's correction for multiple pairs."""

    @property
    def significant(self) -> bool:
        """Whether `p_value` is below the significance level of 0.05."""
        return self.p_value < MAX_P_VALUE


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`."""

    models: list[Candidate]
    differences: list[Difference]
    """One entry for each pair of models, in argument order."""
    left_out: int
    """The number of clips that only a subset of the models could be scored on."""

    def to_json(self) -> dict[str, Any]:
        """Return the comparison as JSON values. Each model has the keys of `Scores.summary`."""
        return {
            "clips": len(self.models[0].scores.outcomes),
            "left_out": self.left_out,
            "models": [
                {
                    "model": model.name,
                    **model.scores.summary(),
                    "parameters": model.parameters,
                    "megabytes": model.megabytes,
                    "milliseconds": model.milliseconds,
                }
                for model in self.models
            ],
            "differences": [
                {**asdict(pair), "significant": pair.significant} for pair in self.differences
            ],
        }


def compare(
    models: Sequence[Model],
    data: DatasetLike | list[DatasetLike],
    *,
    split: Literal["test", "val"] = "test",
    device: str = "cpu",
    progress: Progress = LOGGING_PROGRESS,
) -> Comparison:
    """Score `models` on the clips that are in `split` for all of them, and test each pair.

    A clip is excluded for every model if one model trained on it, or was not trained for its label.

    Args:
        models: Two or more recognisers, model directories or ready-made models' names. A directory
            of `crossvalidate` counts as one model, in which each clip's test fold classifies it.
        data: One data set for all, or a list with one for each, such as videos and their keypoints.
        split: "test", or "val" for model selection.
        device: For the models that are not yet loaded: "cpu", "cuda", "cuda:N", "mps" or "auto".
        progress: Receives progress updates and notes.

    Returns:
        Each model's scores, size and latency, and each pair's difference.

    Raises:
        DataError: `data` cannot be parsed, or has no clip that every model can be scored on.
        ModelError: A model is missing or corrupt.
        OptionError: There are fewer than two models, or the number of data sets does not match.
    """
    if split not in ("test", "val"):
        raise OptionError(f"Cannot compare models on the split {split!r}. Choose test or val.")
    datasets, names = broadcast_datasets(models, data), get_model_names(models)
    loader = ClipLoader()  # shared, so that each clip's identity is computed once
    folds = [
        [replace(fold, loader=loader) for fold in _load_folds(model, device)] for model in models
    ]
    model_scores = []
    for name, recognizers, source in zip(names, folds, datasets, strict=True):
        progress.note(f"Scoring {name}.")
        fold_scores = [
            evaluate(model, source, split=split, progress=progress) for model in recognizers
        ]
        model_scores.append(
            _pool_fold_scores(name, fold_scores) if fold_scores[1:] else fold_scores[0]
        )
        for message in model_scores[-1].describe_exclusions():
            progress.note(message)

    outcome_maps = [
        {_get_outcome_key(outcome): outcome for outcome in scores.outcomes}
        for scores in model_scores
    ]
    common_keys = [
        key
        for key in outcome_maps[0]
        if all(key in outcomes_by_key for outcomes_by_key in outcome_maps)
    ]
    if not common_keys:
        raise DataError(
            f"No clip is a {split} clip for every model. Train them with the same data and split, "
            "or give clips that none of them has seen."
        )
    candidates = []
    for name, (model, *_), scores, outcomes_by_key in zip(
        names, folds, model_scores, outcome_maps, strict=True
    ):
        outcomes = [outcomes_by_key[key] for key in common_keys]
        seen_count = min(scores.already_seen, len(outcomes))  # 0 for test, all for val
        scores = replace(scores, listed=outcomes, already_seen=seen_count)
        candidates.append(_measure_candidate(name, model, scores))
    left_out = len(set().union(*outcome_maps)) - len(common_keys)
    return Comparison(candidates, _compute_differences(candidates), left_out)


def broadcast_datasets(
    models: Sequence[Model], data: DatasetLike | list[DatasetLike]
) -> list[DatasetLike]:
    """Return one data set for each of `models`, repeating `data` if it is a single data set."""
    datasets = data if isinstance(data, list) else [data]
    if len(models) < 2 or len(datasets) not in (1, len(models)):
        raise OptionError("Give two models or more, and the data once or once for each model.")
    return datasets * (len(models) // len(datasets))


def get_model_names(models: Sequence[Model]) -> list[str]:
    """Return the display name of each of `models`."""
    return [
        f"model {number}" if isinstance(model, Recognizer) else str(model)
        for number, model in enumerate(models, 1)
    ]


def _load_folds(model: Model, device: str) -> list[Recognizer]:
    """Load each fold of `model` on `device`, or `model` itself if it has no fold directories."""
    if isinstance(model, Recognizer):
        return [model]
    directories = takewhile(
        Path.is_dir, (Path(model, FOLD_DIRECTORY_NAME.format(number)) for number in count(1))
    )
    models: list[str | os.PathLike[str]] = [*directories]
    return [Recognizer.load(path, device=device) for path in models or [model]]


def _pool_fold_scores(name: str, folds: Sequence[Scores]) -> Scores:
    scores = PooledScores.from_folds(folds)
    if len(set(map(_get_outcome_key, scores.outcomes))) < len(scores.outcomes):
        raise DataError(
            f"Several folds of {name} would classify the same clip. Compare it on the test clips "
            "of its cross-validation data, or give one fold: "
            f"{Path(name, FOLD_DIRECTORY_NAME.format(1))}."
        )
    return scores


def _get_outcome_key(outcome: Outcome) -> tuple[str, str]:
    return outcome.clip.id, casefold_name(outcome.clip.label)


def _measure_candidate(name: str, model: Recognizer, scores: Scores) -> Candidate:
    clips = [outcome.clip for outcome in scores.outcomes if outcome.predicted][:TIMED_CLIP_COUNT]
    durations = []
    for result in drop_errors(
        model.run_inference(clips, lambda batches: zip(*batches, strict=True))
    ):
        start = time.perf_counter()
        # The result is a numpy array, so a GPU has finished too.
        model.ensemble.classify_batches([sample[None] for sample in result.value])
        durations.append(time.perf_counter() - start)
    networks = [member.encoder.as_torch().network for member in model.members]
    heads = [member.prototype_head for member in model.members if member.prototype_head]
    stored_tensors = [tensor for network in networks for tensor in network.state_dict().values()]
    stored_tensors += [array for head in heads for array in head.arrays.values()]
    return Candidate(
        name,
        scores,
        parameters=sum(weights.numel() for network in networks for weights in network.parameters()),
        megabytes=sum(tensor.nbytes for tensor in stored_tensors) / 1e6,
        # Every clip costs the same, so the minimum is the least affected by other processes.
        milliseconds=1000 * min(durations, default=0),
    )


def _compute_differences(models: Sequence[Candidate]) -> list[Difference]:
    pairs = []
    for first, second in combinations(models, 2):
        outcome_pairs = zip(first.scores.outcomes, second.scores.outcomes, strict=True)
        differences = [(left.rank == 1) - (right.rank == 1) for left, right in outcome_pairs]
        discordant_counts = differences.count(1), differences.count(-1)
        top1_difference = sum(differences) / len(differences)
        pairs.append(
            Difference(
                first.name,
                second.name,
                top1_difference,
                *discordant_counts,
                compute_mcnemar_p_value(*discordant_counts),
            )
        )
    adjusted = apply_holm_correction([pair.p_value for pair in pairs])
    return [replace(pair, p_value=value) for pair, value in zip(pairs, adjusted, strict=True)]
