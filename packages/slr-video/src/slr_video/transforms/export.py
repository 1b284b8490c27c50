"""The inputs of an exported video model: a clip's keyframes, or its hand crops."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from slr_core import ExportForm
from slr_core.plugin_tools import Arrays
from slr_video.arms import ARM
from slr_video.options import VideoOptions
from slr_video.readers.frames import Frames
from slr_video.readers.hand_crops import HandCrops

MAX_COORDINATE = 1e6  # every finite coordinate compares below this, and NaN does not


@dataclass(frozen=True)
class KeyframeExport(ExportForm):
    """The export interface for uint8 `keyframes` of (keyframes, side, side, RGB + change)."""

    is_usable: Callable[[Tensor], Tensor]
    """See `KeyframeTransforms.is_usable`."""

    def inputs(self, arrays: Arrays) -> dict[str, Tensor]:
        return {"keyframes": torch.from_numpy(arrays["keyframes"])}

    def prepare(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return inputs["keyframes"], self.is_usable(inputs["keyframes"])

    def examples(self) -> Iterator[Frames]:
        """Yield a patch that crosses a noise image at two speeds, and a static clip."""
        generator = np.random.default_rng(0)
        for speed in (2, 1, 0):
            frames = generator.integers(256, size=(1, 96, 96, 3), dtype=np.uint8).repeat(30, 0)
            for index, frame in enumerate(frames):
                frame[30:60, speed * index : speed * index + 30] = 255
            yield Frames(frames)


@dataclass(frozen=True)
class CropExport(ExportForm):
    """The export interface for the `crops` and `arms` arrays of `HandCrops`."""

    options: VideoOptions
    pack: Callable[[Mapping[str, Tensor]], Tensor]

    def inputs(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: torch.from_numpy(arrays[name]) for name in ("crops", "arms")}

    def prepare(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Pack `inputs`. The clip is unusable if `arms` has NaN, which means no detection."""
        is_usable = (inputs["arms"].abs() < MAX_COORDINATE).all()
        return self.pack({**inputs, "arms": torch.where(is_usable, inputs["arms"], 0)}), is_usable

    def examples(self) -> Iterator[HandCrops]:
        """Yield noise crops, with hands that are raised in some keyframes and at rest in others."""
        generator = np.random.default_rng(0)
        count, side = self.options.keyframes, self.options.stored_size
        for offset in (0, 1, 2):
            crops = generator.integers(256, size=(count, 2, side, side, 3), dtype=np.uint8)
            arms = generator.normal((0, offset), 0.5, (count, 2, len(ARM), 2))
            yield HandCrops(crops, arms.astype(np.float32))
