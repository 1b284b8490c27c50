"""Rotated square regions of interest: cropping a network's input, and mapping its output back."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from slr_tracker.frames import Box, Frame, Pixels

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Tolerance:
    """The maximum differences between two regions that count as close."""

    shift: float
    """Between their centres, as a fraction of the side."""
    scale: float = math.inf
    """Between their sides, as a fraction of the side."""
    angle: float = math.inf
    """Between their angles, in radians."""


@dataclass(frozen=True)
class Region:
    """A rotated square in a frame, in pixels. It may extend beyond the frame."""

    x: float
    y: float
    side: float
    angle: float = 0
    """The clockwise rotation from the frame's vertical axis, in radians."""

    @classmethod
    def from_points(cls, centre: Floats, top: Floats) -> Self:
        """Return the region at `centre` whose top edge has its midpoint at `top`."""
        dx, dy = float(top[0] - centre[0]), float(top[1] - centre[1])
        return cls(float(centre[0]), float(centre[1]), 2 * math.hypot(dx, dy), math.atan2(dx, -dy))

    @property
    def axes(self) -> Floats:
        """(2, xy): the region's unit x and y axes, in frame coordinates."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    def scale_by(self, factor: float) -> Self:
        return replace(self, side=self.side * factor)

    def translate_by(self, dx: float, dy: float) -> Self:
        return replace(self, x=self.x + dx, y=self.y + dy)

    def shift_up(self, fraction: float) -> Self:
        """Return a copy that is moved towards its top edge by `fraction` of its side."""
        distance = fraction * self.side
        return self.translate_by(distance * math.sin(self.angle), -distance * math.cos(self.angle))

    def is_close(self, other: Region, tolerance: Tolerance) -> bool:
        return (
            math.hypot(self.x - other.x, self.y - other.y) <= tolerance.shift * self.side
            and abs(self.side - other.side) <= tolerance.scale * self.side
            and abs(math.remainder(self.angle - other.angle, math.tau)) <= tolerance.angle
        )

    def compute_box(self, frame: Frame) -> Box:
        """Return the axis-aligned bounding box, clipped to `frame`."""
        radius = self.side / 2 * (abs(math.cos(self.angle)) + abs(math.sin(self.angle)))
        return frame.clip_box(self.x - radius, self.y - radius, self.x + radius, self.y + radius)

    def crop_frame(self, frame: Frame, size: int) -> Pixels:
        """Return the region as an upright (size, size, RGB) image, black outside `frame`.

        A bilinear resize is followed by a nearest-neighbour rotation. In Pillow, that is faster
        than one bilinear warp, and does not alias.
        """
        left, top, right, bottom = box = self.compute_box(frame)
        extent = np.array([right - left, bottom - top])
        if self.side < 1 or not extent.all():
            return np.zeros((size, size, 3), np.uint8)
        width, height = np.ceil(extent * size / self.side).astype(int).tolist()
        scaled = frame.image.resize((width, height), Image.Resampling.BILINEAR, box, reducing_gap=1)
        scale = np.array([width, height]) / extent
        basis = self.axes * self.side / size * scale
        origin = (self.to_frame_coordinates(np.zeros((1, 2))) - (left, top)) * scale
        affine = np.vstack([basis, origin]).T.ravel().tolist()
        return np.asarray(scaled.transform((size, size), Image.Transform.AFFINE, affine))

    def to_frame_coordinates(self, points: Floats) -> Floats:
        """Convert `points` (xy or xyz rows) from region fractions to frame pixels."""
        converted: Floats = points.astype(float) * self.side
        converted[:, :2] = (converted[:, :2] - self.side / 2) @ self.axes + (self.x, self.y)
        return converted
