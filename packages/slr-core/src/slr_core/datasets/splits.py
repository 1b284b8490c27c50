"""Leakage-free assignment of clips to train, validation and test splits."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.duplicates import group_related
from slr_core.datasets.extracted_files import read_source_identity
from slr_core.errors import DataError, option
from slr_core.media.clip import SPLIT_NAMES, Clip, SplitName
from slr_core.utils.grouping import group_by

SplitBy = Literal["official", "signer", "random"]
FoldBy = Literal["signer", "random"]

DEFAULT_FOLD_COUNT = 5

# Validation is signer-independent only if at least three signers remain for training.
MIN_SIGNERS = {"test": 2, "val": 4}

# Signs in continuous signing are short and coarticulated. A shorter range is padded to this
# duration, and is assigned to the same split as the ranges that it then overlaps.
MIN_RANGE_SECONDS = 1

ClipsBySplit = dict[SplitName, list[Clip]]


@dataclass(frozen=True)
class SplitAssignment:
    """The clips of each split."""

    clips_by_split: ClipsBySplit
    methods: dict[SplitName, list[SplitBy]]
    """The method that selected validation and test, for each data set."""
    duplicates: list[Clip]
    """Excluded clips: repeats under one label, and copies of a clip in a more held-out split."""
    augmented_groups: Mapping[str, int] = field(default_factory=dict)
    """Group ids by clip id. `restrict_by_base_model` moves a group's clips in a split together."""

    def restrict_by_base_model(
        self, find_base_splits: Callable[[Sequence[Clip]], Sequence[SplitName | None]]
    ) -> Self:
        """Move each clip to its split from `find_base_splits`, if earlier in train, val, test."""
        assigned_clips = [
            (clip, split_name)
            for split_name, clips in self.clips_by_split.items()
            for clip in clips
        ]
        keys = [
            (self.augmented_groups.get(clip.id, clip.id), split_name)
            for clip, split_name in assigned_clips
        ]
        targets = {key: key[1] for key in keys}
        for key, base_split in zip(
            keys, find_base_splits([clip for clip, _ in assigned_clips]), strict=True
        ):
            targets[key] = min(targets[key], base_split or key[1], key=SPLIT_NAMES.index)
        splits: ClipsBySplit = {split_name: [] for split_name in SPLIT_NAMES}
        for (clip, _), key in zip(assigned_clips, keys, strict=True):
            splits[targets[key]].append(clip)
        return replace(self, clips_by_split=splits)

    def format_summary(self) -> str:
        """Return each split's size and method, such as "51 train, 9 val (at random), ..."."""
        method_labels = {"official": "official", "signer": "by signer", "random": "at random"}
        descriptions = {
            split_name: " or ".join(dict.fromkeys(map(method_labels.__getitem__, methods)))
            for split_name, methods in self.methods.items()
        }
        return ", ".join(
            f"{len(clips)} {split_name}"
            + (f" ({descriptions[split_name]})" if split_name in descriptions else "")
            for split_name, clips in self.clips_by_split.items()
        )


def split_datasets(datasets: Sequence[Dataset], method: SplitBy | None = None) -> SplitAssignment:
    """Split each of `datasets` by its official split, else by signer, else stratified by label.

    A split that the official assignment lacks is taken from train in the same way. A clip that one
    data set holds out is held out of all. The result depends only on the clips, not on a seed.

    Args:
        datasets: Results of `compute_identities`, with disjoint clip ids.
        method: Overrides the automatic choice of method.
    """
    duplicate_groups, augmented_groups, related_groups = _compute_groups(
        [clip for dataset in datasets for clip in dataset.clips]
    )
    splits: ClipsBySplit = {split_name: [] for split_name in SPLIT_NAMES}
    methods: dict[SplitName, list[SplitBy]] = {"val": [], "test": []}
    duplicates: list[Clip] = []
    for dataset in datasets:
        use_official = method in (None, "official") and any(clip.split for clip in dataset.clips)
        unique_clips = (
            dataset.clips if use_official else _deduplicate_clips(dataset.clips, duplicate_groups)
        )
        unique_ids = {clip.id for clip in unique_clips}
        duplicates += [clip for clip in dataset.clips if clip.id not in unique_ids]
        for split_name, chosen_method, split_clips in _split_dataset(
            replace(dataset, clips=unique_clips), method, augmented_groups, related_groups
        ):
            splits[split_name] += split_clips
            methods.get(split_name, []).append(chosen_method)
    return SplitAssignment(
        splits,
        methods,
        duplicates + _remove_leaked_duplicates(splits, augmented_groups),
        augmented_groups,
    )


