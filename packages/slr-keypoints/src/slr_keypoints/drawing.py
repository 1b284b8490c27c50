"""Skeleton rendering, on video frames or on a blank background."""

from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image, ImageDraw

from slr_core.plugin_tools import Line
from slr_keypoints.sequence import Keypoints, Points
from slr_keypoints.skeleton import BONES, JOINTS, get_joint_indices

IMAGE_SIDE = 360
BACKGROUND_COLOUR = (24, 27, 34)
HAND_COLOURS = {"left_hand": "#56b4e9", "right_hand": "#e69f00"}  # colour-blind safe
BODY_COLOUR = "#f0f0f0"


def iterate_bone_lines(frame_points: Points) -> Iterator[Line]:
    """Yield a line for each bone of (55, xy) `frame_points` with coordinates in (-10, 10)."""
    for bone in BONES:
        (start_x, start_y), (end_x, end_y) = endpoints = frame_points[
            get_joint_indices(*bone), :2
        ].tolist()
        if (np.abs(endpoints) < 10).all():  # false for missing points too
            yield (
                start_x,
                start_y,
                end_x,
                end_y,
                HAND_COLOURS.get(bone[1].partition("hand")[0] + "hand", BODY_COLOUR),
            )


def draw_on_images(points: Points, images: Iterable[Image.Image]) -> Iterator[Image.Image]:
    """Yield `images` with skeletons drawn from (frames, 55, xy) `points`, in frame fractions."""
    for frame_points, image in zip(points, images, strict=True):
        draw = ImageDraw.Draw(image)
        for *endpoints, colour in iterate_bone_lines(frame_points):
            pixels = np.multiply(endpoints, image.size * 2).tolist()
            draw.line(pixels, "black", 4)
            draw.line(pixels, colour, 2)
        yield image


def draw_on_blank_images(
    keypoints: Keypoints, frame_indices: Iterable[int]
) -> Iterator[Image.Image]:
    """Yield a skeleton image of `keypoints` for each of `frame_indices`, scaled to fit."""
    points = keypoints.select(JOINTS)[list(frame_indices), :, :2] * np.array(
        [keypoints.aspect, 1], np.float32
    )
    visible_points = points[np.isfinite(points[..., 0])]
    if visible_points.size:
        minimum, maximum = visible_points.min(0), visible_points.max(0)
        points = 0.5 + 0.9 * (points - (minimum + maximum) / 2) / max(
            (maximum - minimum).max(), 1e-6
        )
    return draw_on_images(
        points, (Image.new("RGB", (IMAGE_SIDE, IMAGE_SIDE), BACKGROUND_COLOUR) for _ in points)
    )
