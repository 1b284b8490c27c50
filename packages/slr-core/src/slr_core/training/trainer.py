"""The training loop."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot
from torch.nn.parallel import DistributedDataParallel

from slr_core.inference.member import EnsembleMember
from slr_core.model_store.metadata import EpochRecord
from slr_core.plugins.specs import resolve_code
from slr_core.progress import Progress
from slr_core.torch_backend.devices import has_fast_bfloat16, has_valid_bfloat16_gradients
from slr_core.training.checkpoint import Checkpoint
from slr_core.training.losses import LossAccumulator, MicroBatch
from slr_core.training.mirror_pairs import apply_random_mirror
from slr_core.training.optimizers import build_optimizer
from slr_core.training.prefetch import copy_to_device, prefetch_batches
from slr_core.training.sample_store import SampleStore
from slr_core.training.schedule import Schedule
from slr_core.training.selection import is_within_standard_error
from slr_core.training.validator import Validator, suggest_lower_learning_rate
from slr_core.utils.distributed import DistributedContext

CHECKPOINT_INTERVAL_SECONDS = 30
LOSS_FETCH_INTERVAL_STEPS = 8


class Objective(nn.Module):
    """A network with its loss, as one module, so that any loss works under DDP."""

    def __init__(self, member: EnsembleMember) -> None:
        super().__init__()
        self.network = member.network
        custom_loss = member.recipe.architecture.loss
        self.custom_loss = resolve_code(custom_loss) if custom_loss else None

    def forward(self, inputs: Tensor, targets: Tensor, *auxiliary_arguments: Any) -> Tensor:
        if self.custom_loss is None:
            return cross_entropy(self.network(inputs).float(), targets)
        loss: Tensor = self.custom_loss(self.network, inputs, targets, *auxiliary_arguments)
        return loss


@dataclass
class Trainer:
    """The optimization loop for one ensemble member, which is updated in place."""

    member: EnsembleMember
    validator: Validator
    training_samples: SampleStore
    validation_samples: SampleStore | None
    seed: int
    distributed: DistributedContext
    progress: Progress
    task: str = "Training"
    epoch_callback: Callable[[int, dict[str, float]], None] = lambda *_: None
    """Receives each epoch's number and metrics, as `Progress.record` does."""
    auxiliary_targets: Tensor | None = None
    """One row for each training sample."""

    def __post_init__(self) -> None:
        recipe, network = self.member.recipe, self.member.network
        self.options, self.transforms = recipe.train, self.member.preprocessor.transforms
        self.device = self.member.encoder.as_torch().device
        effort_fraction = self.transforms.effort
        self.schedule = Schedule.from_options(
            self.options, len(self.training_samples), self.distributed.size, effort_fraction
        )
        self.optimizer = resolve_code(recipe.architecture.optimizer or build_optimizer)(
            network, recipe.train
        )
        self.peak_learning_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.targets = self.training_samples.get_label_indices(self.validator.labels)
        self.use_bfloat16 = self._should_use_bfloat16()
        self.objective: nn.Module = Objective(self.member)
        if self.distributed.size > 1:
            self.objective = DistributedDataParallel(self.objective, find_unused_parameters=True)

    def fit(self, checkpoint_path: Path) -> list[EpochRecord]:
        """Train from `checkpoint_path` to the last epoch, and load the selected weights."""
        network = self.member.network
        checkpoint = self.distributed.run_on_main_and_broadcast(
            lambda: Checkpoint.load(checkpoint_path)
        )
        if checkpoint.history:
            network.load_state_dict(checkpoint.network)
            self.optimizer.load_state_dict(
                self.optimizer.state_dict() | {"state": checkpoint.optimizer}
            )
            self.progress.note(f"Resuming after epoch {len(checkpoint.history)}.")
            for record in checkpoint.history:
                self._report_epoch(record)

        last_save_time = time.monotonic()
        for epoch in range(len(checkpoint.history) + 1, self.schedule.epochs + 1):
            loss = self._train_epoch(epoch, checkpoint.history)
            accuracy = None
            if self.validation_samples and self.schedule.is_validation_epoch(epoch):
                accuracy = self.validator.compute_accuracy(self.member, self.validation_samples)
                best_accuracy = max(
                    [accuracy, *(record.val_top1 or 0 for record in checkpoint.history)]
                )
                if is_within_standard_error(accuracy, best_accuracy, len(self.validation_samples)):
                    checkpoint.selected_weights = deepcopy(network.state_dict())
            checkpoint.history.append(EpochRecord(epoch=epoch, loss=loss, val_top1=accuracy))
            self._report_epoch(checkpoint.history[-1])

            is_save_due = time.monotonic() - last_save_time > CHECKPOINT_INTERVAL_SECONDS
            if self.distributed.is_main_process and (
                is_save_due or self.schedule.is_checkpoint_epoch(epoch)
            ):
                checkpoint.network = network.state_dict()
                checkpoint.optimizer = self.optimizer.state_dict()["state"]
                checkpoint.save(checkpoint_path)
                last_save_time = time.monotonic()

        if checkpoint.selected_weights:
            network.load_state_dict(checkpoint.selected_weights)
        network.eval()
        return checkpoint.history

    def _report_epoch(self, record: EpochRecord) -> None:
        last_step = min(record.epoch * self.schedule.steps_per_epoch, self.schedule.steps) - 1
        learning_rate = self.options.learning_rate * self.schedule.get_lr_factor(last_step)
        values = {
            **record.model_dump(exclude={"epoch"}, exclude_none=True),
            "learning_rate": learning_rate,
        }
        self.epoch_callback(record.epoch, values)
        self.progress.record(self.task, record.epoch, values)

    def _train_epoch(self, epoch: int, history: Sequence[EpochRecord]) -> float:
        self.objective.train()
        shuffle_generator = torch.Generator().manual_seed(derive_seed(self.seed, epoch))
        torch.manual_seed(derive_seed(self.seed, epoch, self.distributed.rank))
        steps_per_epoch = self.schedule.steps_per_epoch
        batches = torch.randperm(
            len(self.training_samples), generator=shuffle_generator
        ).tensor_split(steps_per_epoch)
        steps = range((epoch - 1) * steps_per_epoch, self.schedule.steps)
        accuracies = [record.val_top1 for record in history if record.val_top1 is not None]
        accuracy_text = f", validation {accuracies[-1]:.1%}" if accuracies else ""

        # The last epoch may be truncated.
        shards = [
            rows[self.distributed.rank :: self.distributed.size] for rows in batches[: len(steps)]
        ]
        micro_batches = [self._split_micro_batches(rows) for rows in shards]
        losses = LossAccumulator(self.distributed, self._explain_divergence)
        prefetched = prefetch_batches(self.training_samples, [*chain(*micro_batches)], self.device)
        with closing(prefetched):
            for index, (step, step_micro_batches) in enumerate(
                zip(steps, micro_batches, strict=False)
            ):
                for group, peak_rate in zip(
                    self.optimizer.param_groups, self.peak_learning_rates, strict=True
                ):
                    group["lr"] = peak_rate * self.schedule.get_lr_factor(step)
                try:
                    self._train_step(step, step_micro_batches, prefetched, losses)
                except Exception:  # an earlier non-finite loss may be the root cause
                    losses.fetch_pending(local_only=True)
                    raise
                if (
                    index % LOSS_FETCH_INTERVAL_STEPS == 0
                    or step_micro_batches is micro_batches[-1]
                ):
                    losses.fetch_pending()
                detail = (
                    f"epoch {epoch}/{self.schedule.epochs}, loss {losses.mean:.2f}{accuracy_text}"
                )
                self.progress.advance(self.task, step + 1, self.schedule.steps, detail)
        return fmean(self.distributed.gather_items([losses.mean]))

    def _train_step(
        self,
        step: int,
        micro_batches: Sequence[Tensor],
        prefetched: Iterator[Tensor],
        losses: LossAccumulator,
    ) -> None:
        """Run one optimizer step, accumulating gradients over the rows in `micro_batches`."""
        self.optimizer.zero_grad()
        batch_size = sum(map(len, micro_batches))
        for rows in micro_batches:
            inputs, *loss_arguments = self._build_loss_arguments(next(prefetched), rows)
            skip_sync = (
                isinstance(self.objective, DistributedDataParallel)
                and rows is not micro_batches[-1]
            )
            with self.objective.no_sync() if skip_sync else nullcontext():  # type: ignore[operator]
                with self._create_autocast():
                    loss = self.objective(inputs, *loss_arguments) * len(rows) / batch_size
                losses.add(step, rows, inputs, loss)
                loss.backward()
        with self._create_autocast():
            self.optimizer.step()

    def _split_micro_batches(self, rows: Tensor) -> Sequence[Tensor]:
        requested_count = math.ceil(len(rows) / (self.options.clips_at_once or len(rows)))
        return rows.tensor_split(max(1, min(requested_count, len(rows) // 2)))

    def _build_loss_arguments(self, batch: Tensor, rows: Tensor) -> tuple[Any, ...]:
        """Return the augmented `batch`, the soft targets of `rows`, and any auxiliary arguments."""
        transforms, device, label_indices = self.transforms, self.device, self.targets[rows]
        batch = copy_to_device(batch, device)
        auxiliary_targets = (
            None
            if self.auxiliary_targets is None
            else copy_to_device(self.auxiliary_targets[rows], device)
        )
        if self.member.recipe.input.mirror:
            apply_random_mirror(
                transforms, batch, label_indices, self.member.mirror_pairs, auxiliary_targets
            )
        smoothing, label_count = self.options.label_smoothing, len(self.validator.labels)
        targets = copy_to_device(
            one_hot(label_indices, label_count) * (1 - smoothing) + smoothing / label_count, device
        )
        if auxiliary_targets is None:
            inputs, apply_mixup = transforms.augment(batch), _sample_mixup(self.options.mixup)
            return apply_mixup(inputs), apply_mixup(targets)
        inputs, auxiliary_targets = transforms.augment_with_hints(batch, auxiliary_targets)
        # Auxiliary targets are undefined for mixed inputs, so the loss applies mixup itself.
        apply_mixup = _sample_mixup(self.options.mixup)
        return inputs, apply_mixup(targets), auxiliary_targets, apply_mixup

    def _create_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.use_bfloat16)

    def _should_use_bfloat16(self) -> bool:
        device, requested = self.device, self.options.mixed_precision
        if not (has_fast_bfloat16(device) if requested is None else requested):
            return False
        inputs = self.transforms.views(self.training_samples.get_batch([0]).to(device))[0]
        return has_valid_bfloat16_gradients(self.member.network, inputs)

    def _explain_divergence(self, micro_batch: MicroBatch) -> str:
        prefix = f"The loss is not finite at step {micro_batch.step + 1}"
        for row in micro_batch.rows.tolist():
            if not self.training_samples.get_batch([row]).isfinite().all():
                clip = self.training_samples.clips[row]
                return f"{prefix}, because {clip.path} has non-finite values. Remove that clip."
        if not micro_batch.input_sum.isfinite():
            return f"{prefix}, because the plugin's augmentation produced non-finite values."
        if micro_batch.step == 0:
            return f"{prefix}, before any update, so the architecture or its loss has a bug."
        return f"{prefix}: training has diverged. {suggest_lower_learning_rate(self.options)}"


def _sample_mixup(alpha: float) -> Callable[[Tensor], Tensor]:
    """Return a mixup function (Zhang and others, 2018) that mixes each row with the previous.

    Its weight is drawn once from Beta(`alpha`, `alpha`). If `alpha` is 0, it is the identity.
    """
    if not alpha:
        return lambda batch: batch
    weight = float(torch.distributions.Beta(alpha, alpha).sample())
    return lambda batch: batch.roll(1, 0).lerp(batch, weight)


def derive_seed(*parts: int) -> int:
    """Return a 56-bit seed that is a hash of `parts`."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:7])