def split_into_folds(
    dataset: Dataset, fold_count: int | None, method: FoldBy | None = None
) -> list[SplitAssignment]:
    """Return `fold_count` cross-validation splits of `dataset`, grouped by signer if possible.

    An official split is ignored. Each fold's validation clips are taken from its training clips.

    Args:
        dataset: A result of `compute_identities`.
        fold_count: Defaults to `DEFAULT_FOLD_COUNT`, or to the signer count if that is smaller.
        method: Overrides the automatic choice of method.
    """
    duplicate_groups, augmented_groups, related_groups = _compute_groups(dataset.clips)
    clips = _deduplicate_clips(dataset.clips, duplicate_groups)
    unique_ids = {clip.id for clip in clips}
    duplicates = [clip for clip in dataset.clips if clip.id not in unique_ids]
    by_signer = group_by(clips, lambda clip: clip.signer)
    has_signers = None not in by_signer and len(by_signer) >= MIN_SIGNERS["test"]
    if method == "signer" and not has_signers:
        raise DataError(
            "Cannot make folds by signer: every clip needs a signer, and there must be two or "
            f"more. See `slr inspect`, or use {option('split_by', 'random')}."
        )
    method = method or ("signer" if has_signers else "random")
    groups = (
        by_signer if method == "signer" else group_by(clips, lambda clip: related_groups[clip.id])
    )
    fold_count = fold_count or max(2, min(DEFAULT_FOLD_COUNT, len(groups)))
    if fold_count > len(groups):
        kind = "signers" if method == "signer" else "distinct clips"
        raise DataError(
            f"{fold_count} folds need as many {kind}, and the data has {len(groups)}. "
            f"Give fewer {option('folds')}."
        )

    assignments = []
    for test_ids in _assign_groups_to_folds(groups.values(), fold_count, method):
        train = [clip for clip in clips if clip.id not in test_ids]
        target_count = dataset.held_out * len(clips)
        val = (
            _sample_by_signer(train, target_count, MIN_SIGNERS["val"], augmented_groups)
            if method == "signer"
            else []
        )
        methods: dict[SplitName, list[SplitBy]] = {
            "val": [method if val else "random"],
            "test": [method],
        }
        val = val or _sample_stratified(train, dataset.held_out, related_groups)
        held_out_ids = {clip.id for clip in val}
        splits: ClipsBySplit = {
            "train": [clip for clip in train if clip.id not in held_out_ids],
            "val": val,
            "test": [clip for clip in clips if clip.id in test_ids],
        }
        assignments.append(
            SplitAssignment(
                splits,
                methods,
                duplicates + _remove_leaked_duplicates(splits, augmented_groups),
                augmented_groups,
            )
        )
    return assignments


def _assign_groups_to_folds(
    groups: Iterable[list[Clip]], fold_count: int, method: FoldBy
) -> list[set[str]]:
    """Return the clip ids of `fold_count` folds, adding each of `groups` to the smallest fold.

    Groups are assigned in descending size. If `method` is "random", groups of equal size are
    sorted by label, which stratifies the folds.
    """

    def get_sort_key(group: list[Clip]) -> tuple[int, str, bytes]:
        first = min(group, key=lambda clip: clip.id)
        return (
            -len(group),
            first.label if method == "random" else "",
            _compute_shuffle_key(first.id),
        )

    folds: list[set[str]] = [set() for _ in range(fold_count)]
    for group in sorted(groups, key=get_sort_key):
        min(folds, key=len).update(clip.id for clip in group)
    return folds


