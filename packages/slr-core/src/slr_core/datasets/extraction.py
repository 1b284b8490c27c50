"""Extracting the arrays of a data set's clips, or of whole recordings, ahead of their use."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from itertools import compress
from operator import not_
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from slr_core.clips.auxiliary_targets import read_auxiliary_targets, resolve_reader_options
from slr_core.clips.chunks import concatenate_chunks
from slr_core.clips.disk_cache import Cache
from slr_core.clips.loader import VIDEO_CLOCK, ClipLoader, build_prefetch_predicate
from slr_core.clips.recordings import open_recording
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.extracted_files import (
    format_file_name,
    read_source_identity,
    serialize_source_identity,
    write_manifest,
)
from slr_core.datasets.identities import compute_identities, read_video_with_identity
from slr_core.datasets.problems import (
    find_unsupported_files,
    report_clip_problems,
    report_file_problems,
)
from slr_core.datasets.source import DatasetLike, DataSource, to_data_source
from slr_core.datasets.unlabelled import list_unlabelled_clips
from slr_core.errors import ClipError, DataError, OptionError, option
from slr_core.media.clip import (
    LONG_CLIP_SECONDS,
    MAX_CLIP_SECONDS,
    Clip,
    attach_digests,
    length_caution,
)
from slr_core.media.identity import Identity
from slr_core.media.video import is_video
from slr_core.plugins.capabilities import get_frame_wise
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.reader import Reader
from slr_core.progress import LOGGING_PROGRESS, SILENT_PROGRESS, Progress
from slr_core.recipes.factories import build_reader
from slr_core.recipes.recipe import Recipe
from slr_core.utils.atomic_write import lock_directory, write_arrays
from slr_core.utils.distributed import DistributedContext, init_distributed


@dataclass(frozen=True)
class Preparation:
    """The clip count, errors, warnings and mean rates that `prepare` returns."""

    clips: int
    """The number of clips and recordings, including the skipped ones."""
    skipped: dict[str, str]
    """The error message of each skipped clip, by clip id."""
    cautions: dict[str, str]
    """The warning of each clip that has one, by clip id."""
    rates: dict[str, float]
    """Means over the clips that were read, such as the fraction of frames with a hand."""


@dataclass(frozen=True)
class _ReadResult:
    """The outcome of reading one clip or recording."""

    clip_id: str
    error: str | None = None
    warning: str | None = None
    rates: dict[str, float] = field(default_factory=dict)


def prepare(
    data: DatasetLike,
    recipe: Recipe | str,
    *,
    out: str | os.PathLike[str] | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> Preparation:
    """Read every clip in `data` into the cache, with the reader that `recipe` configures.

    Args:
        data: A directory, an index, a `DataSource` or a `Dataset`. It may also be one recording
            of up to 12 hours, or a directory of unlabelled recordings, which are tracked whole.
        recipe: A recipe, or the name of a plugin for its default recipe.
        out: A new directory to which the arrays are also written, as a standalone data set. A
            single recording may be written to any directory.
        progress: Receives progress updates and notes.

    Returns:
        The clip count, the errors and warnings by clip, and the reader's mean rates.

    Raises:
        DataError: `data` has no recognised layout, or `out` contains other files.
        OptionError: The cache is not writable and `out` is None, or the plugin cannot train from
            the files that would be written to `out`.
    """
    recipe = Recipe.named(recipe)
    reader = build_reader(recipe)
    directory = None if out is None else Path(out)
    with init_distributed() as context, ExitStack() as resources:
        progress = progress if context.is_main_process else SILENT_PROGRESS
        if not directory and (cache := Cache()).find_writable_directory() != cache.folder:
            raise OptionError(
                f"The cache in {cache.folder} cannot be written to. Set SLR_CACHE to another "
                f"directory, or give {option('out')}."
            )
        if directory:
            context.run_on_main_and_broadcast(
                lambda: resources.enter_context(lock_directory(directory))
            )
        loader = ClipLoader()
        clips, recordings = _list_inputs(data, reader, loader, context, progress, directory)
        training_clips = [clip for clip in clips if clip.split in (None, "train")]
        reader = build_reader(resolve_reader_options(recipe, training_clips, loader, progress))
        results = _extract_clips(reader, context.get_shard(clips), loader, progress, directory)
        read_auxiliary_targets(reader, context.get_shard(training_clips), loader, progress)
        for recording in context.get_shard(recordings):
            results.append(_extract_recording(reader, recording, loader, progress, directory))
        summary = _summarize_results(context.gather_items(results))
        errors, warnings = summary.skipped.items(), summary.cautions.items()
        report_clip_problems(progress, errors=errors, warnings=warnings)
        return summary


def populate_cache(
    reader: Reader[Any],
    clips: Sequence[Clip],
    loader: ClipLoader,
    context: DistributedContext,
    progress: Progress,
) -> Preparation:
    """Read each of `clips` once, sharding them across the ranks of `context`."""
    shard = context.get_shard(clips)
    results = _collect_results(reader, shard, loader.read_clips(reader, shard), progress)
    return _summarize_results(context.gather_items(results))


def _list_inputs(
    data: DatasetLike,
    reader: Reader[Any],
    loader: ClipLoader,
    context: DistributedContext,
    progress: Progress,
    output_directory: Path | None,
) -> tuple[Sequence[Clip], Sequence[Clip]]:
    """Return the clips and the whole recordings in `data`, and write a data set's manifest.

    Whole videos among the clips have no fingerprints yet: `_extract_clips` computes them.
    """
    try:
        dataset = load_dataset(data, reader.accepts, progress)
    except DataError:
        if isinstance(data, Dataset) or not get_frame_wise(reader):
            raise
        if recordings := _list_recordings(data, reader, progress, output_directory):
            return [], recordings
        raise
    if output_directory:
        context.run_on_main_and_broadcast(lambda: write_manifest(output_directory, dataset, reader))
    # A directory of recordings can resemble a data set. A recording's output file also serves as a
    # clip's, so every video that might be a recording is written as one.
    max_seconds = LONG_CLIP_SECONDS if output_directory else MAX_CLIP_SECONDS

    def is_recording(clip: Clip) -> bool:
        if not (_is_whole_video(clip) and get_frame_wise(reader)):
            return False
        return float(np.ptp(loader.scan_video(clip).times)) > max_seconds

    # A video that cannot be opened is read as a clip, which reports the error.
    results = loader.map_items(is_recording, context.get_shard(dataset.clips), _is_whole_video)
    mask = context.gather_items([result is True for result in results])
    recording_paths = {clip.path for clip in compress(dataset.clips, mask)}

    def is_deferred(clip: Clip) -> bool:
        return _is_whole_video(clip) and clip.path not in recording_paths

    clips = compute_identities(
        dataset, data, [reader], loader, progress, context, is_deferred=is_deferred
    ).clips
    return list(compress(clips, map(not_, mask))), list(compress(clips, mask))


def _list_recordings(
    data: str | os.PathLike[str] | DataSource,
    reader: Reader[Any],
    progress: Progress,
    output_directory: Path | None,
) -> list[Clip]:
    """Return the unlabelled files in `data`, excluding any inside `output_directory`."""
    directory = Folder(to_data_source(data), reader.accepts)
    recordings = list_unlabelled_clips(directory)
    if output_directory and directory.source.path.resolve() in output_directory.resolve().parents:
        excluded = output_directory.resolve()
        recordings = [clip for clip in recordings if excluded not in clip.path.resolve().parents]
    if recordings:
        unsupported = find_unsupported_files(directory) if directory.source.path.is_dir() else []
        report_file_problems(Dataset((), unsupported=tuple(unsupported)), progress)
    return [_attach_identity(attach_digests(recording)) for recording in recordings]


def _is_whole_video(clip: Clip) -> bool:
    return bool(clip.digest) and not clip.is_range and is_video(clip.path)


def _attach_identity(clip: Clip) -> Clip:
    keys = (clip.digest,) if clip.digest else ()
    return replace(clip, identity=Identity(keys) | read_source_identity(clip.path))


def _extract_clips(
    reader: Reader[Any],
    clips: Sequence[Clip],
    loader: ClipLoader,
    progress: Progress,
    output_directory: Path | None,
) -> list[_ReadResult]:
    """Read and fingerprint `clips`, and write their arrays to `output_directory` if it is set."""

    def read_clip(clip: Clip) -> tuple[Arrays, Identity]:
        if not _is_whole_video(clip):
            return loader.read(reader, clip), clip.identity
        arrays, fingerprints = read_video_with_identity(reader, clip, loader)
        return arrays, clip.identity | fingerprints

    def write_clip(clip: Clip, result: tuple[Arrays, Identity] | ClipError) -> Arrays | ClipError:
        if isinstance(result, ClipError):
            return result
        arrays, identity = result
        if output_directory:
            path = output_directory / format_file_name(clip)
            write_arrays(path, arrays | serialize_source_identity(identity))
        return arrays

    results = loader.map_items(read_clip, clips, build_prefetch_predicate(reader))
    clip_arrays = map(write_clip, clips, results, strict=True)
    return _collect_results(reader, clips, clip_arrays, progress)


def _collect_results(
    reader: Reader[Any],
    clips: Sequence[Clip],
    clip_arrays: Iterable[Arrays | ClipError],
    progress: Progress,
) -> list[_ReadResult]:
    results = []
    for clip, arrays in zip(clips, clip_arrays, strict=True):
        if isinstance(arrays, ClipError):
            results.append(_ReadResult(clip.id, arrays.reason))
        else:
            results.append(_ReadResult(clip.id, None, reader.caution(arrays), reader.rates(arrays)))
        progress.advance("Reading clips", len(results), len(clips))
    return results


def _extract_recording(
    reader: Reader[Any],
    clip: Clip,
    loader: ClipLoader,
    progress: Progress,
    output_directory: Path | None,
) -> _ReadResult:
    path = output_directory / format_file_name(clip) if output_directory else None
    exists = bool(path and path.exists())
    if path and exists:
        if path.samefile(clip.path):
            path = None
        elif clip.digest not in read_source_identity(path).keys:
            message = f"{path} holds something else. Move it, or choose another output directory."
            return _ReadResult(clip.id, message)
    rates: dict[str, float] = defaultdict(float)
    chunks, completed_frame_count = [], 0
    try:
        recording = open_recording(reader, clip, loader)
        for chunk in recording.chunks:
            frame_count = len(chunk[recording.frames_key])
            for name, rate in reader.rates(chunk).items():
                rates[name] += rate * frame_count / recording.frame_count
            if path:
                chunks.append(chunk)
            completed_frame_count += frame_count
            progress.advance("Tracking", completed_frame_count, recording.frame_count)
    except ClipError as error:
        return _ReadResult(clip.id, error.reason)
    if path:
        arrays = concatenate_chunks(chunks, recording.frames_key)
        arrays = arrays | serialize_source_identity(clip.identity)
        chunks.clear()  # 12 hours take 600 MB, and writing makes another copy
        if recording.video_clock:  # so that ranges in frames still refer to the video's frames
            arrays[VIDEO_CLOCK] = np.array(recording.video_clock)
        write_arrays(path, arrays, overwrite=exists)
    for note in recording.notes:
        progress.note(f"{clip.id}: {note}")
    is_labelled_clip = clip.label and recording.duration <= MAX_CLIP_SECONDS
    warning = length_caution(recording.duration) if is_labelled_clip else None
    return _ReadResult(clip.id, None, warning, dict(rates))


def _summarize_results(results: Sequence[_ReadResult]) -> Preparation:
    rates = defaultdict(list)
    for result in results:
        for name, rate in result.rates.items():
            rates[name].append(rate)
    return Preparation(
        len(results),
        skipped={result.clip_id: result.error for result in results if result.error},
        cautions={result.clip_id: result.warning for result in results if result.warning},
        rates={name: fmean(values) for name, values in rates.items()},
    )
