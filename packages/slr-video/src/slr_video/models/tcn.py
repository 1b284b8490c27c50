"""The temporal half of SKResNet-TCN: causal dilated convolutions (Bai and others, 2018)."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.utils.parametrizations import weight_norm

from slr_video.dilation import KERNEL


class TemporalBlock(nn.Module):
    """Two weight-normalised causal convolutions of one dilation, with a residual connection."""

    def __init__(self, width: int, rate: int, activation: type[nn.Module], dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(
                nn.Sequential(
                    nn.ConstantPad1d(((KERNEL - 1) * rate, 0), 0),  # causal padding
                    weight_norm(nn.Conv1d(width, width, KERNEL, dilation=rate)),
                    activation(),
                    nn.Dropout(dropout),
                )
                for _ in range(2)
            )
        )

    def forward(self, frames: Tensor) -> Tensor:
        residual: Tensor = self.layers(frames)
        return frames + residual


class Tcn(nn.Sequential):
    """A causal temporal convolutional network over (batch, width, frames) tensors."""

    def __init__(
        self, width: int, rates: Sequence[int], activation: type[nn.Module], dropout: float
    ) -> None:
        super().__init__(*(TemporalBlock(width, rate, activation, dropout) for rate in rates))
