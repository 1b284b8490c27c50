"""Data augmentation that simulates variation in signing, filming and tracking.

All functions take batches of normalised clips: (batch, frames, 55, xyz + visibility).
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

from slr_keypoints.skeleton import (
    BODY_SLICE,
    ELBOWS,
    HAND,
    HAND_ROOTS,
    HAND_SLICE,
    JOINTS,
    MIRROR_INDICES,
    NOSE,
    REST_HEIGHT,
)

MAX_CROP = 0.15  # fraction of the clip, from each end
MAX_HAND_ROTATION = 0.2  # radians, roughly, about each axis
MAX_BODY_ROTATION = 0.2
DEPTH_DROP_PROBABILITY = 0.15  # per clip, so that 2D keypoints work too
JOINT_DROP_PROBABILITY = 0.05  # per clip, for the nose and separately for the elbows
HAND_SWAP_PROBABILITY = 0.25  # per clip without a body
RESTING_DROP_PROBABILITY = 0.3  # per resting hand, as if it were outside the frame
HAND_GAP_PROBABILITY = 0.4  # per hand, as if the tracker lost it briefly
MAX_GAP_LENGTH = 0.3  # fraction of the clip
MAX_BODY_JITTER, MAX_HAND_JITTER = 0.04, 0.025  # shoulder widths, at most


def augment_clips(clips: Tensor, frame_count: int) -> Tensor:
    """Apply every augmentation to `clips`, and resample them to `frame_count` frames."""
    clips = resample_clips(clips, _sample_time_warp(clips, frame_count))
    return _mask_random_features(_transform_body(_transform_hands(add_jitter(drop_hands(clips)))))


def mirror_clips(clips: Tensor) -> Tensor:
    """Negate x in `clips`, and swap each left joint with the corresponding right joint."""
    # One row for each joint: onnxruntime broadcasts over a short last axis slowly.
    flip = clips.new_tensor([[-1] + [1] * (clips.shape[-1] - 1)] * len(JOINTS))
    return clips[:, :, MIRROR_INDICES] * flip


def augment_hands_only(clips: Tensor) -> Tensor:
    """Randomly scale, translate and swap the hands in `clips` that have no body joints."""
    points_2d = clips[..., :2] * _sample_noise(clips, 0.15, 1, 1, 1).exp() + _sample_noise(
        clips, 0.2, 1, 1, 2
    )
    clips = torch.cat([points_2d, clips[..., 2:]], -1)
    is_swapped = _sample_noise(clips, 1, 1, 1, 1).abs() < HAND_SWAP_PROBABILITY
    return torch.where(is_swapped, clips[:, :, MIRROR_INDICES], clips)


def drop_hands(clips: Tensor) -> Tensor:
    """Mask hands in random frame ranges of `clips`, and interpolate the masked handshapes."""
    hands, frame_count = clips[:, :, HAND_SLICE].unflatten(2, (2, len(HAND))), clips.shape[1]
    # (batch, 1, 2): the index of each hand's last frame before its gap, and of its first after.
    gap_length = (
        2 + (_sample_noise(clips, MAX_GAP_LENGTH, 1, 2).abs() * frame_count).long()
    ).clamp(max=frame_count - 1)
    start_index = (_sample_noise(clips, 1, 1, 2).abs() * (frame_count - gap_length)).long()
    end_index = (start_index + gap_length).clamp(max=frame_count - 1)
    weights = (torch.arange(frame_count, device=clips.device)[:, None] - start_index) / gap_length
    is_dropped = (
        (weights > 0) & (weights < 1) & (_sample_noise(clips, 1, 1, 2).abs() < HAND_GAP_PROBABILITY)
    )

    roots = hands[:, :, :, :1, :3]
    handshapes = hands[..., :3] - roots
    start_shape, end_shape = (
        handshapes.take_along_dim(index[..., None, None], 1) for index in (start_index, end_index)
    )
    interpolated = pad(
        start_shape.lerp(end_shape, weights[..., None, None].to(clips.dtype)) + roots, (0, 1)
    )
    hands = torch.where(is_dropped[..., None, None], interpolated, hands)
    return torch.cat([clips[:, :, BODY_SLICE], hands.flatten(2, 3)], 2)


def add_jitter(clips: Tensor) -> Tensor:
    """Add uniform noise to every joint of `clips`, with a random amplitude per clip."""
    amplitudes = clips.new_zeros(len(JOINTS), 4)
    amplitudes[BODY_SLICE, :2], amplitudes[HAND_SLICE, :3] = MAX_BODY_JITTER, MAX_HAND_JITTER
    return (
        clips
        + _sample_noise(clips, 1, *clips.shape[1:])
        * amplitudes
        * _sample_noise(clips, 1, 1, 1, 1).abs()
    )


def resample_clips(clips: Tensor, times: Tensor) -> Tensor:
    """Resample `clips` linearly at the (batch, frames) `times`, which are in [0, 1]."""
    last_index = clips.shape[1] - 1
    positions = times.clamp(0, 1) * last_index
    floor_indices = positions.long().clamp(max=last_index - 1)
    batch_indices = torch.arange(clips.shape[0], device=clips.device)[:, None]
    return clips[batch_indices, floor_indices].lerp(
        clips[batch_indices, floor_indices + 1], (positions - floor_indices)[..., None, None]
    )


def _sample_noise(clips: Tensor, amplitude: float, *shape: int) -> Tensor:
    """Return (len(`clips`), *`shape`) noise, uniform in [-`amplitude`, `amplitude`]."""
    return clips.new_empty(len(clips), *shape).uniform_(-amplitude, amplitude)


def _sample_time_warp(clips: Tensor, frame_count: int) -> Tensor:
    times = torch.linspace(0, 1, frame_count, device=clips.device)
    times = times + sum(
        _sample_noise(clips, amplitude, 1) * (frequency * torch.pi * times).sin()
        for frequency, amplitude in ((1, 0.12), (2, 0.05))
    )
    start_crop, end_crop = _sample_noise(clips, MAX_CROP, 2, 1).abs().unbind(1)
    return start_crop + (1 - end_crop - start_crop) * times


def _transform_hands(clips: Tensor) -> Tensor:
    """Randomly rotate, scale and translate each hand of `clips` in 3D, about its root."""
    hands = clips[:, :, HAND_SLICE].unflatten(2, (2, len(HAND)))
    roots = hands[:, :, :, :1, :3]
    generator = _sample_noise(clips, MAX_HAND_ROTATION, 2, 3, 3)
    rotation = torch.linalg.matrix_exp((generator - generator.mT).cpu()).to(
        clips.device
    )  # MPS lacks it
    scale = _sample_noise(clips, 0.15, 2, 1, 1).exp()
    handshapes = torch.einsum("bthjc,bhcd->bthjd", hands[..., :3] - roots, rotation * scale)
    translation = _sample_noise(clips, 0.06, 1, 2, 1, 3) + _sample_noise(clips, 0.04, 1, 1, 1, 3)
    hands = torch.cat([handshapes + roots + translation, hands[..., 3:]], -1)
    return torch.cat([clips[:, :, BODY_SLICE], hands.flatten(2, 3)], 2)


def _transform_body(clips: Tensor) -> Tensor:
    """Apply a random 2D affine transform to all joints of each of `clips`."""
    angle = _sample_noise(clips, MAX_BODY_ROTATION)
    rotation = torch.stack([angle.cos(), angle.sin(), -angle.sin(), angle.cos()], 1).view(-1, 2, 2)
    shear = torch.eye(2, device=clips.device) + _sample_noise(clips, 0.12, 2, 2)
    matrix = rotation @ shear * _sample_noise(clips, 0.15, 1, 1).exp()
    points_2d = clips[..., :2].flatten(1, 2) @ matrix + _sample_noise(clips, 0.1, 1, 2)
    return torch.cat([points_2d.unflatten(1, clips.shape[1:3]), clips[..., 2:]], -1)


def _mask_random_features(clips: Tensor) -> Tensor:
    mask = clips.new_ones(len(clips), 1, len(JOINTS), 4)
    draws = _sample_noise(clips, 1, 3, 1, 1).abs()
    mask[..., 2] = draws[:, 0] > DEPTH_DROP_PROBABILITY
    mask[..., NOSE, 3] = draws[:, 1, 0] > JOINT_DROP_PROBABILITY
    mask[..., ELBOWS, 3] = (draws[:, 2] > JOINT_DROP_PROBABILITY).float()
    hand_heights = clips[:, :, HAND_ROOTS, 1].mean(1, keepdim=True)  # (batch, 1, 2)
    is_hidden = (hand_heights > REST_HEIGHT) & (
        _sample_noise(clips, 1, 1, 2).abs() < RESTING_DROP_PROBABILITY
    )
    mask[..., HAND_SLICE, 3] = (~is_hidden).repeat_interleave(len(HAND), -1)
    return clips * mask
