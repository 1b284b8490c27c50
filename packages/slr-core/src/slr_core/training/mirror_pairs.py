"""Signs that are each other's mirror image, such as some languages' LEFT and RIGHT.

Mirroring a clip usually gives the same sign with the other dominant hand. For a mirror pair it
gives a different sign, so training never mirrors these labels, and inference scores them from the
unmirrored clip.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from slr_core.inference.backend import get_batch_size
from slr_core.plugins.transforms import Transforms
from slr_core.training.prefetch import copy_to_device
from slr_core.training.sample_store import SampleStore

CANDIDATE_COUNT = 3  # nearest labels; class means are too coarse to single out the partner
MAX_NOISE_RATIO = 3.0  # of the mirrored distance to the sampling variance of the two means
MIN_DISTANCE_RATIO = 3.0  # of the unmirrored distance to the mirrored distance
MAX_MARGIN_RATIO = 6.0  # caps the margin over the nearest other label, which is label_count / 100


def find_mirror_pairs(
    transforms: Transforms[Any], samples: SampleStore, targets: Tensor, label_count: int
) -> list[int]:
    """Return the indices of labels whose mirrored class mean matches another label's mean.

    The means are of `transforms.outline` over `samples`, grouped by `targets`, which are indices
    below `label_count`.
    """
    batch_size = get_batch_size(transforms.input_shape)
    feature_count = transforms.outline(samples.get_batch([0])).shape[1]
    means, mirrored_means = torch.zeros(2, label_count, feature_count, dtype=torch.float64)
    sum_of_squares = 0.0
    for batch, batch_targets in zip(
        samples.iter_batches(batch_size, range(len(samples))),
        targets.split(batch_size),
        strict=True,
    ):
        outlines = transforms.outline(batch).double()
        means.index_add_(0, batch_targets, outlines)
        mirrored_means.index_add_(
            0, batch_targets, transforms.outline(transforms.mirror(batch)).double()
        )
        sum_of_squares += float(outlines.square().sum())

    counts = targets.bincount(minlength=label_count).double()
    means, mirrored_means = means / counts[:, None], mirrored_means / counts[:, None]
    variance = (sum_of_squares - float(counts @ means.square().sum(1))) / max(
        1, len(samples) - label_count
    )
    # [a, b] is the squared distance from the mirrored mean of label a to the mean of label b.
    mirror_distances = torch.cdist(mirrored_means, means).square()
    distances = torch.cdist(means, means).square()
    noise = variance * (1 / counts + 1 / counts[:, None]) + 1e-6 * distances
    is_candidate = (
        mirror_distances
        <= mirror_distances.kthvalue(min(CANDIDATE_COUNT, label_count), keepdim=True).values
    )
    is_paired = (
        is_candidate
        & (mirror_distances <= MAX_NOISE_RATIO * noise)
        & (MIN_DISTANCE_RATIO * mirror_distances.maximum(noise) < distances)
    )
    # With many labels and few clips, some label is always close by chance. The mirrored mean must
    # then also be much closer to its partner than any other label's mean is.
    nearest_distances = distances.fill_diagonal_(torch.inf).amin(0)
    is_paired &= min(MAX_MARGIN_RATIO, label_count / 100) * mirror_distances < nearest_distances
    return (is_paired.any(0) | is_paired.any(1)).nonzero().flatten().tolist()


def apply_random_mirror(
    transforms: Transforms[Any],
    batch: Tensor,
    targets: Tensor,
    mirror_pairs: Sequence[int],
    auxiliary_targets: Tensor | None = None,
) -> Tensor:
    """Mirror each row of `batch` and `auxiliary_targets` in place with probability 0.5.

    Rows whose label in `targets` is in `mirror_pairs` are never mirrored. Returns `batch`.
    """
    is_paired = torch.isin(targets, targets.new_tensor(mirror_pairs))
    # Indices, because a boolean mask would force a host-device synchronization.
    flip_indices = copy_to_device(
        ((torch.rand(len(targets)) < 0.5) & ~is_paired).nonzero()[:, 0], batch.device
    )
    batch[flip_indices] = transforms.mirror(batch[flip_indices])
    if auxiliary_targets is not None:
        auxiliary_targets[flip_indices] = transforms.mirror_hints(auxiliary_targets[flip_indices])
    return batch
