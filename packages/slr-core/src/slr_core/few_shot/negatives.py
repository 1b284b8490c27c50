"""Negatives for open-set rejection: clips that show none of a model's signs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from operator import not_
from typing import Any, Self

from slr_core.clips.loader import ClipLoader
from slr_core.datasets.duplicates import group_related, match_related
from slr_core.datasets.identities import compute_identities
from slr_core.datasets.problems import report_clip_problems
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.unlabelled import load_any_clips
from slr_core.errors import ClipError, DataError
from slr_core.few_shot.prototypes import MAX_NEGATIVES, add_negatives
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Encoding, Preprocessor
from slr_core.inference.prediction import Prediction
from slr_core.inference.recognizer import Recognizer
from slr_core.media.clip import Clip
from slr_core.model_store.metadata import ModelMetadata, NegativesRecord
from slr_core.plugins.reader import Reader
from slr_core.progress import Progress
from slr_core.utils.results import partition_results
from slr_core.utils.text import casefold_name

HELD_OUT_FRACTION = 0.2  # where the data marks no clips for validation


@dataclass(frozen=True)
class NegativeSet:
    """The negatives to store in a model, and the held-out ones that measure false accepts."""

    training: list[Clip]
    held_out: list[Clip]
    terms: str | None

    @classmethod
    def from_data(
        cls,
        data: DatasetLike,
        readers: Sequence[Reader[Any]],
        labels: Sequence[str],
        sign_clips: Sequence[Clip],
        progress: Progress,
    ) -> Self:
        """List `data`, excluding clips with one of `labels` and duplicates of `sign_clips`.

        Raises:
            DataError: No clip is left.
        """
        dataset = load_any_clips(
            data, lambda path: all(reader.accepts(path) for reader in readers), progress
        )
        dataset = compute_identities(dataset, data, readers, ClipLoader(), progress)
        missing_errors = (
            (clip.id, "the file is missing.") for clip in dataset.clips if not clip.digest
        )
        report_clip_problems(progress, errors=missing_errors)
        candidates = [clip for clip in dataset.clips if clip.digest and clip.split != "test"]
        matches = match_related(
            [clip.identity for clip in candidates],
            [clip.identity for clip in sign_clips],
            strict_indices=range(len(candidates)),
        )
        label_keys = {casefold_name(label) for label in labels}
        clips = [
            clip
            for clip, indices in zip(candidates, matches, strict=True)
            if not indices and casefold_name(clip.label) not in label_keys
        ]
        if excluded_count := len(candidates) - len(clips):
            progress.note(f"Left out {excluded_count} not-signs that are among the model's signs.")
        training, held_out = _split_negatives(clips)
        if not training:
            raise DataError("The not-signs have no training clip. Give a directory of clips.")
        return cls(_subsample_clips(training), _subsample_clips(held_out), dataset.terms)

    def check_usable(self, preprocessor: Preprocessor) -> None:
        """Raise `DataError` if `preprocessor` fails on every clip in `training`."""
        errors, reads = [], ClipLoader().read_clips(preprocessor.reader, self.training)
        for result in map(preprocessor.try_preprocess, self.training, reads, strict=True):
            if not isinstance(result, ClipError):
                return
            errors.append(result)
        raise _create_load_error(errors)

    def add_to_model(self, model: Recognizer, progress: Progress) -> Recognizer:
        """Return `model` with these negatives added. Fit its rejection threshold afterwards.

        Raises:
            DataError: No clip is usable.
        """
        for member in model.members:
            member.check_supports_embedding()

        def encode_batches(batches: list[Array]) -> Iterator[tuple[Encoding, ...]]:
            return zip(*model.ensemble.encode_batches(batches), strict=True)

        results = model.run_inference(self.training, encode_batches)
        usable, failures = partition_results(self.training, results)
        if not usable:
            raise _create_load_error([error for _, error in failures])
        report_clip_problems(progress, errors=((clip.id, error.reason) for clip, error in failures))
        rows = [result.value for _, result in usable]
        members = []
        for member, encodings in zip(model.members, zip(*rows, strict=True), strict=True):
            head = add_negatives(member.require_prototype_head(), Encoding.concatenate(encodings))
            members.append(replace(member, prototype_head=head))
        return replace(model, members=members)

    def score_held_out(
        self, model: Recognizer, card: ModelMetadata, progress: Progress
    ) -> ModelMetadata:
        """Return `card` with the number of held-out negatives that `model` falsely accepts."""
        results = model.predict_each(self.held_out, top=1)
        false_accept_count = sum(
            isinstance(result, Prediction) and not result.unsure for result in results
        )
        record = NegativesRecord(
            kept=len(model.members[0].require_prototype_head().negatives),
            held_out=len(self.held_out),
            sure=false_accept_count,
        )
        score_text = f" False accepts: {false_accept_count} of {record.held_out} held out."
        summary = f"The model stores {record.kept} not-signs."
        progress.note(summary + score_text if self.held_out else summary)
        return card.with_fields(self.terms, not_signs=record)


def _split_negatives(clips: Sequence[Clip]) -> tuple[list[Clip], list[Clip]]:
    """Split `clips` into (training, held out), keeping related clips together.

    The "val" clips are held out or, if there are none, at most `HELD_OUT_FRACTION` of `clips`.
    """
    groups = group_related([clip.identity for clip in clips], [""] * len(clips)).related
    if any(clip.split == "val" for clip in clips):
        training_groups = set(compress(groups, (clip.split != "val" for clip in clips)))
    else:
        training_groups, remaining_count = set(groups), int(HELD_OUT_FRACTION * len(clips))
        for group, size in Counter(reversed(groups)).items():
            if size <= remaining_count:
                training_groups.remove(group)
                remaining_count -= size
    is_training = [group in training_groups for group in groups]
    return list(compress(clips, is_training)), list(compress(clips, map(not_, is_training)))


def _create_load_error(errors: Sequence[ClipError]) -> DataError:
    return DataError(f"All {len(errors)} not-signs failed to load. First error: {errors[0]}")


def _subsample_clips(clips: list[Clip]) -> list[Clip]:
    return clips[:: 1 + (len(clips) - 1) // MAX_NEGATIVES] if clips else []
