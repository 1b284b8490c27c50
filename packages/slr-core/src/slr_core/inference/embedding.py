"""Embedding every clip of a data set, for search, clustering and plots."""

import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.joining import make_ids_distinct
from slr_core.datasets.problems import report_clip_problems
from slr_core.datasets.source import DatasetLike, to_data_source
from slr_core.datasets.unlabelled import load_any_clips
from slr_core.errors import ClipError
from slr_core.inference.batching import collect_results
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.clip import Clip
from slr_core.plugins.registry import default_base
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.utils.atomic_write import output_path, write_arrays
from slr_core.utils.results import map_results


@dataclass(frozen=True)
class Embeddings:
    """The result of `embed`."""

    clips: list[Clip]
    vectors: NDArray[np.float32]
    """(clips, width), as `Recognizer.embed` returns them."""
    failures: list[tuple[Clip, ClipError]]


def embed(
    data: DatasetLike | list[DatasetLike],
    model: Model | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = LOGGING_PROGRESS,
) -> Embeddings:
    """Compute the embedding of every clip in `data` with `model`. Labels are not needed.

    Args:
        data: A clip's path, a directory, an index, a `DataSource`, a `Dataset`, or a list.
        model: By default asl2000, or asl100 where that is not installed.
        out: An .npz to write, with the arrays `embeddings`, `ids`, `labels` and `signers`.
        overwrite: Replace that file if it exists.
        progress: Receives progress updates and notes.

    Returns:
        The usable clips with their vectors, and the others with their errors.

    Raises:
        DataError: The data is in no known layout, or has no usable clip.
        ModelError: The model's architecture has no `embed`.
        OptionError: `out` has another suffix, is an input, or exists.
    """
    sources = data if isinstance(data, list) else [data]
    inputs = [to_data_source(source).path for source in sources if not isinstance(source, Dataset)]
    path = None if out is None else output_path(out, ".npz", overwrite=overwrite, inputs=inputs)
    recognizer = Recognizer.of(default_base() if model is None else model)
    for member in recognizer.members:
        member.check_supports_embedding()
    datasets = [load_any_clips(source, recognizer.accepts, progress) for source in sources]
    all_clips = make_ids_distinct([clip for dataset in datasets for clip in dataset.clips])
    if path:  # an index may list files outside its directory
        output_path(path, ".npz", overwrite=overwrite, inputs=[clip.path for clip in all_clips])
    results = recognizer.run_inference(all_clips, recognizer.ensemble.embed_batches)
    vectors = map_results(lambda result: (result.value, result.warning), results)
    usable, failures = collect_results(all_clips, vectors, "Embedding clips", progress)
    report_clip_problems(
        progress,
        errors=((clip.id, error.reason) for clip, error in failures),
        warnings=((clip.id, warning) for clip, (_, warning) in usable),
    )
    clips = [clip for clip, _ in usable]
    embeddings = Embeddings(clips, np.stack([vector for _, (vector, _) in usable]), failures)
    if path:
        arrays = {
            "embeddings": embeddings.vectors,
            "ids": [clip.id for clip in clips],
            "labels": [clip.label for clip in clips],
            "signers": [clip.signer or "" for clip in clips],
        }
        write_arrays(path, arrays, overwrite=overwrite)
    return embeddings
