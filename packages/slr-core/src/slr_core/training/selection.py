"""Decisions made on validation data: checkpoint selection, temperature and fusion weights."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy


def is_within_standard_error(accuracy: float, best_accuracy: float, clip_count: int) -> bool:
    """Return whether `accuracy` is within one standard error of `best_accuracy`.

    The latest weights that pass are selected. They have trained longest, and on a small validation
    set an earlier, higher accuracy is mostly noise.
    """
    # Always below 1, so that a perfect accuracy also has a standard error.
    smoothed_accuracy = (best_accuracy * clip_count + 2) / (clip_count + 4)
    return accuracy >= best_accuracy - math.sqrt(
        smoothed_accuracy * (1 - smoothed_accuracy) / clip_count
    )


def fit_temperature(logits: Tensor, targets: Tensor) -> float:
    """Grid-search the temperature that minimizes the cross-entropy of `logits` on `targets`."""
    candidates = torch.logspace(-1.5, 1.5, 241)
    losses = [_compute_smoothed_loss(logits / temperature, targets) for temperature in candidates]
    return float(candidates[torch.stack(losses).argmin()])


def fit_weights(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the positive (models,) weights that minimize the cross-entropy on `targets`.

    The loss is that of the weighted sum of (clips, models, labels) `logits` over the models.
    """
    log_weights = torch.full(logits.shape[1:2], -math.log(logits.shape[1]), requires_grad=True)
    optimizer = torch.optim.LBFGS([log_weights], max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        loss = _compute_smoothed_loss(log_weights.exp() @ logits, targets)
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return log_weights.detach().exp()


def _compute_smoothed_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy of `logits` on `targets` smoothed to (n + 1) / (n + 2), for n clips.

    Without smoothing, a validation set with no error would drive every probability to 1.
    """
    clip_count, label_count = logits.shape
    return cross_entropy(
        logits, targets, label_smoothing=label_count / (label_count - 1) / (clip_count + 2)
    )
