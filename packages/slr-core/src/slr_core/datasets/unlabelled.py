"""Listing clips for operations that need no labels."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.problems import find_unsupported_files
from slr_core.datasets.source import DatasetLike, DataSource, to_data_source
from slr_core.errors import DataError
from slr_core.media.clip import Clip
from slr_core.progress import LOGGING_PROGRESS, Progress

INDEX_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json")


def load_any_clips(
    data: DatasetLike, is_clip: Callable[[Path], bool], progress: Progress = LOGGING_PROGRESS
) -> Dataset:
    """Load `data` with `load_dataset`, falling back to a single clip or unlabelled clips.

    Raises:
        DataError: There is no clip, or the data has an index file that cannot be parsed.
    """
    try:
        return load_dataset(data, is_clip, progress)
    except DataError as error:
        if isinstance(data, Dataset):
            raise
        directory = Folder(to_data_source(data), is_clip)
        if not (clips := list_unlabelled_clips(directory, ".eaf")):
            raise
        if clips[0].path == directory.source.path:  # the full path keeps its id unique
            dataset = Dataset((replace(clips[0], id=str(clips[0].path)),))
        else:
            if any(clip.path.parent != directory.root for clip in clips):
                progress.note(f"Read the clips without labels. {error}")
            dataset = Dataset(tuple(clips), unsupported=tuple(find_unsupported_files(directory)))
        return load_dataset(dataset, is_clip, progress)


def list_unlabelled_clips(directory: Folder, *extra_index_suffixes: str) -> list[Clip]:
    """Return the single source clip, or the clips of `directory` if it has no index file.

    Args:
        directory: A source that matched no layout.
        extra_index_suffixes: Suffixes of index files, in addition to `INDEX_SUFFIXES`.
    """
    source, options = directory.source, tuple(directory.source.overrides.items())
    # A layout option or an index file implies labels, so the caller's parse error is not hidden.
    if replace(source, overrides={}) != DataSource(source.path) or not source.path.exists():
        return []
    if directory.is_clip(source.path):
        name = source.path.name if source.path.is_dir() else source.path.stem
        return [Clip(name, source.path, file_options=options)]
    index_files = directory.indexes(*INDEX_SUFFIXES, *extra_index_suffixes)
    if source.path.is_file() or not all(map(directory.is_clip, index_files)):
        return []
    return [Clip(directory.name_of(path), path, file_options=options) for path in directory.files]
