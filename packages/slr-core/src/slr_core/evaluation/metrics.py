"""Accuracy metrics, with confidence intervals and validity warnings."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any, Literal, Self

from slr_core.datasets.signers import Familiarity, Signer, classify_signers
from slr_core.errors import ClipError, NoSignError
from slr_core.inference.array_ops import Array
from slr_core.inference.recognizer import Recognizer
from slr_core.media.clip import Clip
from slr_core.progress import quantity
from slr_core.utils.grouping import group_by

TOP_K_VALUES = (1, 5, 10)

Exclusion = Literal["seen_by_base", "seen_by_model", "augmented_copy", "unknown_sign", "vanished"]
EXCLUSION_REASONS: dict[Exclusion, str] = {
    "seen_by_base": "the model's base trained or validated on the clip, or on a probable copy",
    "seen_by_model": "the model trained or validated on the clip, or on a probable copy",
    "augmented_copy": "the clip is probably a copy of one that is scored",
    "unknown_sign": "the model does not know the sign",
    "vanished": "the run listed the clip, but it is no longer in the data",
}


@dataclass(frozen=True)
class Outcome:
    """The evaluation result of one listed clip."""

    clip: Clip
    rank: int | None = None
    """The 1-based rank of the true label."""
    predicted: str | None = None
    probability: float = 0
    """The probability of the predicted label."""
    reason: str | None = None
    """The reason that there is no prediction."""
    counts: bool = True
    """Whether it is scored. A clip with no signer is, as an error; an unreadable file is not."""
    sure: bool = False
    rank_with_synonyms: int | None = None
    """The rank within the top 10 displayed predictions, in which synonyms are merged."""
    exclusion: Exclusion | None = None
    """Why `counts` is false, unless the cause is a missing or unreadable file."""

    @classmethod
    def from_prediction(cls, clip: Clip, result: Array | ClipError, model: Recognizer) -> Self:
        """Score `clip` from `result`: the (labels,) probabilities of `model`, or a `ClipError`."""
        if isinstance(result, ClipError):
            return cls(clip, reason=result.reason, counts=isinstance(result, NoSignError))
        labels, order = model.labels, (-result).argsort(stable=True).tolist()
        rank = order.index(labels.index(clip.label)) + 1 if clip.label in labels else None
        prediction = model.ensemble.rank_signs(result, max(TOP_K_VALUES))
        ranks = (
            merged_rank
            for merged_rank, sign in enumerate(prediction.signs, 1)
            if clip.label in (sign.label, *sign.synonyms)
        )
        return cls(
            clip,
            rank,
            labels[order[0]],
            float(result[order[0]]),
            sure=not prediction.unsure,
            rank_with_synonyms=next(ranks, None) if model.synonyms else rank,
        )

    @property
    def portable_reason(self) -> str | None:
        """`reason` without the directories of the clip's files, for writing to a file."""
        reason = self.reason
        paths = (clip.path for clip in (self.clip, *self.clip.forms))
        for path in paths if reason else ():
            for form in (path.resolve(), path.absolute(), path):
                reason = reason and reason.replace(str(form), path.name)
        return reason


