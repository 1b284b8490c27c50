"""Pose-TGCN: a deep graph network in which a joint's whole track is its features."""

import torch
from torch import Tensor, nn

from slr_baselines.plugin import TgcnOptions
from slr_core import TrainOptions


class GraphLayer(nn.Module):
    """A·H·W + b with a learned A, then batch norm over joints and channels together, and tanh."""

    def __init__(self, joints: int, inputs: int, options: TgcnOptions) -> None:
        super().__init__()
        bound = options.channels**-0.5
        self.adjacency = nn.Parameter(torch.empty(joints, joints).uniform_(-bound, bound))
        self.linear = nn.Linear(inputs, options.channels)
        self.finish = nn.Sequential(
            nn.Flatten(),
            nn.BatchNorm1d(joints * options.channels),
            nn.Tanh(),
            nn.Dropout(options.dropout),
            nn.Unflatten(1, (joints, options.channels)),
        )

    def forward(self, nodes: Tensor) -> Tensor:
        result: Tensor = self.finish(self.linear(self.adjacency @ nodes))
        return result


class PoseTgcn(nn.Module):
    """(batch, frames, joints, axes) -> (batch, num_labels)"""

    def __init__(self, num_labels: int, input_shape: tuple[int, ...], options: TgcnOptions) -> None:
        super().__init__()
        frames, joints, axes = input_shape
        self.first = GraphLayer(joints, frames * axes, options)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(GraphLayer(joints, options.channels, options) for _ in range(2)))
            for _ in range(options.blocks)
        )
        self.head = nn.Linear(options.channels, num_labels)

    def embed(self, clips: Tensor) -> Tensor:
        nodes: Tensor = self.first(clips.transpose(1, 2).flatten(2))  # (batch, joints, channels)
        for block in self.blocks:
            nodes = nodes + block(nodes)
        return nodes.mean(1)

    def forward(self, clips: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(clips))
        return logits


def build_adam(network: nn.Module, options: TrainOptions) -> torch.optim.Optimizer:
    """Build the authors' Adam optimizer, whose epsilon is unusually large."""
    return torch.optim.Adam(
        network.parameters(), options.learning_rate, eps=1e-3, weight_decay=options.weight_decay
    )
