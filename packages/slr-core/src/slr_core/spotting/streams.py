"""Sign spotting in one recording."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from slr_core.clips.loader import attach_clip_name
from slr_core.clips.recordings import open_recording
from slr_core.datasets.directory import Folder
from slr_core.datasets.source import DataSource
from slr_core.errors import ClipError, DataError, OptionError, option
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.clip import Clip
from slr_core.plugins.capabilities import require_chunks
from slr_core.plugins.specs import DEFAULT_MODEL
from slr_core.plugins.watcher import Moment
from slr_core.progress import LOGGING_PROGRESS, Progress, quantity
from slr_core.spotting.spots import Spot
from slr_core.spotting.spotter import Spotter

BUFFER_LENGTH_FACTOR = 12  # see `Segmenter`


def spot(
    recording: object,
    model: Model = DEFAULT_MODEL,
    *,
    threshold: float | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> Iterator[Spot]:
    """Locate and classify consecutive signs in `recording` with `model`.

    A video's tracking is cached, so a repeated call is fast.

    Args:
        recording: A video, a keypoint file, or keypoints in memory with their frame rate.
        model: A pose model: a recogniser, a model directory or a ready-made model's name.
        threshold: Signs with a lower probability are omitted. Defaults to the model's.
        progress: Receives progress, and notes on corrupt ranges and omitted signs.

    Yields:
        The signs in time order, as they are detected. They do not overlap.

    Raises:
        ClipError: The recording cannot be read, or is over 12 hours long.
        ModelError: The model's modality does not support streaming.
        OptionError: `threshold` is outside [0, 1], or `recording` is a clip with a range.
    """
    recognizer = Recognizer.of(model)
    threshold = recognizer.thresholds.spot if threshold is None else threshold
    if not 0 <= threshold <= 1:
        raise OptionError(f"{option('threshold')} is {threshold}. Give a probability from 0 to 1.")
    thresholds = recognizer.thresholds.model_copy(update={"clip": threshold})
    spotter = Spotter(replace(recognizer, thresholds=thresholds), BUFFER_LENGTH_FACTOR)
    source = Clip.at(recording) if isinstance(recording, str | os.PathLike) else recording
    if isinstance(source, Clip) and source.is_range:
        raise OptionError("`spot` takes a whole recording. Leave out the clip's start and end.")
    name = str(source.path) if isinstance(source, Clip) else None
    notes: list[str] = []
    moments, unsure_count = _read_moments(spotter, source, progress, notes), 0
    try:
        for sign in spotter.spot_moments(_record_tracking_issues(moments, notes)):
            if sign.unsure:
                unsure_count += 1
            else:
                yield replace(sign, recording=name).with_keypoints(sign.keypoints)
    except ClipError as error:
        raise attach_clip_name(error, source) from None
    if unsure_count:
        notes.append(
            f"Held back {quantity(unsure_count, 'movement')} of which the model is unsure. "
            f"A {option('threshold')} under {threshold:g} gives more of them."
        )
    for note in notes:
        progress.note(f"{name}: {note}" if name else note)


def list_recordings(paths: Iterable[str | os.PathLike[str]], model: Model) -> list[Path]:
    """Return `paths`, with each directory replaced by the recordings in it that `model` accepts.

    If a video and its keypoint file are in one directory, only the keypoint file is listed.

    Raises:
        DataError: A path is an ELAN file, or a directory that holds no recording.
    """
    accepts, recordings = Recognizer.of(model).accepts, []
    for path in map(Path, paths):
        if path.suffix.lower() == ".eaf":
            raise DataError(
                f"{path} is an ELAN file. Give the video or keypoints that it annotates."
            )
        is_directory = path.is_dir() and not accepts(path)
        if not (files := Folder(DataSource(path), accepts).files if is_directory else [path]):
            raise DataError(f"{path} holds no video or keypoint file. Give a directory that does.")
        recordings += files
    return list(dict.fromkeys(recordings))


def _read_moments(
    spotter: Spotter, source: object, progress: Progress, notes: list[str]
) -> Iterator[Moment]:
    """Yield a moment for each frame of `source`, and append the recording's notes to `notes`."""
    reader = spotter.recognizer.preprocessor.reader
    recording, frame_count = open_recording(reader, source, spotter.recognizer.loader), 0
    for chunk in recording.chunks:
        yield from require_chunks(spotter.watcher).follow(frame_count / recording.fps, chunk)
        frame_count += len(chunk[recording.frames_key])
        progress.advance("Spotting", frame_count, recording.frame_count)
    notes += recording.notes


def _record_tracking_issues(moments: Iterable[Moment], notes: list[str]) -> Iterator[Moment]:
    """Yield `moments`. If every one has a tracking issue, append the issues to `notes`."""
    issues: set[str | None] = set()
    for moment in moments:
        issues.add(moment.trouble)
        yield moment
    if issues and None not in issues:
        notes.append(f"{' or '.join(sorted(map(str, issues)))}, from start to end.")
