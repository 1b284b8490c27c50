"""Fitting a trained network's prototypes and its threshold for open-set rejection."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slr_core.errors import TrainingError
from slr_core.few_shot.prototypes import fit_prototype_head
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Encoding
from slr_core.inference.member import EnsembleMember, ModelOutput
from slr_core.inference.recognizer import Recognizer
from slr_core.training.sample_store import SampleStore
from slr_core.utils.grouping import group_by

MAX_HEAD_CLIPS = 20_000  # over all labels
CORRECT_RETENTION = 0.9  # the fraction of correct predictions that must stay confident
CONFIDENT_RETENTION = 0.95  # or of those that are confident with no threshold, if that is fewer
MAX_THRESHOLD_FRACTION = 0.6  # of the way from the runner-up's similarity to the correct label's
BISECTION_STEPS = 20


def add_prototype_head(
    member: EnsembleMember, samples: SampleStore, labels: Sequence[str]
) -> EnsembleMember:
    """Return `member` with a prototype head fitted to `samples`, if its network has `embed`."""
    if not member.encoder.supports_embedding:
        return member
    label_indices = samples.get_label_indices(labels).numpy()
    max_count = max(1, MAX_HEAD_CLIPS // len(labels))
    rows_by_label = group_by(range(len(samples)), label_indices.tolist().__getitem__).values()
    rows = [row for group in rows_by_label for row in group[:: math.ceil(len(group) / max_count)]]
    encoder, batches = (
        member.encoder.as_torch(),
        samples.iter_batches(member.preprocessor.batch_size, rows),
    )
    encoding = Encoding.concatenate(
        [encoder.encode_augmented(batch.numpy(), 1, seed_per_clip=False) for batch in batches]
    )
    if not np.isfinite(encoding.views).all():
        raise TrainingError("The network's output is not finite. Try a lower learning rate.")
    head = fit_prototype_head(encoding, label_indices[rows], member.mirror_pairs)
    return replace(member, prototype_head=head)


def fit_rejection_threshold(
    model: Recognizer, output: ModelOutput, targets: Array
) -> tuple[Recognizer, ModelOutput]:
    """Fit the rejection threshold of `model` to `output` and `targets`, by bisection.

    It is the highest at which `CORRECT_RETENTION` of the correct predictions stay confident, or
    `CONFIDENT_RETENTION` of those confident without rejection, if that is fewer. To generalize to
    new signers, it is capped at `MAX_THRESHOLD_FRACTION` of the interval from their median top-2
    similarity to their median top-1 similarity.

    Args:
        model: Its members have their temperatures and prototypes.
        output: The ensemble's output for the calibration clips.
        targets: (clips,) label indices, or -1 for a sign that the model does not have.

    Returns:
        The model with the new threshold, and its output for the same clips.
    """
    ensemble = model.ensemble
    if not (weight := ensemble.prototype_weight):
        return model, output

    def shift_output(output: ModelOutput, offset: float) -> ModelOutput:
        return output._replace(similarity_logits=output.similarity_logits - offset * weight)

    is_correct = output.logits.argmax(1) == targets
    if not is_correct.any():  # then the network's own predictions are taken as targets
        is_correct[:] = True
    correct = ModelOutput(*(values[is_correct] for values in output))
    similarity, top1 = correct.similarity_logits / weight, correct.logits.argmax(1)
    is_top1 = np.arange(similarity.shape[1]) == top1[:, None]
    runner_up, best = (
        float(np.quantile(values, 0.5, method="lower"))
        for values in (np.where(is_top1, -np.inf, similarity).max(1), similarity[is_top1])
    )
    high = runner_up + MAX_THRESHOLD_FRACTION * (best - runner_up)
    low = min(high, float(similarity.min())) - 10

    def count_confident(offset: float) -> int:
        probabilities = ensemble.compute_probabilities(shift_output(correct, offset))
        return int(ensemble.is_confident(probabilities).sum())

    target_count = min(CORRECT_RETENTION * len(top1), CONFIDENT_RETENTION * count_confident(low))
    for _ in range(BISECTION_STEPS):
        middle = (low + high) / 2
        low, high = (middle, high) if count_confident(middle) >= target_count else (low, middle)
    members = [_shift_threshold(member, low) for member in model.members]
    return replace(model, members=members), shift_output(output, low)


def _shift_threshold(member: EnsembleMember, logit_offset: float) -> EnsembleMember:
    if (head := member.prototype_head) is None:
        return member
    threshold = head.options.rejection_threshold + logit_offset / head.options.scale
    return replace(member, prototype_head=head.with_rejection_threshold(threshold))
