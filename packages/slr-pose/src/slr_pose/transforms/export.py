"""The inputs of an exported pose model: MediaPipe's points and the frame's aspect ratio."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from slr_core import ExportForm
from slr_core.plugin_tools import Arrays
from slr_keypoints import demo
from slr_keypoints.orders import MEDIAPIPE, MEDIAPIPE_BODY
from slr_keypoints.sequence import MIDPOINTS, Keypoints
from slr_keypoints.skeleton import JOINTS

# Each of `JOINTS` is the midpoint of two MediaPipe joints, which are usually the same joint.
SOURCE_INDICES = [
    [MEDIAPIPE.index(end) for end in MIDPOINTS.get(name, (name, name))] for name in JOINTS
]


@dataclass(frozen=True)
class PoseExport(ExportForm):
    """The export interface of a pose model.

    `keypoints` is (frames, 75, xyz), with NaN or zeros where missing. `aspect` is width / height.
    """

    preprocess_points: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]
    """Maps joints and an aspect ratio to a preprocessed clip and its failure code."""
    any_length = frozenset({"keypoints"})

    def inputs(self, arrays: Arrays) -> dict[str, Tensor]:
        clip = Keypoints.from_arrays(arrays)
        points = torch.from_numpy(clip.select(MEDIAPIPE)).contiguous()
        return {"keypoints": points, "aspect": torch.tensor(clip.aspect)}

    def prepare(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        points, points_2d = inputs["keypoints"], inputs["keypoints"][..., :2]
        is_visible = (points_2d.isfinite().all(-1) & (points_2d != 0).any(-1))[..., None]
        points = torch.where(is_visible, torch.where(points.isfinite(), points, 0), torch.nan)
        points = points[:, SOURCE_INDICES].mean(2)
        preprocessed, failure_code = self.preprocess_points(points, inputs["aspect"])
        return preprocessed, (failure_code == 0) & (inputs["aspect"] > 0)

    def examples(self) -> Iterator[Keypoints]:
        rng = np.random.default_rng(0)
        circle, wave = (
            demo.generate_clip(trajectory, "point", rng).select(MEDIAPIPE)
            for trajectory in ("circle", "wave")
        )
        with_gaps, no_hands = np.repeat(wave, 8, axis=0), wave.copy()
        with_gaps[100:160, len(MEDIAPIPE_BODY) :] = no_hands[:, len(MEDIAPIPE_BODY) :] = np.nan
        with_gaps[[20, 200, 210], : len(MEDIAPIPE_BODY)] = np.nan
        yield Keypoints(circle)
        yield Keypoints(with_gaps, size=(720, 1280))
        yield Keypoints(no_hands)
        yield Keypoints(circle * np.nan)
        yield Keypoints(circle[15:18], size=(1920, 1080))
        yield Keypoints(circle[15:16])

    def metadata(self) -> dict[str, Any]:
        return {"joints": MEDIAPIPE}
