"""Cross-validation: a model for each fold, so that every clip is tested once."""

import os
from dataclasses import replace

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.splits import FoldBy, SplitAssignment, split_into_folds
from slr_core.errors import DataError, OptionError, option
from slr_core.evaluation.metrics import PooledScores, Scores
from slr_core.evaluation.predictions import write_predictions
from slr_core.inference.recognizer import Model
from slr_core.model_store.storage import FOLD_DIRECTORY_NAME
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.recipes.recipe import Recipe
from slr_core.training.job import TrainingJob, start_job
from slr_core.training.run_directory import RunDirectory
from slr_core.training.validator import Validator

PREDICTIONS_FILE_NAME = "predictions.csv"


def crossvalidate(
    data: DatasetLike,
    recipe: Recipe | str | None = None,
    *,
    out: str | os.PathLike[str],
    folds: int | None = None,
    split_by: FoldBy | None = None,
    start_from: Model | None = None,
    seed: int = 0,
    device: str = "auto",
    resume: bool = True,
    progress: Progress = LOGGING_PROGRESS,
) -> PooledScores:
    """Split `data` into `folds` folds, and test each with a model trained on the others.

    Args:
        data: A directory, an index, a `DataSource` or a `Dataset`. Its official split is ignored.
        recipe: A recipe, or a plugin's name for its default one.
        out: The directory for the models `fold-1`, `fold-2` and so on, and for `predictions.csv`.
        folds: The number of folds. By default 5, or the number of signers if that is smaller.
        split_by: "signer" or "random". By default it is by signer, if every clip has one.
        start_from: A model that each fold fine-tunes. The clips that it has seen are not tested.
        seed: Seeds the training, but not the assignment to folds.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        resume: Reuse the finished folds and the checkpoints of an identical run in `out`.
        progress: Receives progress updates and notes.

    Returns:
        The pooled scores, with each fold's scores in `folds`.

    Raises:
        DataError: The data cannot be understood or split into folds, or too little of it is usable.
        ModelError: `out` is not empty, or holds a different run.
        OptionError: An argument's value is not allowed, or `device` is not available.
        TrainingError: The loss is not finite.
    """
    if folds is not None and folds < 2:
        raise OptionError(f"{option('folds', folds)} is too few. Give two or more.")
    if split_by not in (None, "signer", "random"):
        raise OptionError(f"{option('split_by', split_by)} is invalid. Choose signer or random.")

    def split_clips(datasets: list[Dataset]) -> list[SplitAssignment]:
        (dataset,) = datasets
        return split_into_folds(dataset, folds, split_by)

    with start_job([data], split_clips, recipe, start_from, seed, device, progress) as job:
        splits = job.data.splits
        plan = {"folds": len(splits), "split_by": splits[0].methods["test"][0], **job.build_plan()}
        directory = job.claim_directory(out, plan, resume=resume)
        job.data.populate_shared_cache()
        job.data.load_samples(job.data.clips, "cross-validation")
        if not all(job.data.load_samples(split.clips_by_split["test"], "test") for split in splits):
            raise DataError(
                f"One of the {len(splits)} folds has no clip that can be tested. Give more clips "
                f"or fewer {option('folds')}."
            )
        job.distributed.run_on_main_and_broadcast(lambda: directory.write_plan(plan))
        scores = PooledScores.from_folds(
            [_run_fold(job, directory, fold_index) for fold_index in range(len(splits))]
        )
        predictions_path = directory.path / PREDICTIONS_FILE_NAME
        if job.distributed.is_main_process and not predictions_path.exists():
            write_predictions(scores, predictions_path)
        return scores


def _run_fold(job: TrainingJob, run_directory: RunDirectory, fold_index: int) -> Scores:
    """Train fold `fold_index` of `job` unless `run_directory` has it. Return its test scores."""
    name, split = f"Fold {fold_index + 1} of {len(job.data.splits)}", job.data.splits[fold_index]
    directory = RunDirectory(run_directory.path / FOLD_DIRECTORY_NAME.format(fold_index + 1))
    if model := directory.load_finished_model(job.distributed):
        job.progress.note(f"{name} is already trained.")
    else:
        job.progress.note(f"{name}: {split.format_summary()}.")
        job = replace(job, task=f"{name}: training")
        model = job.fit_model(directory, split, *job.data.load_split(split), score_test=False)
    for member in model.members:
        member.network.to(job.device)
    clips = [clip for split_clips in split.clips_by_split.values() for clip in split_clips]
    training_signers = model.card.index.find_training_signers(clips)
    validator = Validator(model.labels, training_signers, job.distributed)
    return validator.compute_scores(
        model, job.data.load_samples(split.clips_by_split["test"], "test"), "test"
    )
