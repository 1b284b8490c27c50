"""Synonym detection: labels that denote one sign, because the data assigns them the same clips."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations

from slr_core.datasets.duplicates import group_duplicates
from slr_core.media.clip import Clip
from slr_core.progress import Progress, first_few
from slr_core.utils.grouping import group_by

MIN_SHARED_FRACTION = 1 / 8  # of each label's clips; less is more likely a label error
MIN_INTENTIONAL_PAIR_COUNT = 20  # from this many label pairs on, shared clips are intentional
MAX_LABELS_PER_CLIP = 10  # a clip with more labels is a placeholder


def find_synonyms(clips: Sequence[Clip]) -> list[list[str]]:
    """Return disjoint groups of labels in which every pair shares duplicates among `clips`."""
    clip_counts = Counter(clip.label for clip in clips)
    # Ranges of a recording that merely overlap are not one clip.
    group_ids = group_duplicates([replace(clip.identity, spans=()) for clip in clips])
    duplicate_groups = group_by(zip(group_ids, clips, strict=True), lambda pair: pair[0])
    label_sets = (
        sorted({clip.label for _, clip in duplicates}) for duplicates in duplicate_groups.values()
    )
    shared_counts = Counter(
        pair
        for labels in label_sets
        if len(labels) <= MAX_LABELS_PER_CLIP
        for pair in combinations(labels, 2)
    )
    shared_fractions = {
        pair: count / max(clip_counts[label] for label in pair)
        for pair, count in shared_counts.items()
    }
    # Unless sharing is intentional, one shared clip among several is treated as a label error.
    min_shared_count = 1 if len(shared_counts) >= MIN_INTENTIONAL_PAIR_COUNT else 2
    linked_pairs = {
        pair
        for pair, fraction in shared_fractions.items()
        if fraction == 1
        or (fraction >= MIN_SHARED_FRACTION and shared_counts[pair] >= min_shared_count)
    }
    groups: dict[str, tuple[str, ...]] = {
        label: (label,) for pair in linked_pairs for label in pair
    }
    # Complete linkage: a label with two signs must not chain their other labels together.
    for first, second in sorted(linked_pairs, key=lambda pair: (-shared_fractions[pair], pair)):
        merged_group = tuple(sorted({*groups[first], *groups[second]}))
        if linked_pairs.issuperset(combinations(merged_group, 2)):
            groups |= dict.fromkeys(merged_group, merged_group)
    return sorted(list(group) for group in set(groups.values()) if len(group) > 1)


def report_synonyms(groups: Sequence[Sequence[str]], progress: Progress) -> None:
    """Send a note that lists the synonym `groups` to `progress`, if there are any."""
    if groups:
        names = first_few([" / ".join(group) for group in groups])
        progress.note(f"These words share clips, so predictions show them together: {names}.")


def restrict_synonyms(groups: Iterable[Sequence[str]], labels: Iterable[str]) -> list[list[str]]:
    """Return `groups` restricted to `labels`. A label in several groups stays in the first."""
    unassigned_labels, restricted_groups = set(labels), []
    for group in groups:
        if len(members := [label for label in group if label in unassigned_labels]) > 1:
            restricted_groups.append(members)
            unassigned_labels -= set(members)
    return restricted_groups
