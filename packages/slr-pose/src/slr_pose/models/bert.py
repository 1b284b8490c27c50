"""The temporal half of GCN-BERT: self-attention over frames, pooled by a class token."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from slr_pose.options import GcnBertOptions

POSITION_WIDTH = 32
DROPOUT = 0.1


class SelfAttention(nn.Module):
    """Multi-head self-attention (equation 4): (batch, tokens, width) -> the same shape."""

    def __init__(self, width: int, head_count: int, *, average: bool) -> None:
        super().__init__()
        self.head_count = head_count
        self.widths = [width, width, width * head_count if average else width]
        self.project = nn.Linear(width, sum(self.widths))
        self.join = None if average else nn.Linear(width, width)

    def forward(self, tokens: Tensor, query_count: int | None = None) -> Tensor:
        """Return outputs for the first `query_count` tokens, or for all if it is None."""
        weight, bias, width = self.project.weight, self.project.bias, self.widths[0]
        projected_queries = linear(tokens[:, :query_count], weight[:width], bias[:width])
        keys_and_values = linear(tokens, weight[width:], bias[width:]).split(self.widths[1:], -1)
        queries, keys, values = (
            part.unflatten(-1, (self.head_count, -1)).transpose(1, 2)  # (batch, heads, tokens, -1)
            for part in (projected_queries, *keys_and_values)
        )
        # On so few tokens, explicit attention trains faster on a CPU than the fused kernel.
        weights = (queries @ keys.mT * keys.shape[-1] ** -0.5).softmax(-1)
        head_outputs: Tensor = (weights @ values).transpose(1, 2)
        return head_outputs.mean(2) if self.join is None else self.join(head_outputs.flatten(2))


class BertLayer(nn.Module):
    """A pre-norm residual layer: attention, then the feed-forward network of equation 5."""

    def __init__(self, options: GcnBertOptions) -> None:
        super().__init__()
        width = options.width
        attention = SelfAttention(width, options.heads, average=options.average_heads)
        feed_forward = nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        self.branches = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), *branch) for branch in ([attention], feed_forward)
        )
        self.dropout = nn.Dropout(DROPOUT)

    def forward(self, tokens: Tensor, query_count: int | None = None) -> Tensor:
        """Transform (batch, tokens, width) `tokens`, returning the first `query_count` or all."""
        (norm, attention), feed_forward = cast(Sequence[nn.Sequential], self.branches)
        tokens = tokens[:, :query_count] + self._apply_dropout(attention(norm(tokens), query_count))
        return tokens + self._apply_dropout(feed_forward(tokens))

    def _apply_dropout(self, branch: Tensor) -> Tensor:
        mask: Tensor = self.dropout(torch.ones_like(branch[:, :1]))  # one mask for all frames
        return branch * mask


class Bert(nn.Module):
    """A transformer encoder: (batch, frames, input_width) -> the class token's (batch, width)."""

    def __init__(self, frame_count: int, input_width: int, options: GcnBertOptions) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.empty(frame_count, POSITION_WIDTH).uniform_(-1, 1))
        self.class_token = nn.Parameter(torch.empty(1, options.width).uniform_(-0.1, 0.1))
        self.project = nn.Linear(input_width + POSITION_WIDTH, options.width)
        self.layers = nn.ModuleList(BertLayer(options) for _ in range(options.layers))
        self.norm = nn.LayerNorm(options.width)

    def forward(self, frames: Tensor) -> Tensor:
        batch_size = frames.shape[0]
        positions = self.positions.to(frames.dtype).expand(batch_size, -1, -1)
        tokens = self.project(torch.cat([frames, positions], -1))
        tokens = torch.cat([self.class_token.expand(batch_size, -1, -1), tokens], 1)
        for layer in self.layers:  # the last layer computes only the class token
            tokens = layer(tokens, 1 if layer is self.layers[-1] else None)
        class_output: Tensor = self.norm(tokens[:, 0])
        return class_output
