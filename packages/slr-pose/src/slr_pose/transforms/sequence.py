"""The pose modality's transforms: the normalised whole sign, or the paper's raw windows."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slr_core import Transforms
from slr_core.plugin_tools import Arrays
from slr_keypoints.failures import FailureCode, build_failure_error
from slr_keypoints.options import PoseOptions
from slr_keypoints.sequence import Keypoints, Points, select_model_inputs
from slr_keypoints.skeleton import (
    BODY_SLICE,
    HAND,
    HAND_ROOTS,
    HAND_SLICE,
    JOINTS,
    SHOULDERS,
    WRISTS,
)
from slr_pose.transforms import augmentation
from slr_pose.transforms.export import PoseExport
from slr_pose.transforms.features import compute_handshapes
from slr_pose.transforms.normalization import (
    find_signing_frames,
    interpolate_joints,
    normalize_clip,
    normalize_untrimmed_clip,
    stabilize_hand_sides,
)
from slr_pose.transforms.usability import compute_failure_code

OVERSAMPLING_FACTOR = 3  # preprocessed frames per network frame, so that crops keep detail
MAX_RAW_FRAME_COUNT = 256
MOTION_NOISE_FLOOR = 0.012  # tracker noise of a stationary hand, in shoulder widths


def build_pose_transforms(options: PoseOptions) -> Transforms[PoseOptions]:
    return WholeSign(options) if options.normalise else RawWindows(options)


class PoseTransforms(Transforms[PoseOptions]):
    """The base of both transforms. `prepare` and exported graphs share `preprocess_points`."""

    @abstractmethod
    def preprocess_points(self, points: Tensor, aspect: Tensor) -> tuple[Tensor, Tensor]:
        """Return the preprocessed clip and `FailureCode` for raw (frames, 55, xyz) `points`."""

    def prepare(self, arrays: Arrays) -> Tensor:
        """Preprocess `arrays` to the fixed shape from which `augment` and `views` sample.

        Args:
            arrays: The output of `Keypoints.to_arrays`.

        Returns:
            The preprocessed clip. Stack several to make a batch.

        Raises:
            NoSignError: No signer, hands or shoulders are visible.
            ClipError: The clip lacks required joints.
        """
        preprocessed, failure_code = self.preprocess_points(**_build_input_tensors(arrays))
        if failure_code:
            raise build_failure_error(FailureCode(int(failure_code)), Keypoints.from_arrays(arrays))
        return preprocessed

    def preprocess_inputs(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        return *self.preprocess_points(**inputs), self._count_sign_frames(**inputs)

    def extract_input_windows(self, inputs: Mapping[str, Tensor], spans: Tensor) -> Tensor | None:
        return None

    def windows(self, arrays: Arrays, spans: Tensor) -> Tensor | None:
        return self.extract_input_windows(_build_input_tensors(arrays), spans)

    def sign_seconds(self, arrays: Arrays) -> float | None:
        seconds = int(self._count_sign_frames(**_build_input_tensors(arrays))) / float(
            arrays["fps"]
        )
        return seconds if seconds > 0 else None

    def _count_sign_frames(self, points: Tensor, aspect: Tensor) -> Tensor:
        return torch.zeros_like(aspect, dtype=torch.long)

    def mirror(self, batch: Tensor) -> Tensor:
        """Mirror the clips in `batch` horizontally, which swaps the dominant hand.

        Args:
            batch: Preprocessed clips.

        Returns:
            A batch of the same shape.
        """
        return augmentation.mirror_clips(batch)

    def export_form(self) -> PoseExport:
        return PoseExport(self.preprocess_points)


class WholeSign(PoseTransforms):
    """Transforms that normalise a clip and trim its rest.

    The output is (frames, 55, xyz + visibility), in shoulder widths from the neck.

    Args:
        options: How to trim, normalise and resample a clip, such as a recipe's `input`.
    """

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one clip from `augment` or `views`."""
        return self.options.frames, len(JOINTS), 4

    def settle(self, examples: Iterable[Arrays]) -> dict[str, Any]:
        clips = [Keypoints.from_arrays(arrays).select(JOINTS) for arrays in examples]
        clips = [points for points in clips if _get_visibility(points, HAND_ROOTS).any()]
        hands = [points[:, HAND_SLICE] for points in clips]
        # Frame fractions are rarely negative; neck-relative coordinates often are.
        anchor = (
            "origin" if _is_majority((hand[..., :2] < -0.2).any() for hand in hands) else "hands"
        )
        inferred = {
            "anchor": "shoulders" if _is_majority(map(_has_shoulders, clips)) else anchor,
            "depth": _is_majority(np.nan_to_num(hand[..., 2]).any() for hand in hands),
        }
        return {
            name: value for name, value in inferred.items() if getattr(self.options, name) is None
        }

    def preprocess_points(self, points: Tensor, aspect: Tensor) -> tuple[Tensor, Tensor]:
        points = self._standardize_points(points, aspect)
        preprocessed = normalize_clip(
            points, OVERSAMPLING_FACTOR * self.options.frames, self.options
        )
        return preprocessed, compute_failure_code(
            points, preprocessed, needs_body=self.options.uses_body
        )

    def _count_sign_frames(self, points: Tensor, aspect: Tensor) -> Tensor:
        return find_signing_frames(self._standardize_points(points, aspect), self.options).sum()

    def extract_input_windows(self, inputs: Mapping[str, Tensor], spans: Tensor) -> Tensor:
        points = self._standardize_points(**inputs)
        segment = normalize_untrimmed_clip(points, self.options)
        # Prediction resamples each clip, so the network's frame count is sufficient.
        fractions = torch.linspace(0, 1, self.options.frames)
        positions = spans[:, :1] + fractions * (spans[:, 1:] - spans[:, :1])  # (windows, frames)
        floor_indices = positions.long()
        ceiling_indices = (floor_indices + 1).clamp(max=segment.shape[0] - 1)
        return segment[floor_indices].lerp(
            segment[ceiling_indices], (positions - floor_indices)[..., None, None]
        )

    def augment(self, batch: Tensor) -> Tensor:
        """Return a random augmentation of each clip in `batch`, using torch's global RNG.

        Args:
            batch: Preprocessed clips.

        Returns:
            (batch, frames, 55, 4), for the network.
        """
        clips = augmentation.augment_clips(batch, self.options.frames)
        return self._mask_unused_depth(
            clips if self.options.uses_body else augmentation.augment_hands_only(clips)
        )

    def views(self, batch: Tensor) -> list[Tensor]:
        """Return the test-time augmentations of `batch`, over which a prediction is averaged.

        Args:
            batch: Preprocessed clips.

        Returns:
            One (batch, frames, 55, 4) for each of the option `view_crops`.
        """
        batch, frame_count = self._mask_unused_depth(batch), self.options.frames
        crops = self.options.view_crops
        view_times = (
            torch.linspace(crop, 1 - crop, frame_count, device=batch.device) for crop in crops
        )
        return [
            augmentation.resample_clips(batch, times.expand(batch.shape[0], frame_count))
            for times in view_times
        ]

    def outline(self, batch: Tensor) -> Tensor:
        clips = batch[:, ::6]
        handshapes = compute_handshapes(clips)[..., :2].flatten(1) / len(HAND) ** 0.5
        return torch.cat([clips[:, :, HAND_ROOTS, :2].flatten(1), handshapes], 1)

    def movement(self, batch: Tensor) -> Tensor:
        """Return the larger RMS hand displacement per clip of `batch` / `MOTION_NOISE_FLOOR`.

        The first and last seventh of the frames, where the hands rise and fall, are excluded.
        """
        margin = batch.shape[1] // 7
        hands = batch[:, margin : batch.shape[1] - margin, HAND_SLICE].unflatten(2, (2, len(HAND)))
        squared_distances = (hands[..., :2] - hands[..., :2].mean(1, keepdim=True)).square().sum(-1)
        is_visible = hands[..., 3].amax((1, 3)) > 0
        return (
            torch.sqrt((squared_distances.mean((1, 3)) * is_visible).amax(1)) / MOTION_NOISE_FLOOR
        )

    def adapt(self, examples: Iterable[Arrays]) -> dict[str, Any]:
        """Return an `anchor` override if no clip in `examples` defines a shoulder joint."""
        clips = list(examples)
        lacks_body = all(
            JOINTS[SHOULDERS[0]] not in Keypoints.from_arrays(arrays).joints for arrays in clips
        )
        if not (clips and lacks_body and self.options.uses_body):
            return {}
        without_anchor = WholeSign(self.options.model_copy(update={"anchor": None}))
        return without_anchor.settle(clips)

    def _standardize_points(self, points: Tensor, aspect: Tensor) -> Tensor:
        """Return `points` with all axes in one unit, and each hand on a consistent side."""
        # x and z are fractions of the frame width, and y of its height.
        points = points * torch.stack([aspect, torch.ones_like(aspect), aspect]).repeat(
            len(JOINTS), 1
        )
        return points if self.options.uses_body else stabilize_hand_sides(points)

    def _mask_unused_depth(self, batch: Tensor) -> Tensor:
        return batch * batch.new_tensor([1, 1, 0, 1]) if self.options.depth is False else batch


