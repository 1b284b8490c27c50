"""The spatial half of GCN-BERT: an encoder from each frame's joints to one vector."""

import torch
from torch import Tensor, nn

from slr_keypoints.skeleton import HAND
from slr_pose.models.geometric import DenseGINConv
from slr_pose.options import GcnBertOptions
from slr_pose.transforms import features


class GraphLayer(nn.Module):
    """tanh(A·H·W) over a full, learned adjacency A (the paper's equation 2).

    (graphs, joints, in_channels) -> (graphs, joints, out_channels). Without its self-loop,
    `DenseGINConv` is exactly A·H·W; `DenseGCNConv` would rescale A by degree.
    """

    def __init__(self, joint_count: int, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.adjacency = nn.Parameter(torch.empty(joint_count, joint_count).uniform_(-0.03, 0.03))
        self.adjacency.data.diagonal().fill_(1)
        self.convolution = DenseGINConv(nn.Linear(in_channels, out_channels, bias=False))

    def forward(self, nodes: Tensor) -> Tensor:
        return torch.tanh(self.convolution(nodes, self.adjacency, add_loop=False))


class Gcn(nn.Module):
    """An input graph layer that projects the joint features, then residual blocks (equation 3)."""

    def __init__(self, joint_count: int, in_channels: int, options: GcnBertOptions) -> None:
        super().__init__()
        width = options.graph_channels
        self.widen = GraphLayer(joint_count, in_channels, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(GraphLayer(joint_count, width, width) for _ in range(options.graph_layers))
            )
            for _ in range(options.graph_blocks)
        )

    def forward(self, nodes: Tensor) -> Tensor:
        """Map (graphs, joints, in_channels) `nodes` to (graphs, joints * graph_channels)."""
        nodes = self.widen(nodes)
        for block in self.blocks:
            nodes = nodes + block(nodes)
        return torch.flatten(nodes, 1)


class BodyEncoder(nn.Module):
    """The paper's encoder: one graph over every joint's raw coordinates."""

    def __init__(self, joint_count: int, axis_count: int, options: GcnBertOptions) -> None:
        super().__init__()
        self.gcn = Gcn(joint_count, axis_count, options)
        self.width = joint_count * options.graph_channels

    def forward(self, clips: Tensor) -> Tensor:
        """Encode (batch, frames, joints, axes) `clips` as (batch, frames, width)."""
        frames: Tensor = self.gcn(clips.flatten(0, 1))
        return frames.reshape(clips.shape[0], clips.shape[1], self.width)


class HandsEncoder(nn.Module):
    """A graph shared by both hands, with linear branches for handshape and movement features."""

    def __init__(self, options: GcnBertOptions) -> None:
        super().__init__()
        self.width, branch_width = options.width, options.width * 3 // 4
        flat_width = len(HAND) * features.JOINT_FEATURE_COUNT + features.HAND_FEATURE_COUNT
        self.gcn = Gcn(len(HAND), features.JOINT_FEATURE_COUNT, options)
        self.standardise = nn.BatchNorm1d(flat_width)
        self.hand = nn.Linear(flat_width + len(HAND) * options.graph_channels, branch_width)
        self.movement = nn.Sequential(
            nn.BatchNorm1d(features.MOVEMENT_FEATURE_COUNT),
            nn.Linear(features.MOVEMENT_FEATURE_COUNT, branch_width),
        )
        self.merge = nn.Sequential(
            nn.GELU(), nn.Linear(3 * branch_width, self.width), nn.BatchNorm1d(self.width)
        )

    def forward(self, clips: Tensor) -> Tensor:
        """Encode (batch, frames, 55, xyz + visibility) `clips` as (batch, frames, width)."""
        joint_features, global_features = (
            tensor.flatten(0, 2).contiguous() for tensor in features.compute_hand_features(clips)
        )
        graph_features = self.gcn(joint_features)  # (batch * frames * 2, 21 * channels)
        flat_features = self.standardise(
            torch.cat([joint_features.flatten(1), global_features], 1)
        ).to(graph_features.dtype)
        movement = self.movement(features.compute_movement_features(clips).flatten(0, 1))
        hands = self.hand(torch.cat([flat_features, graph_features], 1)).reshape(
            movement.shape[0], -1
        )
        frames: Tensor = self.merge(torch.cat([hands, movement], 1))
        return frames.reshape(clips.shape[0], clips.shape[1], self.width)
