"""The variant of SKResNet-TCN for each value of `input.hands`, and its loss."""

from typing import Any

from torch import Tensor
from torch.nn.functional import cross_entropy

from slr_video.models.arm_detector import LearnedHandsNetwork
from slr_video.models.hands import TrackedHandsNetwork
from slr_video.models.skresnet_tcn import SkResNetTcn, TemporalClassifier
from slr_video.options import SkResNetTcnOptions, VideoOptions


def build_network(
    num_labels: int,
    input_shape: tuple[int, ...],
    options: SkResNetTcnOptions,
    *,
    input_options: VideoOptions,
) -> TemporalClassifier:
    """Build the network that `input_options.hands` selects."""
    match input_options.hands:
        case "tracked":
            return TrackedHandsNetwork(num_labels, input_options.size, options)
        case "learned":
            return LearnedHandsNetwork(num_labels, input_options.frame_size, options)
    return SkResNetTcn(num_labels, input_shape, options)


def compute_loss(network: Any, clips: Tensor, targets: Tensor, *auxiliary: Any) -> Tensor:
    """Return `network`'s loss on `clips`: cross-entropy, or its own if given `auxiliary`."""
    loss: Tensor = (
        network.compute_loss(clips, targets, *auxiliary)
        if auxiliary
        else cross_entropy(network(clips).float(), targets)
    )
    return loss
