"""The self-contained HTML report of an evaluation."""

import base64
import io
import os
from collections import Counter

import jinja2

from slr_core.evaluation.metrics import EXCLUSION_REASONS, TOP_K_VALUES, Outcome, Scores
from slr_core.inference.recognizer import Recognizer
from slr_core.plugins.capabilities import draw_anonymous_image
from slr_core.progress import quantity
from slr_core.utils.atomic_write import output_path, write_file

MAX_DRAWN_ERRORS = 12
MAX_MATRIX_LABELS = 30
MAX_IMAGE_SIZE = (880, 880)


def write_report(
    recognizer: Recognizer,
    scores: Scores,
    path: str | os.PathLike[str],
    *,
    frames: bool = False,
    names: bool = False,
    overwrite: bool = False,
) -> None:
    """Write an HTML report of `scores` to `path`: accuracies, confusions, curves and errors.

    By default the page shows no video frame, and names no signer, clip or path.

    Args:
        recognizer: The model that was scored.
        scores: The result of `evaluate` for it.
        path: A file that ends in .html.
        frames: Draw each error on its video's frames, which show faces. Otherwise it is drawn as
            a skeleton, or not at all if the modality has none.
        names: Include signers' names and clips' ids. Otherwise signers are numbered by accuracy.
        overwrite: Replace the file if it exists.

    Raises:
        OptionError: `path` has another suffix, or already exists.
    """
    path = output_path(path, ".html", ".htm", overwrite=overwrite)
    errors = [outcome for outcome in scores.outcomes if outcome.predicted and outcome.rank != 1]
    confident_errors = sorted(errors, key=lambda outcome: -outcome.probability)[:MAX_DRAWN_ERRORS]
    by_signer = _sort_by_accuracy(scores.by_signer)
    if not names:  # sorted again, so that ties do not keep the names' alphabetical order
        counts = sorted((row[1:] for row in by_signer), key=lambda row: (row[0] / row[1], row[1]))
        by_signer = [(f"Signer {number}", *row) for number, row in enumerate(counts, 1)]
    history = recognizer.card.history
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = "{:.1%}".format
    page = environment.get_template("report.html").render(
        scores=scores,
        top_k_values=TOP_K_VALUES,
        metadata=recognizer.card,
        by_label=_sort_by_accuracy(scores.count_correct_by(lambda clip: clip.label)),
        by_signer=by_signer,
        matrix_labels=_select_most_confused_labels(scores),
        matrix=Counter((outcome.clip.label, outcome.predicted) for outcome in scores.outcomes),
        losses=[(record.epoch, record.loss) for record in history],
        accuracies=[
            (record.epoch, record.val_top1) for record in history if record.val_top1 is not None
        ],
        errors=[
            (outcome, _draw_clip(recognizer, outcome, frames=frames))
            for outcome in confident_errors
        ],
        unclassified=_list_unclassified(scores, names=names),
        names=names,
    )
    write_file(path, page, overwrite=overwrite)


def _sort_by_accuracy(groups: dict[str, tuple[int, int]]) -> list[tuple[str, int, int]]:
    rows = (
        (name, correct_count, clip_count) for name, (correct_count, clip_count) in groups.items()
    )
    return sorted(rows, key=lambda row: row[1] / row[2])


def _select_most_confused_labels(scores: Scores) -> list[str]:
    confused = (label for *pair, _ in scores.confusions for label in map(str, pair))
    return sorted(list(dict.fromkeys([*confused, *scores.labels]))[:MAX_MATRIX_LABELS])


def _list_unclassified(scores: Scores, *, names: bool) -> list[tuple[str, str]]:
    """List the unclassified clips of `scores`: (id, reason) if `names`, else (count, cause).

    A reader's error message may quote a file's name or content, so it is shown only with `names`.
    """

    def describe_outcome(outcome: Outcome) -> str:
        cause = "no sign was found" if outcome.counts else "the file is missing or unreadable"
        cause = EXCLUSION_REASONS[outcome.exclusion] if outcome.exclusion else cause
        status = "Counted as wrong" if outcome.counts else "Not scored"
        return f"{status}: {outcome.portable_reason}" if names else f"{status}: {cause}."

    unclassified = [outcome for outcome in scores.listed if outcome.reason]
    if names:
        return [(outcome.clip.id, describe_outcome(outcome)) for outcome in unclassified]
    counts = Counter(map(describe_outcome, unclassified))
    return [(quantity(count, "clip"), cause) for cause, count in counts.items()]


def _draw_clip(recognizer: Recognizer, outcome: Outcome, *, frames: bool) -> str | None:
    """Render `outcome.clip` as a base64 JPEG, or return None if no reader of `recognizer` can.

    The image includes source video pixels only if `frames` is true.
    """
    for reader in recognizer.readers:
        clip = reader.best_form(outcome.clip)
        arrays = recognizer.loader.read(reader, clip)
        if image := reader.poster(clip, arrays) if frames else draw_anonymous_image(reader, arrays):
            image.thumbnail(MAX_IMAGE_SIZE)
            image.save(jpeg := io.BytesIO(), "JPEG", quality=80)
            return base64.b64encode(jpeg.getvalue()).decode()
    return None
