from collections import Counter
from contextlib import ExitStack

import pytest
import torch

import slr_core
from helpers import make_quick_pose_recipe
from slr_core.datasets.splits import split_datasets
from slr_core.progress import SILENT_PROGRESS
from slr_core.torch_backend.encoder import TorchPreprocessor
from slr_core.training import sample_store
from slr_core.training.data import build_training_data
from slr_core.utils.distributed import DistributedContext


@pytest.fixture
def preprocess_counts(monkeypatch):
    counts, try_preprocess = Counter(), TorchPreprocessor.try_preprocess

    def count_calls(preprocessor, clip, arrays):
        counts[clip.id] += 1
        return try_preprocess(preprocessor, clip, arrays)

    monkeypatch.setattr(TorchPreprocessor, "try_preprocess", count_calls)
    return counts


@pytest.mark.slow
@pytest.mark.parametrize("max_bytes", [0, 2**18, 2**28])
def test_overlapping_loads_preprocess_each_clip_once(
    pose_data, preprocess_counts, monkeypatch, max_bytes
):
    monkeypatch.setattr(sample_store, "MAX_BYTES_IN_MEMORY", max_bytes)
    with ExitStack() as resources:
        data = build_training_data(
            pose_data,
            make_quick_pose_recipe(),
            lambda datasets: [split_datasets(datasets, None)],
            distributed=DistributedContext(),
            resources=resources,
            progress=SILENT_PROGRESS,
        )
        assert not preprocess_counts
        views = [data.load_samples(clips, "test") for clips in (data.clips[::-3], data.clips)]
        assert list(preprocess_counts.values()) == [1] * 72
        for view in views:
            clip_arrays = data.loader.read_clips(data.reader, view.clips)
            expected = torch.stack(list(map(data.preprocessor.transforms.prepare, clip_arrays)))
            assert torch.equal(view.get_batch(range(len(view))), expected)


@pytest.mark.slow
def test_refit_reuses_the_samples_of_the_first_model(pose_data, tmp_path, preprocess_counts):
    slr_core.train(pose_data, make_quick_pose_recipe(train__epochs=1), out=tmp_path, refit=True)
    assert list(preprocess_counts.values()) == [1] * 72
