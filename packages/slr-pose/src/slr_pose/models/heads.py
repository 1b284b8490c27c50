"""The classifier heads of GCN-BERT, for a clip's embedding or one frame's encoding."""

from torch import Tensor, nn
from torch.nn.functional import linear, normalize

from slr_pose.options import GcnBertOptions


class DualLinearHead(nn.Module):
    """Û + V̂ (equation 7): one head on the temporal mean, and one on the rest of the embedding."""

    def __init__(self, widths: list[int], num_labels: int, options: GcnBertOptions) -> None:
        super().__init__()
        self.widths = widths
        self.dropout = nn.Dropout(options.dropout)
        self.spatial, self.temporal = (nn.Linear(width, num_labels) for width in widths)
        self.activation = nn.Tanh() if options.tanh_logits else nn.Identity()

    def forward(self, embedding: Tensor) -> Tensor:
        frame_mean, temporal_features = self.dropout(embedding).split(self.widths, 1)
        logits: Tensor = self.activation(self.spatial(frame_mean)) + self.activation(
            self.temporal(temporal_features)
        )
        return logits

    def classify_frames(self, frames: Tensor) -> Tensor:
        logits: Tensor = self.spatial(frames)
        return logits


class CosineHead(nn.Module):
    """A cosine classifier: each logit is the scaled cosine to a label's low-dimensional vector.

    With thousands of labels it is much smaller than `DualLinearHead`, and frequent labels cannot
    dominate through a larger weight norm. See "NormFace" (https://arxiv.org/abs/1704.06369).
    """

    SCALE = 16

    def __init__(self, widths: list[int], num_labels: int, options: GcnBertOptions) -> None:
        super().__init__()
        width = options.cosine_width
        self.clip = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(sum(widths), width))
        self.frame = nn.Linear(widths[0], width)
        self.signs = nn.Linear(width, num_labels, bias=False)

    def forward(self, embedding: Tensor) -> Tensor:
        return self._compute_logits(self.clip(embedding))

    def classify_frames(self, frames: Tensor) -> Tensor:
        return self._compute_logits(self.frame(frames))

    def _compute_logits(self, features: Tensor) -> Tensor:
        return self.SCALE * linear(normalize(features, dim=-1), normalize(self.signs.weight))
