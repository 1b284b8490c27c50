"""A directory of takes that are recorded one at a time, and the model taught from them."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np
from PIL import Image

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.identities import compute_identities
from slr_core.datasets.problems import report_clip_problems
from slr_core.errors import ClipError, DataError, TransientClipError, parsing
from slr_core.few_shot.example_selection import drop_duplicate_examples
from slr_core.few_shot.examples import (
    Example,
    build_recognizer_from_examples,
    compute_augmentation_count,
    embed_examples,
)
from slr_core.few_shot.fitting import fit_taught_model
from slr_core.few_shot.review import Review, review_takes
from slr_core.few_shot.take_listing import TakeListing
from slr_core.few_shot.take_store import TakeStore
from slr_core.few_shot.take_trash import TrashEntry
from slr_core.inference.prediction import Prediction
from slr_core.inference.recognizer import Recognizer
from slr_core.media.clip import Clip, attach_digests
from slr_core.media.video import Video, is_video
from slr_core.model_store.leakage_index import ClipRecord
from slr_core.model_store.metadata import ModelMetadata
from slr_core.plugins.capabilities import require_animation
from slr_core.progress import LOGGING_PROGRESS, SILENT_PROGRESS, Progress
from slr_core.utils.results import partition_results

MAX_FRAME_SECONDS = 0.15  # a longer gap between frames means that frames were dropped
MIN_RECORDED_FRACTION = 0.85
DUPLICATE_WARNING = "it repeats another take of this sign, so it is left out. Remove it."
DEFAULT_PLAYBACK_FPS = 20  # for playing a file that is not a video


class Classroom:
    """A thread-safe directory of takes, from which a model is taught.

    Args:
        folder: Holds `SIGNER/SIGN/take` and `SIGN/take`. The first `add` creates it.
        model: The base model. Its loader caches the arrays that are read from the takes.
    """

    def __init__(self, folder: str | os.PathLike[str], model: Recognizer) -> None:
        self.folder = Path(folder)
        self._store = TakeStore(self.folder, model.accepts)
        self._store.delete_partial_files()
        self._base, self._readers = model, model.readers
        self._example_cache: dict[str, Example | ClipError] = {}
        self._augmentation_count, self._cache_lock = 0, Lock()

    def list_contents(self) -> TakeListing:
        """List the takes, the files that are not used, and whether takes can be added."""
        return self._store.list_contents()

    def takes(self) -> list[Clip]:
        """Return every take, with its sign and its signer."""
        return list(self.list_contents().dataset.clips)

    def takes_by_key(self) -> dict[str, Clip]:
        """Return every take, by a key that changes when its file is moved, edited or replaced."""
        return self.list_contents().takes_by_key

    def takes_of(self, sign: str) -> list[Clip]:
        """Return the takes of `sign`, by every signer.

        Args:
            sign: Its name, in any letter case.

        Returns:
            One take or more.

        Raises:
            DataError: `sign` has no take.
        """
        return self._store.find_takes(sign)

    def names(self, sign: str, signer: str | None = None) -> tuple[str, str | None]:
        """Return `sign` and `signer` as `add` would store them, in the spelling of existing takes.

        Args:
            sign: The sign's name, as typed.
            signer: The signer's name, as typed, or None.

        Returns:
            The sign's name and the signer's.

        Raises:
            DataError: A name is blank or too long, or the directory holds another layout.
        """
        return self._store.resolve_names(sign, signer)

    def add(
        self, sign: str, clip: Path, signer: str | None = None, *, seconds: float | None = None
    ) -> Path:
        """Copy `clip` into the directory as the next take of `sign`.

        Args:
            sign: Any name. One that differs from a known sign's only in case is that sign.
            clip: A video or a keypoint file.
            signer: The signer's name.
            seconds: The expected duration, if `clip` is a camera recording.

        Returns:
            The copy's path.

        Raises:
            DataError: A name is blank or too long, or the directory holds another layout.
            ClipError: The clip shows no signing, cannot be read, or is shorter than `seconds`.
        """
        self.names(sign, signer)
        if seconds is not None:
            self._check_duration(clip, seconds)
        candidate = attach_digests(Clip.at(clip))
        try:
            self._base.predict(candidate)
        except ClipError:
            self._remove_from_cache([candidate.digest] if candidate.digest else [])
            raise
        return self._store.add(sign, clip, signer)

    def remove(self, takes: Sequence[Clip]) -> str:
        """Move `takes` to the trash, where they stay until `empty_trash` is called.

        Args:
            takes: Items of `takes()`.

        Returns:
            The change identifier, for `undo`.

        Raises:
            DataError: A take is not in the directory, or is on another disk than the directory.
        """
        return self._store.remove(takes)

    def rename(self, sign: str, to: str) -> str:
        """Rename `sign` to `to`. If a sign already has that name, the two are merged.

        Args:
            sign: Its name now, in any letter case.
            to: Its new name.

        Returns:
            The change identifier, for `undo`.

        Raises:
            DataError: There is no such sign, the new name is blank or too long, or the directory
                holds another layout.
        """
        return self._store.rename(sign, to)

    def undo(self, change: str) -> None:
        """Reverse the `remove` or `rename` call that returned `change`.

        Args:
            change: What that call returned. A removal's is also in `list_trash`, and is valid for
                any `Classroom` of the directory.

        Raises:
            DataError: The change is unknown or undone, or its takes have been moved again.
        """
        self._store.undo(change)

    def list_trash(self) -> list[TrashEntry]:
        """List the removals that `undo` can reverse, newest first."""
        return self._store.list_trash()

    def empty_trash(self) -> None:
        """Permanently delete the removed takes, and their entries in the cache."""
        self._remove_from_cache(self._store.empty_trash())

    def close(self) -> None:
        """Free the takes' embeddings. The takes and the trash stay on disk."""
        with self._cache_lock:
            self._example_cache = {}

    def teach(self, progress: Progress = LOGGING_PROGRESS) -> Recognizer:
        """Return a recognizer of the takes' signs. Only new or changed takes are read.

        Args:
            progress: Receives progress updates, and notes about unusable takes.

        Returns:
            A new recognizer, which shares the base's networks.

        Raises:
            DataError: There is no take, or none that is usable.
            ModelError: The base cannot learn new signs.
        """
        listing = self.list_contents()
        for problem in listing.problems:
            progress.note(problem.format_note() if problem.clips else problem.message)
        examples, unusable = self._load_examples(listing, progress)
        if not (examples or unusable):
            message = f"{self.folder} has no takes yet. Record a sign first."
            raise DataError(listing.read_only_reason or message)
        errors = [(str(path), reason) for path, reason in unusable.items()]
        if not examples:
            raise DataError("No take is usable. {}: {}".format(*errors[0]))
        warnings = ((example.clip.id, example.warning) for example in examples)
        report_clip_problems(progress, errors=errors, warnings=warnings)
        taught = fit_taught_model(self._base, examples, progress)
        takes = replace(listing.dataset, clips=tuple(example.clip for example in examples))
        card = ModelMetadata.inherit_from(self._base.card).with_source(
            self.folder, takes, self._readers
        )
        records = [ClipRecord.from_clip(take, "train") for take in takes.clips]
        return replace(taught, card=card.with_fields(clips=records))

    def review(self, progress: Progress = LOGGING_PROGRESS) -> Review:
        """Cross-validate the takes, and list low-accuracy signs and suspected label errors.

        Args:
            progress: Receives progress updates and notes.

        Returns:
            The accuracy on held-out takes, and the warnings.

        Raises:
            ModelError: The base cannot learn new signs.
        """
        examples, unusable = self._load_examples(self.list_contents(), progress)
        by_path = {example.clip.path: example for example in examples}

        def fit_and_predict(
            training_takes: Sequence[Clip], held_out_takes: Sequence[Clip]
        ) -> list[Prediction]:
            model = build_recognizer_from_examples(
                self._base, [by_path[take.path] for take in training_takes]
            )
            return [by_path[take.path].predict_with(model, top=1) for take in held_out_takes]

        result = review_takes([example.clip for example in examples], fit_and_predict, progress)
        distinct = drop_duplicate_examples(examples, self._base, (), SILENT_PROGRESS)
        duplicates = by_path.keys() - {example.clip.path for example in distinct}
        warnings = {example.clip.path: example.warning for example in distinct if example.warning}
        warnings |= dict.fromkeys(duplicates, DUPLICATE_WARNING)
        return replace(result, unusable=unusable, warnings=warnings)

    def play(self, take: Clip) -> tuple[list[Image.Image], float]:
        """Render the frames of `take` with the model's input, such as a skeleton overlay.

        Args:
            take: An item of `takes()`.

        Returns:
            The frames in time order, and their frame rate.

        Raises:
            ClipError: `take` cannot be read.
        """
        reader = self._base.preprocessor.reader
        arrays = self._base.loader.read(reader, attach_digests(take))
        with parsing():
            frames = require_animation(reader).animate(take, arrays)
        if not is_video(take.path):
            return frames, DEFAULT_PLAYBACK_FPS
        video = Video.open(take)
        return frames, len(frames) / (float(np.ptp(video.times)) + 1 / video.fps)

    def _remove_from_cache(self, digests: Iterable[str]) -> None:
        if cache := self._base.loader.cache:
            for digest in digests:
                cache.remove(digest)

    def _load_examples(
        self, listing: TakeListing, progress: Progress
    ) -> tuple[list[Example], dict[Path, str]]:
        """Return the examples of the usable takes in `listing`, and each other take's error."""
        with self._cache_lock:
            takes = listing.takes_by_key
            augmentation_count = compute_augmentation_count(max(1, len(takes)))
            results = self._example_cache if augmentation_count == self._augmentation_count else {}
            if new_takes := {key: take for key, take in takes.items() if key not in results}:
                results |= zip(
                    new_takes,
                    self._embed_takes(list(new_takes.values()), augmentation_count, progress),
                    strict=True,
                )
            self._augmentation_count = augmentation_count
            self._example_cache = {
                key: results[key]
                for key in takes
                if not isinstance(results[key], TransientClipError)
            }
        usable, failures = partition_results(takes.values(), (results[key] for key in takes))
        # Another directory may have changed the spelling of a cached example's label or signer.
        examples = [
            replace(example, clip=replace(example.clip, label=take.label, signer=take.signer))
            for take, example in usable
        ]
        return examples, {take.path: error.reason for take, error in failures}

    def _embed_takes(
        self, takes: Sequence[Clip], augmentation_count: int, progress: Progress
    ) -> Iterator[Example | ClipError]:
        dataset = load_dataset(Dataset(tuple(takes)), self._base.accepts)
        clips = compute_identities(
            dataset, self.folder, self._readers, self._base.loader, progress
        ).clips
        results = embed_examples(self._base, clips, augmentation_count)
        return progress.track("Reading takes", results, len(clips))

    def _check_duration(self, clip: Path, seconds: float) -> None:
        """Raise `ClipError` if the frames of `clip` cover under `MIN_RECORDED_FRACTION * seconds`.

        This detects dropped frames, which an overloaded browser does not report.
        """
        video = self._base.loader.workers.run_task(Video.open, Clip.at(clip))
        recorded_seconds = np.diff(video.times).clip(max=MAX_FRAME_SECONDS).sum()
        if recorded_seconds < MIN_RECORDED_FRACTION * seconds:
            raise ClipError(
                f"it is too short, at {recorded_seconds:.1f} of {seconds:g} seconds: the "
                "computer was too busy to record it. Close other programs, and record it again."
            )
