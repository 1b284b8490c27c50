"""Data set discovery: parsing a path with the first layout that matches it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder, is_external_path
from slr_core.datasets.problems import (
    find_unsupported_files,
    format_suffix_counts,
    report_file_problems,
)
from slr_core.datasets.source import DatasetLike, DataSource, to_data_source
from slr_core.errors import DataError, option
from slr_core.media.clip import Clip, attach_digests, compute_content_digest
from slr_core.plugins import registry
from slr_core.plugins.specs import LayoutSpec, resolve_code
from slr_core.progress import LOGGING_PROGRESS, Progress, first_few
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name, normalize_name

EXTERNAL_PATH_PLACEHOLDER = (
    "__"  # in a clip id, the placeholder for directories outside the data set
)
ARCHIVE_SUFFIXES = (".zip", ".tar", ".gz", ".tgz", ".bz2", ".xz", ".7z", ".rar")
CLIP_FORMATS = (
    "A clip is a video, a directory of at least three numbered frames or, for the pose plugin, "
    "keypoints in a format that docs/keypoints.md lists, such as one .npy array per clip."
)


def load_dataset(
    data: DatasetLike, is_clip: Callable[[Path], bool], progress: Progress = LOGGING_PROGRESS
) -> Dataset:
    """Return `list_dataset(data, is_clip)`, and report the excluded files to `progress`."""
    dataset = list_dataset(data, is_clip, progress)
    report_file_problems(dataset, progress)
    return dataset


def list_dataset(
    data: DatasetLike, is_clip: Callable[[Path], bool], progress: Progress = LOGGING_PROGRESS
) -> Dataset:
    """List the clips in `data`, each with a unique id, normalized names and a content digest.

    Args:
        data: A path, a source or a data set.
        is_clip: Returns whether a file or directory is a clip for the active plugin.
        progress: Receives progress updates, and notes on how the directory was parsed.

    Raises:
        DataError: No layout matches, or an index file cannot be parsed.
    """
    dataset = (
        data
        if isinstance(data, Dataset)
        else discover_dataset(Folder(to_data_source(data), is_clip))
    )
    labels = _find_canonical_spellings(clip.label for clip in dataset.clips)
    signers = _find_canonical_spellings(clip.signer for clip in dataset.clips if clip.signer)
    for note in (
        *dataset.notes,
        *_describe_merged_names("signs", labels),
        *_describe_merged_names("signers", signers),
    ):
        progress.note(note)
    paths = {clip.path for clip in dataset.clips}
    content_digests = {}
    for completed_count, path in enumerate(paths, 1):
        content_digests[path] = compute_content_digest(path)
        progress.advance("Listing clips", completed_count, len(paths))
    file_options = tuple(data.overrides.items()) if isinstance(data, DataSource) else ()
    clips = tuple(
        replace(
            attach_digests(clip, content_digests[clip.path]),
            id=clip_id,
            label=labels[clip.label],
            signer=signers[clip.signer] if clip.signer else None,
            file_options=file_options or clip.file_options,
        )
        for clip, clip_id in zip(dataset.clips, _make_unique_ids(dataset.clips), strict=True)
    )
    return replace(dataset, clips=clips)


def discover_dataset(directory: Folder) -> Dataset:
    """Return the clips of the first layout that matches `directory`, without computing digests."""
    source = directory.source
    if not source.path.exists():
        raise DataError(
            f"{source.path} does not exist. Give a directory of clips or an index file."
        )
    if source.layout:
        layouts = [registry.find_spec_by_name(LayoutSpec, source.layout)]
    else:
        layouts = sorted(registry.list_specs(LayoutSpec), key=lambda layout: layout.last_resort)
    for layout in layouts:
        dataset: Dataset | None = resolve_code(layout.read)(directory)
        if dataset and dataset.clips:
            listed_paths = {clip.path for clip in dataset.clips}
            unlisted = tuple(path for path in directory.files if path not in listed_paths)
            unsupported = (
                path for path in find_unsupported_files(directory) if path not in listed_paths
            )
            return replace(
                dataset, layout=layout.name, unlisted=unlisted, unsupported=tuple(unsupported)
            )
    raise _make_layout_error(directory)


def _make_layout_error(directory: Folder) -> DataError:
    """Return an error that describes what `directory` contains instead of a data set."""
    path, layout = directory.source.path, directory.source.layout
    if path.is_file() and directory.is_clip(path):
        return DataError(
            f"{path} is one clip, not a data set. Give a directory of clips or a table."
        )
    clips, other_files = (directory.files, directory.other_files) if path.is_dir() else ([], [path])
    archives = [file for file in other_files if file.suffix.lower() in ARCHIVE_SUFFIXES]
    if archives and not clips:
        return DataError(f"{archives[0]} is an archive. Extract it, and give the directory.")
    problem = f"{path} is not in {f'the {layout}' if layout else 'a known'} layout"
    if clips:
        return DataError(
            f"{problem}: nothing names the signs of its {len(clips)} clips, such as "
            f"{directory.name_of(clips[0])}. Omit {option('layout')}, or list the clips in a "
            "table with the columns path and label."
        )
    if path.is_file():
        return DataError(f"{problem}. Give a directory of clips, or a CSV or .xlsx table of them.")
    if unsupported := find_unsupported_files(directory):
        return DataError(
            f"{path} has no clips in a format that the plugin reads, only other files "
            f"({format_suffix_counts(unsupported)}), such as {unsupported[0]}. {CLIP_FORMATS} "
            "Convert each clip to one of these."
        )
    return DataError(
        f"{path} has no clips. Give a directory with a subdirectory per sign. {CLIP_FORMATS}"
    )


def _find_canonical_spellings(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to its most frequent spelling, ignoring case and whitespace."""
    counts = Counter(names)
    canonical_names: dict[str, str] = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        canonical_names.setdefault(casefold_name(name), normalize_name(name))
    return {name: canonical_names[casefold_name(name)] for name in counts}


def _describe_merged_names(kind: str, canonical_names: dict[str, str]) -> Iterator[str]:
    """Yield a note if `canonical_names` merges names that differ in case, such as Ana and ana."""
    spellings = group_by(sorted({normalize_name(name) for name in canonical_names}), casefold_name)
    if merged_names := [" and ".join(names) for names in spellings.values() if len(names) > 1]:
        yield (
            f"Merged {kind} whose names differ only in letter case or encoding: "
            f"{first_few(merged_names)}. To keep them apart, rename one."
        )


def _make_unique_ids(clips: Sequence[Clip]) -> list[str]:
    """Return a unique id for each of `clips`, with external directories removed for privacy."""
    ids = []
    for clip in clips:
        name = clip.id
        if is_external_path(name):
            parts = (
                EXTERNAL_PATH_PLACEHOLDER,
                normalize_name(clip.label),
                PureWindowsPath(name).name,
            )
            name = "/".join(filter(None, parts))
        ids.append(name)
    return list(number_repeated_ids(ids))


def number_repeated_ids(ids: Iterable[str]) -> Iterator[str]:
    """Yield `ids`, with the suffix `#N` on the Nth occurrence of an id, from the second on."""
    counts: Counter[str] = Counter()
    for name in ids:
        counts[name] += 1
        yield name if counts[name] == 1 else f"{name}#{counts[name]}"