def _compute_groups(clips: Sequence[Clip]) -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """Return the duplicate, augmented and related group ids of `clips`, each by clip id."""
    ids = [clip.id for clip in clips]
    identities = [clip.identity for clip in clips]
    if all(clip.source_digest for clip in clips if clip.digest):
        # Prepared files must get the split of their videos, or the two models cannot be fused.
        sources = (
            clip.digest and read_source_identity(clip.path).invariant_fingerprints for clip in clips
        )
        identities = [
            replace(identity, invariant_fingerprints=source or identity.invariant_fingerprints)
            for identity, source in zip(identities, sources, strict=True)
        ]
    # Where signer ids are comparable, clips of two signers are not one performance.
    has_signers = all(clip.signer and clip.origin == clips[0].origin for clip in clips)
    labels = [(clip.label, has_signers and clip.signer) for clip in clips]
    relations = group_related(identities, labels, min_seconds=MIN_RANGE_SECONDS)
    return (
        dict(zip(ids, relations.duplicates, strict=True)),
        dict(zip(ids, relations.augmented, strict=True)),
        dict(zip(ids, relations.related, strict=True)),
    )


def _deduplicate_clips(clips: Sequence[Clip], group_ids: Mapping[str, int]) -> tuple[Clip, ...]:
    """Return the lowest-id clip of `clips` for each group in `group_ids`, label and range."""
    duplicates = group_by(
        clips, lambda clip: (group_ids[clip.id], clip.label, clip.start, clip.end)
    )
    unique_ids = {min(clip.id for clip in copies) for copies in duplicates.values()}
    return tuple(clip for clip in clips if clip.id in unique_ids)


def _split_dataset(
    dataset: Dataset,
    method: SplitBy | None,
    group_ids: Mapping[str, int],
    related_groups: Mapping[str, int],
) -> Iterator[tuple[SplitName, SplitBy, list[Clip]]]:
    """Yield the name, method and clips of each split of `dataset`: test, val, then train.

    `method` overrides the automatic choice. `group_ids` and `related_groups` map clip ids to
    augmented and related group ids.
    """
    if method == "official" and not any(clip.split for clip in dataset.clips):
        raise DataError(
            f"The data has no official split. Use {option('split_by', 'signer')} or "
            f"{option('split_by', 'random')}."
        )
    use_official = method in (None, "official")
    official_splits = group_by(dataset.clips, lambda clip: (use_official and clip.split) or "train")
    train = official_splits.get("train", [])
    target_count, is_random_test = dataset.held_out * len(train), False
    for split_name in reversed(SPLIT_NAMES[1:]):
        if split_name in official_splits:
            yield split_name, "official", official_splits[split_name]
            continue
        selected = (
            []
            if method == "random"
            else _sample_by_signer(train, target_count, MIN_SIGNERS[split_name], group_ids)
        )
        if method == "signer" and split_name == "test" and not selected:
            raise DataError(
                "Cannot split by signer: every clip needs a signer, and one of them must have "
                "no sign that the others lack. See `slr inspect`, or use "
                f"{option('split_by', 'random')}."
            )
        chosen_method: SplitBy = "signer" if selected else "random"
        is_random_test = is_random_test or (split_name, chosen_method) == ("test", "random")
        fraction = target_count / max(len(train), 1) if is_random_test else dataset.held_out
        selected = selected or _sample_stratified(train, fraction, related_groups)
        yield split_name, chosen_method, selected
        selected_ids = {clip.id for clip in selected}
        train = [clip for clip in train if clip.id not in selected_ids]
    yield "train", "official", train


