"""The two stages of teaching: embedding the examples, and building a recognizer from them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from slr_core.datasets.synonyms import find_synonyms, restrict_synonyms
from slr_core.errors import ClipError, OptionError
from slr_core.few_shot.durations import estimate_sign_durations
from slr_core.few_shot.negatives import NegativeSet
from slr_core.few_shot.prototypes import (
    add_cohort,
    add_examples,
    fit_open_set_rejection,
    remap_labels,
    reset_head,
)
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Encoding
from slr_core.inference.prediction import Prediction
from slr_core.inference.recognizer import Recognizer
from slr_core.media.clip import Clip
from slr_core.model_store.config import TAUGHT_THRESHOLDS
from slr_core.progress import LOGGING_PROGRESS, Progress

MAX_AUGMENTATIONS = 8  # for each example, and as many for its mirror image
TOTAL_AUGMENTATIONS = 1000  # over all examples; many examples already cover the variation


@dataclass(frozen=True)
class Example:
    """A labelled clip and its encodings by a base model, which depend on no other clip."""

    clip: Clip
    encodings: list[Encoding]
    """One for each member."""
    seconds: float | None
    warning: str | None = None
    """The reader's warning, such as a low hand detection rate."""

    def predict_with(self, model: Recognizer, top: int = 5) -> Prediction:
        """Return the prediction of a `model` taught from the same base, with no forward pass."""
        ensemble = model.ensemble
        (probabilities,) = ensemble.compute_probabilities(ensemble.score_encodings(self.encodings))
        return ensemble.rank_signs(probabilities, top)


def compute_augmentation_count(example_count: int) -> int:
    """Return the number of augmentations to embed for each of `example_count` examples."""
    return max(1, min(MAX_AUGMENTATIONS, TOTAL_AUGMENTATIONS // example_count))


def embed_examples(
    base: Recognizer, clips: Sequence[Clip], augmentation_count: int = MAX_AUGMENTATIONS
) -> Iterator[Example | ClipError]:
    """Embed `clips` with `base`, each with `augmentation_count` variants. Yield examples or errors.

    Raises:
        ModelError: The base's architecture has no `embed`.
    """
    for member in base.members:
        member.check_supports_embedding()
    encoders = [member.encoder.as_torch() for member in base.members]

    def encode_batches(batches: list[Array]) -> Iterator[list[Encoding]]:
        pairs = zip(encoders, batches, strict=True)
        encodings = (
            encoder.encode_augmented(batch, augmentation_count) for encoder, batch in pairs
        )
        return map(list, zip(*encodings, strict=True))

    for clip, result in zip(clips, base.run_inference(clips, encode_batches), strict=True):
        if isinstance(result, ClipError):
            yield result
        else:
            seconds = base.preprocessor.measure_sign_seconds(result.arrays)
            yield Example(clip, result.value, seconds, result.warning)


def build_recognizer_from_examples(
    base: Recognizer,
    examples: Sequence[Example],
    retained_labels: Collection[str] = (),
    negatives: NegativeSet | None = None,
    progress: Progress = LOGGING_PROGRESS,
) -> Recognizer:
    """Return a recognizer for the labels of `examples` and the `retained_labels` of `base`.

    This is the fast stage. The result shares the networks and the metadata of `base`.

    Raises:
        OptionError: The result would have no label.
    """
    clips = [example.clip for example in examples]
    if not (labels := sorted({*retained_labels, *(clip.label for clip in clips)})):
        raise OptionError("No sign would be left. Forget fewer, or give examples of new ones.")
    index_by_label, retained_set = (
        {label: index for index, label in enumerate(labels)},
        set(retained_labels),
    )
    new_indices = np.array(
        [index_by_label[label] if label in retained_set else -1 for label in base.labels]
    )
    label_indices = np.array([index_by_label[clip.label] for clip in clips], np.int64)
    total_weight, members = sum(member.weight for member in base.members), []
    for index, member in enumerate(base.members):
        head = member.prototype_head
        if head is not None and not member.taught:
            head = add_cohort(head)
        mirror_pairs = [
            new_index for new_index in new_indices[member.mirror_pairs].tolist() if new_index >= 0
        ]
        encoding = (
            Encoding.concatenate([example.encodings[index] for example in examples])
            if examples
            else None
        )
        if encoding is not None and not retained_labels:
            head = reset_head(head, encoding, label_indices)
        assert head is not None  # `_get_retained_labels` refuses a member with no head
        head = remap_labels(head, new_indices)
        if encoding is not None:
            head = add_examples(head, encoding, label_indices, mirror_pairs)
        uncalibrated = replace(member, temperature=1, weight=member.weight / total_weight)
        members.append(
            replace(uncalibrated, prototype_head=head, mirror_pairs=mirror_pairs, taught=True)
        )

    base_synonyms = restrict_synonyms(base.synonyms, retained_labels)
    sign_seconds = estimate_sign_durations(
        (example.clip.label, example.seconds) for example in examples
    )
    sign_seconds |= {
        label: base.sign_seconds[label] for label in retained_labels if label in base.sign_seconds
    }
    taught = replace(
        base,
        labels=labels,
        members=members,
        synonyms=restrict_synonyms([*base_synonyms, *find_synonyms(clips)], labels),
        sign_seconds=sign_seconds,
        thresholds=TAUGHT_THRESHOLDS,
    )
    if negatives:
        taught = negatives.add_to_model(taught, progress)
    fitted_members = [
        replace(member, prototype_head=fit_open_set_rejection(member.require_prototype_head()))
        for member in taught.members
    ]
    return replace(taught, members=fitted_members)
