"""A full-resolution crop of each hand in each keyframe, located by the body's keypoints."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slr_core import NoSignError
from slr_video.arms import ARM, KNUCKLES, SHOULDER, Points, group_points_by_side, normalize_points
from slr_video.options import MARGIN
from slr_video.readers import framing

CROP_SIDE = 0.8  # shoulder widths in the network's input; nine hands in ten span under 0.6
MIN_SHOULDER_PIXELS = 4


@dataclass(frozen=True)
class HandCrops:
    """The input of the `hands` preset, and of its exported model.

    Args:
        crops: (keyframes, 2, side, side, RGB) bytes: the person's left hand, mirrored, and the
            right. Each square is one shoulder width across.
        arms: (keyframes, 2, 8, xy) float32: each side's nose, mouth corner, shoulder, elbow, wrist,
            little finger, index finger and thumb, in shoulder widths from the neck. The left side's
            x is negated.
    """

    crops: NDArray[np.uint8]
    arms: Points

    @classmethod
    def cut(cls, pictures: NDArray[np.uint8], points: Points, side: int = 60) -> Self:
        """Crop both hands from each of `pictures`, at the positions in `points`.

        Args:
            pictures: (keyframes, height, width, RGB) bytes, upright.
            points: (keyframes, 75, xyz), as slr-tracker gives them. Only the body's are used. Where
                it is NaN, the nearest keyframe with a body is used.
            side: The side of a crop in pixels: 1.25 times the model's `input.size`.

        Raises:
            NoSignError: No keyframe has a body.
        """
        arms = group_points_by_side(points, pictures[0])[:, :, : len(ARM)]
        detected = np.flatnonzero(np.isfinite(arms[..., :2]).all((1, 2, 3)))
        width = measure_shoulder_width(arms[detected])
        arms = arms[detected[np.abs(np.arange(len(arms))[:, None] - detected).argmin(1)]]
        crops = np.array(
            [
                [
                    framing.crop_square(frame, (x, y, width * CROP_SIDE * MARGIN), side)
                    for x, y, _ in centers
                ]
                for frame, centers in zip(pictures, arms[:, :, KNUCKLES].mean(2), strict=True)
            ]
        )
        crops[:, 0] = crops[:, 0, :, ::-1]
        x, y, _ = np.median(arms[:, :, SHOULDER].mean(1), 0)
        return cls(crops, normalize_points(arms, x, y, width)[..., :2].copy())


def measure_shoulder_width(arms: Points) -> float:
    """Return the median shoulder width in pixels, for `arms` of (frames, 2, points, xyz).

    Raises:
        NoSignError: No frame has a body.
    """
    widths = np.linalg.norm(arms[:, 0, SHOULDER, :2] - arms[:, 1, SHOULDER, :2], axis=1)
    if not (widths >= MIN_SHOULDER_PIXELS).any():
        raise NoSignError(
            "nobody was found in it, and this model crops a person's hands. Give a clip that "
            "shows the signer's face and shoulders."
        )
    return float(np.median(widths[widths >= MIN_SHOULDER_PIXELS]))
