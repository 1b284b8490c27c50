"""Data set statistics, and detection of problems that would bias evaluation."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from slr_core.clips.loader import ClipLoader
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.discovery import list_dataset
from slr_core.datasets.duplicates import group_duplicates
from slr_core.datasets.identities import compute_identities
from slr_core.datasets.problems import Problem, find_clip_problems, find_file_problems
from slr_core.datasets.source import DatasetLike
from slr_core.errors import ClipError, option
from slr_core.media.clip import SPLIT_NAMES, Clip
from slr_core.plugins import registry
from slr_core.plugins.reader import Reader
from slr_core.plugins.specs import ArchitectureSpec
from slr_core.progress import LOGGING_PROGRESS, Progress, first_few, quantity
from slr_core.recipes.factories import build_reader
from slr_core.recipes.recipe import Recipe, apply_file_overrides
from slr_core.utils.grouping import group_by

MIN_CLIPS_PER_LABEL = 5  # three to train on, one to validate and one to test


@dataclass(frozen=True)
class Audit:
    """A data set and the problems that `inspect` detected in it."""

    dataset: Dataset
    problems: list[Problem]

    def count_by(self, field: str) -> dict[str, int]:
        """Count the clips by the value of their attribute `field`.

        Args:
            field: "label", "signer" or "split".

        Returns:
            The number of clips for each value, sorted by value. None is omitted.
        """
        counts = Counter(getattr(clip, field) for clip in self.dataset.clips)
        return dict(sorted((name, count) for name, count in counts.items() if name is not None))

    def to_json(self) -> dict[str, Any]:
        """Return the counts and the problems, as `slr inspect --json` prints them."""
        return {
            "layout": self.dataset.layout,
            "clips": len(self.dataset.clips),
            "labels": len(self.dataset.labels),
            "signers": len(self.dataset.signers),
            **{f"by_{field}": self.count_by(field) for field in ("label", "signer", "split")},
            "terms": self.dataset.terms,
            "problems": [asdict(problem) for problem in self.problems],
        }


def inspect(
    data: DatasetLike,
    *,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> Audit:
    """Count the clips in `data`, and detect problems that would bias evaluation scores.

    Args:
        data: A directory, an index file, a `DataSource` or a `Dataset`.
        overrides: Options that describe your files, such as `{"input.aspect": 1.78}`.
        progress: Receives progress updates and notes.

    Returns:
        The parsed data set and its problems.

    Raises:
        DataError: The data cannot be parsed.
        OptionError: An override does not describe files.
    """
    by_modality = {spec.modality: spec for spec in registry.list_specs(ArchitectureSpec)}
    recipes = [Recipe.of(architecture, {}) for architecture in by_modality.values()]
    readers = [build_reader(recipe) for recipe in apply_file_overrides(recipes, overrides or {})]
    dataset = list_dataset(
        data, lambda path: any(reader.accepts(path) for reader in readers), progress
    )
    loader = ClipLoader()
    dataset = compute_identities(dataset, data, readers, loader, progress)
    clips = dataset.clips
    problems = [
        *_find_missing_files(dataset),
        *find_file_problems(dataset),
        *find_clip_problems(dataset.unreadable.items(), _read_warnings(dataset, readers, loader)),
        *_find_duplicate_clips(clips),
        *_find_shared_signers(clips),
        *_find_rare_labels(clips),
    ]
    return Audit(dataset, problems)


def _find_missing_files(dataset: Dataset) -> Iterator[Problem]:
    if missing_clips := [clip for clip in dataset.clips if not clip.path.exists()]:
        splits = Counter(clip.split for clip in missing_clips)
        split_summary = ", ".join(
            f"{splits[split_name]} {split_name}" for split_name in SPLIT_NAMES if splits[split_name]
        )
        subject = quantity(len(missing_clips), "listed clip has", "listed clips have")
        message = f"{subject} no file" + (f" ({split_summary})." if split_summary else ".")
        yield Problem("missing", message, _get_clip_ids(missing_clips))


def _read_warnings(
    dataset: Dataset, readers: Sequence[Reader[Any]], loader: ClipLoader
) -> Iterator[tuple[str, str | None]]:
    """Yield the id and warning of each readable clip in `dataset` that needs no tracking."""
    for clip in dataset.clips:
        reader = next((reader for reader in readers if reader.accepts(clip.path)), None)
        if reader and not reader.is_slow(clip.path):
            with suppress(ClipError):  # `dataset.unreadable` has it
                yield clip.id, reader.caution(loader.read(reader, clip))


def _find_duplicate_clips(clips: Sequence[Clip]) -> Iterator[Problem]:
    clips_with_groups = zip(clips, group_duplicates([clip.identity for clip in clips]), strict=True)
    for pairs in group_by(clips_with_groups, lambda pair: pair[1]).values():
        if len(group := [clip for clip, _ in pairs]) == 1:
            continue
        message = "Copies or overlapping parts of one clip"
        if len({clip.digest for clip in group}) == 1:
            message = "The same range of a recording" if group[0].is_range else "Identical files"
        if len(splits := sorted({clip.split for clip in group if clip.split})) > 1:
            message += f" across splits ({', '.join(splits)})"
        if len(labels := sorted({clip.label for clip in group})) > 1:
            message += f" under different labels ({first_few(labels)})"
        yield Problem("identical", f"{message}.", _get_clip_ids(group))


def _find_shared_signers(clips: Sequence[Clip]) -> Iterator[Problem]:
    training_signers = {clip.signer for clip in clips if clip.split == "train"}
    for split_name in SPLIT_NAMES[1:]:
        held_out_clips = [clip for clip in clips if clip.split == split_name and clip.signer]
        if shared_signer_clips := [
            clip for clip in held_out_clips if clip.signer in training_signers
        ]:
            shared_count = len({clip.signer for clip in shared_signer_clips})
            signer_count = len({clip.signer for clip in held_out_clips})
            message = (
                f"Signers in {split_name} who are also in train: {shared_count} of {signer_count}. "
                f"To score on new signers, train with {option('split_by', 'signer')}."
            )
            yield Problem("shared-signers", message, _get_clip_ids(shared_signer_clips))


def _find_rare_labels(clips: Sequence[Clip]) -> Iterator[Problem]:
    counts = Counter(clip.label for clip in clips if clip.digest)
    if rare_clips := [clip for clip in clips if counts[clip.label] < MIN_CLIPS_PER_LABEL]:
        rare_labels = sorted({clip.label for clip in rare_clips})
        subject = quantity(len(rare_labels), "sign has", "signs have")
        message = (
            f"{subject} fewer than {MIN_CLIPS_PER_LABEL} clips: {first_few(rare_labels, 10)}. "
            "Record more to train, or use `slr teach`."
        )
        yield Problem("few-clips", message, _get_clip_ids(rare_clips))


def _get_clip_ids(clips: Iterable[Clip]) -> list[str]:
    return [clip.id for clip in clips]
