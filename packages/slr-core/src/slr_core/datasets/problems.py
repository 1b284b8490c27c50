"""Data checks that all commands run: unused files, unreadable clips and reader warnings.

`load_dataset` reports the files that a layout excludes. Code that then reads the clips passes
their errors and warnings to `report_clip_problems`. `inspect` returns the same problems as data.
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.media.clip import Clip
from slr_core.progress import Progress, first_few, quantity
from slr_core.utils.grouping import group_by

INDEX_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json")
AUXILIARY_SUFFIXES = frozenset(
    {".md", ".rst", ".pdf", ".html", ".doc", ".docx", ".bib", ".cff", ".log", ".ini", ".db"}
    | {".py", ".ipynb", ".sh", ".toml", ".yaml", ".yml", ".md5", ".sha256"}
    | {".eaf", ".pfsx", ".srt", ".vtt", ".wav", ".mp3"}
)
DOCUMENTATION_NAME = re.compile(
    r"(readme|licen[cs]e|copying|notice|notes|citation|changelog)\b[^.]*(\.txt)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Problem:
    """A data set problem: a machine-readable `kind`, a `message`, and the affected `clips`."""

    kind: str
    message: str
    clips: list[str]

    def format_note(self) -> str:
        """Return the message followed by the first few of `clips`."""
        return f"{self.message} Clips: {first_few(self.clips)}"


def find_unsupported_files(directory: Folder) -> list[Path]:
    """Return the files in `directory` that may be clips but fail `directory.is_clip`.

    Documentation, top-level index files and sidecar files (`a.jpg` beside `a.mp4`) are excluded.
    """
    clip_stems = {os.path.splitext(path)[0] for path in directory.files} | set(
        map(str, directory.files)
    )
    index_files = {path for path in directory.top_files if path.suffix.lower() in INDEX_SUFFIXES}
    return [
        path
        for path in (*directory.other_files, *directory.broken_links)
        if path.suffix.lower() not in AUXILIARY_SUFFIXES
        and not DOCUMENTATION_NAME.fullmatch(path.name)
        and path not in index_files
        and os.path.splitext(path)[0] not in clip_stems
    ]


def format_suffix_counts(paths: Iterable[Path]) -> str:
    """Return the most frequent suffixes of `paths` with counts, such as "2 .jpg, 1 .csv"."""
    counts = Counter(path.suffix.lower() or "without a suffix" for path in paths)
    return first_few([f"{count:,} {suffix}" for suffix, count in counts.most_common()])


def find_file_problems(dataset: Dataset) -> Iterator[Problem]:
    """Yield a problem for `dataset.unlisted` and one for `dataset.unsupported`, if not empty."""
    if paths := dataset.unlisted:
        message = f"Left out {quantity(len(paths), 'file')} with no label."
        yield Problem("unlisted", message, list(map(str, paths)))
    if paths := dataset.unsupported:
        message = (
            f"Left out {quantity(len(paths), 'file')} in a format that is not read "
            f"({format_suffix_counts(paths)}). Convert any that is a clip, such as to .mp4."
        )
        yield Problem("unsupported", message, list(map(str, paths)))


def find_read_errors(datasets: Iterable[Dataset], clips: Iterable[Clip]) -> list[tuple[str, str]]:
    """Return the id and reason of each of `clips` whose file is missing or unreadable."""
    reasons = {key: reason for dataset in datasets for key, reason in dataset.unreadable.items()}
    return [
        (clip.id, reasons.get(clip.id, "the file is missing. Check its path."))
        for clip in clips
        if clip.id in reasons or not clip.digest
    ]


def find_clip_problems(
    errors: Iterable[tuple[str, str]], warnings: Iterable[tuple[str, str | None]] = ()
) -> Iterator[Problem]:
    """Yield one `Problem` per distinct message in `errors` and `warnings`, ignoring digits.

    Args:
        errors: Pairs of a clip id and the `ClipError.reason` for which the clip is not used.
        warnings: Pairs of a clip id and its `Reader.caution`, which may be None.
    """
    for kind, template, pairs in (
        ("unreadable", "Cannot use {}", errors),
        ("doubtful", "{} may be misread", warnings),
    ):
        reasons = ((clip_id, reason) for clip_id, reason in pairs if reason)
        for group in group_by(reasons, lambda pair: re.sub(r"\d+", "0", pair[1])).values():
            first_id, reason = group[0]
            summary = template.format(quantity(len(group), "clip"))
            example = f", such as {first_id}" if len(group) > 1 else ""
            yield Problem(kind, f"{summary}{example}: {reason}", [pair[0] for pair in group])


def report_file_problems(dataset: Dataset, progress: Progress) -> None:
    """Send each result of `find_file_problems(dataset)` to `progress.note`."""
    for problem in find_file_problems(dataset):
        progress.note(problem.format_note())


def report_clip_problems(
    progress: Progress,
    *,
    errors: Iterable[tuple[str, str]] = (),
    warnings: Iterable[tuple[str, str | None]] = (),
) -> None:
    """Send each result of `find_clip_problems(errors, warnings)` to `progress.note`."""
    for problem in find_clip_problems(errors, warnings):
        progress.note(problem.format_note())
