"""Cross-validating a taught model on its takes, by take and by signer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from slr_core.datasets.duplicates import group_duplicates
from slr_core.inference.prediction import Prediction
from slr_core.media.clip import Clip
from slr_core.media.identity import Identity
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.utils.grouping import group_by

MAX_FOLDS = 8
MIN_TAKE_COUNT = 3
MIN_ACCURACY = 0.75  # a sign with a lower accuracy needs more takes

FitAndPredict = Callable[[Sequence[Clip], Sequence[Clip]], Iterable[Prediction]]
"""Fits a model to the first sequence of takes, and classifies each take of the second."""


@dataclass(frozen=True)
class Tally:
    """The number of held-out takes that were classified correctly (`right`), out of `tried`."""

    right: int = 0
    tried: int = 0

    @classmethod
    def from_predictions(cls, predictions: Sequence[tuple[Clip, Prediction]]) -> Tally:
        """Count the correct (take, prediction) pairs in `predictions`, and the total."""
        return cls(
            sum(_is_correct(take, prediction) for take, prediction in predictions), len(predictions)
        )


@dataclass(frozen=True)
class Review:
    """The cross-validation accuracy of a set of takes, with suspected errors and warnings."""

    new_take: Tally = Tally()
    """Accuracy on held-out takes, given other takes of the sign. Empty with only one sign."""
    new_signer: Tally = Tally()
    """Leave-one-signer-out accuracy, on signs that other signers have also recorded."""
    signs: dict[str, Tally] = field(default_factory=dict)
    """`new_take`, for each sign that was scored."""
    needs_takes: list[str] = field(default_factory=list)
    """Signs with fewer than three distinct takes, or with an accuracy below 75%."""
    look_alikes: dict[Path, str] = field(default_factory=dict)
    """Suspected label errors: takes confidently classified as another sign, with that sign."""
    unusable: dict[Path, str] = field(default_factory=dict)
    """Takes that cannot be used as examples, with the reason."""
    warnings: dict[Path, str] = field(default_factory=dict)
    """Takes that are poorly tracked or duplicate another take, with the reason."""


def review_takes(
    takes: Sequence[Clip], fit_and_predict: FitAndPredict, progress: Progress = LOGGING_PROGRESS
) -> Review:
    """Cross-validate usable `takes`. Duplicates are held out together, and count once.

    Args:
        takes: Each with its digest, and its identity if re-encoded duplicates must be detected.
        fit_and_predict: Called at most 17 times, and once more for each signer.
        progress: Advances after each fold.
    """
    identities = [take.identity | Identity((take.digest or str(take.path),)) for take in takes]
    groups = dict(zip((take.path for take in takes), group_duplicates(identities), strict=True))
    duplicates = group_by(takes, lambda take: (take.label, groups[take.path]))
    distinct = [first for first, *_ in duplicates.values()]
    takes_by_label = group_by(distinct, lambda take: take.label)
    take_results = _predict_folds(
        distinct,
        _split_by_take(takes_by_label) if len(takes_by_label) > 1 else [],
        fit_and_predict,
        progress,
    )
    # A take with no signer may belong to the held-out signer, so it is excluded.
    takes_with_signer = [take for take in distinct if take.signer]
    signer_folds = list(group_by(takes_with_signer, lambda take: take.signer).values())
    signer_results = _predict_folds(
        takes_with_signer, signer_folds if signer_folds[1:] else [], fit_and_predict, progress
    )

    scored = [(take, prediction) for take, prediction, is_scorable in take_results if is_scorable]
    results_by_label = group_by(scored, lambda pair: pair[0].label)
    tallies = {sign: Tally.from_predictions(pairs) for sign, pairs in results_by_label.items()}
    return Review(
        new_take=Tally.from_predictions(scored),
        new_signer=Tally.from_predictions(
            [(take, prediction) for take, prediction, is_scorable in signer_results if is_scorable]
        ),
        signs=tallies,
        needs_takes=[
            sign
            for sign in sorted(takes_by_label)
            if _needs_more_takes(takes_by_label[sign], tallies.get(sign, Tally()))
        ],
        look_alikes={
            duplicate.path: sign
            for take, sign in _find_suspected_label_errors(distinct, take_results, fit_and_predict)
            for duplicate in duplicates[take.label, groups[take.path]]
        },
    )


def _predict_folds(
    takes: Sequence[Clip],
    folds: Sequence[Sequence[Clip]],
    fit_and_predict: FitAndPredict,
    progress: Progress,
) -> list[tuple[Clip, Prediction, bool]]:
    """Return (take, prediction, is_scorable) for each take of `folds`, fitted on the other `takes`.

    A prediction is scorable if that model has the take's label and at least one other.
    """
    predictions = []
    for fold_number, fold in enumerate(folds, 1):
        held_out_paths = {take.path for take in fold}
        training_takes = [take for take in takes if take.path not in held_out_paths]
        training_labels = {take.label for take in training_takes}
        for take, prediction in zip(fold, fit_and_predict(training_takes, fold), strict=True):
            predictions.append(
                (take, prediction, take.label in training_labels and len(training_labels) > 1)
            )
        progress.advance("Checking the takes", fold_number, len(folds))
    return predictions


def _find_suspected_label_errors(
    takes: Sequence[Clip],
    predictions: Sequence[tuple[Clip, Prediction, bool]],
    fit_and_predict: FitAndPredict,
) -> list[tuple[Clip, str]]:
    """Return (take, predicted label) for each confident misclassification in `predictions`.

    A mislabelled take also causes errors on correctly labelled ones. So `fit_and_predict` refits on
    the other `takes`, and those that it then classifies correctly and confidently are omitted.
    """
    suspects = [
        (take, prediction.label)
        for take, prediction, _ in predictions
        if not (prediction.unsure or _is_correct(take, prediction))
    ]
    suspect_paths = {take.path for take, _ in suspects}
    trusted = [take for take in takes if take.path not in suspect_paths]
    if not (suspects and trusted):
        return suspects
    retested = zip(suspects, fit_and_predict(trusted, [take for take, _ in suspects]), strict=True)
    return [
        (take, sign)
        for (take, sign), prediction in retested
        if prediction.unsure or not _is_correct(take, prediction)
    ]


def _split_by_take(takes_by_label: dict[str, list[Clip]]) -> list[list[Clip]]:
    """Split `takes_by_label` into at most `MAX_FOLDS` folds, by each take's index in its label.

    Labels with one take get separate folds, because holding out that take removes the label.
    """
    repeated = [pair for takes in takes_by_label.values() if takes[1:] for pair in enumerate(takes)]
    singletons = list(enumerate(takes[0] for takes in takes_by_label.values() if not takes[1:]))
    return [
        [take for _, take in fold]
        for numbered in (repeated, singletons)
        for fold in group_by(numbered, lambda pair: pair[0] % MAX_FOLDS).values()
    ]


def _is_correct(take: Clip, prediction: Prediction) -> bool:
    return take.label in (prediction.label, *prediction.signs[0].synonyms)


def _needs_more_takes(takes: Sequence[Clip], tally: Tally) -> bool:
    return len(takes) < MIN_TAKE_COUNT or tally.right < MIN_ACCURACY * tally.tried
