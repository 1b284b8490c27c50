"""The search index of a recording: embeddings of sliding windows, stored in the disk cache."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from slr_core.clips.chunks import concatenate_chunks, slice_frames
from slr_core.clips.recordings import Recording, open_recording
from slr_core.errors import ModelError
from slr_core.inference.array_ops import Array
from slr_core.inference.ensemble import Ensemble
from slr_core.inference.recognizer import Recognizer
from slr_core.inference.serialization import compute_weights_digest
from slr_core.media.clip import Clip
from slr_core.plugins.capabilities import create_watcher, require_chunks
from slr_core.plugins.frame_wise import Arrays
from slr_core.progress import Progress

INDEX_VERSION = 3
WINDOW_SECONDS = (0.16, 0.32, 0.64, 1.28, 2.56)  # from a sign in fluent signing to a dictionary's
MIN_STRIDE_SECONDS = 0.08  # the stride is a quarter of the window's length, and at least this
CHUNK_BATCH_SIZE = 4
NOT_SEARCHABLE_MESSAGE = (
    "This model cannot search a recording. Use a pose model that is not `paper`."
)


@dataclass
class _IncompleteIndexError(Exception):
    """Raised with the `arrays` of an index that lacks some chunks, so that it is not cached."""

    arrays: Arrays


@dataclass(frozen=True)
class Indexer:
    """Embeds windows with a model's first network. The full ensemble barely improves recall."""

    recognizer: Recognizer

    @cached_property
    def ensemble(self) -> Ensemble:
        member = self.recognizer.members[0]
        member.check_supports_embedding()
        return replace(self.recognizer.ensemble, members=[member])

    def get_index(self, clip: Clip, progress: Progress) -> tuple[Array, Array]:
        """Return the windows of `clip`: (windows, 2) times in seconds, (windows, width) embeddings.

        Args:
            clip: The whole recording, with its digest.
            progress: Receives progress, and the recording's notes, also on a cache hit.
        """
        loader, build = self.recognizer.loader, partial(self._build_index, clip, progress)
        try:
            arrays = loader.get_or_compute(self._cache_key, clip.digest, clip, build)
        except _IncompleteIndexError as error:
            arrays = error.arrays
        for note in arrays["notes"]:
            progress.note(f"{clip.path}: {note}")
        return arrays["times"], arrays["embeddings"]

    def embed_windows(self, arrays: Arrays, spans: Array) -> Array:
        """Return (windows, width) embeddings for `spans`: first and last frames of `arrays`."""
        if (samples := self.recognizer.preprocessor.extract_windows(arrays, spans)) is None:
            raise ModelError(NOT_SEARCHABLE_MESSAGE)
        return self.embed_samples(samples)

    def embed_samples(self, samples: Array) -> Array:
        """Return (samples, width) unit vectors for preprocessed `samples`, or zeros if unusable."""
        batches = self.recognizer.preprocessor.split_batches(samples)
        vectors = np.concatenate(
            [self.ensemble.embed_batches([batch], use_tta=False) for batch in batches]
        )
        vectors[np.isnan(vectors)] = 0
        return vectors

    @cached_property
    def _cache_key(self) -> str:
        preprocessor = self.recognizer.preprocessor
        model = (
            compute_weights_digest(self.ensemble.members),
            preprocessor.options.model_dump_json(),
        )
        return f"search {INDEX_VERSION} {preprocessor.reader.cache_key} {model}"

    def _build_index(self, clip: Clip, progress: Progress) -> Arrays:
        reader = self.recognizer.preprocessor.reader
        if (watcher := create_watcher(reader)) is None:
            raise ModelError(NOT_SEARCHABLE_MESSAGE)
        recording = open_recording(reader, clip, self.recognizer.loader)
        times, embeddings = [], []
        is_signing = np.zeros(recording.frame_count + 1, bool)
        for first, first_new, block in _read_blocks(recording):
            frame_count = len(block[recording.frames_key])
            new_frames = slice_frames(block, recording.frames_key, first_new - first, frame_count)
            for moment in require_chunks(watcher).follow(first_new / recording.fps, new_frames):
                is_signing[round(moment.seconds * recording.fps)] = moment.signing
            spans = _list_window_spans(first, first_new, first + frame_count, recording.fps)
            cumulative = np.append(0, is_signing[first : first + frame_count].cumsum())
            spans = spans[cumulative[spans[:, 1] - first + 1] > cumulative[spans[:, 0] - first]]
            if len(spans):
                times.append(spans / recording.fps)
                embeddings.append(self.embed_windows(block, spans - first).astype(np.float16))
            progress.advance(
                f"Indexing {clip.path.name}", first + frame_count, recording.frame_count
            )
        arrays = {
            "times": np.concatenate(times or [np.empty((0, 2))]),
            "embeddings": np.concatenate(embeddings or [np.empty((0, 0), np.float16)]),
            "notes": np.array(recording.notes, str),
        }
        if recording.failures:
            raise _IncompleteIndexError(arrays)
        return arrays


def _read_blocks(recording: Recording) -> Iterator[tuple[int, int, Arrays]]:
    """Yield `recording` in blocks that overlap by the longest of `WINDOW_SECONDS`.

    Each item is (index of the first frame, index of the first frame after the overlap, arrays).
    """
    chunks, overlap = recording.chunks, round(WINDOW_SECONDS[-1] * recording.fps)
    tail: list[Arrays] = []
    first = first_new = 0
    while batch := list(islice(chunks, CHUNK_BATCH_SIZE)):
        block = concatenate_chunks([*tail, *batch], recording.frames_key)
        yield first, first_new, block
        frame_count = len(block[recording.frames_key])
        tail = [
            slice_frames(block, recording.frames_key, max(0, frame_count - overlap), frame_count)
        ]
        first_new = first + frame_count
        first = first_new - len(tail[0][recording.frames_key])


def _list_window_spans(first: int, first_new: int, end: int, fps: float) -> Array:
    """Return the first and last frames of the windows that end in [`first_new`, `end`)."""
    spans = []
    for seconds in WINDOW_SECONDS:
        length = max(1, round(seconds * fps))
        stride = max(1, round(max(MIN_STRIDE_SECONDS, seconds / 4) * fps))
        last_frames = np.arange(first_new, end)
        last_frames = last_frames[(last_frames % stride == 0) & (last_frames - length >= first)]
        spans.append(np.stack([last_frames - length, last_frames], 1))
    return np.concatenate(spans)
