"""CSV output of the prediction for each clip."""

from slr_core.evaluation.metrics import Outcome, PooledScores, Scores
from slr_core.utils.atomic_write import PathLike, output_path, write_file
from slr_core.utils.csv_output import format_csv

COLUMNS = ("clip", "signer", "label", "predicted", "probability", "rank", "right", "sure", "reason")


def write_predictions(scores: Scores, path: PathLike, *, overwrite: bool = False) -> None:
    """Write one CSV row per clip in `scores` to `path`. Column `right` averages to top-1.

    The table names clips and signers, as the data does.

    Args:
        scores: The result of `evaluate`, or of `crossvalidate`, which adds a `fold` column.
        path: A file that ends in .csv.
        overwrite: Replace the file if it exists.

    Raises:
        OptionError: `path` has another suffix, already exists, or is part of the scored data.
    """
    path = output_path(path, ".csv", overwrite=overwrite, inputs=scores.data_paths)
    if isinstance(scores, PooledScores):
        folds = enumerate(scores.folds, 1)
        rows = [
            (*_format_row(outcome), str(fold_number))
            for fold_number, fold in folds
            for outcome in fold.listed
        ]
        rows.insert(0, (*COLUMNS, "fold"))
    else:
        rows = [COLUMNS, *map(_format_row, scores.listed)]
    write_file(path, format_csv(rows).encode("utf-8-sig"), overwrite=overwrite)


def _format_row(outcome: Outcome) -> tuple[str | None, ...]:
    clip, has_prediction = outcome.clip, outcome.predicted is not None
    return (
        clip.id,
        clip.signer,
        clip.label,
        outcome.predicted,
        f"{outcome.probability:.4f}" if has_prediction else None,
        str(outcome.rank or ""),
        str(int(outcome.rank == 1)) if outcome.counts else None,
        str(int(outcome.sure)) if has_prediction else None,
        outcome.portable_reason,
    )
