"""Computing the identity of each clip in a data set: its keys, spans and fingerprints."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from slr_core.clips.loader import ChunkIds, ClipLoader, claim_new_chunks, make_read_key
from slr_core.clips.video_fingerprints import (
    THUMBNAILS,
    compute_thumbnail_identity,
    compute_video_identity,
    read_and_fingerprint,
)
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.extracted_files import IDENTITY_ADAPTER, read_source_identity
from slr_core.datasets.signers import get_dataset_origin
from slr_core.datasets.source import DatasetLike
from slr_core.errors import ClipError
from slr_core.media.clip import Clip
from slr_core.media.identity import Identity, Span
from slr_core.media.video import is_video
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.reader import Reader
from slr_core.progress import LOGGING_PROGRESS, Progress, by_reason
from slr_core.utils.distributed import DistributedContext

SINGLE_PROCESS = DistributedContext()
FINGERPRINT_CACHE_KEY = "fingerprint 2"


@dataclass(frozen=True)
class _Inspection:
    """The result of reading one clip's content."""

    identity: Identity = field(default_factory=Identity)
    note: str | None = None
    error: str | None = None


def compute_identities(
    dataset: Dataset,
    data: DatasetLike,
    readers: Sequence[Reader[Any]],
    loader: ClipLoader,
    progress: Progress = LOGGING_PROGRESS,
    context: DistributedContext = SINGLE_PROCESS,
    *,
    is_deferred: Callable[[Clip], bool] = lambda _: False,
) -> Dataset:
    """Return `dataset` with each clip's identity and origin. Only video fingerprints are cached.

    Args:
        dataset: The result of `load_dataset`.
        data: The source that it was loaded from.
        readers: The first that accepts a clip reads it, unless the clip is a video.
        loader: Reads the clips.
        progress: Receives each distinct note of the readers once.
        context: The clips are sharded across its ranks.
        is_deferred: Selects the videos whose fingerprints the caller will get from
            `read_video_with_identity`. They receive only their keys here.
    """
    origin = get_dataset_origin(dataset, data)
    clips = dataset.clips
    shard, inspections = context.get_shard(clips), []
    claimed_chunks: ChunkIds = set()
    for result in loader.map_items(
        lambda clip: _Inspection() if is_deferred(clip) else _inspect_clip(clip, readers, loader),
        shard,
        lambda clip: is_video(clip.path) and claim_new_chunks(clip, claimed_chunks),
    ):
        inspections.append(
            _Inspection(error=result.reason) if isinstance(result, ClipError) else result
        )
        progress.advance("Fingerprinting clips", len(inspections), len(shard))
    inspected = list(zip(clips, context.gather_items(inspections), strict=True))
    for line in by_reason((clip.id, result.note) for clip, result in inspected if result.note):
        progress.note(line)

    source_identities = {
        path: read_source_identity(path) for path in {clip.path for clip in clips if clip.digest}
    }
    identified_clips = (
        replace(
            clip,
            origin=clip.origin or origin,
            identity=_build_identity(clip, dataset, source_identities.get(clip.path, Identity()))
            | result.identity,
        )
        for clip, result in inspected
    )
    unreadable = {clip.id: result.error for clip, result in inspected if result.error}
    return replace(dataset, clips=tuple(identified_clips), unreadable=unreadable)


def read_video_with_identity(
    reader: Reader[Any], clip: Clip, loader: ClipLoader
) -> tuple[Arrays, Identity]:
    """Return the arrays and the fingerprints of the untrimmed video `clip`, and cache both.

    If neither is cached and `reader` decodes with `Video.pictures`, the video is decoded once.

    Raises:
        ClipError: `reader` cannot read `clip`.
    """
    reader = reader.for_files(dict(clip.file_options))
    identity: Identity | None = None

    def read_in_one_pass() -> Arrays:
        nonlocal identity
        read = partial(read_and_fingerprint, reader.read)
        arrays, identity = loader.run_in_worker(read, loader.attach_frame_index(clip))
        return arrays

    if reader.is_slow(clip.path):
        arrays = loader.get_or_compute(reader.cache_key, clip.digest, clip, read_in_one_pass)
    else:
        arrays = loader.read(reader, clip)
    if identity is None:
        with suppress(ClipError):  # the arrays are valid without fingerprints
            identity = _load_video_identity(clip, loader)
    elif loader.cache and clip.digest:
        loader.cache.put(FINGERPRINT_CACHE_KEY, clip.digest, _serialize_identity(identity))
    return arrays, identity or Identity()


def _build_identity(clip: Clip, dataset: Dataset, source: Identity) -> Identity:
    """Return the keys and spans of `clip`. `source` identifies the clip it was extracted from."""
    public_id = dataset.public_name and f"{dataset.public_name}/{clip.id}"
    keys = tuple(key for key in (clip.digest, clip.source_digest, public_id) if key)
    if not clip.is_range:
        return Identity(keys) | source
    recording_keys = (key for key in (clip.file_digest, *source.keys) if key)
    spans = (Span(key, clip.start or 0, clip.end, clip.in_frames) for key in recording_keys)
    return Identity(keys, spans=tuple(spans))


def _inspect_clip(clip: Clip, readers: Sequence[Reader[Any]], loader: ClipLoader) -> _Inspection:
    if not clip.digest:
        return _Inspection()
    if is_video(clip.path):
        if clip.is_range:
            return _Inspection(compute_thumbnail_identity(loader.read_range(THUMBNAILS, clip)))
        return _Inspection(_load_video_identity(clip, loader))
    if not (reader := next((reader for reader in readers if reader.accepts(clip.path)), None)):
        raise ClipError("no installed plugin reads this kind of file.")

    def inspect_arrays() -> _Inspection:
        arrays = loader.read(reader, clip)
        return _Inspection(reader.compute_identity(arrays), reader.note(arrays))

    key = "identity", make_read_key(reader, clip)
    inspection: _Inspection = loader.memory_cache.get(key, inspect_arrays, lambda _: 0)
    return inspection


def _load_video_identity(clip: Clip, loader: ClipLoader) -> Identity:
    arrays = loader.read_in_worker(FINGERPRINT_CACHE_KEY, _compute_identity_arrays, clip)
    return IDENTITY_ADAPTER.validate_json(arrays["identity"].item())


def _compute_identity_arrays(clip: Clip) -> Arrays:
    return _serialize_identity(compute_video_identity(clip))


def _serialize_identity(identity: Identity) -> Arrays:
    return {"identity": np.array(IDENTITY_ADAPTER.dump_json(identity))}