@dataclass(frozen=True)
class Scores:
    """The result of `evaluate`. Accuracies are fractions."""

    split: str
    listed: list[Outcome]
    labels: Sequence[str]
    training_signers: Collection[Signer]
    already_seen: int = 0
    """Scored clips that the model trained or validated on."""
    recorded_familiarity: Mapping[Signer, Familiarity] = field(default_factory=dict)
    """The run's recorded values, which apply where `training_signers` has unresolved pseudonyms."""
    data_paths: Sequence[Path] = ()
    """The input paths, which an output must not overwrite."""

    @property
    def outcomes(self) -> list[Outcome]:
        """The outcomes that are scored."""
        return [outcome for outcome in self.listed if outcome.counts]

    def top(self, k: int = 1) -> float:
        """Return the top-`k` accuracy."""
        return _count_correct(self.outcomes, k) / len(self.outcomes)

    def top_with_synonyms(self, k: int = 1) -> float:
        """Return the top-`k` accuracy with synonyms merged into one class. `k` is at most 10."""
        ranks = [outcome.rank_with_synonyms for outcome in self.outcomes]
        return fmean(rank is not None and rank <= k for rank in ranks)

    @property
    def sure(self) -> int:
        """The number of confident predictions."""
        return sum(outcome.sure for outcome in self.outcomes)

    @property
    def sure_and_right(self) -> int:
        """The number of confident predictions that are the true label or one of its synonyms."""
        return sum(outcome.sure and outcome.rank_with_synonyms == 1 for outcome in self.outcomes)

    def interval(self, k: int = 1) -> tuple[float, float]:
        """Return the 95% Wilson interval of `top(k)`."""
        return compute_wilson_interval(_count_correct(self.outcomes, k), len(self.outcomes))

    def count_correct_by(self, key: Callable[[Clip], str | None]) -> dict[str, tuple[int, int]]:
        """Return (correct count, clip count) for each value of `key` other than None."""
        groups = group_by(self.outcomes, lambda outcome: key(outcome.clip))
        names = sorted(name for name in groups if name is not None)
        return {name: (_count_correct(groups[name], 1), len(groups[name])) for name in names}

    @property
    def by_signer(self) -> dict[str, tuple[int, int]]:
        """The (correct count, clip count) of each known signer."""
        return self.count_correct_by(lambda clip: clip.signer)

    @property
    def mean_per_class(self) -> float:
        """The macro-averaged top-1 accuracy."""
        return fmean(
            correct_count / clip_count
            for correct_count, clip_count in self.count_correct_by(lambda clip: clip.label).values()
        )

    @property
    def confusions(self) -> list[tuple[str, str, int]]:
        """The (true label, predicted label, clip count) of each confusion, most frequent first."""
        pairs = Counter(
            (outcome.clip.label, outcome.predicted)
            for outcome in self.outcomes
            if outcome.predicted and outcome.rank != 1
        )
        return sorted(((*pair, count) for pair, count in pairs.items()), key=lambda row: -row[2])

    @property
    def signers(self) -> Familiarity:
        """Whether the scored clips' signers also signed in training."""
        familiarities = set(self._familiarity.values())
        return (
            "shared"
            if "shared" in familiarities
            else "new"
            if familiarities == {"new"}
            else "unknown"
        )

    @property
    def _familiarity(self) -> dict[Signer, Familiarity]:
        scored = (Signer(outcome.clip.signer, outcome.clip.origin) for outcome in self.outcomes)
        familiarities = classify_signers(scored, self.training_signers)
        for signer, recorded in self.recorded_familiarity.items():
            if signer in familiarities and (
                familiarities[signer] == "unknown" or recorded == "shared"
            ):
                familiarities[signer] = recorded
        return familiarities

    def describe_exclusions(self) -> list[str]:
        """Return a sentence with the clip count for each `Outcome.exclusion` value in `listed`."""
        counts = Counter(outcome.exclusion for outcome in self.listed if outcome.exclusion)
        return [
            f"Left out {count:,}: {EXCLUSION_REASONS[cause]}." for cause, count in counts.items()
        ]

    def caveats(self) -> list[str]:
        """Return the messages that qualify the scores.

        They report coverage, signer overlap with training, exclusions, clips without a detected
        sign, untested labels, data leakage and a constant prediction.
        """
        scored = self.outcomes
        signers = [familiarity for signer, familiarity in self._familiarity.items() if signer.id]
        shared_count = signers.count("shared")
        caveats = [
            f"Covers {len(scored):,} of {quantity(len(self.listed), 'listed clip')}.",
            {
                "new": f"Signers: new ({len(signers)}, none of them in training).",
                "shared": f"Signers: shared with training ({shared_count} of {len(signers)}).",
                "unknown": "Signers: unknown, so they may be the same as in training.",
            }[self.signers],
        ]
        caveats += self.describe_exclusions()
        if empty_count := sum(outcome.reason is not None for outcome in scored):
            caveats.append(f"No sign was found in {empty_count} of them, counted as wrong.")
        if untested_count := len(set(self.labels) - {outcome.clip.label for outcome in scored}):
            caveats.append(
                f"There is no clip here for {untested_count:,} of the {len(self.labels):,} signs."
            )
        if self.already_seen:
            caveats.append(
                f"Not a test: the model trained or validated on {self.already_seen} of them."
            )
        predicted_labels = {outcome.predicted for outcome in scored} - {None}
        if len(predicted_labels) == 1 and len({outcome.clip.label for outcome in scored}) > 2:
            caveats.append(
                f"Every prediction is {predicted_labels.pop()}. Look at a clip with `slr show`."
            )
        return caveats

    def summary(self) -> dict[str, Any]:
        """Return the aggregate metrics and the messages of `caveats` as JSON values."""
        return {
            "split": self.split,
            "clips": len(self.outcomes),
            "listed": len(self.listed),
            "signs": len(self.labels),
            **{f"top{k}": self.top(k) for k in TOP_K_VALUES},
            **{f"top{k}_interval": list(self.interval(k)) for k in TOP_K_VALUES},
            **{f"top{k}_with_synonyms": self.top_with_synonyms(k) for k in TOP_K_VALUES},
            "sure": self.sure,
            "sure_and_right": self.sure_and_right,
            "mean_per_class": self.mean_per_class,
            "signers": self.signers,
            "already_seen": self.already_seen,
            "caveats": self.caveats(),
        }

    def to_json(self) -> dict[str, Any]:
        """Return `summary` with per-signer accuracy, the top confusions and the skipped clips."""
        return {
            **self.summary(),
            "by_signer": {
                signer: {"clips": clip_count, "top1": correct_count / clip_count}
                for signer, (correct_count, clip_count) in self.by_signer.items()
            },
            "confused": [
                {"label": label, "predicted": predicted, "clips": clip_count}
                for label, predicted, clip_count in self.confusions[:10]
            ],
            "skipped": [
                {
                    "clip": outcome.clip.id,
                    "reason": outcome.reason,
                    "counted_as_miss": outcome.counts,
                }
                for outcome in self.listed
                if outcome.reason
            ],
        }


