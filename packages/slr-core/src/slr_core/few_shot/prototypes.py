"""Fitting a `PrototypeHead`: to a network's training clips, and then to taught examples."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slr_core.inference.array_ops import Array, Grouping, normalize
from slr_core.inference.backend import Encoding
from slr_core.inference.prototype_head import PrototypeHead
from slr_core.model_store.config import SimilarityOptions

MAX_WIDTH = 128
MAX_TRAINED_PROTOTYPES = 3000  # over all labels; above it, a label's clips are clustered
MAX_NEGATIVES = 2000
K_MEANS_ITERATIONS = 5
PER_PROTOTYPE_ARRAYS = ("prototypes", "label_indices", "hubness_penalty", "min_motion")

STATIC_MOTION_LIMIT = 1.5  # in multiples of tracker noise
MAX_REQUIRED_MOTION = 2.5

HUBNESS_NEIGHBORS = 10  # in the cohort, whose mean cosine to a prototype is its hubness
HUBNESS_WEIGHT = 0.5
IMPOSTOR_ACCEPT_RATE = 0.01  # the fraction of the cohort that may reach a prototype's threshold
MIN_COHORT_SIZE = 50  # fewer signs do not show how similar two different signs can be
MIN_LABELS_FOR_THRESHOLD = 5
THRESHOLD_SAMPLE_SIZE = 500
DEFAULT_REJECTION_THRESHOLD = 0.32
MAX_REJECTION_THRESHOLD = 0.65  # above it, a correct repetition of a sign is often rejected


def fit_prototype_head(
    encoding: Encoding,
    label_indices: Array,
    mirror_pairs: Sequence[int] = (),
    max_width: int = MAX_WIDTH,
) -> PrototypeHead:
    """Fit a head, except for its rejection threshold, to `encoding` and (clips,) `label_indices`.

    The projection whitens the within-class variation, and keeps the `max_width` principal
    components of the result.
    """
    labels = Grouping(label_indices)
    embeddings = _stack_embeddings(encoding, label_indices, mirror_pairs)
    means = (labels.sum_columns(embeddings.mean(1).T) / labels.counts).T.astype(np.float32)
    whitening = _fit_whitening(embeddings - means[label_indices, None], shrinkage=1)
    center = means.mean(0) if len(means) >= MIN_COHORT_SIZE else np.zeros_like(means[0])
    whitened = (embeddings[:, ::2] - center).reshape(-1, len(center)) @ whitening
    axes = np.linalg.eigh(whitened.T @ whitened).eigenvectors[:, -max_width:]
    no_vectors, no_values = np.zeros((0, axes.shape[1]), np.float32), np.zeros(0, np.float32)
    head = PrototypeHead(
        SimilarityOptions(),
        center=center,
        projection=whitening @ axes,
        whitening=np.eye(axes.shape[1], dtype=np.float32),
        prototypes=no_vectors,
        label_indices=label_indices[:0],
        hubness_penalty=no_values,
        min_motion=no_values,
        negatives=no_vectors,
        cohort_embeddings=no_vectors,
    )
    points, min_motion = _pool_points(head, embeddings), _compute_min_motion(encoding.motion)
    max_count = max(1, MAX_TRAINED_PROTOTYPES // len(means))
    rows_by_label = np.split(label_indices.argsort(stable=True), labels.counts.cumsum()[:-1])
    clusters = [
        _cluster_points(points[rows], min_motion[rows], max_count) for rows in rows_by_label
    ]
    prototypes, min_motion = map(np.concatenate, zip(*clusters, strict=True))
    prototype_labels = np.repeat(range(len(means)), [len(centers) for centers, _ in clusters])
    return _append_prototypes(head, prototypes, prototype_labels, min_motion)


def add_negatives(head: PrototypeHead, encoding: Encoding) -> PrototypeHead:
    """Return `head` with the clips of `encoding` as negatives, keeping the last `MAX_NEGATIVES`."""
    views = encoding.views
    points = _pool_points(head, views.reshape(len(views), -1, views.shape[-1]))
    return replace(head, negatives=np.concatenate([head.negatives, points])[-MAX_NEGATIVES:])


def add_cohort(head: PrototypeHead) -> PrototypeHead:
    """Return `head` with `cohort_embeddings` set to its label means and its negatives."""
    cohort = np.concatenate([head.compute_label_means(), head.negatives])
    return replace(head, cohort_embeddings=cohort)


def reset_head(
    head: PrototypeHead | None, encoding: Encoding, label_indices: Array
) -> PrototypeHead:
    """Return `head` with no prototypes or negatives, and with whitening fitted to `encoding`.

    Args:
        head: The base's head. If it has no cohort, a new projection is fitted too.
        encoding: The new examples.
        label_indices: (clips,): their labels.
    """
    if head is None or not len(head.cohort_embeddings):
        # A few examples cannot show which directions matter, so all are kept.
        head = fit_prototype_head(encoding, label_indices, max_width=encoding.views.shape[-1])
    embeddings = _stack_embeddings(encoding, label_indices)
    deviations = embeddings - embeddings.mean(1, keepdims=True)
    projected = deviations.reshape(-1, deviations.shape[-1]) @ head.projection
    return replace(
        head,
        # A few clips show only some of the within-class variation, so they get more shrinkage.
        whitening=_fit_whitening(projected, shrinkage=3 + 30 / len(embeddings)),
        **{name: getattr(head, name)[:0] for name in (*PER_PROTOTYPE_ARRAYS, "negatives")},
    )


def remap_labels(head: PrototypeHead, new_indices: Array) -> PrototypeHead:
    """Return `head` with label `i` renumbered as `new_indices[i]`, or dropped where that is -1."""
    head = replace(head, label_indices=new_indices[head.label_indices])
    is_kept = head.label_indices >= 0
    return replace(head, **{name: getattr(head, name)[is_kept] for name in PER_PROTOTYPE_ARRAYS})


def add_examples(
    head: PrototypeHead, encoding: Encoding, label_indices: Array, mirror_pairs: Sequence[int]
) -> PrototypeHead:
    """Return `head` with a new prototype for each clip of `encoding`, under `label_indices`."""
    points = _pool_points(head, _stack_embeddings(encoding, label_indices, mirror_pairs))
    return _append_prototypes(head, points, label_indices, _compute_min_motion(encoding.motion))


def fit_open_set_rejection(head: PrototypeHead) -> PrototypeHead:
    """Return `head` with a fitted hubness penalty and rejection threshold. Needs no held-out clips.

    The threshold is a similarity that untaught signs rarely reach. The impostors that estimate it
    are the cohort, and each taught sign as the other taught signs would score it.
    """
    threshold, hubness_penalty = DEFAULT_REJECTION_THRESHOLD, np.zeros_like(head.hubness_penalty)
    cosines = head.prototypes @ normalize(head.cohort_embeddings @ head.whitening).T
    if (cohort_size := len(head.cohort_embeddings)) >= MIN_COHORT_SIZE:
        rank = max(1, round(IMPOSTOR_ACCEPT_RATE * cohort_size))
        # The nearest entry is skipped, because the base may know the same sign.
        nearest = np.sort(cosines)[:, -2::-1]
        hubness = nearest[:, :HUBNESS_NEIGHBORS].mean(1)
        threshold = float(nearest[:, rank - 1].mean())
        hubness_penalty = HUBNESS_WEIGHT * (hubness - hubness.mean())
    elif cohort_size:
        # A network that trained on few signs maps every other sign near one of them.
        threshold = max(threshold, float(cosines.max(1).mean()))
    if len(label_means := head.compute_label_means()) >= MIN_LABELS_FOR_THRESHOLD:
        sample = slice(None, None, 1 + len(head.prototypes) // THRESHOLD_SAMPLE_SIZE)
        cosines = head.prototypes[sample] @ label_means.T
        np.put_along_axis(cosines, head.label_indices[sample, None], -1, 1)
        threshold = max(threshold, float(np.quantile(cosines.max(1), 0.5, method="lower")))
    mean_penalty = float(head.compute_negative_penalty(head.prototypes).mean())
    head = replace(head, hubness_penalty=hubness_penalty)
    return head.with_rejection_threshold(min(threshold, MAX_REJECTION_THRESHOLD) - mean_penalty)


def _append_prototypes(
    head: PrototypeHead, points: Array, label_indices: Array, min_motion: Array
) -> PrototypeHead:
    return replace(
        head,
        prototypes=np.concatenate([head.prototypes, points]),
        label_indices=np.concatenate([head.label_indices, label_indices]),
        hubness_penalty=np.concatenate([head.hubness_penalty, np.zeros_like(min_motion)]),
        min_motion=np.concatenate([head.min_motion, min_motion]),
    )


def _stack_embeddings(
    encoding: Encoding, label_indices: Array, mirror_pairs: Sequence[int] = ()
) -> Array:
    """Stack the views and augmentations of `encoding` as (clips, embeddings, features).

    Clips whose entry in `label_indices` is in `mirror_pairs` use only unmirrored embeddings.
    """
    embeddings = np.concatenate([encoding.views, encoding.augmentations], 2)
    is_paired = np.isin(label_indices, mirror_pairs)
    embeddings[is_paired, -1] = embeddings[is_paired, 0]
    return embeddings.reshape(len(embeddings), -1, embeddings.shape[-1])


def _fit_whitening(deviations: Array, shrinkage: float) -> Array:
    """Return a (features, features) whitening matrix for (..., features) `deviations`.

    Directions with less than `shrinkage` times the mean variance are left nearly unscaled.
    """
    rows = deviations.reshape(-1, deviations.shape[-1])
    variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
    relative = variances.clip(min=0) / (variances.mean() + 1e-12)
    whitening: Array = (axes / np.sqrt(1 + relative / shrinkage)).astype(np.float32)
    return whitening


def _pool_points(head: PrototypeHead, embeddings: Array) -> Array:
    """Project (clips, count, features) `embeddings` with `head`, and average to unit vectors."""
    return normalize(head.project_embeddings(embeddings).mean(1))


def _compute_min_motion(motion: Array) -> Array:
    """Return the minimum motion of an unpenalized query, for prototypes with this `motion`."""
    min_motion: Array = ((motion - STATIC_MOTION_LIMIT) / 2).clip(0, MAX_REQUIRED_MOTION)
    return min_motion


def _cluster_points(points: Array, min_motion: Array, max_count: int) -> tuple[Array, Array]:
    """Reduce one label's (clips, width) `points` to `max_count` k-means centres at most.

    Returns:
        The centres, and the minimum motion of each.
    """
    # A lower bound, so that one clip in which the hand was lost does not admit every static pose.
    motion_floor = np.quantile(min_motion, 0.25)
    if len(points) <= max_count:
        return points, min_motion.clip(min=motion_floor)
    centers = points[np.linspace(0, len(points) - 1, max_count).astype(int)]
    for _ in range(K_MEANS_ITERATIONS):
        sums = 1e-3 * centers  # so that an empty cluster keeps its centre
        np.add.at(sums, (points @ centers.T).argmax(1), points)
        centers = normalize(sums)
    return centers, np.full(max_count, motion_floor, np.float32)
