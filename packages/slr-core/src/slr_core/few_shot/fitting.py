"""The step that `teach` and `Classroom.teach` share: from embedded examples to a recognizer."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from slr_core.datasets.synonyms import find_synonyms, restrict_synonyms
from slr_core.few_shot.example_selection import drop_duplicate_examples
from slr_core.few_shot.examples import Example, build_recognizer_from_examples
from slr_core.few_shot.negatives import NegativeSet
from slr_core.few_shot.similar_signs import report_similar_signs
from slr_core.inference.recognizer import Recognizer
from slr_core.progress import Progress


def fit_taught_model(
    base: Recognizer,
    examples: Sequence[Example],
    progress: Progress,
    retained_labels: Collection[str] = (),
    negatives: NegativeSet | None = None,
) -> Recognizer:
    """Fit a recognizer to the distinct `examples`, and report duplicates and similar signs.

    The result also has the `retained_labels` of `base`, and its metadata.
    """
    distinct = drop_duplicate_examples(examples, base, retained_labels, progress)
    model = build_recognizer_from_examples(base, distinct, retained_labels, negatives, progress)
    if len(distinct) < len(examples):  # a dropped clip may still be shared with another label
        groups = [*model.synonyms, *find_synonyms([example.clip for example in examples])]
        model = replace(model, synonyms=restrict_synonyms(groups, model.labels))
    report_similar_signs(model, {example.clip.label for example in distinct}, progress)
    return model
