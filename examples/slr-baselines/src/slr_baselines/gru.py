"""Pose-GRU: a recurrent network over each frame's coordinates."""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from slr_baselines.plugin import GruOptions


class PoseGru(nn.Module):
    """(batch, frames, joints, axes) -> (batch, num_labels)"""

    def __init__(self, num_labels: int, input_shape: tuple[int, ...], options: GruOptions) -> None:
        super().__init__()
        _, joints, axes = input_shape
        self.gru = nn.GRU(joints * axes, options.width, num_layers=2, batch_first=True)
        self.head = nn.Linear(options.width, num_labels)

    def compute_states(self, clips: Tensor) -> Tensor:
        states: Tensor = self.gru(clips.flatten(2))[0]  # (batch, frames, width)
        return states

    def embed(self, clips: Tensor) -> Tensor:
        return self.compute_states(clips).mean(1)

    def forward(self, clips: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(clips))
        return logits


def compute_loss(network: PoseGru, clips: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of the pooled states plus that of each frame's state."""
    logits = network.head(network.compute_states(clips)).mT  # (batch, labels, frames)
    frame_loss = cross_entropy(logits, targets[..., None].expand_as(logits))
    return cross_entropy(logits.mean(2), targets) + frame_loss
