"""The length of a run and its learning rate schedule."""

import math
from dataclasses import dataclass
from typing import Self

from slr_core.recipes.options import TrainOptions

MIN_BATCH_SIZE = 8
SMALL_DATASET_SIZE = 300  # clips; smaller training sets do not benefit from more epochs
MIN_SHORTENED_STEPS = 600  # needed to converge, however informative the inputs are
WARMUP_FRACTION = 0.1
CHECKPOINT_COUNT = 10
MIN_EPOCHS_PER_VALIDATION = 5  # validation over all views costs about half an epoch


@dataclass(frozen=True)
class Schedule:
    """The step count and the learning rate schedule for one training set."""

    steps: int
    steps_per_epoch: int
    is_constant: bool

    @classmethod
    def from_options(
        cls, options: TrainOptions, clip_count: int, world_size: int = 1, effort_fraction: float = 1
    ) -> Self:
        """Compute the schedule for `clip_count` clips. `effort_fraction` is `Transforms.effort`."""
        batch_size = min(
            options.batch_size, max(MIN_BATCH_SIZE, clip_count // options.min_steps_per_epoch)
        )
        # Batch normalisation needs two clips on each rank.
        steps_per_epoch = max(
            1, min(math.ceil(clip_count / batch_size), clip_count // (2 * world_size))
        )
        full_epochs = options.effort * math.cbrt(1000 / max(clip_count, SMALL_DATASET_SIZE))
        epochs = math.ceil(
            max(
                effort_fraction * full_epochs,
                min(full_epochs, MIN_SHORTENED_STEPS / steps_per_epoch),
            )
        )
        steps = steps_per_epoch * (options.epochs or epochs)
        if options.steps and not options.epochs:
            steps = options.steps
        return cls(steps, steps_per_epoch, options.schedule == "constant")

    @property
    def epochs(self) -> int:
        return math.ceil(self.steps / self.steps_per_epoch)

    def get_lr_factor(self, step: int) -> float:
        """Return the fraction of the peak learning rate at the 0-based `step`."""
        warmup = (step + 1) / (WARMUP_FRACTION * self.steps)
        decay = (self.steps - step) / ((1 - WARMUP_FRACTION) * self.steps)
        return 1 if self.is_constant else min(1, warmup, decay)

    def is_checkpoint_epoch(self, epoch: int) -> bool:
        return self._is_milestone(CHECKPOINT_COUNT, epoch)

    def is_validation_epoch(self, epoch: int) -> bool:
        return self._is_milestone(
            min(CHECKPOINT_COUNT, math.ceil(self.epochs / MIN_EPOCHS_PER_VALIDATION)), epoch
        )

    def _is_milestone(self, milestone_count: int, epoch: int) -> bool:
        """Return whether 1-based `epoch` ends one of `milestone_count` equal parts of the run."""
        return epoch * milestone_count // self.epochs > (epoch - 1) * milestone_count // self.epochs
