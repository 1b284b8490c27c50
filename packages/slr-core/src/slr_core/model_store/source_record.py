"""The options with which a run read a data set, so that `evaluate` reads it the same way."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import Any, Self

from pydantic import Field, TypeAdapter, ValidationError

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.digests import hash_key
from slr_core.datasets.source import DatasetLike, DataSource, to_data_source
from slr_core.media.clip import compute_content_digest
from slr_core.model_store.sealing import MAX_KEY_FILES, SealedValue, seal_value, unseal_values
from slr_core.utils.records import Record

NAMELESS_OPTIONS = ("layout", "subset", "overrides")  # any other may hold a person's name
NAMELESS_PATTERN = re.compile(r"(\{sign\}|\{signer\}|[\W_])*")
INDEX_SUFFIXES = (".eaf", ".csv", ".tsv", ".xlsx")
MIN_KEY_FILE_BYTES = 128  # the content of a smaller file could be guessed
MAX_SEARCHED_FILES = 500_000
OPTIONS_ADAPTER = TypeAdapter(dict[str, Any])


class SourceRecord(Record):
    """The source options of one data set, which is identified by its files' content."""

    options: dict[str, Any] = Field(default={})
    """The fields of its `DataSource` that were set, except `path`."""
    sealed_options: list[SealedValue] = Field(default=[])
    """All of `options`, in a stored record where one of them may hold a name."""
    clip_keys: list[str] = Field(default=[])
    """`hash_key` of each clip's digest. Empty if there are no options."""
    key_file_sizes: dict[str, int | None] = Field(default={}, exclude=True)
    """By digest, the files under which `anonymize` seals the options. It is never stored."""

    @classmethod
    def from_dataset(cls, data: DatasetLike, dataset: Dataset) -> Self | None:
        """Record that `dataset` was listed from `data`. Return None if `data` is a `Dataset`."""
        if isinstance(data, Dataset):
            return None
        source = to_data_source(data)
        field_values = {field.name: getattr(source, field.name) for field in fields(source)}
        options = {key: value for key, value in field_values.items() if value and key != "path"}
        digests = [clip.digest for clip in dataset.clips if clip.digest]
        key_file_sizes = _choose_key_files(source, dataset) if _may_hold_names(options) else {}
        return cls.from_digests(options, digests, key_file_sizes)

    @classmethod
    def from_digests(
        cls, options: dict[str, Any], digests: Iterable[str], key_file_sizes: dict[str, int | None]
    ) -> Self:
        """Record `options` for the data set whose clips have `digests`."""
        clip_keys = sorted(set(map(hash_key, digests))) if options else []
        return cls(options=options, clip_keys=clip_keys, key_file_sizes=key_file_sizes)

    def anonymize(self) -> Self:
        """Return a record with `options` encrypted, if any of them may contain a person's name."""
        if not _may_hold_names(self.options):
            return self
        sealed = seal_value(OPTIONS_ADAPTER.dump_json(self.options).decode(), self.key_file_sizes)
        return type(self)(sealed_options=sealed, clip_keys=self.clip_keys)

    def restore_source(self, path: Path, is_clip: Callable[[Path], bool]) -> DataSource | None:
        """Return a `DataSource` of `path` and the options, or None if absent or undecryptable.

        Args:
            path: A directory or an index file. It is searched for a file that unseals the options.
            is_clip: Limits that search if the sizes of those files were not recorded.
        """
        options = self.options or self._unseal_options(path, is_clip)
        valid_keys = {field.name for field in fields(DataSource)} - {"path"}
        options = {key: value for key, value in options.items() if key in valid_keys}
        return to_data_source(DataSource(path, **options)) if options else None

    def _unseal_options(self, path: Path, is_clip: Callable[[Path], bool]) -> dict[str, Any]:
        sizes = {item.file_size for item in self.sealed_options}
        digests = (
            compute_content_digest(file)
            for file in _walk_files(path)
            if _get_size(file) in sizes or (None in sizes and is_clip(file))
        )
        for text in unseal_values(self.sealed_options, filter(None, digests)):
            with suppress(ValidationError):
                return OPTIONS_ADAPTER.validate_json(text)
        return {}


def _may_hold_names(options: dict[str, Any]) -> bool:
    return any(
        not (key in NAMELESS_OPTIONS or (key == "pattern" and NAMELESS_PATTERN.fullmatch(value)))
        for key, value in options.items()
    )


def _choose_key_files(source: DataSource, dataset: Dataset) -> dict[str, int | None]:
    """Return file sizes by digest for a sample of `source`'s index files and `dataset`'s clips.

    The digests are encryption keys, so files under `MIN_KEY_FILE_BYTES` are excluded.
    """
    index_files = [source.path]
    if source.path.is_dir():
        index_files = [
            file for file in _walk_files(source.path) if file.suffix.lower() in INDEX_SUFFIXES
        ]
    digests = {file: compute_content_digest(file) for file in index_files[: MAX_KEY_FILES // 2]}
    clips = {clip.file_digest: clip.path for clip in dataset.clips if clip.file_digest}
    for digest in sorted(clips)[:MAX_KEY_FILES]:
        if not clips[digest].is_dir():
            digests[clips[digest]] = digest
        elif frame := next(_walk_files(clips[digest]), None):
            digests[frame] = compute_content_digest(frame)
    return {
        digest: size
        for file, digest in digests.items()
        if digest and (size := _get_size(file)) >= MIN_KEY_FILE_BYTES
    }


def _walk_files(path: Path) -> Iterator[Path]:
    """Yield the files under `path`. If it is a file, yield it and the files under its parent."""
    if not (is_directory := path.is_dir()):
        yield path
    files = (
        Path(parent, name)
        for parent, _, names in os.walk(path if is_directory else path.parent, followlinks=True)
        for name in sorted(names)
        if not name.startswith(".")
    )
    yield from islice(files, MAX_SEARCHED_FILES)


def _get_size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0