@dataclass(frozen=True)
class PooledScores(Scores):
    """The result of `crossvalidate`: the scores over all its folds' clips together."""

    folds: Sequence[Scores] = ()
    """The scores of each fold, in order."""

    @classmethod
    def from_folds(cls, folds: Sequence[Scores]) -> Self:
        """Pool `folds`, the scores of models that were tested on disjoint clips."""
        return cls(
            folds[0].split,
            [outcome for fold in folds for outcome in fold.listed],
            sorted({label for fold in folds for label in fold.labels}),
            training_signers=(),
            already_seen=sum(fold.already_seen for fold in folds),
            data_paths=folds[0].data_paths,
            folds=folds,
        )

    @property
    def _familiarity(self) -> dict[Signer, Familiarity]:
        """Each signer's familiarity to the fold that tested them."""
        familiarities = [pair for fold in self.folds for pair in fold._familiarity.items()]
        # "shared" is sorted last, so that it overrides a signer's other values.
        by_signer = dict(sorted(familiarities, key=lambda pair: pair[1] == "shared"))
        return {signer: by_signer[signer] for signer in super()._familiarity}

    def to_json(self) -> dict[str, Any]:
        """Return the keys of `Scores.to_json`, and under `folds` the same for each fold."""
        return {**super().to_json(), "folds": [fold.to_json() for fold in self.folds]}


def compute_wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval of the proportion `successes / trials`."""
    z = NormalDist().inv_cdf(0.975)
    center = (successes + z**2 / 2) / (trials + z**2)
    half_width = (
        z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4) / (trials + z**2)
    )
    return max(0, center - half_width), min(1, center + half_width)


def _count_correct(outcomes: Iterable[Outcome], k: int) -> int:
    return sum(outcome.rank is not None and outcome.rank <= k for outcome in outcomes)
