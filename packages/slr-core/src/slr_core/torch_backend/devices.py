"""Device selection, and checks of bfloat16 support."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from slr_core.errors import OptionError
from slr_core.utils.distributed import DistributedContext


def select_device(
    name: str | torch.device = "auto", context: DistributedContext | None = None
) -> torch.device:
    """Return the device called `name`. "auto" prefers CUDA, then MPS, then the CPU."""
    context = context or DistributedContext()
    if name == "auto":
        can_use_mps = (
            torch.backends.mps.is_available() and context.size == 1
        )  # ranks cannot share MPS
        name = "cuda" if torch.cuda.is_available() else "mps" if can_use_mps else "cpu"
    try:
        device = torch.device(f"cuda:{context.local_rank}" if name == "cuda" else name)
        torch.zeros(1, device=device).item()
    except RuntimeError, AssertionError, ImportError:
        raise OptionError(
            f"The device {str(name)!r} is not available. Use auto, cpu, cuda, cuda:N or mps."
        ) from None
    return device


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has native bfloat16. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def has_valid_bfloat16_gradients(network: nn.Module, inputs: Tensor) -> bool:
    """Return False if running `network` on `inputs` would trigger a oneDNN bug on the CPU.

    In bfloat16, a padded convolution of a feature map that is narrower than its stride gives
    arbitrary weight gradients, finite or not. This leaves `network` in evaluation mode.
    """
    convolutions = [
        module for module in network.modules() if isinstance(module, nn.modules.conv._ConvNd)
    ]
    if inputs.device.type != "cpu" or not convolutions:
        return True
    too_narrow: list[bool] = []

    def record_width(convolution: Any, arguments: tuple[Tensor, ...]) -> None:
        too_narrow.extend(maps.shape[-1] < convolution.stride[-1] for maps in arguments[:1])

    with ExitStack() as hooks, torch.no_grad():
        for convolution in convolutions:
            hooks.enter_context(convolution.register_forward_pre_hook(record_width))
        network.eval()(inputs)
    return not any(too_narrow)
