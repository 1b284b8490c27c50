"""Train the video preset `hands` with its crop features zeroed, so only arm positions remain.

python benchmarks/arm_position_ablation.py DATA OUTPUT_DIRECTORY
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from torch import Tensor

import slr_core
from slr_core.plugins.registry import registered
from slr_video import SkResNetTcnOptions, VideoOptions
from slr_video import plugin as video
from slr_video.arms import HAND_POINTS
from slr_video.models.hands import HAND_WIDTH, TrackedHandsNetwork


class ArmPositionNetwork(TrackedHandsNetwork):
    def encode_crops(self, crops: Tensor) -> Tensor:
        return crops.new_zeros(len(crops), HAND_WIDTH + 3 * HAND_POINTS)


def build_network(
    num_labels: int, _: object, options: SkResNetTcnOptions, *, input_options: VideoOptions
) -> ArmPositionNetwork:
    return ArmPositionNetwork(num_labels, input_options.size, options)


@slr_core.hookimpl
def slr_architectures() -> Iterator[slr_core.ArchitectureSpec]:
    yield replace(next(video.slr_architectures()), name="arm-positions", network=build_network)


if __name__ == "__main__":
    data_directory, output_directory = map(Path, sys.argv[1:])
    with registered("ablation", sys.modules[__name__]):
        recipe = slr_core.Recipe.resolve("ablation", preset="hands")
        model = slr_core.train(data_directory, recipe, out=output_directory, resume=True).recognizer
        test_top1 = slr_core.evaluate(model, data_directory).top(1)
    print(f"Top-1: validation {model.card.metrics['val']['top1']:.1%}, test {test_top1:.1%}")
