"""A network that detects the arms itself, so that it can crop the hands without a tracker."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample

from slr_video.arms import ARM, HAND_POINTS, KNUCKLES, SHOULDER
from slr_video.models.hands import FrameEncoding, HandsNetwork, MixupFunction
from slr_video.models.sknet import SkResNet
from slr_video.options import SkResNetTcnOptions
from slr_video.readers.hand_crops import CROP_SIDE
from slr_video.transforms.frames import compute_motion_channels
from slr_video.transforms.warping import (
    compute_sampling_grid,
    negate_left_x,
    sample_crop_matrices,
    transform_points,
)

CROP_SIZE_RATIO = 3 / 7  # a crop's side over the frame's: 48 for 112
INVERSE_TEMPERATURE = 3  # of the softmax over cells, so that no point falls between two hands
MIN_SHOULDER_WIDTH = 0.1  # in frame coordinates from -1 to 1
POSITION_LOSS_WEIGHT = 10


@dataclass(frozen=True)
class ArmPredictions:
    """A prediction of every arm keypoint from each cell of a coarse grid."""

    logits: Tensor
    """(clips, frames, 2, 8, cells): each cell's confidence."""
    positions: Tensor
    """(clips, frames, 2, 8, cells, xy), in frame coordinates from -1 to 1."""
    cells: Tensor
    """(cells, xy): the cells' centres."""

    def compute_positions(self) -> Tensor:
        """Return (clips, frames, 2, 8, xy) keypoints, as a soft argmax over the cells."""
        return ((INVERSE_TEMPERATURE * self.logits).softmax(4)[..., None] * self.positions).sum(4)

    def compute_loss(self, targets: Tensor) -> Tensor:
        """Return the cell classification and L1 position loss. NaN `targets` are masked."""
        is_known, targets = targets.isfinite().all(4), targets.nan_to_num()[..., None, :]
        weights = (-(self.cells - targets).square().sum(5) * len(self.cells) / 2).softmax(4)
        cell_loss = -(weights * self.logits.log_softmax(4)).sum(4)
        error = (weights * (self.positions - targets).abs().sum(5)).sum(4)
        return ((cell_loss + POSITION_LOSS_WEIGHT * error) * is_known).sum() / is_known.sum().clamp(
            min=1
        )


class ArmDetector(nn.Module):
    """A network from (clips, frames, size, size, RGB + change) to `ArmPredictions`."""

    def __init__(self, size: int, options: SkResNetTcnOptions) -> None:
        super().__init__()
        widths = options.hand_widths[:-1]
        overrides = {"widths": widths, "pretrained": False, "groups": 1}
        self.spatial = SkResNet(5, size // 2, options.model_copy(update=overrides))
        self.guess = nn.Conv2d(widths[-1], 2 * len(ARM) * 3, 1)

    def forward(self, clips: Tensor) -> ArmPredictions:
        downsampled = (clips[:, :, ::2, ::2] + clips[:, :, 1::2, 1::2]).permute(0, 1, 4, 2, 3)
        images = compute_motion_channels(downsampled.contiguous() / 2).flatten(0, 1)
        maps = self.guess(self.spatial.compute_feature_maps(images, clips.shape[1])).float()
        identity = torch.eye(2, 3, device=clips.device)
        cells = compute_sampling_grid(identity, maps.shape[-1]).flatten(0, 1)
        values = maps.reshape(*clips.shape[:2], 2, len(ARM), 3, -1)
        return ArmPredictions(values[..., 0, :], cells + values[..., 1:, :].mT / 8, cells)


class LearnedHandsNetwork(HandsNetwork):
    """The network for `input.hands = learned`: an `ArmDetector`, then a `HandsNetwork`.

    (batch, frames, size, size, RGB + change) -> (batch, num_labels) logits.
    """

    def __init__(self, num_labels: int, frame_size: int, options: SkResNetTcnOptions) -> None:
        super().__init__(num_labels, round(CROP_SIZE_RATIO * frame_size), options)
        self.finder = ArmDetector(frame_size, options)

    def extract_features(self, clips: Tensor) -> Tensor:
        return self._crop_and_encode(clips, self.finder(clips).compute_positions())[0].features

    def compute_loss(
        self, clips: Tensor, targets: Tensor, auxiliary_targets: Tensor, mixup: MixupFunction
    ) -> Tensor:
        arms, hands = negate_left_x(auxiliary_targets).split([len(ARM), HAND_POINTS], 3)
        predictions: ArmPredictions = self.finder(clips)
        encoding, matrices = self._crop_and_encode(clips, predictions.compute_positions().detach())
        return (
            self.compute_classification_loss(mixup(encoding.features), targets)
            + self.compute_point_loss(encoding, transform_points(hands, matrices))
            + predictions.compute_loss(arms[..., :2])
        )

    def _crop_and_encode(self, clips: Tensor, arms: Tensor) -> tuple[FrameEncoding, Tensor]:
        """Crop the hands at `arms` from `clips`, and return their encoding and crop matrices."""
        left, right = arms[..., SHOULDER, :].mean(1, keepdim=True).unbind(2)  # (clips, 1, xy)
        width = (left - right).square().sum(2).clamp(min=MIN_SHOULDER_WIDTH**2).sqrt()
        width = width[..., None, None]
        if self.training:
            matrices = sample_crop_matrices(clips, clips.shape[1])
        else:
            matrices = torch.eye(2, 3, device=clips.device).expand(*arms.shape[:3], 2, 3)
        matrices = negate_left_x(matrices.mT).mT * (CROP_SIDE / 2 * width[..., None])
        centres = matrices[..., 2] + arms[..., KNUCKLES, :].mean(3)
        matrices = torch.cat([matrices[..., :2], centres[..., None]], 4)

        images = clips.flatten(0, 1).permute(0, 3, 1, 2)[:, :3]
        grid = (
            compute_sampling_grid(matrices, self.size).flatten(0, 1).flatten(1, 2)
        )  # both hands, stacked
        crops = grid_sample(images, grid, align_corners=False).permute(0, 2, 3, 1)
        crops = crops.reshape(*arms.shape[:3], self.size, self.size, 3)
        positions = (arms - ((left + right) / 2)[:, :, None, None]) / width[..., None]
        return self.encode_frames(crops, negate_left_x(positions)), matrices
