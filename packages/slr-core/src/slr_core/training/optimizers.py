"""The optimizers that any architecture can select by name."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from slr_core.recipes.options import TrainOptions


def build_optimizer(network: nn.Module, options: TrainOptions) -> torch.optim.Optimizer:
    """Return the optimizer that `options.optimizer` names, for the parameters of `network`."""
    hyperparameters: dict[str, Any] = {
        "lr": options.learning_rate,
        "weight_decay": options.weight_decay,
    }
    match options.optimizer:
        case "adam":
            return torch.optim.Adam(network.parameters(), **hyperparameters, fused=True)
        case "adamw":
            return torch.optim.AdamW(network.parameters(), **hyperparameters, fused=True)
        case "ranger":
            return Ranger(network.parameters(), **hyperparameters)
        case "muon":
            return Muon(network, **hyperparameters)


class Ranger(torch.optim.RAdam):
    """RAdam (Liu and others, 2020) inside Lookahead (Zhang and others, 2019).

    Every `period` steps, the slow weights are interpolated toward the fast weights by the fraction
    `pull`, and the fast weights are reset to the result.
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        weight_decay: float = 0,
        period: int = 6,
        pull: float = 0.5,
    ) -> None:
        super().__init__(params, lr, (0.95, 0.999), 1e-5, weight_decay, decoupled_weight_decay=True)
        self.period, self.pull = period, pull

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        parameters = [
            p for group in self.param_groups for p in group["params"] if p.grad is not None
        ]
        # RAdam initializes only an empty state, so the slow weights are added after its step.
        initial_values = {
            parameter: parameter.clone() for parameter in parameters if not self.state[parameter]
        }
        loss = super().step(closure)
        for parameter in parameters:
            state = self.state[parameter]
            if parameter in initial_values:
                state["slow"] = initial_values[parameter]
            if state["step"] % self.period == 0:
                parameter.copy_(state["slow"].lerp_(parameter, self.pull))
        return loss


class Muon(torch.optim.AdamW):
    """Orthogonalised momentum (Jordan and others, 2024) for hidden matrices, AdamW for the rest.

    Unlike torch's, it also handles convolutions, and follows autocast instead of always using
    bfloat16, which most laptops emulate slowly.

    Args:
        network: Its parameters whose names begin with `head` are left to AdamW.
        lr: AdamW's learning rate. The matrices get `MATRIX_LR_MULTIPLIER` times this.
        weight_decay: Decoupled from the gradient.
    """

    MATRIX_LR_MULTIPLIER = 5
    MOMENTUM = 0.9
    MIN_MATRIX_DIMENSION = 16

    def __init__(self, network: nn.Module, lr: float, weight_decay: float) -> None:
        matrices: list[Tensor] = []
        other_parameters: list[Tensor] = []
        for name, parameter in network.named_parameters():
            is_hidden = "weight" in name and not name.startswith("head") and parameter.ndim > 1
            is_large = is_hidden and min(parameter.flatten(1).shape) >= self.MIN_MATRIX_DIMENSION
            (matrices if is_large else other_parameters).append(parameter)
        groups: list[dict[str, Any]] = [
            {"params": matrices, "lr": lr * self.MATRIX_LR_MULTIPLIER},
            {"params": other_parameters},
        ]
        super().__init__(groups, lr, weight_decay=weight_decay, fused=True)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        group = self.param_groups[0]
        for parameter in (matrix for matrix in group["params"] if matrix.grad is not None):
            if not (state := self.state[parameter]):
                state["step"] = torch.zeros(())  # AdamW expects one in every state that it loads
                state["momentum"] = torch.zeros_like(parameter)
            state["momentum"].lerp_(parameter.grad, 1 - self.MOMENTUM)
            update = orthogonalize_matrix(
                parameter.grad.lerp(state["momentum"], self.MOMENTUM).flatten(1)
            )
            scale = max(1, update.shape[0] / update.shape[1]) ** 0.5
            parameter.mul_(1 - group["lr"] * group["weight_decay"])
            parameter.add_(update.reshape(parameter.shape), alpha=-group["lr"] * scale)
            parameter.grad = None  # so that AdamW skips it
        return super().step(closure)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with all singular values near 1, after five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
