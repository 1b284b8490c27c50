"""Selecting the clips that become examples for `teach`, and reporting the excluded ones."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.duplicates import group_duplicates
from slr_core.datasets.problems import report_clip_problems
from slr_core.errors import DataError, option
from slr_core.few_shot.examples import Example, compute_augmentation_count, embed_examples
from slr_core.few_shot.prototypes import add_examples
from slr_core.inference.batching import collect_results
from slr_core.inference.recognizer import Recognizer
from slr_core.progress import Progress, first_few, quantity
from slr_core.utils.text import casefold_name

# Two prototypes of one clip differ only in the number of augmentations that were averaged.
MIN_SAME_CLIP_SIMILARITY = 0.97


def read_examples(base: Recognizer, dataset: Dataset, progress: Progress) -> list[Example]:
    """Embed the clips of `dataset` that are not held out, and return the usable ones.

    Raises:
        DataError: No clip is usable.
    """
    if not (clips := [clip for clip in dataset.clips if clip.split in (None, "train")]):
        raise DataError("Every clip is marked as validation or test. Mark the examples as train.")
    if held_out_count := len(dataset.clips) - len(clips):
        progress.note(f"Left out {quantity(held_out_count, 'clip')} marked as validation or test.")
    results = embed_examples(base, clips, compute_augmentation_count(len(clips)))
    usable, failures = collect_results(clips, results, "Reading examples", progress)
    examples = [example for _, example in usable]
    report_clip_problems(
        progress,
        errors=((clip.id, error.reason) for clip, error in failures),
        warnings=((example.clip.id, example.warning) for example in examples),
    )
    if missing_labels := sorted(set(dataset.labels) - {example.clip.label for example in examples}):
        progress.note(f"No usable example, so not taught: {first_few(missing_labels)}.")
    return examples


def check_replacements(
    forget: Collection[str], dataset: Dataset, examples: Sequence[Example]
) -> None:
    """Raise `DataError` if `dataset` has files for a sign in `forget`, but `examples` has none."""
    names = dataset.labels
    for path in (*dataset.unlisted, *dataset.unsupported):
        names += path.stem, path.parent.name
    missing = set(map(casefold_name, names)) - {
        casefold_name(example.clip.label) for example in examples
    }
    if missing_labels := [sign for sign in forget if casefold_name(sign) in missing]:
        raise DataError(
            f"No new clip of {first_few(missing_labels)} is usable, so {option('forget')} "
            "would drop the sign instead of replacing it. Give a usable clip or, to drop the sign, "
            "remove its files from the data."
        )


def drop_duplicate_examples(
    examples: Sequence[Example],
    base: Recognizer,
    retained_labels: Collection[str],
    progress: Progress,
) -> list[Example]:
    """Return `examples` without those that repeat an earlier example of the same label.

    Args:
        examples: As `read_examples` returns them.
        base: Its prototypes of `retained_labels` count as earlier examples.
        retained_labels: The labels of `base` that the new model keeps.
        progress: Receives a note that names the dropped clips.
    """
    clips, retained_set = [example.clip for example in examples], set(retained_labels)
    # Ranges of a recording that merely overlap are different examples.
    groups = group_duplicates([replace(clip.identity, spans=()) for clip in clips])
    split_names = base.card.find_splits(clips) if retained_labels else [None] * len(clips)
    distinct: dict[tuple[str, int], Example] = {}
    dropped_ids = []
    for example, group, split_name in zip(examples, groups, split_names, strict=True):
        label = example.clip.label
        # The card also lists clips whose prototypes were forgotten, so the head is checked too.
        is_stored = (
            split_name == "train" and label in retained_set and _has_prototype(base, example)
        )
        if is_stored or distinct.setdefault((label, group), example) is not example:
            dropped_ids.append(example.clip.id)
    if dropped_ids:
        subject = quantity(len(dropped_ids), "clip that repeats", "clips that repeat")
        progress.note(f"Left out {subject} an example of the same sign: {first_few(dropped_ids)}.")
    return list(distinct.values())


def _has_prototype(model: Recognizer, example: Example) -> bool:
    member, label_index = model.members[0], model.labels.index(example.clip.label)
    head, label_indices = member.require_prototype_head(), np.array([label_index])
    extended = add_examples(head, example.encodings[0], label_indices, member.mirror_pairs)
    point = extended.prototypes[-1]
    prototypes = head.prototypes[head.label_indices == label_index]
    return bool((prototypes @ point).max() >= MIN_SAME_CLIP_SIMILARITY)
