"""The spatial half of SKResNet-TCN: a ResNet with selective kernels (Li and others, 2019)."""

from itertools import pairwise, zip_longest

import torch
from timm.layers import ConvNormAct, SelectiveKernel
from torch import Tensor, nn

from slr_video.options import SkResNetTcnOptions

ACTIVATIONS: dict[str, type[nn.Module]] = {"mish": nn.Mish, "relu": nn.ReLU}


class TwoBranchSelectiveKernel(SelectiveKernel):  # type: ignore[misc]
    """timm's selective kernel, which interpolates its two branches instead of stacking them.

    The result is the same, but the maps stay channels-last and are not copied.
    """

    def forward(self, maps: Tensor) -> Tensor:
        small, large = (path(maps) for path in self.paths)
        means = torch.stack([branch.mean((2, 3), keepdim=True) for branch in (small, large)], 1)
        return torch.lerp(large, small, self.attn(means)[:, 0].to(small.dtype))


class SkBlock(nn.Module):
    """ResNet's basic block, whose first convolution chooses between 3x3 and 5x5."""

    def __init__(self, inputs: int, outputs: int, options: SkResNetTcnOptions) -> None:
        super().__init__()
        activation, stride = ACTIVATIONS[options.activation], 1 if inputs == outputs else 2
        self.select = TwoBranchSelectiveKernel(
            inputs,
            outputs,
            stride=stride,
            groups=options.groups,
            rd_channels=max(16, outputs // 16),
            keep_3x3=options.dilated_5x5,
            split_input=False,
            act_layer=activation,
        )
        self.mix = ConvNormAct(outputs, outputs, 3, apply_act=False)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            self.shortcut = ConvNormAct(inputs, outputs, 1, stride, apply_act=False)
        self.activation = activation()

    def forward(self, maps: Tensor) -> Tensor:
        result: Tensor = self.activation(self.mix(self.select(maps)) + self.shortcut(maps))
        return result


class FrameShift(nn.Conv2d):
    """A temporal shift (Lin, Gan and Han, 2019) with a learnable offset for each channel."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, channels, (3, 1), padding=(1, 0), groups=channels, bias=False)
        taps = torch.ones(channels, dtype=torch.long)
        taps[::8], taps[1::8] = 0, 2  # an eighth start on the frame before, and an eighth after
        self.weight.data = torch.eye(3)[taps].view_as(self.weight)

    def forward(self, maps: Tensor, frames: int = 1) -> Tensor:
        """Shift (clips * frames, channels, side, side) `maps`. Channels-last avoids a copy."""
        _, channels, side, _ = maps.shape
        clips = maps.permute(0, 2, 3, 1).reshape(-1, frames, side * side, channels)
        mixed = super().forward(clips.permute(0, 3, 1, 2))
        return mixed.permute(0, 2, 3, 1).reshape(-1, side, side, channels).permute(0, 3, 1, 2)


class GridPool(nn.Module):
    """An adaptive pooling layer that exports to ONNX for any input size, unlike torch's."""

    def __init__(self, options: SkResNetTcnOptions) -> None:
        super().__init__()
        self.grid = options.grid
        self.reduce = torch.amax if options.pooling == "max" else torch.mean

    def forward(self, maps: Tensor) -> Tensor:
        side, grid = maps.shape[-1], self.grid
        cells = [
            slice(index * side // grid, -(-(index + 1) * side // grid)) for index in range(grid)
        ]
        pooled = [self.reduce(maps[..., y, x], (2, 3)) for y in cells for x in cells]
        return torch.unflatten(torch.stack(pooled, 2), 2, (grid, grid))


class SkResNet(nn.Module):
    """A selective-kernel ResNet: (images, channels, size, size) -> (images, `width`)."""

    def __init__(self, channels: int, size: int, options: SkResNetTcnOptions) -> None:
        super().__init__()
        stem_width, activation = options.widths[0], ACTIVATIONS[options.activation]
        self.stem = nn.Sequential(
            *(ConvNormAct(channels, stem_width, 7, 2, act_layer=activation), nn.MaxPool2d(3, 2, 1))
            if options.stem == "resnet"
            else [ConvNormAct(channels, stem_width, 6, 4, padding=2, act_layer=activation)]
        )
        self.stages = nn.ModuleList(
            nn.Sequential(
                *(
                    SkBlock(outputs if index else inputs, outputs, options)
                    for index in range(options.blocks)
                )
            )
            for inputs, outputs in pairwise(options.widths)
        )
        side = -(-size // 4) if options.stem == "resnet" else (size - 2) // 4 + 1
        for inputs, outputs in pairwise(options.widths[:-1]):
            side = side if inputs == outputs else -(-side // 2)
        position_embedding = torch.zeros(options.widths[-2], side, side)
        if not options.pretrained:
            position_embedding.uniform_(-0.2, 0.2)
        self.positions = nn.Parameter(position_embedding) if options.positions else None
        self.pool = GridPool(options)
        self.shifts = nn.ModuleList(map(FrameShift, options.widths[:-1] if options.shift else ()))
        self.width = options.widths[-1] * options.grid**2

    def compute_feature_maps(self, images: Tensor, frames: int = 1) -> Tensor:
        maps: Tensor = self.stem(images.contiguous(memory_format=torch.channels_last))
        for stage, shift in zip_longest(self.stages, self.shifts):
            if stage is self.stages[-1] and self.positions is not None:
                maps = maps + self.positions.to(maps.dtype)
            maps = stage(shift(maps, frames) if shift else maps)
        return maps

    def forward(self, images: Tensor, frames: int = 1) -> Tensor:
        pooled: Tensor = self.pool(self.compute_feature_maps(images, frames))
        return pooled.flatten(1)
