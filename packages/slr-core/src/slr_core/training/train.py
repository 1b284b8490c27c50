"""The `train` entry point: from a data set and a recipe to a model directory."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.problems import find_read_errors, report_clip_problems
from slr_core.datasets.source import DatasetLike
from slr_core.datasets.splits import SplitAssignment, SplitBy, split_datasets
from slr_core.few_shot.negatives import NegativeSet
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.recipes.recipe import Recipe
from slr_core.training.job import start_job
from slr_core.training.run_directory import RunDirectory

BEFORE_REFIT_DIRECTORY_NAME = "before-refit"


@dataclass(frozen=True)
class Run:
    """The result of `train`."""

    folder: Path
    recognizer: Recognizer
    data: DatasetLike | list[DatasetLike]
    """The training data, or the directory of the generated data set if `data` was None."""


def train(
    data: DatasetLike | list[DatasetLike] | None,
    recipe: Recipe | str | None = None,
    *,
    start_from: Model | None = None,
    not_signs: DatasetLike | None = None,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    split_by: SplitBy | None = None,
    device: str = "auto",
    refit: bool = False,
    resume: bool = False,
    progress: Progress = LOGGING_PROGRESS,
) -> Run:
    """Train a recognizer on `data` with `recipe`, and save it to `out`.

    Args:
        data: A directory, an index, a `DataSource` or a `Dataset`; a list of them, which are
            joined; or None, for a small generated set.
        recipe: A recipe, or a plugin's name for its default one.
        start_from: A model whose matching tensors initialise the networks, whatever their
            architecture. Its terms and seen clips are inherited.
        not_signs: Negatives, such as clips of talking or of other signs. They lower the
            confidence of similar clips, and some are held out to measure false accepts.
        out: The model's directory. By default it is a new one in `runs/`.
        seed: Seeds the initialization, the shuffling and the augmentation, but not the split.
        split_by: "official", "signer" or "random". By default, the first that the data allows.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps".
        refit: Score the model on test, then train a second one, which keeps that score, on every
            clip. Without this, no network ever sees the test clips.
        resume: Resume the interrupted run in `out`.
        progress: Receives progress updates and notes.

    Returns:
        The model, its directory, and its training data.

    Raises:
        DataError: The data cannot be understood or split, or too little of it is usable.
        ModelError: `out` is not empty, or holds a different run.
        OptionError: No parameter matches `start_from`, or `device` is not available.
        TrainingError: The loss is not finite.
    """

    def split_clips(datasets: list[Dataset]) -> list[SplitAssignment]:
        return [split_datasets(datasets, split_by)]

    with start_job(data, split_clips, recipe, start_from, seed, device, progress) as job:
        (split,), clips = job.data.splits, job.data.clips
        if not_signs is not None:
            labels = [clip.label for clip in clips]
            negatives = NegativeSet.from_data(
                not_signs, [job.data.reader], labels, clips, job.progress
            )
            job = replace(job, negatives=negatives)
        plan = {**job.build_plan(), "refit": refit}
        directory = job.claim_directory(out, plan, resume=resume)
        job.data.populate_shared_cache()
        training, validation = job.data.load_split(split)
        if not refit:  # a refit loads the test clips, and reports their errors then
            errors = find_read_errors(job.data.datasets, split.clips_by_split["test"])
            report_clip_problems(job.progress, errors=errors)
        if job.negatives:
            job.negatives.check_usable(job.data.preprocessor)
        job.distributed.run_on_main_and_broadcast(lambda: directory.write_plan(plan))
        if refit:
            first_directory = RunDirectory(directory.path / BEFORE_REFIT_DIRECTORY_NAME)
            tested = job.fit_model(first_directory, split, training, validation, score_test=True)
            recognizer = job.refit_model(directory, tested)
        else:
            recognizer = job.fit_model(directory, split, training, validation, score_test=False)
        return Run(directory.path, recognizer, job.data.source)
