"""A classifier head that scores a clip by its similarity to each sign's prototypes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from slr_core.inference.array_ops import Array, Grouping, get_namespace, normalize, take_largest
from slr_core.model_store.config import HeadSizes, SimilarityOptions

NEGATIVES_PER_NEIGHBOR = 20  # a small negative set is averaged over fewer neighbours


@dataclass(frozen=True, eq=False)
class PrototypeHead:
    """Maps embeddings to one logit for each label. A logit of 0 is the unknown class.

    A label's similarity is a soft maximum over its prototypes, since a word may have several forms:

        similarity = log(mean(exp(t * (cosine - hubness_penalty - motion_penalty)))) / t

    where t is `options.inverse_temperature`. A taught model classifies by these logits. A trained
    model uses them only for open-set rejection.
    """

    options: SimilarityOptions
    center: Array
    """(features,): the mean embedding."""
    projection: Array
    """(features, width): onto the directions that separate signs."""
    whitening: Array
    """(width, width): shrinks the directions in which the taught examples vary."""
    prototypes: Array
    """(prototypes, width), of unit length."""
    label_indices: Array
    """(prototypes,): each prototype's label. Every label has at least one prototype."""
    hubness_penalty: Array
    """(prototypes,): large for a prototype that is similar to many other signs."""
    min_motion: Array
    """(prototypes,): a clip with less motion than this gets a motion penalty."""
    negatives: Array
    """(negatives, width): clips that the user gave as none of the signs."""
    cohort_embeddings: Array
    """(cohort, width): the base model's signs, before `whitening`."""

    @classmethod
    def from_arrays(cls, options: SimilarityOptions, arrays: Mapping[str, Array]) -> Self:
        """Build a head from stored `arrays`, which may be in half precision."""
        dtypes = {name: np.int64 if name == "label_indices" else np.float32 for name in arrays}
        return cls(options, **{name: arrays[name].astype(dtypes[name]) for name in arrays})

    @property
    def arrays(self) -> dict[str, Array]:
        """The arrays that are stored, by name."""
        return {name: getattr(self, name) for name in self.sizes.get_shapes()}

    @property
    def sizes(self) -> HeadSizes:
        """The dimensions of `arrays`."""
        return HeadSizes(
            features=len(self.center),
            width=len(self.whitening),
            prototypes=len(self.prototypes),
            negatives=len(self.negatives),
            cohort=len(self.cohort_embeddings),
        )

    def convert_arrays(self, convert: Callable[[Array], Any]) -> Self:
        """Return a copy with `convert` applied to each floating-point array."""
        floats = {name: array for name, array in self.arrays.items() if name != "label_indices"}
        return replace(self, **{name: convert(array) for name, array in floats.items()})

    def with_rejection_threshold(self, threshold: float) -> Self:
        """Return a copy whose `options.rejection_threshold` is `threshold`."""
        options = self.options.model_copy(update={"rejection_threshold": threshold})
        return replace(self, options=options)

    def project_embeddings(self, embeddings: Array) -> Array:
        """Center, project and whiten (..., features) `embeddings` to (..., width) unit vectors."""
        rows = embeddings.reshape(-1, embeddings.shape[-1])  # one matrix product, not one per clip
        points = normalize((rows - self.center) @ self.projection @ self.whitening)
        return points.reshape(*embeddings.shape[:-1], len(self.whitening))

    def compute_logits(self, points: Array, motion: Array) -> Array:
        """Return the (clips, views, labels) logits of `points` against the prototypes.

        Args:
            points: (clips, views, width), from `project_embeddings`.
            motion: (clips,), as `Transforms.movement` returns it.
        """
        xp, options = get_namespace(points), self.options
        rows, shape = points.reshape(-1, points.shape[-1]), (*points.shape[:2], -1)
        shortfall = (self.min_motion - motion[:, None]).clip(min=0)
        motion_penalty = (2 * shortfall / self.min_motion.clip(min=1e-6)).clip(max=1)
        penalty = (self.hubness_penalty + motion_penalty)[:, None]
        cosines = (rows @ self.prototypes.T).reshape(shape)
        votes = xp.exp(options.inverse_temperature * (cosines - penalty))
        counts = xp.asarray(self._labels.counts.astype(np.float32))
        similarity = xp.log(self._labels.sum_columns(votes) / counts) / options.inverse_temperature
        threshold = options.rejection_threshold + self.compute_negative_penalty(rows)
        logits: Array = options.scale * (similarity - threshold.reshape(shape))
        return logits

    def compute_negative_penalty(self, points: Array) -> Array:
        """Return `negative_weight` times the mean cosine of `points` to their nearest negatives."""
        if not len(self.negatives):
            return 0 * points[:, 0]
        count = 1 + len(self.negatives) // NEGATIVES_PER_NEIGHBOR
        count = min(self.options.negative_neighbors, count)
        nearest = take_largest(points @ self.negatives.T, count)
        penalty: Array = self.options.negative_weight * nearest.mean(1)
        return penalty

    def compute_label_means(self) -> Array:
        """Return (labels, width): each label's mean prototype, of unit length."""
        return normalize(self._labels.sum_columns(self.prototypes.T).T)

    @cached_property
    def _labels(self) -> Grouping:
        return Grouping(self.label_indices)