class RawWindows(PoseTransforms):
    """Transforms that output (frames, 55, xy) consecutive frames, with coordinates in [-1, 1].

    A preprocessed clip is padded with its last frame, and a third channel marks non-padding frames.
    """

    @property
    def input_shape(self) -> tuple[int, ...]:
        return self.options.frames, len(JOINTS), 2

    def preprocess_points(self, points: Tensor, aspect: Tensor) -> tuple[Tensor, Tensor]:
        """Pad or centre-crop `points` to `MAX_RAW_FRAME_COUNT` frames. `aspect` is ignored."""
        points = points[..., :2] * 2 - 1
        frame_count = torch.ones_like(points[:, 0, 0], dtype=torch.long).sum()
        frame_indices = (frame_count - MAX_RAW_FRAME_COUNT).clamp(min=0) // 2 + torch.arange(
            MAX_RAW_FRAME_COUNT
        )
        filled = interpolate_joints(points, frame_indices.minimum(frame_count - 1).float())[..., :2]
        # A hand that is never visible is placed at its wrist.
        wrists = filled[:, WRISTS].repeat_interleave(len(HAND), dim=1)
        hands = torch.where(points[:, HAND_SLICE].isnan().all(0), wrists, filled[:, HAND_SLICE])
        valid_mask = (frame_indices < frame_count)[:, None, None].expand(-1, len(JOINTS), 1)
        preprocessed = torch.cat(
            [torch.cat([filled[:, BODY_SLICE], hands], 1), valid_mask.float()], -1
        )
        return preprocessed, compute_failure_code(points, None, needs_body=False)

    def augment(self, batch: Tensor) -> Tensor:
        return self._extract_window(batch, torch.rand(len(batch), device=batch.device))

    def views(self, batch: Tensor) -> list[Tensor]:
        window_count = self.options.windows
        return [
            self._extract_window(batch, (index + 0.5) / window_count)
            for index in range(window_count)
        ]

    def _extract_window(self, batch: Tensor, start_fraction: Tensor | float) -> Tensor:
        start_count = (batch[:, :, 0, 2].sum(1) - self.options.frames).clamp(min=0) + 1
        start = (start_fraction * start_count).long()
        frame_indices = start[:, None] + torch.arange(self.options.frames, device=batch.device)
        batch_indices = torch.arange(batch.shape[0], device=batch.device)[:, None]
        return batch[batch_indices, frame_indices.clamp(max=MAX_RAW_FRAME_COUNT - 1), :, :2]


def _build_input_tensors(arrays: Arrays) -> dict[str, Tensor]:
    """Convert `arrays` to the `points` and `aspect` arguments of `preprocess_points`."""
    return {name: torch.from_numpy(array) for name, array in select_model_inputs(arrays).items()}


def _has_shoulders(points: Points) -> bool:
    return bool(_get_visibility(points, SHOULDERS).all(1).any())


def _is_majority(flags: Iterable[Any]) -> bool:
    """Return whether at least half of `flags` are true."""
    return sum(1 if flag else -1 for flag in flags) >= 0


def _get_visibility(points: Points, joint_indices: list[int]) -> Any:
    return np.isfinite(points[:, joint_indices, 0])
