"""Affine warps of batches of square images, and of the points in them.

A (2, 3) matrix maps output coordinates to input coordinates. Both run from -1 to 1.
"""

import torch
from torch import Tensor


def sample_uniform(reference: Tensor, limit: float, *shape: int) -> Tensor:
    """Return (len(`reference`), *`shape`) samples, uniform in [-`limit`, `limit`]."""
    return torch.empty(len(reference), *shape, device=reference.device).uniform_(-limit, limit)


def build_affine_matrices(angle: Tensor, scale_x: Tensor, scale_y: Tensor, shift: Tensor) -> Tensor:
    """Return (..., 2, 3) matrices from `angle` in radians, `scale_x`, `scale_y` and `shift`."""
    cos, sin, (x_component, y_component) = angle.cos(), angle.sin(), shift.unbind(-1)
    rows = scale_x * cos, -scale_y * sin, x_component, scale_x * sin, scale_y * cos, y_component
    return torch.unflatten(torch.stack(rows, -1), -1, (2, 3))


def compute_sampling_grid(matrices: Tensor, size: int) -> Tensor:
    """Return the (..., size, size, xy) input coordinates of output pixels under `matrices`.

    This is `affine_grid` without its matrix product, which bfloat16 would make too coarse.
    """
    steps = ((2 * torch.arange(size, device=matrices.device) + 1) / size - 1)[:, None]
    x_axis, y_component, centre = matrices[..., None, None, :, :].unbind(-1)
    return x_axis * steps + (y_component * steps[:, None] + centre)


def warp_frames(images: Tensor, matrices: Tensor, size: int) -> Tensor:
    """Warp uint8 (clips, frames, side, side, channels) `images` to `size`, by each clip's matrix.

    Nearest-neighbour gathering of bytes is several times faster than `grid_sample`.
    """
    clips, frames, side, _, channels = images.shape
    x, y = (
        ((compute_sampling_grid(matrices, size) + 1) * (side / 2))
        .int()
        .clamp_(0, side - 1)
        .unbind(-1)
    )
    pixels = images.flatten(2, 3)
    if channels == 4:  # a whole pixel at a time
        pixels = pixels.view(torch.int32)
    indices = (y * side + x).long().view(clips, 1, -1, 1).expand(-1, frames, -1, pixels.shape[3])
    return pixels.gather(2, indices).view(torch.uint8).view(clips, frames, size, size, channels)


def crop_center(images: Tensor, size: int) -> Tensor:
    """Crop (..., side, side, channels) `images` to (..., size, size, channels)."""
    edge = (images.shape[-2] - size) // 2
    return images[..., edge : edge + size, edge : edge + size, :]


def transform_points(points: Tensor, matrices: Tensor) -> Tensor:
    """Apply the inverse of the (..., 2, 3) affine `matrices` to (..., points, xyz) `points`."""
    a, b, x_component, c, d, y_component = matrices.flatten(-2)[..., None].unbind(-2)
    x, y, area = points[..., 0] - x_component, points[..., 1] - y_component, a * d - b * c
    transformed = (d * x - b * y) / area, (a * y - c * x) / area, points[..., 2] / area.abs().sqrt()
    return torch.stack(transformed, -1)


def negate_left_x(points: Tensor) -> Tensor:
    """Negate the left side's x in (..., 2 sides, points, axes) `points`."""
    signs = points.new_ones(2, 1, points.shape[-1])
    signs[0, 0, 0] = -1
    return points * signs


def sample_crop_matrices(reference: Tensor, frames: int) -> Tensor:
    """Return (len(`reference`), `frames`, 2 hands, 2, 3) random affine crop matrices."""
    shape = frames, 2
    zoom = (sample_uniform(reference, 0.12, 1, 1) + sample_uniform(reference, 0.1, *shape)).exp()
    angle = sample_uniform(reference, 0.12, 1, 2) + sample_uniform(reference, 0.25, *shape)
    return build_affine_matrices(angle, zoom, zoom, sample_uniform(reference, 0.1, *shape, 2))
