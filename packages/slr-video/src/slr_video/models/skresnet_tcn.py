"""From "Isolated Word Sign Language Recognition Based on Improved SKResNet-TCN Network" (2023)."""

from torch import Tensor, nn

from slr_video.models.sknet import ACTIVATIONS, SkResNet
from slr_video.models.tcn import Tcn
from slr_video.options import SkResNetTcnOptions


class TemporalClassifier(nn.Module):
    """The base class of the video networks: a TCN from per-frame features to clip logits."""

    head: nn.Module

    def add_temporal_layers(self, features: int, options: SkResNetTcnOptions) -> None:
        self.options, width = options, options.tcn_width
        self.project = nn.Sequential(
            nn.Dropout(options.dropout / 2),
            nn.Linear(features, width, bias=False),
            nn.BatchNorm1d(width),
        )
        self.temporal = Tcn(
            width, options.dilations, ACTIVATIONS[options.activation], options.dropout
        )
        self.norm = nn.BatchNorm1d(width)

    def project_frames(self, features: Tensor) -> Tensor:
        """Project (batch, frames, features) `features` to (batch, frames, `tcn_width`)."""
        frames: Tensor = self.project(features.flatten(0, 1))
        return frames.reshape(*features.shape[:2], -1)

    def pool_frames(self, frames: Tensor) -> Tensor:
        """Apply the TCN to (batch, frames, `tcn_width`) `frames`, and average over time."""
        embedding: Tensor = self.norm(self.temporal(frames.mT).mean(2))
        return embedding

    def extract_features(self, clips: Tensor) -> Tensor:
        """Return the (batch, frames, features) spatial encoding of `clips`."""
        raise NotImplementedError

    def embed(self, clips: Tensor) -> Tensor:
        """Return the (batch, `tcn_width`) embeddings of `clips`, which `head` classifies."""
        return self.pool_frames(self.project_frames(self.extract_features(clips)))

    def forward(self, clips: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(clips))
        return logits


class SkResNetTcn(TemporalClassifier):
    """A selective-kernel ResNet encodes each keyframe, and a causal TCN aggregates them.

    (batch, frames, channels, size, size) -> (batch, num_labels) logits, for any number of frames.

    This is the network of "Isolated Word Sign Language Recognition Based on Improved SKResNet-TCN
    Network" (https://doi.org/10.1155/2023/9503961). `positions`, `grid` and `shift` are additions.

    Args:
        num_labels: The number of labels.
        input_shape: The (frames, channels, size, size) of one clip.
        options: The `model` options. The defaults suit two CPU cores.
    """

    def __init__(
        self,
        num_labels: int,
        input_shape: tuple[int, ...] = (12, 5, 80, 80),
        options: SkResNetTcnOptions | None = None,
    ) -> None:
        super().__init__()
        options = options or SkResNetTcnOptions()
        _, channels, size, _ = input_shape
        self.spatial = SkResNet(channels, size, options)
        self.add_temporal_layers(self.spatial.width, options)
        self.head = nn.Sequential(
            nn.Dropout(options.dropout), nn.Linear(options.tcn_width, num_labels)
        )

    def extract_features(self, clips: Tensor) -> Tensor:
        features: Tensor = self.spatial(clips.flatten(0, 1), clips.shape[1])
        return features.reshape(*clips.shape[:2], -1)
