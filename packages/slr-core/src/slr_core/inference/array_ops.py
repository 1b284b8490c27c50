"""Array operations for scoring. They accept torch tensors too, so that an export can trace them."""

import sys
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]


def get_namespace(array: Array) -> Any:
    """Return the module whose functions accept `array`: numpy or torch."""
    return np if isinstance(array, np.ndarray | np.generic) else sys.modules["torch"]


def normalize(vectors: Array) -> Array:
    """Scale `vectors` to unit length along the last axis."""
    lengths = (vectors * vectors).sum(-1)[..., None] ** 0.5
    normalized: Array = vectors / lengths.clip(min=1e-12)
    return normalized


def compute_softmax(logits: Array) -> Array:
    """Return the softmax of `logits` along the last axis."""
    xp = get_namespace(logits)
    exponentials = xp.exp(logits - xp.amax(logits, -1)[..., None])
    probabilities: Array = exponentials / exponentials.sum(-1)[..., None]
    return probabilities


def take_largest(values: Array, count: int) -> Array:
    """Return the `count` largest `values` along the last axis, in no particular order."""
    xp = get_namespace(values)
    if xp is np:
        return np.partition(values, -count)[..., -count:]
    largest: Array = xp.topk(values, count).values
    return largest


def take_at_argmax(values: Array, keys: Array) -> Array:
    """Return (..., 1): the element of each row of `values` at which `keys` is largest."""
    xp, indices = get_namespace(values), keys.argmax(-1)[..., None]
    if xp is np:
        return np.take_along_axis(values, indices, -1)
    taken: Array = xp.gather(values, -1, indices)
    return taken


class Grouping:
    """An assignment of columns to groups, for repeated segment sums.

    Args:
        group_indices: (columns,): each column's group. Every group from 0 up must occur.
    """

    def __init__(self, group_indices: ArrayLike) -> None:
        self.group_indices = np.asarray(group_indices, np.int64)
        self.counts = np.bincount(self.group_indices)

    def sum_columns(self, values: Array) -> Array:
        """Sum the (..., columns) `values` of each group, and return (..., groups)."""
        xp = get_namespace(values)
        if xp is not np:
            zeros = xp.zeros(*values.shape[:-1], len(self.counts))
            indices = xp.tensor(self.group_indices).expand_as(values)
            sums: Array = zeros.scatter_add(-1, indices, values)
            return sums
        ordered = values[..., self._order]
        if len(self.counts) == len(self.group_indices):
            return ordered
        return np.add.reduceat(ordered, self.counts.cumsum() - self.counts, axis=-1)

    @cached_property
    def _order(self) -> Array | slice:
        is_sorted = (np.diff(self.group_indices) >= 0).all()
        return slice(None) if is_sorted else self.group_indices.argsort(stable=True)
