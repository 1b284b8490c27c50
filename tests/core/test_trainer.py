import math
import threading
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import slr_core
from helpers import generate_take, make_quick_pose_recipe
from slr_core import TrainingError
from slr_core.clips import loader as loader_module
from slr_core.clips.loader import ClipLoader
from slr_core.media.clip import attach_digests
from slr_core.recipes.factories import build_reader
from slr_core.torch_backend.devices import has_valid_bfloat16_gradients
from slr_core.training.losses import LossAccumulator
from slr_core.training.prefetch import prefetch_batches
from slr_core.utils.distributed import DistributedContext
from slr_keypoints.io import loading
from slr_keypoints.orders import MEDIAPIPE
from slr_pose.models.gcn_bert import GcnBert
from slr_pose.transforms.sequence import WholeSign
from slr_video.models.skresnet_tcn import SkResNetTcn


def corrupt_call(monkeypatch, owner, name, call_number, transform=lambda result: result * math.nan):
    """Apply `transform` to the result of the method's 1-based `call_number`."""
    method, calls = getattr(owner, name), []

    def patched_method(*arguments):
        calls.append(None)
        return transform(method(*arguments)) if len(calls) == call_number else method(*arguments)

    monkeypatch.setattr(owner, name, patched_method)


def train_model(data, out, recipe=None):
    return slr_core.train(data, recipe or make_quick_pose_recipe(), out=out, device="cpu")


def test_prefetch_batches_loads_one_batch_ahead_on_gpu():
    loaded = [threading.Event() for _ in range(3)]
    samples = SimpleNamespace(get_batch=lambda rows: loaded[rows[0]].set() or rows)
    batches = prefetch_batches(samples, torch.arange(3).split(1), torch.device("mps"))
    assert next(batches) == [0]
    assert loaded[1].wait(60)
    assert not loaded[2].is_set()
    assert list(batches) == [[1], [2]]


def test_loss_accumulator_sums_micro_batches_and_averages_steps():
    losses = LossAccumulator(DistributedContext(), repr)
    for step, loss in ((0, 1.0), (0, 2.0), (1, 7.0)):
        losses.add(step, torch.arange(2), torch.zeros(2), torch.tensor(loss))
    losses.fetch_pending()
    assert losses.mean == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "method", "call_number", "cause"),
    [
        (WholeSign, "augment", 3, "step 3, because the plugin's augmentation"),
        (GcnBert, "loss", 1, "step 1, before any update"),
        (GcnBert, "loss", 3, "step 3: training has diverged"),
        (WholeSign, "prepare", 5, r"because .*\.npz has non-finite values"),
    ],
)
def test_non_finite_loss_is_attributed_to_its_step(
    pose_data, tmp_path, monkeypatch, owner, method, call_number, cause
):
    corrupt_call(monkeypatch, owner, method, call_number)
    with pytest.raises(TrainingError, match=cause):
        train_model(pose_data, tmp_path)


def test_exception_after_non_finite_loss_is_reported_as_divergence(
    pose_data, tmp_path, monkeypatch
):
    corrupt_call(monkeypatch, GcnBert, "loss", 2)
    corrupt_call(monkeypatch, GcnBert, "loss", 3, int)
    with pytest.raises(TrainingError, match="step 2: training has diverged"):
        train_model(pose_data, tmp_path)


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("map_size", [1, 2, 3])
def test_bfloat16_gradients_match_float32_when_reported_valid(map_size, stride):
    torch.manual_seed(0)
    network, maps = (
        nn.Conv2d(16, 32, 3, stride, 1, bias=False),
        torch.randn(24, 16, map_size, map_size),
    )
    is_valid = has_valid_bfloat16_gradients(network, maps)
    assert is_valid == ((map_size, stride) != (1, 2))
    gradients = []
    for enabled in (False, is_valid):
        with torch.autocast("cpu", enabled=enabled):
            loss = network(maps).float().square().sum()
        gradients += torch.autograd.grad(loss, network.weight)
    assert torch.dist(*gradients) < 0.02 * gradients[0].norm()


@pytest.mark.slow
@pytest.mark.parametrize(("size", "precision"), [(16, torch.float32), (32, torch.bfloat16)])
def test_trainer_uses_float32_for_strided_convolution_of_one_pixel(
    video_data, tmp_path, monkeypatch, size, precision
):
    forward = SkResNetTcn.forward

    def raise_in_training(network, clips):
        if network.training:
            raise InterruptedError(forward(network, clips).dtype)
        return forward(network, clips)

    monkeypatch.setattr(SkResNetTcn, "forward", raise_in_training)
    overrides = {
        "input.size": size,
        "model.widths": (16, 32, 48, 64),
        "model.pretrained": False,
        "train.mixed_precision": True,
    }
    recipe = slr_core.Recipe.resolve("video", preset="large", overrides=overrides)
    with pytest.raises(InterruptedError, match=str(precision)):
        train_model(min(video_data.iterdir()), tmp_path, recipe)


@pytest.mark.slow
@pytest.mark.parametrize("cache_bytes", [0, 2**27])
def test_keypoint_file_is_read_once_if_memory_cache_has_capacity(
    pose_data, tmp_path, monkeypatch, cache_bytes
):
    read, paths = loading.read, []
    monkeypatch.setattr(loader_module, "MEMORY_CACHE_BYTES", cache_bytes or 1)
    monkeypatch.setattr(
        loading, "read", lambda path, *rest: paths.append(path) or read(path, *rest)
    )
    monkeypatch.setattr(WholeSign, "settle", lambda *_: {})  # it reads a sample separately
    clips = train_model(pose_data, tmp_path).recognizer.card.clips
    reread_count = sum(clip.part != "test" for clip in clips) * (not cache_bytes)
    assert len(paths) == len(clips) + reread_count


def test_memory_cache_keys_on_content_and_file_options(tmp_path):
    generate_take().save(path := tmp_path / "a.npz")
    np.save(bare_path := tmp_path / "b.npy", generate_take().select(MEDIAPIPE))
    loader, reader = ClipLoader(), build_reader(make_quick_pose_recipe())
    loader.read(reader, clip := attach_digests(slr_core.Clip.at(path)))["points"][:] = 0
    np.testing.assert_equal(loader.read(reader, clip)["points"], generate_take().points)
    generate_take(seed=2).save(path)
    arrays = loader.read(reader, attach_digests(slr_core.Clip.at(path)))
    np.testing.assert_equal(arrays["points"], generate_take(seed=2).points)
    clip = attach_digests(slr_core.Clip.at(bare_path))
    sizes = [
        loader.read(reader, replace(clip, file_options=(("input.aspect", aspect),)))["size"]
        for aspect in (1, 1.25)
    ]
    assert [width / height for width, height in sizes] == [1, 1.25]
