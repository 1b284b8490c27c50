"""SKResNet-TCN on hand crops, with the arm coordinates as further features."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from slr_video.arms import ARM, HAND_POINTS, KNUCKLES
from slr_video.models.hand_features import (
    ARM_FEATURES,
    SHAPE_FEATURES,
    compute_arm_features,
    compute_bone_vectors,
    compute_shape_features,
)
from slr_video.models.sknet import ACTIVATIONS, SkResNet
from slr_video.models.skresnet_tcn import TemporalClassifier
from slr_video.options import SkResNetTcnOptions
from slr_video.transforms.warping import sample_uniform

REST_HEIGHT = 1.3  # shoulder widths below the neck; a lower hand is at rest, and is masked
CROP_BATCH_MULTIPLE = 32  # training pads to this, since each new batch size has a set-up cost
CROP_WIDTH = 256  # features of one hand crop
HAND_WIDTH = ARM_WIDTH = 128  # features per frame of each hand, and of both arms
MIN_CONTRAST = 0.03  # avoids amplifying the noise of a blank crop
FRAME_LOSS_WEIGHT = 0.5

MixupFunction = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class FrameEncoding:
    """The output of the spatial half of the network for a batch."""

    features: Tensor
    """(clips, frames, features)"""
    points: Tensor
    """(clips, frames, 2, 21, xyz): predicted keypoints, in crop coordinates from -1 to 1."""
    raised: Tensor
    """(clips, frames, 2): whether each hand is raised, and so not masked."""


class Heads(nn.Module):
    """A clip-level classifier, and a frame-level one for an auxiliary loss in training."""

    def __init__(self, num_labels: int, options: SkResNetTcnOptions) -> None:
        super().__init__()
        width = options.tcn_width
        self.clip = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(width, num_labels))
        self.frame = nn.Sequential(nn.ReLU(), nn.Linear(width, num_labels))

    def forward(self, embedding: Tensor) -> Tensor:
        logits: Tensor = self.clip(embedding)
        return logits


class HandsNetwork(TemporalClassifier):
    """A selective-kernel ResNet, shared by both hands, that also regresses 21 keypoints per hand.

    slr-tracker's keypoints supervise the regression, which teaches handshape better than labels
    alone. The temporal network takes the crop features, the keypoints' shape, and the arms.

    Args:
        num_labels: The number of labels.
        size: The side of a hand crop in pixels.
        options: The `model` options.
    """

    head: Heads

    def __init__(self, num_labels: int, size: int, options: SkResNetTcnOptions) -> None:
        super().__init__()
        overrides = {"widths": options.hand_widths, "shift": False}
        activation = ACTIVATIONS[options.activation]
        self.size = size
        self.spatial = SkResNet(3, size, options.model_copy(update=overrides))
        self.crop = nn.Sequential(
            nn.Linear(self.spatial.width, CROP_WIDTH, bias=False),
            nn.BatchNorm1d(CROP_WIDTH),
            activation(),
        )
        # Muon leaves to AdamW the layers whose names start with "head", as suits an output.
        self.head_for_points = nn.Linear(CROP_WIDTH, 3 * HAND_POINTS)
        self.look = nn.Sequential(nn.Dropout(options.dropout), nn.Linear(CROP_WIDTH, HAND_WIDTH))
        self.shape = nn.Linear(SHAPE_FEATURES, HAND_WIDTH)
        self.arms = nn.Linear(ARM_FEATURES, ARM_WIDTH)
        self.activation = activation()
        self.add_temporal_layers(2 * HAND_WIDTH + ARM_WIDTH, options)
        self.head = Heads(num_labels, options)

    def encode_frames(self, crops: Tensor, arms: Tensor) -> FrameEncoding:
        """Encode (clips, frames, 2, size, size, RGB) `crops` and (..., 2, 8, xy) `arms`."""
        raised = arms[..., KNUCKLES, 1].mean(3) < REST_HEIGHT
        crops = crops.flatten(0, 2)
        if self.training:  # a third of all hands rest, and need not be encoded only to be masked
            count = CROP_BATCH_MULTIPLE * max(1, math.ceil(int(raised.sum()) / CROP_BATCH_MULTIPLE))
            rows = raised.flatten().argsort(descending=True, stable=True)[:count]
            raised_features = self.encode_crops(crops.index_select(0, rows))
            encoded = raised_features.new_zeros(len(crops), raised_features.shape[1]).index_copy(
                0, rows, raised_features
            )
        else:
            encoded = self.encode_crops(crops)
        encoded = torch.unflatten(encoded, 0, raised.shape) * raised[..., None]
        hands, points = encoded.split([HAND_WIDTH, 3 * HAND_POINTS], 3)
        features = torch.cat(
            [hands.flatten(2), self.activation(self.arms(compute_arm_features(arms)))], 2
        )
        return FrameEncoding(features, torch.unflatten(points, 3, (HAND_POINTS, 3)), raised)

    def compute_classification_loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """Return the clip- plus frame-level cross-entropy of `features` against `targets`."""
        frames = self.project_frames(features)
        loss = cross_entropy(self.head(self.pool_frames(frames)).float(), targets)
        frame_targets = targets[..., None].expand(-1, -1, frames.shape[1])
        return loss + FRAME_LOSS_WEIGHT * cross_entropy(
            self.head.frame(frames).float().mT, frame_targets
        )

    def compute_point_loss(self, encoding: FrameEncoding, target_points: Tensor) -> Tensor:
        """Return the L1 loss of `encoding` against `target_points`, for raised in-crop hands."""
        # Comparing with NaN is false, so this also masks hands that were not detected.
        is_known = encoding.raised & (target_points[..., :2].mean(3).abs() < 1).all(3)
        errors = (encoding.points - target_points.nan_to_num()) * is_known[..., None, None]
        hand_errors = errors.abs().mean((3, 4)) + 2 * compute_bone_vectors(errors).abs().mean(
            (3, 4)
        )
        return self.options.point_loss * hand_errors.sum() / is_known.sum().clamp(min=1)

    def encode_crops(self, crops: Tensor) -> Tensor:
        """Map (hands, size, size, RGB) `crops` to (hands, `HAND_WIDTH` + 21 * xyz)."""
        pixels = crops.permute(0, 3, 1, 2).flatten(2).contiguous()  # (hands, RGB, size * size)
        pixels = pixels - pixels.mean(2, keepdim=True)
        if self.training:  # colour jitter
            pixels = (
                torch.eye(3, device=crops.device) + sample_uniform(crops, 0.25, 3, 3)
            ) @ pixels
        variance = (pixels * pixels).mean((1, 2), keepdim=True) + 1e-9  # keeps gradients finite
        pixels = pixels / (variance.sqrt() + MIN_CONTRAST)
        features = self.crop(self.spatial(torch.unflatten(pixels, 2, crops.shape[1:3])))
        points = self.head_for_points(features).float()
        shapes = compute_shape_features(torch.unflatten(points, 1, (HAND_POINTS, 3)))
        return torch.cat([self.activation(self.look(features) + self.shape(shapes)), points], 1)


class TrackedHandsNetwork(HandsNetwork):
    """The network for `input.hands = tracked`, whose input `CropTransforms` packs.

    (batch, frames, 2, size * size * 3 + 16) -> (batch, num_labels) logits.
    """

    def extract_features(self, clips: Tensor) -> Tensor:
        return self._encode_packed(clips).features

    def compute_loss(
        self, clips: Tensor, targets: Tensor, auxiliary_targets: Tensor, mixup: MixupFunction
    ) -> Tensor:
        encoding = self._encode_packed(clips)
        return self.compute_classification_loss(
            mixup(encoding.features), targets
        ) + self.compute_point_loss(encoding, auxiliary_targets)

    def _encode_packed(self, clips: Tensor) -> FrameEncoding:
        crops, arms = clips.split([3 * self.size**2, 2 * len(ARM)], 3)
        shapes = (self.size, self.size, 3), (len(ARM), 2)
        return self.encode_frames(
            torch.unflatten(crops, 3, shapes[0]), torch.unflatten(arms, 3, shapes[1])
        )
