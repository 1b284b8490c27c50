"""Duplicate and near-duplicate detection by keys, time ranges and fingerprint Hamming distance.

`group_duplicates` has high precision, so its result may drop a clip or merge two labels.
`group_related` and `match_related` also accept augmented copies, and only keep clips in one split.
"""

import math
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from slr_core.clips.hamming import Match, decode_bipolar_bits, find_matches, find_near_pairs
from slr_core.media.identity import Identity, Span
from slr_core.utils.grouping import group_by

Pair = tuple[int, int]

# Hamming distances between 256-bit fingerprints. Unrelated clips differ in about half the bits.
MAX_PRECISE_BITS, MAX_FIXED_UNIT_BITS = 48, 56
# Hamming distances between 1,024-bit invariant fingerprints.
MAX_AUGMENTED_BITS = 144  # nearer than two takes by one signer
MAX_STORED_BITS = 256  # against a model's clips, where a false match leaves a clip unscored
MAX_RELATED_BITS = 368  # within one label, and against a model's clips for augmented data
MAX_MEAN_RELATED_BITS = 420  # between two groups, so that similar takes do not form one chain
MIN_AUGMENTED_FRACTION = 0.02  # of the clips; at or above this, the data set counts as augmented
MIN_AUGMENTED_COUNT = 6  # so that one pair in a small set is not enough

MIN_OVERLAP_FRACTION = 0.1  # of the shorter range; less is an imprecise border between two clips
DEFAULT_FPS = 25  # to pad a range that is measured in frames


@dataclass(frozen=True)
class Relations:
    """A group id for each clip at three nested levels, from the finest to the coarsest."""

    duplicates: list[int]
    """The result of `group_duplicates`."""
    augmented: list[int]
    """Also merges augmented copies, where the data has evidence of augmentation."""
    related: list[int]
    """Also merges probable augmented copies, and short ranges that are close in time."""


class _DisjointSets:
    """Union-find over the integers below `count`."""

    def __init__(self, count: int) -> None:
        self._parents = list(range(count))

    def find_root(self, index: int) -> int:
        while self._parents[index] != index:
            self._parents[index] = self._parents[self._parents[index]]  # path halving
            index = self._parents[index]
        return index

    def merge_pairs(self, pairs: Iterable[Pair]) -> list[int]:
        """Merge the two sets of each of `pairs`, and return every element's root."""
        for first, second in pairs:
            self.merge_pair(first, second)
        return [self.find_root(index) for index in range(len(self._parents))]

    def merge_pair(self, first: int, second: int) -> None:
        """Merge the set that contains `first` into the set that contains `second`."""
        self._parents[self.find_root(first)] = self.find_root(second)


def group_duplicates(identities: Sequence[Identity]) -> list[int]:
    """Return a group id for each of `identities`: its connected component of duplicates.

    Duplicates share a key, overlap in one recording, or have fingerprints within a Hamming
    distance of `MAX_PRECISE_BITS` (`MAX_FIXED_UNIT_BITS` without precise fingerprints).
    """
    # A fixed unit matches distinct clips of a small signer, so it is only a fallback.
    fixed_unit = [() if item.precise_fingerprints else item.fingerprints for item in identities]
    pairs = chain(
        _pair_by_key(identities),
        _pair_overlapping_ranges(identities, 0),
        _pair_clips([item.precise_fingerprints for item in identities], MAX_PRECISE_BITS),
        _pair_clips(fixed_unit, MAX_FIXED_UNIT_BITS),
    )
    return _DisjointSets(len(identities)).merge_pairs(pairs)


