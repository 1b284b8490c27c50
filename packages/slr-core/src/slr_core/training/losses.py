"""An epoch's losses, which are fetched from the device in groups to avoid synchronization."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from slr_core.errors import TrainingError
from slr_core.utils.distributed import DistributedContext


class MicroBatch(NamedTuple):
    """One forward and backward pass. With gradient accumulation, a step has several."""

    step: int
    rows: Tensor
    loss: Tensor
    """Its contribution to the step's loss."""
    input_sum: Tensor
    """Finite only if every input value is finite."""


@dataclass
class LossAccumulator:
    """A buffer of losses. Reading each one at once would block the host and idle the GPU.

    Args:
        distributed: All its ranks must call `fetch_pending` together.
        explain_divergence: Returns the error message for a micro-batch with a non-finite loss.
    """

    distributed: DistributedContext
    explain_divergence: Callable[[MicroBatch], str]
    _pending: list[MicroBatch] = field(default_factory=list)
    _loss_by_step: dict[int, float] = field(default_factory=dict)

    @property
    def mean(self) -> float:
        """The mean loss of this rank's fetched steps."""
        return fmean(self._loss_by_step.values())

    def add(self, step: int, rows: Tensor, inputs: Tensor, loss: Tensor) -> None:
        self._pending.append(MicroBatch(step, rows, loss.detach(), inputs.detach().sum()))

    def fetch_pending(self, *, local_only: bool = False) -> None:
        """Copy the pending losses to the host. With `local_only`, skip the gather over ranks.

        Raises:
            TrainingError: A loss is not finite. Every rank reports the earliest such step.
        """
        micro_batches, self._pending, errors = self._pending, [], []
        values = (
            torch.stack([micro_batch.loss for micro_batch in micro_batches]).tolist()
            if micro_batches
            else []
        )
        for micro_batch, value in zip(micro_batches, values, strict=True):
            if not math.isfinite(value):
                errors.append((micro_batch.step, self.explain_divergence(micro_batch)))
                break
            self._loss_by_step[micro_batch.step] = (
                self._loss_by_step.get(micro_batch.step, 0) + value
            )
        if errors := errors if local_only else self.distributed.gather_items(errors):
            raise TrainingError(min(errors)[1])
