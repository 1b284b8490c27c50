"""The video modality's transforms. They run on the training device, on whole batches."""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool3d

from slr_core import NoSignError, Transforms
from slr_core.plugin_tools import Arrays
from slr_video.io.keyframes import STATIC_THRESHOLD
from slr_video.options import VideoOptions
from slr_video.transforms.export import KeyframeExport
from slr_video.transforms.warping import (
    build_affine_matrices,
    crop_center,
    sample_uniform,
    warp_frames,
)

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MAX_CROP = 0.15  # of the keyframes, from each end
INVERSION_PROBABILITY = 0.3


class VideoTransforms(Transforms[VideoOptions]):
    """The base video transforms, which sample the keyframes of each forward pass."""

    @property
    def frames(self) -> int:
        return min(self.options.frames or self.options.keyframes, self.options.keyframes)

    def sample_keyframe_indices(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        """Return (clips, frames) indices into `batch`: a random keyframe per equal segment."""
        times = self._get_sample_times(batch, sample_uniform(batch, 1, self.frames).abs())
        if self.options.jitter:
            start_crop, end_crop = sample_uniform(batch, MAX_CROP, 2, 1).abs().unbind(1)
            times = start_crop + (1 - end_crop - start_crop) * times
        return self._get_keyframe_indices(batch, times)

    def select_view_keyframes(self, batch: Tensor) -> list[Tensor]:
        """Return two interleaved keyframe subsets of `batch`, or one if `frames` covers all."""
        phases = (0.25, 0.75) if self.frames < self.options.keyframes else (0.5,)
        crop = self.options.view_crop if self.options.jitter else 0
        views = (crop + (1 - 2 * crop) * self._get_sample_times(batch, phase) for phase in phases)
        return [batch[self._get_keyframe_indices(batch, times)] for times in views]

    def _get_sample_times(self, batch: Tensor, phases: Tensor | float) -> Tensor:
        """Return (clips, frames) times from 0 to 1, at `phases` within each equal segment."""
        times = (torch.arange(self.frames, device=batch.device) + phases) / self.frames
        return times.expand(batch.shape[0], self.frames)

    def _get_keyframe_indices(self, batch: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        clips, keyframes = batch.shape[:2]
        rows = torch.arange(clips, device=batch.device)[:, None]
        return rows, (times * keyframes).long().clamp(max=keyframes - 1)


class KeyframeTransforms(VideoTransforms):
    """Transforms from uint8 (keyframes, side, side, 4) to (frames, channels, size, size)."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        size = self.options.size
        return self.frames, 3 if self.options.channels == "rgb" else 5, size, size

    def prepare(self, arrays: Arrays) -> Tensor:
        keyframes = torch.from_numpy(arrays["keyframes"])
        if not self.is_usable(keyframes):
            raise NoSignError("nothing moves in it. Give a clip of the whole sign.")
        return keyframes

    def is_usable(self, keyframes: Tensor) -> Tensor:
        """Return whether `keyframes` reach `STATIC_THRESHOLD`. Always true for RGB channels."""
        max_change = keyframes[..., 3].float().mean((1, 2)).max()
        has_motion = (
            max_change * self.options.margin**2 >= STATIC_THRESHOLD
        )  # the margin dilutes the mean
        return has_motion | (self.options.channels != "motion")

    def augment(self, batch: Tensor) -> Tensor:
        frames, size = batch[self.sample_keyframe_indices(batch)], self.options.size
        if not self.options.jitter:
            return self._convert_channels(_convert_to_float(crop_center(frames, size)))
        layers = _convert_to_float(warp_frames(frames, self.sample_affine_matrices(batch), size))
        layers[:, :, :3] *= (
            1 + sample_uniform(batch, 0.3, 1, 1, 1, 1) + sample_uniform(batch, 0.15, 1, 3, 1, 1)
        )
        clips = self._convert_channels(layers)
        return _randomize_appearance(clips) if self.options.disguise else clips

    def views(self, batch: Tensor) -> list[Tensor]:
        views = (crop_center(view, self.options.size) for view in self.select_view_keyframes(batch))
        return [self._convert_channels(_convert_to_float(view)) for view in views]

    def mirror(self, batch: Tensor) -> Tensor:
        return batch.flip(3)

    def export_form(self) -> KeyframeExport:
        return KeyframeExport(self.is_usable)

    def outline(self, batch: Tensor) -> Tensor:
        """Return each `batch` clip's deviation from its mean frame, pooled to 4 x 6 x 6."""
        grayscale = batch[:, None, :, ::2, ::2, 1].float().cpu()
        change = adaptive_avg_pool3d(
            (grayscale - grayscale.mean(2, keepdim=True)).abs(), (4, 6, 6)
        ).flatten(1)
        return change / change.norm(dim=1, keepdim=True).clamp(min=1e-6)  # type: ignore[no-any-return]

    def sample_affine_matrices(self, batch: Tensor) -> Tensor:
        """Return a random (2, 3) rotation, scale and translation per clip of `batch`."""
        angle, zoom = sample_uniform(batch, 0.12), sample_uniform(batch, 0.15).exp()
        matrices = build_affine_matrices(
            angle, zoom * sample_uniform(batch, 0.1).exp(), zoom, sample_uniform(batch, 0.12, 2)
        )
        return matrices / self.options.margin

    def _convert_channels(self, layers: Tensor) -> Tensor:
        if self.options.channels == "motion":
            return compute_motion_channels(layers)
        mean, std = (
            layers.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_STD)
        )
        return (layers[:, :, :3] - mean) / std


def compute_motion_channels(layers: Tensor) -> Tensor:
    """Convert RGB + change `layers` to 5 channels: mean-subtracted RGB and gray, and change."""
    frames, change = layers[:, :, :3], layers[:, :, 3:]
    gray = frames.mean(2, keepdim=True)
    moving = frames - frames.mean(1, keepdim=True)
    contrast = gray - gray.mean((1, 2, 3, 4), keepdim=True)
    return torch.cat([4 * moving, 2 * contrast, (8 * change).sqrt()], 2)


def _convert_to_float(frames: Tensor) -> Tensor:
    """Convert uint8 channels-last `frames` to (clips, frames, 4, size, size) in [0, 1]."""
    return frames.permute(0, 1, 4, 2, 3).contiguous() / 255


def _randomize_appearance(clips: Tensor) -> Tensor:
    """Apply random channel mixing, inversion and erasing to `clips`, constant per clip."""
    sample, (channels, size) = partial(sample_uniform, clips), clips.shape[2:4]
    signs = torch.where(sample(1, 2, 1).abs() < INVERSION_PROBABILITY, -1, 1)
    mix = sample(0.4, channels).exp().diag_embed()
    mix[:, :3, :3] = (torch.eye(3, device=clips.device) + sample(0.4, 3, 3)) * signs[:, :1]
    mix[:, 3:4] *= signs[:, 1:]  # grey, where there is one
    positions = torch.linspace(0, 1, size, device=clips.device)
    rows, columns = ((positions - sample(1, 2, 1).abs()).abs() < sample(0.3, 2, 1).abs()).unbind(1)
    is_visible = ~(rows[:, :, None] & columns[:, None])
    return (mix[:, None] @ clips.flatten(3)).view_as(clips).mul_(is_visible[:, None, None])
