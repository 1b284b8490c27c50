"""Evaluating and calibrating networks on preprocessed samples during training."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from slr_core.datasets.signers import Signer
from slr_core.errors import NoSignError, TrainingError, option
from slr_core.evaluation.metrics import Outcome, Scores
from slr_core.inference.ensemble import sum_outputs
from slr_core.inference.member import EnsembleMember, ModelOutput
from slr_core.inference.recognizer import Recognizer
from slr_core.recipes.options import TrainOptions
from slr_core.training.calibration import fit_rejection_threshold
from slr_core.training.sample_store import SampleStore
from slr_core.training.selection import fit_temperature
from slr_core.utils.distributed import DistributedContext

MAX_THRESHOLD_CLIPS = 1000


@dataclass(frozen=True)
class Validator:
    """An evaluator for members of one recipe, which scores them as a `Recognizer` would."""

    labels: Sequence[str]
    training_signers: Collection[Signer]
    distributed: DistributedContext

    def compute_accuracy(self, member: EnsembleMember, samples: SampleStore) -> float:
        """Return the top-1 accuracy of `member` on `samples`. A `NoSignError` is incorrect."""
        logits = self._compute_member_output(member, samples, range(len(samples))).logits
        is_correct = logits.argmax(1) == samples.get_label_indices(self.labels).numpy()
        no_sign_count = sum(isinstance(error, NoSignError) for _, error in samples.failures)
        return int(is_correct.sum()) / (len(samples) + no_sign_count)

    def compute_scores(self, model: Recognizer, samples: SampleStore, split: str) -> Scores:
        return self._build_scores(
            model,
            self._compute_ensemble_output(model, samples, range(len(samples))),
            samples,
            split,
        )

    def calibrate_model(
        self, model: Recognizer, validation: SampleStore
    ) -> tuple[Recognizer, Scores]:
        """Fit the temperature and the rejection threshold of `model` on `validation`.

        Returns:
            The calibrated model, and its scores on `validation`.
        """
        output = self._compute_ensemble_output(model, validation, range(len(validation)))
        targets = validation.get_label_indices(self.labels)
        if (is_known := targets >= 0).any():
            temperature = fit_temperature(
                torch.from_numpy(output.logits)[is_known], targets[is_known]
            )
            output = output._replace(logits=output.logits / temperature)
            members = [replace(member, temperature=temperature) for member in model.members]
            model = replace(model, members=members)
        model, output = fit_rejection_threshold(model, output, targets.numpy())
        return model, self._build_scores(model, output, validation, "val")

    def fit_threshold_on_training(self, model: Recognizer, training: SampleStore) -> Recognizer:
        """Fit the rejection threshold on `training`, for a run with no validation clips."""
        rows = range(0, len(training), 1 + len(training) // MAX_THRESHOLD_CLIPS)
        targets = training.get_label_indices(self.labels)[list(rows)].numpy()
        return fit_rejection_threshold(
            model, self._compute_ensemble_output(model, training, rows), targets
        )[0]

    def _compute_ensemble_output(
        self, model: Recognizer, samples: SampleStore, rows: range
    ) -> ModelOutput:
        return sum_outputs(
            self._compute_member_output(member, samples, rows) for member in model.members
        )

    def _compute_member_output(
        self, member: EnsembleMember, samples: SampleStore, rows: range
    ) -> ModelOutput:
        """Run `member` on this rank's shard of `rows` of `samples`, and gather on every rank."""
        self.synchronize_member(member)
        batches = samples.iter_batches(
            member.preprocessor.batch_size, self.distributed.get_shard(rows)
        )
        outputs = self.distributed.gather_items(
            [member.score_batch(batch.numpy()) for batch in batches]
        )
        values = np.concatenate([np.empty((2, 0, len(self.labels)), np.float32), *outputs], 1)
        if not np.isfinite(values).all():
            remedy = suggest_lower_learning_rate(member.recipe.train)
            raise TrainingError(f"The network's output is not finite. {remedy}")
        return ModelOutput(*values)

    def synchronize_member(self, member: EnsembleMember) -> None:
        """Put the network of `member` in evaluation mode, and broadcast its buffers from rank 0."""
        network = member.encoder.as_torch().network.eval()
        if self.distributed.size > 1:
            for buffer in network.buffers():  # each rank has separate batch norm statistics
                torch.distributed.broadcast(buffer, 0)

    def _build_scores(
        self, model: Recognizer, output: ModelOutput, samples: SampleStore, split: str
    ) -> Scores:
        predictions = zip(samples.clips, model.ensemble.compute_probabilities(output), strict=True)
        outcomes = [
            Outcome.from_prediction(*pair, model) for pair in (*predictions, *samples.failures)
        ]
        return Scores(split, outcomes, self.labels, self.training_signers)


def suggest_lower_learning_rate(options: TrainOptions) -> str:
    return f"Try {option('train.learning_rate', float(f'{options.learning_rate / 10:g}'))}."
