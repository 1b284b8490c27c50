"""Transforms for the networks that take hand crops. `arms.py` describes the axis of sides."""

from collections.abc import Mapping

import torch
from torch import Tensor

from slr_core.plugin_tools import Arrays
from slr_video.arms import ARM, ELBOW, HAND_POINTS, KNUCKLES, SHOULDER
from slr_video.options import MARGIN, VideoOptions
from slr_video.readers.hand_crops import CROP_SIDE
from slr_video.transforms.export import CropExport
from slr_video.transforms.frames import KeyframeTransforms, VideoTransforms
from slr_video.transforms.warping import (
    build_affine_matrices,
    crop_center,
    negate_left_x,
    sample_crop_matrices,
    sample_uniform,
    transform_points,
    warp_frames,
)

ARM_VALUES = 2 * len(ARM)
STEPS_PER_SHOULDER_WIDTH = 50  # uint8 quantisation; the tracker's error is about two steps
MOTION_NOISE_FLOOR = 0.02  # the jitter of a static pose's knuckles, in shoulder widths


def build_video_transforms(options: VideoOptions) -> VideoTransforms:
    """Build the transforms for `options.hands`."""
    classes = {"tracked": CropTransforms, "learned": DetectorTransforms}
    return classes.get(options.hands or "off", KeyframeTransforms)(options)


class CropTransforms(VideoTransforms):
    """Transforms that pack each hand into one row, since a network takes a single tensor.

    A row is the flattened (size, size, RGB) crop in [0, 1], followed by the arm's (8, xy):
    uint8 (keyframes, 2, side * side * 3 + 16) -> (frames, 2, size * size * 3 + 16). The auxiliary
    targets are each hand's keypoints in crop coordinates: (frames, 2, 21, xyz).
    """

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.frames, 2, 3 * self.options.size**2 + ARM_VALUES

    def prepare(self, arrays: Arrays) -> Tensor:
        return self.pack(self.export_form().inputs(arrays))

    def pack(self, clip: Mapping[str, Tensor]) -> Tensor:
        """Pack the `crops` and `arms` of `clip` into one uint8 tensor, with exportable ops."""
        arms = (clip["arms"] * STEPS_PER_SHOULDER_WIDTH + 128).round().clamp(0, 255)
        return torch.cat([clip["crops"].flatten(2), arms.to(torch.uint8).flatten(2)], 2)

    def augment(self, batch: Tensor) -> Tensor:
        missing_targets = torch.full((*batch.shape[:3], len(ARM) + HAND_POINTS, 3), torch.nan)
        return self.augment_with_hints(batch, missing_targets.to(batch.device))[0]

    def augment_with_hints(self, batch: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        index, size = self.sample_keyframe_indices(batch), self.options.size
        (crops, arms), hands = (
            self._unpack(batch[index]),
            _convert_to_crop_coordinates(hints)[index],
        )
        if not self.options.jitter:
            return _pack_inputs(crop_center(crops, size) / 255, arms), hands
        matrices = sample_crop_matrices(batch, self.frames)
        pixels = warp_frames(crops.flatten(0, 2)[:, None], matrices.flatten(0, 2) / MARGIN, size)
        rows = _pack_inputs(pixels.view(*arms.shape[:3], size, size, 3) / 255, _augment_arms(arms))
        return rows, transform_points(hands, matrices)

    def views(self, batch: Tensor) -> list[Tensor]:
        views = map(self._unpack, self.select_view_keyframes(batch))
        return [
            _pack_inputs(crop_center(crops, self.options.size) / 255, arms) for crops, arms in views
        ]

    def mirror(self, batch: Tensor) -> Tensor:
        return batch.flip(2)

    def mirror_hints(self, hints: Tensor) -> Tensor:
        return hints.flip(2)

    def outline(self, batch: Tensor) -> Tensor:
        return self._unpack(batch)[1].flatten(1)

    def movement(self, batch: Tensor) -> Tensor:
        knuckles = self._unpack(batch)[1][..., KNUCKLES, :].mean(3)  # (clips, keyframes, 2, xy)
        spread = (knuckles - knuckles.mean(1, keepdim=True)).square().sum(3).mean(1).sqrt()
        return spread.amax(1) / MOTION_NOISE_FLOOR

    def export_form(self) -> CropExport:
        return CropExport(self.options, self.pack)

    def _unpack(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Split `rows` into uint8 (..., side, side, RGB) and (..., 8, xy) in shoulder widths."""
        side = self.options.stored_size
        arms = (rows[..., -ARM_VALUES:].float() - 128) / STEPS_PER_SHOULDER_WIDTH
        crops = torch.unflatten(rows[..., :-ARM_VALUES], -1, (side, side, 3))
        return crops, torch.unflatten(arms, -1, (len(ARM), 2))


class DetectorTransforms(KeyframeTransforms):
    """Transforms that output (frames, size, size, RGB + change) for an `ArmDetector`.

    The auxiliary targets are each side's arm and hand keypoints: (frames, 2, 8 + 21, xyz).
    """

    effort = 0.3

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.frames, self.options.frame_size, self.options.frame_size, 4

    def augment(self, batch: Tensor) -> Tensor:
        return self.augment_with_hints(batch, batch.new_zeros(*batch.shape[:2], 2, 1, 3).float())[0]

    def augment_with_hints(self, batch: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        index, size = self.sample_keyframe_indices(batch), self.options.frame_size
        if not self.options.jitter:
            return batch[index] / 255, hints[index]
        matrices = self.sample_affine_matrices(batch)
        images = warp_frames(batch[index], matrices, size).float()
        images.flatten(3).mul_(
            ((1 + sample_uniform(batch, 0.3, 1, 1, 4)) / 255).repeat(1, 1, 1, size)
        )
        transformed = transform_points(negate_left_x(hints[index]), matrices[:, None, None])
        return images, negate_left_x(transformed)

    def views(self, batch: Tensor) -> list[Tensor]:
        size = self.options.frame_size
        return [crop_center(view, size) / 255 for view in self.select_view_keyframes(batch)]

    def mirror_hints(self, hints: Tensor) -> Tensor:
        return hints.flip(2)


def _pack_inputs(crops: Tensor, arms: Tensor) -> Tensor:
    return torch.cat([crops.flatten(3), arms.flatten(3)], 3)


def _convert_to_crop_coordinates(hints: Tensor) -> Tensor:
    """Return the hand keypoints of `hints` in crop coordinates, which range from -1 to 1."""
    arms, hands = hints.split([len(ARM), HAND_POINTS], 3)
    left, right = negate_left_x(arms)[..., SHOULDER, :2].unbind(2)
    width = (left - right).norm(dim=2).nanmedian(1).values
    centres = arms[..., KNUCKLES, :].mean(3, keepdim=True) * hints.new_tensor([1, 1, 0])
    in_crops: Tensor = (hands - centres) / (CROP_SIDE / 2 * width).view(-1, 1, 1, 1, 1)
    return in_crops


def _augment_arms(arms: Tensor) -> Tensor:
    """Apply a random rotation, scale and forearm offset to (clips, frames, 2, 8, xy) `arms`."""
    scale_x, scale_y = sample_uniform(arms, 0.15, 2).exp().unbind(1)
    body = build_affine_matrices(
        sample_uniform(arms, 0.12), scale_x, scale_y, sample_uniform(arms, 0.08, 2)
    )[:, None, None]
    transformed = negate_left_x(arms) @ body[..., :2].mT + body[..., None, :, 2]
    transformed[..., ELBOW:, :] += sample_uniform(arms, 0.08, 1, 1, 1, 2)
    return negate_left_x(transformed)
