import pickle
import shutil
import tempfile
from contextlib import closing

import numpy as np
import pytest
import torch

import slr_core
from helpers import QUICK_VIDEO_OVERRIDES, NoteRecorder, have_same_weights
from slr_core import Cache, Clip, ClipError, DataError
from slr_core.clips.loader import ClipLoader
from slr_core.media.clip import attach_digests
from slr_core.recipes.factories import build_reader, build_transforms
from slr_core.training import sample_store
from slr_core.training.sample_store import SampleStore
from slr_core.utils.worker_pool import WorkerPool

WORKERS = WorkerPool(1)
TENSORS = torch.arange(10 * 6.0).reshape(10, 3, 2).mT


@pytest.fixture
def store(monkeypatch):
    """Yield a store of ten samples, of which four fit in memory, and one failure."""
    monkeypatch.setattr(sample_store, "MAX_BYTES_IN_MEMORY", 4 * TENSORS[0].nbytes)
    with closing(SampleStore(None, None, None)) as samples:
        for index, tensor in enumerate(TENSORS):
            samples.add_sample(Clip.at(str(index)), tensor.numpy())
        samples.add_sample(Clip.at("bad"), ClipError("it is empty."))
        yield samples


@pytest.fixture
def videos(video_data, tmp_path):
    paths = [
        shutil.copy(path, tmp_path / f"{index}.mp4")
        for index, path in enumerate(list_videos(video_data))
    ]
    return [attach_digests(Clip(path.name, path)) for path in paths]


def list_videos(directory):
    return sorted(directory.rglob("*.mp4"))[:3]


def build_video_store(clips, cache):
    """Return a store of `clips`, and their expected samples."""
    recipe, loader = slr_core.Recipe.resolve("video"), ClipLoader(WORKERS, cache)
    reader, transforms = build_reader(recipe), build_transforms(recipe)
    store = SampleStore(reader, transforms, loader)
    tensors = [transforms.prepare(arrays) for arrays in loader.read_clips(reader, clips)]
    for clip, tensor in zip(clips, tensors, strict=True):
        store.add_sample(clip, tensor.numpy())
    return store, torch.stack(tensors)


def test_get_batch_reads_from_memory_and_from_the_temporary_file(store):
    rows = [9, 0, 4, 3, 9]
    store.get_batch(rows).zero_()
    assert torch.equal(store.get_batch(rows), TENSORS[rows])
    shared = store.to_shared()  # owns the file that the unpickled store maps
    unpickled = pickle.loads(pickle.dumps(shared))
    assert torch.equal(unpickled.get_batch(rows), TENSORS[rows])


def test_select_clips_preserves_the_requested_order(store):
    view = store.select_clips([Clip.at(name) for name in ("7", "bad", "1")])
    assert torch.equal(view.get_batch([0, 1]), TENSORS[[7, 1]])
    assert [clip.id for clip, _ in view.failures] == ["bad"]


def test_cached_samples_are_recomputed_and_survive_cache_clearing(videos, tmp_path, monkeypatch):
    monkeypatch.setattr(sample_store, "MAX_BYTES_IN_MEMORY", 0)
    monkeypatch.delattr(tempfile, "TemporaryFile")
    samples, tensors = build_video_store(videos, cache := Cache(tmp_path / "cache"))
    assert torch.equal(samples.get_batch([2, 0]), tensors[[2, 0]])
    cache.clear()
    samples.get_batch([1])
    assert torch.equal(samples.get_batch([2, 1, 0]), tensors.flip(0))
    assert cache.usage()[0] == 3

    cache.clear()
    shutil.copy(videos[1].path, videos[0].path)
    with pytest.raises(DataError, match=r"0\.mp4 cannot be read again: it has changed"):
        samples.get_batch([0])
    assert cache.usage()[0] == 0


@pytest.mark.parametrize("state", ["empty", "corrupt"])
def test_samples_without_a_valid_cache_entry_are_stored(videos, tmp_path, monkeypatch, state):
    cache = Cache(tmp_path / "cache")
    if state == "corrupt":
        build_video_store(videos, cache)
        for entry in cache.readings.glob("*/*.npz"):
            content = entry.read_bytes()
            entry.write_bytes(content[:5000] + b"\xff" * 5000 + content[10_000:])
    monkeypatch.setattr(Cache, "put", lambda *_: None)
    samples, tensors = build_video_store(videos, cache)
    for clip in videos:
        clip.path.unlink()
    assert torch.equal(samples.get_batch(range(3)), tensors)


def test_find_writable_directory_skips_a_full_disk(tmp_path):
    cache = Cache(tmp_path)
    assert cache.find_writable_directory(1) == tmp_path
    assert str(cache.find_writable_directory(2**62)) == tempfile.gettempdir()


def test_unverified_cache_read_returns_the_stored_arrays(tmp_path):
    arrays = {
        "columns": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "rate": np.array(25),
        "none": np.zeros((0, 3), np.float16),
        "joints é": np.array(["nose", "left_wrist"]),
    }
    (cache := Cache(tmp_path)).put("reader", "digest", arrays)
    np.testing.assert_equal(cache.get("reader", "digest", verify=False), arrays)
    assert cache.get("reader", "other", verify=False) is None


@pytest.mark.slow
def test_clearing_the_cache_during_training_does_not_change_weights(
    video_data, tmp_path, monkeypatch, empty_cache
):
    class CacheClearer(NoteRecorder):
        def advance(self, task, done, *_, **__):
            if task == "Training" and done == 2:
                empty_cache.clear()

    data = shutil.copytree(min(video_data.iterdir()), tmp_path / "data")
    recipe = slr_core.Recipe.resolve(
        "video", overrides={**QUICK_VIDEO_OVERRIDES, "train.epochs": 2}
    )
    for name, min_bytes, progress in (
        ("stored", 2**30, NoteRecorder()),
        ("cached", 0, CacheClearer()),
    ):
        monkeypatch.setattr(sample_store, "MIN_RECOMPUTED_BYTES", min_bytes)
        slr_core.train(data, recipe, out=tmp_path / name, device="cpu", progress=progress)
    assert empty_cache.usage()[0]
    assert have_same_weights(tmp_path / "stored", tmp_path / "cached")
