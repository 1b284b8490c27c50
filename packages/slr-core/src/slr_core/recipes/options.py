"""The `train` section of a recipe, which is the same for every architecture."""

from typing import Literal

from pydantic import Field

from slr_core.plugins.options import Options

MAX_MEMBERS = 64


class TrainOptions(Options):
    """Options of the training loop, for any architecture."""

    epochs: int | None = Field(default=None, ge=1)
    """Passes over the training clips. auto: from `steps`, or else from `effort`."""
    steps: int | None = Field(default=None, ge=1)
    """Optimiser steps, for recipes that count those."""
    effort: float = Field(default=40, gt=0)
    """Epochs for 1,000 clips. Eight times the clips get half as many; few get up to 1.5 times."""
    members: int = Field(default=1, ge=1, le=MAX_MEMBERS)
    """Networks to train, one after another. The model averages their scores."""
    batch_size: int = Field(default=64, ge=2)
    """Clips in one step, over all processes."""
    min_steps_per_epoch: int = Field(default=8, ge=1)
    """A small data set gets smaller batches, down to 8 clips, to make this many steps."""
    clips_at_once: int | None = Field(default=None, ge=2)
    """Maximum clips per forward pass; a larger batch is accumulated. auto: the whole batch."""
    optimizer: Literal["adamw", "adam", "muon", "ranger"] = "adamw"
    """Ignored if the architecture defines an optimiser."""
    learning_rate: float = Field(default=2e-3, gt=0)
    """The peak of the schedule."""
    weight_decay: float = Field(default=0.05, ge=0)
    """Decoupled from the gradient, except under adam."""
    schedule: Literal["triangle", "constant"] = "triangle"
    """triangle: up over the first tenth of the steps, then down to zero."""
    label_smoothing: float = Field(default=0.1, ge=0, lt=1)
    """Fraction of each target's probability that is spread over all signs."""
    mixup: float = Field(default=0, ge=0)
    """Blend pairs of clips in proportions drawn from Beta(mixup, mixup). 0 disables it."""
    mixed_precision: bool | None = None
    """Compute in bfloat16. auto: where the hardware has instructions for it."""
