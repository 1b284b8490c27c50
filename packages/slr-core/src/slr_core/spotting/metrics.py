"""Recall and false discovery rate of spots, against annotations of the same recording."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, astuple, dataclass
from itertools import chain
from typing import Self

from slr_core.annotations.annotation import Annotation
from slr_core.spotting.spots import Spot
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name


@dataclass(frozen=True)
class SpotScores:
    """Counts for one recording, or their sum over several."""

    annotations: int = 0
    known: int = 0
    """The number of annotations whose label the model has."""
    spots: int = 0
    right: int = 0

    @property
    def found(self) -> float:
        """Recall, over the annotations whose label the model has."""
        return self.right / max(1, self.known)

    @property
    def wrong(self) -> float:
        """The false discovery rate: the fraction of spots that match no annotation."""
        return (self.spots - self.right) / max(1, self.spots)

    def to_json(self) -> dict[str, float]:
        """Return the counts and both rates, as `slr spot --json` prints them."""
        return {**asdict(self), "found": self.found, "wrong": self.wrong}

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def score_spots(
    spots: Sequence[Spot], annotations: Sequence[Annotation], labels: Collection[str]
) -> SpotScores:
    """Count the `spots` that match one of `annotations` in label and in time.

    Two intervals match in time if either contains the midpoint of the other.

    Args:
        spots: The spots of one recording.
        annotations: Its ground truth. Each annotation matches at most one spot.
        labels: The model's labels.
    """
    unmatched = group_by(annotations, lambda annotation: casefold_name(annotation.label))
    known_count = sum(len(unmatched.get(label, ())) for label in set(map(casefold_name, labels)))
    correct_count = 0
    for spot in spots:
        candidates = chain(*(unmatched.get(casefold_name(word), ()) for word in spot.words))
        matches = (candidate for candidate in candidates if _overlaps_centrally(spot, candidate))
        if match := next(matches, None):
            unmatched[casefold_name(match.label)].remove(match)
            correct_count += 1
    return SpotScores(len(annotations), known_count, len(spots), correct_count)


def _overlaps_centrally(spot: Spot, annotation: Annotation) -> bool:
    """Return whether `spot` contains the midpoint of `annotation`, or vice versa."""
    return any(
        outer.start <= (inner.start + inner.end) / 2 < outer.end
        for outer, inner in ((annotation, spot), (spot, annotation))
    )
