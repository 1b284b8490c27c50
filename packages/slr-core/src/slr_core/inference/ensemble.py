"""The one scoring path: from members' outputs to probabilities, with open-set rejection."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from slr_core.inference.array_ops import (
    Array,
    Grouping,
    compute_softmax,
    get_namespace,
    normalize,
    take_at_argmax,
)
from slr_core.inference.backend import Encoding, SharedResults
from slr_core.inference.member import EnsembleMember, ModelOutput
from slr_core.inference.prediction import Prediction, Sign

TIE_TOLERANCE = 1e-4  # relative


def sum_outputs(outputs: Iterable[ModelOutput]) -> ModelOutput:
    """Return the element-wise sum of one or more `outputs`."""
    logits, similarity_logits = zip(*outputs, strict=True)
    return ModelOutput(sum(logits[1:], logits[0]), sum(similarity_logits[1:], similarity_logits[0]))


@dataclass(frozen=True)
class Ensemble:
    """Weighted members over one list of labels.

    Methods that take `batches` or `encodings` expect one for each member, in order.
    """

    labels: Sequence[str]
    members: Sequence[EnsembleMember]
    synonyms: Sequence[Sequence[str]]
    """Groups of labels that share one sign."""
    threshold: float
    """The probability from which a prediction is confident."""

    @property
    def prototype_weight(self) -> float:
        """The total weight of the members that have prototypes, and so can reject a clip."""
        return sum(member.weight for member in self.members if member.prototype_head)

    def keep_heaviest_member(self) -> Self:
        """Return an ensemble of only the member with the largest `weight`.

        Its new weight is the sum over all members that have the same input options.
        """
        member = max(self.members, key=lambda member: member.weight)
        options = member.preprocessor.options
        weight = sum(
            other.weight for other in self.members if other.preprocessor.options == options
        )
        return replace(self, members=[replace(member, weight=weight)])

    def encode_batches(self, batches: Sequence[Array], *, use_tta: bool = True) -> list[Encoding]:
        """Encode each member's batch in `batches`, with test-time augmentation if `use_tta`."""
        pairs = zip(self.members, batches, strict=True)
        shared: SharedResults = {}
        return [
            member.encoder.encode(batch, use_tta=use_tta, shared=shared) for member, batch in pairs
        ]

    def score_encodings(self, encodings: Sequence[Encoding]) -> ModelOutput:
        """Score each member's entry in `encodings`, and return the sum of the outputs."""
        return sum_outputs(map(EnsembleMember.score_encoding, self.members, encodings, strict=True))

    def classify_batches(self, batches: Sequence[Array], *, use_tta: bool = True) -> Array:
        """Return (clips, labels) probabilities for preprocessed `batches`."""
        encodings = self.encode_batches(batches, use_tta=use_tta)
        return self.compute_probabilities(self.score_encodings(encodings))

    def embed_batches(self, batches: Sequence[Array], *, use_tta: bool = True) -> Array:
        """Return (clips, width) unit vectors for preprocessed `batches`."""
        return self.combine_embeddings(self.encode_batches(batches, use_tta=use_tta))

    def compute_probabilities(self, output: ModelOutput) -> Array:
        """Convert `output` to (..., labels) probabilities. The unknown class has 1 minus their sum.

        The unknown class joins the softmax such that the top-1 label's log-odds against it equal
        that label's similarity logit.
        """
        logits, similarity_logits = output
        if not (weight := self.prototype_weight):
            return compute_softmax(logits)
        unknown_logit = take_at_argmax(logits - similarity_logits / weight, logits)
        return compute_softmax(get_namespace(logits).concat([logits, unknown_logit], -1))[..., :-1]

    def combine_embeddings(self, encodings: Sequence[Encoding]) -> Array:
        """Pool and concatenate the members' `encodings` into (clips, width) unit vectors."""
        pairs = zip(self.members, encodings, strict=True)
        parts = [
            member.pool_embeddings(encoding) * member.weight**0.5 for member, encoding in pairs
        ]
        return normalize(get_namespace(parts[0]).concat(parts, 1))

    def sum_synonyms(self, probabilities: Array) -> Array:
        """Sum (..., labels) `probabilities` into (..., signs), in the order of `sign_labels`."""
        return self._signs.sum_columns(probabilities) if self.synonyms else probabilities

    def compute_confidence(self, probabilities: Array) -> Array:
        """Reduce (..., labels) `probabilities` to (...): the probability of the top-1 sign."""
        confidence: Array = get_namespace(probabilities).amax(self.sum_synonyms(probabilities), -1)
        return confidence

    def is_confident(self, probabilities: Array) -> Array:
        """Return whether each row of (..., labels) `probabilities` reaches `threshold`."""
        return self.compute_confidence(probabilities) >= self.threshold

    def rank_signs(self, probabilities: Array, top: int = 5) -> Prediction:
        """Return the `top` signs for one clip's (labels,) `probabilities`."""
        by_sign, signs = self.sum_synonyms(probabilities), []
        for sign_index in (-by_sign).argsort(stable=True)[:top].tolist():
            indices = self.sign_labels[sign_index]
            # Synonyms that were taught from one clip differ only by rounding, and keep their order.
            tie_level = probabilities[indices].max() * (1 - TIE_TOLERANCE)
            order = (-probabilities[indices].clip(max=tie_level)).argsort(stable=True)
            label, *synonyms = (self.labels[indices[position]] for position in order)
            signs.append(Sign(label, float(by_sign[sign_index]), tuple(synonyms)))
        return Prediction(signs, unsure=not self.is_confident(probabilities))

    @cached_property
    def sign_labels(self) -> list[list[int]]:
        """The label indices of each sign: one index, or those of a group of synonyms."""
        indices = {label: index for index, label in enumerate(self.labels)}
        groups = [[indices[label] for label in group] for group in self.synonyms]
        singles = set(indices.values()).difference(*groups)
        return sorted([*groups, *([index] for index in singles)])

    @cached_property
    def _signs(self) -> Grouping:
        sign_indices = np.empty(len(self.labels), np.int64)
        for sign_index, label_indices in enumerate(self.sign_labels):
            sign_indices[label_indices] = sign_index
        return Grouping(sign_indices)