def _sample_by_signer(
    clips: Sequence[Clip], target_count: float, min_signers: int, group_ids: Mapping[str, int]
) -> list[Clip]:
    """Return all `clips` of a subset of signers, about `target_count` clips in total.

    Every label retains an unselected group in `group_ids`. The result is empty if a clip has no
    signer, or there are fewer than `min_signers` signers.
    """
    by_signer = group_by(clips, lambda clip: clip.signer or "")
    if "" in by_signer or len(by_signer) < min_signers:
        return []
    existing_by_label = _group_by_label([clip for clip in clips if clip.digest])
    remaining = [{group_ids[clip.id] for clip in takes} for takes in existing_by_label.values()]
    selected: list[Clip] = []
    # Signers with far more clips than `target_count` are considered last, as training needs them.
    dominant_signers = {
        signer
        for signer, signer_clips in by_signer.items()
        if len(signer_clips) > 2.5 * target_count
    }
    for signer in sorted(
        by_signer, key=lambda signer: (signer in dominant_signers, _compute_shuffle_key(signer))
    ):
        signer_clips = by_signer[signer]
        if (
            len(selected) >= target_count / 2
            and len(selected) + len(signer_clips) / 2 >= target_count
        ):
            continue
        removed = {group_ids[clip.id] for clip in signer_clips if clip.digest}
        remaining_after = [groups - removed for groups in remaining]
        if removed and all(remaining_after):
            selected, remaining = selected + signer_clips, remaining_after
    return selected


def _sample_stratified(
    clips: Sequence[Clip], fraction: float, related_groups: Mapping[str, int]
) -> list[Clip]:
    """Sample `fraction` of the `related_groups` of `clips` per label, never all of a label."""
    groups = group_by(clips, lambda clip: related_groups[clip.id])
    by_label = _group_by_label([min(group, key=lambda clip: clip.id) for group in groups.values()])
    remaining = Counter(clip.label for clip in clips)
    selected: list[Clip] = []
    deficit = 0.0  # carried between labels, so that small labels add up to `fraction`
    for label in sorted(by_label):
        candidates = sorted(
            by_label[label], key=lambda clip: (not clip.digest, _compute_shuffle_key(clip.id))
        )
        deficit += fraction * len(candidates)
        # The first clip, which has a file if any has, is considered last.
        for clip in candidates[1:] + candidates[:1]:
            removed = Counter(other.label for other in groups[related_groups[clip.id]])
            if round(deficit) >= 1 and all(
                remaining[other_label] > removed[other_label] for other_label in removed
            ):
                selected += groups[related_groups[clip.id]]
                remaining.subtract(removed)
                deficit -= 1
        deficit = min(deficit, 1)
    return selected


def _remove_leaked_duplicates(splits: ClipsBySplit, group_ids: Mapping[str, int]) -> list[Clip]:
    """Remove from `splits`, and return, each clip whose group also occurs in a later split.

    The split order is train, val, test. `group_ids` maps clip ids to group ids.
    """
    copies: list[Clip] = []
    held_out_ids: set[int] = set()
    for split_name in reversed(SPLIT_NAMES):
        copies += [clip for clip in splits[split_name] if group_ids[clip.id] in held_out_ids]
        splits[split_name] = [
            clip for clip in splits[split_name] if group_ids[clip.id] not in held_out_ids
        ]
        held_out_ids |= {group_ids[clip.id] for clip in splits[split_name]}
    return copies


def _group_by_label(clips: Sequence[Clip]) -> dict[str, list[Clip]]:
    return group_by(clips, lambda clip: clip.label)


def _compute_shuffle_key(name: str) -> bytes:
    """Return the SHA-256 digest of `name`, as the sort key of a deterministic shuffle."""
    return hashlib.sha256(name.encode()).digest()