def group_related(
    identities: Sequence[Identity], labels: Sequence[Hashable], *, min_seconds: float = 0
) -> Relations:
    """Group `identities` with their duplicates, and with augmented copies of equal `labels`.

    Args:
        identities: One for each clip.
        labels: One for each clip, such as its gloss. Augmentation does not change it.
        min_seconds: Shorter ranges are padded to this duration, so that they overlap neighbors.
    """
    duplicate_groups = group_duplicates(identities)
    label_indices = group_by(range(len(labels)), labels.__getitem__).values()
    links = [
        (distance, indices[first], indices[second])
        for indices in label_indices
        for distance, first, second in _link_related([identities[index] for index in indices])
        if duplicate_groups[indices[first]] != duplicate_groups[indices[second]]
    ]
    all_pairs = [(first, second) for _, first, second in links]
    components = _DisjointSets(len(duplicate_groups)).merge_pairs(all_pairs)
    evidence = {
        index for distance, *pair in links if distance <= MAX_AUGMENTED_BITS for index in pair
    }
    if len(evidence) >= max(MIN_AUGMENTED_COUNT, MIN_AUGMENTED_FRACTION * len(duplicate_groups)):
        evidence = set(range(len(duplicate_groups)))
    confirmed = {components[index] for index in evidence}
    confirmed_pairs = (pair for pair in all_pairs if components[pair[0]] in confirmed)
    fixed_unit_pairs = (
        (indices[first], indices[second])
        for indices in label_indices
        for first, second in _pair_fixed_unit([identities[index] for index in indices])
    )
    sets = _DisjointSets(len(duplicate_groups))
    augmented = sets.merge_pairs(chain(enumerate(duplicate_groups), confirmed_pairs))
    related = sets.merge_pairs(
        chain(all_pairs, fixed_unit_pairs, _pair_overlapping_ranges(identities, min_seconds))
    )
    return Relations(duplicate_groups, augmented, related)


def match_related(
    queries: Sequence[Identity], stored: Sequence[Identity], strict_indices: Collection[int] = ()
) -> list[list[int]]:
    """Return for each of `queries` the indices of its duplicates and augmentations in `stored`.

    Args:
        queries: The identities to look up, such as those of clips to evaluate.
        stored: The identities to search. Those from release 0.3.0 match by its fingerprints.
        strict_indices: Queries that match no merely similar take, such as an official test split.
    """
    groups = group_duplicates([*queries, *stored])
    by_group = group_by(range(len(stored)), lambda index: groups[len(queries) + index])
    matches = [set(by_group.get(group, ())) for group in groups[: len(queries)]]
    invariant_matches = list(
        _match_clips(
            [item.invariant_fingerprints for item in queries],
            [item.invariant_fingerprints for item in stored],
            MAX_RELATED_BITS,
        )
    )
    nearest = (query for distance, query, _ in invariant_matches if distance <= MAX_AUGMENTED_BITS)
    evidence = {query for query in nearest if not matches[query]}
    is_augmented = len(evidence) > MIN_AUGMENTED_FRACTION * sum(not indices for indices in matches)
    max_bits = MAX_RELATED_BITS if is_augmented else MAX_STORED_BITS
    for distance, query, index in invariant_matches:
        if distance <= (MAX_AUGMENTED_BITS if query in strict_indices else max_bits):
            matches[query].add(index)
    for _, query, index in _match_clips(
        [item.fingerprints + item.legacy_fingerprints for item in queries],
        [item.fingerprints for item in stored],
        MAX_FIXED_UNIT_BITS,
    ):
        matches[query].add(index)
    return [sorted(indices) for indices in matches]


def _link_related(identities: Sequence[Identity]) -> Iterator[Match]:
    """Cluster `identities` by average linkage of invariant fingerprints; yield each merge."""
    values, clip_indices = _flatten_fingerprints(
        [item.invariant_fingerprints for item in identities]
    )
    if not (links := sorted(find_near_pairs(values, MAX_RELATED_BITS))):
        return
    sets, sums, sizes = _DisjointSets(len(values)), decode_bipolar_bits(values), [1] * len(values)
    for distance, first, second in links:
        source, target = sets.find_root(first), sets.find_root(second)
        if source == target:
            continue
        mean_product = np.dot(sums[source], sums[target]) / (sizes[source] * sizes[target])
        if (sums.shape[1] - mean_product) / 2 <= MAX_MEAN_RELATED_BITS:
            sets.merge_pair(source, target)
            sums[target] += sums[source]
            sizes[target] += sizes[source]
            yield distance, clip_indices[first], clip_indices[second]


