"""One network of an ensemble, with its calibration and its prototypes."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slr_core.errors import ModelError
from slr_core.inference.array_ops import Array, get_namespace, normalize
from slr_core.inference.backend import Encoder, Encoding, Preprocessor
from slr_core.inference.prototype_head import PrototypeHead
from slr_core.recipes.recipe import Recipe

if TYPE_CHECKING:
    from torch import nn


class ModelOutput(NamedTuple):
    """The weighted output of a member, or the sum over an ensemble. Both are (clips, labels)."""

    logits: Array
    """Calibrated logits, which decide the label."""
    similarity_logits: Array
    """Each label's logit against the unknown class. Zeros if there are no prototypes."""


@dataclass(frozen=True)
class EnsembleMember:
    """A network with its preprocessor. An ensemble's output is the sum of its members'."""

    preprocessor: Preprocessor
    encoder: Encoder
    mirror_pairs: list[int] = field(default_factory=list)
    """The indices of labels whose mirror image is another sign."""
    temperature: float = 1
    weight: float = 1
    training: dict[str, Any] = field(default_factory=dict)
    """The `train` options and the seed of the network. Empty if they were not stored."""
    prototype_head: PrototypeHead | None = None
    """None if the network has no `embed`, or was stored without prototypes."""
    taught: bool = False
    """Whether `prototype_head` classifies, instead of the network's head."""

    @property
    def recipe(self) -> Recipe:
        """The architecture and options of the network."""
        return self.encoder.recipe

    @property
    def network(self) -> nn.Module:
        """The torch module."""
        return self.encoder.network

    def require_prototype_head(self) -> PrototypeHead:
        """Return `prototype_head`, asserting that it is not None."""
        assert self.prototype_head is not None
        return self.prototype_head

    def check_supports_embedding(self) -> None:
        """Raise `ModelError` unless the network has both `embed` and `head`."""
        if not self.encoder.supports_embedding:
            raise ModelError(
                f"{self.encoder.architecture} cannot take new signs or embed clips. Its "
                "network needs `embed` and `head`, such that forward(x) is head(embed(x))."
            )

    def score_batch(self, batch: Array, *, use_tta: bool = True) -> ModelOutput:
        """Encode and score a preprocessed `batch`, with test-time augmentation if `use_tta`."""
        return self.score_encoding(self.encoder.encode(batch, use_tta=use_tta))

    def score_encoding(self, encoding: Encoding) -> ModelOutput:
        """Return the weighted logits of each clip in `encoding`, averaged over views and flips."""
        clip_count, flip_count, view_count, feature_count = encoding.views.shape
        shape, similarity_logits = (clip_count, flip_count, view_count, -1), None
        if head := self.prototype_head:
            points = head.project_embeddings(encoding.views.reshape(clip_count, -1, feature_count))
            similarity_logits = self._average_views(
                head.compute_logits(points, encoding.motion).reshape(shape)
            )
        if self.taught and similarity_logits is not None:
            logits = similarity_logits
        else:
            rows = self.encoder.classify(encoding.views.reshape(-1, feature_count))
            logits = self._average_views(rows.reshape(shape))
        if similarity_logits is None:
            similarity_logits = get_namespace(logits).zeros_like(logits)
        return ModelOutput(logits / self.temperature * self.weight, similarity_logits * self.weight)

    def pool_embeddings(self, encoding: Encoding) -> Array:
        """Average the views and flips of `encoding` into (clips, width) unit vectors."""
        views, head = encoding.views, self.prototype_head
        points = head.project_embeddings(views) if head else normalize(views)
        return normalize(points.mean((1, 2)))

    def _average_views(self, logits: Array) -> Array:
        """Average (clips, flips, views, labels) `logits` into (clips, labels).

        The labels in `mirror_pairs` use only the unmirrored clip.
        """
        by_flip = logits.mean(2)
        average: Array = by_flip.mean(1)
        if self.mirror_pairs:
            xp = get_namespace(logits)
            is_paired = np.isin(np.arange(logits.shape[-1]), self.mirror_pairs)
            average = xp.where(xp.asarray(is_paired), by_flip[:, 0], average)
        return average