def _pair_fixed_unit(identities: Sequence[Identity]) -> Iterator[Pair]:
    """Yield index pairs of `identities` that match by a legacy (0.3.0) fingerprint."""
    yield from _pair_clips(
        [() if item.precise_fingerprints else item.legacy_fingerprints for item in identities],
        MAX_FIXED_UNIT_BITS,
    )
    queries = [item.legacy_fingerprints for item in identities]
    stored = [item.fingerprints for item in identities]
    for _, first, second in _match_clips(queries, stored, MAX_FIXED_UNIT_BITS):
        yield first, second


def _pair_clips(fingerprints: Sequence[Sequence[str]], max_bits: int) -> Iterator[Pair]:
    """Yield index pairs of clips whose `fingerprints` differ in at most `max_bits` bits."""
    clip_indices: dict[str, int] = {}
    for value, index in zip(*_flatten_fingerprints(fingerprints), strict=True):
        yield clip_indices.setdefault(value, index), index
    indices = list(clip_indices.values())
    for _, first, second in find_near_pairs(list(clip_indices), max_bits):
        yield indices[first], indices[second]


def _match_clips(
    queries: Sequence[Sequence[str]], stored: Sequence[Sequence[str]], max_bits: int
) -> Iterator[Match]:
    query_values, query_clip_indices = _flatten_fingerprints(queries)
    stored_values, stored_clip_indices = _flatten_fingerprints(stored)
    for distance, first, second in find_matches(query_values, stored_values, max_bits):
        yield distance, query_clip_indices[first], stored_clip_indices[second]


def _flatten_fingerprints(fingerprints: Sequence[Sequence[str]]) -> tuple[list[str], list[int]]:
    """Return the per-clip `fingerprints` as one list, and the clip index of each item."""
    clip_indices = [index for index, values in enumerate(fingerprints) for _ in values]
    return list(chain.from_iterable(fingerprints)), clip_indices


def _pair_by_key(identities: Sequence[Identity]) -> Iterator[Pair]:
    """Yield index pairs of `identities` that share a key, or are a range and its recording."""
    index_by_key: dict[str, int] = {}
    for clip_index, identity in enumerate(identities):
        yield from ((index_by_key.setdefault(key, clip_index), clip_index) for key in identity.keys)
    for clip_index, identity in enumerate(identities):
        yield from (
            (index_by_key.get(span.recording, clip_index), clip_index) for span in identity.spans
        )


def _pair_overlapping_ranges(identities: Sequence[Identity], min_seconds: float) -> Iterator[Pair]:
    """Yield index pairs of `identities` whose spans overlap when padded to `min_seconds`."""
    spans = (
        (span, clip_index)
        for clip_index, identity in enumerate(identities)
        for span in identity.spans
    )
    for recording_spans in group_by(
        spans, lambda pair: (pair[0].recording, pair[0].in_frames)
    ).values():
        ranges = sorted(
            (*_pad_span(span, min_seconds), clip_index) for span, clip_index in recording_spans
        )
        latest_range = ranges[0]  # of the ranges so far, the one that ends last
        for start, end, clip_index in ranges[1:]:
            overlap = min(end, latest_range[1]) - start
            if overlap >= MIN_OVERLAP_FRACTION * min(
                end - start, latest_range[1] - latest_range[0]
            ):
                yield latest_range[2], clip_index
            if end > latest_range[1]:
                latest_range = start, end, clip_index


def _pad_span(span: Span, min_seconds: float) -> tuple[float, float]:
    end = math.inf if span.end is None else span.end
    min_length = min_seconds * (DEFAULT_FPS if span.in_frames else 1)
    margin = max(0, min_length - (end - span.start)) / 2
    return span.start - margin, end + margin
