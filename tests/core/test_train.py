import errno
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import slr_core
from helpers import (
    QUICK_POSE_OVERRIDES,
    QUICK_VIDEO_OVERRIDES,
    NoteRecorder,
    generate_take,
    have_same_weights,
    make_quick_pose_recipe,
)
from slr_core import Recognizer, train
from slr_core.plugins.registry import registered
from slr_core.training.mirror_pairs import find_mirror_pairs
from slr_core.training.sample_store import SampleStore
from slr_keypoints.skeleton import MIRROR_INDICES
from slr_pose import JOINTS, Keypoints

COMMAND = ["-m", "slr_cli", "train", "--plugin=pose", "--device=cpu"]
COMMAND += [f"--set={key}={value}" for key, value in QUICK_POSE_OVERRIDES.items()]


class InterruptAtStep(NoteRecorder):
    def __init__(self, step):
        super().__init__()
        self.remaining_steps = step

    def advance(self, task, completed, total, detail=""):
        self.remaining_steps -= task == "Training"
        if not self.remaining_steps:
            raise KeyboardInterrupt


def train_model(data, out, recipe=None, **arguments):
    return train(data, recipe or make_quick_pose_recipe(), out=out, device="cpu", **arguments)


@pytest.mark.slow
def test_train_is_deterministic_per_seed_and_preserves_global_rng(pose_data, tmp_path):
    state = torch.get_rng_state()
    first, second, other = (
        train_model(pose_data, tmp_path / str(index), seed=index // 2) for index in range(3)
    )
    assert have_same_weights(first.folder, second.folder)
    assert not have_same_weights(first.folder, other.folder)
    assert first.recognizer.card.clips == other.recognizer.card.clips
    assert torch.equal(state, torch.get_rng_state())
    assert sorted({*os.listdir(first.folder)} - {"tensorboard"}) == [
        "README.md",
        "config.json",
        "epochs.csv",
        "leakage_index.safetensors",
        "model.safetensors",
        "run.json",
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "refit", "step"), [("ranger", False, 15), ("adam", True, 40)]
)
def test_resume_after_keyboard_interrupt_gives_identical_weights(
    pose_data, tmp_path, optimizer, refit, step
):
    recipe = make_quick_pose_recipe(train__optimizer=optimizer, train__mixup=0.4)
    train_model(pose_data, tmp_path / "uninterrupted", recipe, refit=refit)
    with pytest.raises(KeyboardInterrupt):
        train_model(
            pose_data, tmp_path / "interrupted", recipe, refit=refit, progress=InterruptAtStep(step)
        )
    with pytest.raises(slr_core.ModelError, match="unfinished run"):
        Recognizer.load(tmp_path / "interrupted")
    train_model(
        pose_data,
        tmp_path / "interrupted",
        recipe,
        refit=refit,
        resume=True,
        progress=(notes := NoteRecorder()),
    )
    assert "Resuming after epoch" in notes.text
    assert have_same_weights(tmp_path / "uninterrupted", tmp_path / "interrupted")


# The plan, the epochs, a checkpoint, the weights and the config.
@pytest.mark.slow
@pytest.mark.parametrize("failing_write", [0, 3, 4, 9, 10])
def test_resume_after_full_disk_gives_identical_weights(
    pose_data, tmp_path, monkeypatch, failing_write
):
    train_model(pose_data, tmp_path / "uninterrupted")
    writes = iter(range(99))

    def fsync(_):
        if next(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        train_model(pose_data, tmp_path / "interrupted")
    train_model(pose_data, tmp_path / "interrupted", resume=True)
    assert have_same_weights(tmp_path / "uninterrupted", tmp_path / "interrupted")


@pytest.mark.slow
def test_resume_after_sigkill_gives_identical_weights(pose_data, tmp_path):
    command = [
        sys.executable,
        *COMMAND,
        pose_data,
        "--epochs=30",
        "--out",
        tmp_path / "interrupted",
    ]
    with subprocess.Popen(command) as process:
        while not (tmp_path / "interrupted/checkpoint").exists() and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    recipe, notes = make_quick_pose_recipe(train__epochs=30), NoteRecorder()
    train_model(pose_data, tmp_path / "interrupted", recipe, resume=True, progress=notes)
    assert "Resuming after epoch" in notes.text
    assert have_same_weights(
        tmp_path / "interrupted", train_model(pose_data, tmp_path / "uninterrupted", recipe).folder
    )


@pytest.mark.slow
def test_train_runs_in_two_processes_under_torchrun(pose_data, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    options = [pose_data, "--epochs=25", "--set=train.clips_at_once=2", "--out", tmp_path / "run"]
    completed = subprocess.run(
        [*launcher, *COMMAND, *options], capture_output=True, text=True, check=False
    )
    assert completed.returncode == 0, completed.stderr
    assert completed.stdout.count("Saved to") == 1
    assert '"processes": 2' in (tmp_path / "run/run.json").read_text()
    stored = Recognizer.load(tmp_path / "run").card.metrics["val"]
    assert stored == slr_core.evaluate(tmp_path / "run", pose_data, split="val").summary() | {
        "already_seen": 0,
        "caveats": stored["caveats"],
    }
    assert stored["clips"] == 12
    assert stored["top1"] > 0.6


@pytest.mark.slow
def test_train_never_overwrites_an_existing_run(pose_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [str(train_model(pose_data, None).folder) for _ in range(2)] == [
        "runs/pose",
        "runs/pose-2",
    ]
    assert str(train_model(pose_data, None, resume=True).folder) == "runs/pose-2"
    assert str(train_model(pose_data, None, seed=5, resume=True).folder) == "runs/pose-3"
    with pytest.raises(slr_core.ModelError, match="already exists"):
        train_model(pose_data, "runs/pose")
    with pytest.raises(slr_core.ModelError, match="already exists"):
        train_model(pose_data, "runs", resume=True)
    with pytest.raises(slr_core.ModelError, match="seed was 0 and is now 1"):
        train_model(pose_data, "runs/pose", seed=1, resume=True)


@pytest.mark.slow
def test_divergence_error_suggests_a_lower_learning_rate(pose_data, tmp_path):
    with pytest.raises(slr_core.TrainingError, match=r"not finite.*train\.learning_rate=1e\+29"):
        train_model(pose_data, tmp_path, make_quick_pose_recipe(train__learning_rate=1e30))


@pytest.mark.slow
def test_gradient_accumulation_matches_full_batch(pose_data, tmp_path):
    class Mean(torch.nn.Linear):
        def __init__(self, num_labels, input_shape, options):
            super().__init__(110, num_labels)

        def forward(self, clips):
            return super().forward(clips.mean(1).flatten(1))

    spec = slr_core.ArchitectureSpec(
        "mean", "pose", Mean, optimizer=lambda network, _: torch.optim.SGD(network.parameters(), 1)
    )
    plugin = type("Plugin", (), {"slr_architectures": slr_core.hookimpl(lambda: [spec])})
    common_overrides = {
        "input.normalise": False,
        "input.frames": 64,
        "input.mirror": False,
        "train.steps": 3,
    }
    weights = []
    with registered("mine", plugin):
        for micro_batch_size in (3, "auto"):
            overrides = {
                **common_overrides,
                "train.clips_at_once": micro_batch_size,
                "train.mixed_precision": False,
            }
            recipe = slr_core.Recipe.resolve("mine", overrides=overrides)
            weights.append(
                train_model(pose_data, tmp_path / str(micro_batch_size), recipe)
                .recognizer.members[0]
                .network.weight
            )
    assert torch.allclose(*weights, atol=1e-5)


@pytest.mark.slow
def test_train_reports_and_skips_unreadable_clips(pose_data, tmp_path):
    data = shutil.copytree(pose_data, tmp_path / "data")
    for signer in data.iterdir():
        (signer / "flat-wave/0.npz").write_bytes(signer.name.encode())
    result = train_model(data, tmp_path / "run", progress=(notes := NoteRecorder()))
    assert "Cannot use 4 clips, such as signer-" in notes.text
    assert "Covers 11 of 12 listed clips." in result.recognizer.card.metrics["val"]["caveats"]


@pytest.mark.slow
def test_refit_trains_on_all_clips_and_keeps_held_out_metrics(pose_data, tmp_path):
    card = train_model(pose_data, tmp_path, refit=True).recognizer.card
    assert [clip.part for clip in card.clips] == ["train"] * 72
    assert card.metrics["test"] == slr_core.evaluate(tmp_path / "before-refit", pose_data).summary()
    with pytest.raises(slr_core.DataError, match="refitted on every clip"):
        slr_core.evaluate(tmp_path, pose_data)


def mirror_keypoints(clip):
    points = clip.points[:, MIRROR_INDICES] * np.float32([-1, 1, 1]) + np.float32([1, 0, 0])
    return Keypoints(points, JOINTS)


@pytest.mark.slow
def test_mirror_pairs_stay_distinct_and_other_signs_are_mirror_invariant(tmp_path):
    for index in range(8):
        generate_take("wave", seed=index).save(tmp_path / f"data/right/{index}.npz")
        mirror_keypoints(generate_take("wave", seed=10 + index)).save(
            tmp_path / f"data/left/{index}.npz"
        )
        generate_take("drop", seed=20 + index).save(tmp_path / f"data/down/{index}.npz")
    train_model(tmp_path / "data", tmp_path / "run", make_quick_pose_recipe(train__epochs=40))
    queries = [generate_take("wave", seed=99), generate_take("drop", seed=99)]
    predictions = Recognizer.load(tmp_path / "run").predict(
        [*queries, *map(mirror_keypoints, queries)]
    )
    assert [prediction.label for prediction in predictions] == ["right", "down", "left", "down"]
    assert min(prediction.probability for prediction in predictions) > 0.6


def test_find_mirror_pairs_ignores_chance_matches_among_many_labels():
    """Use 600 labels with 3 samples each. Mirroring negates feature 0, the dominant hand."""
    generator = torch.Generator().manual_seed(0)
    centers = torch.randn(600, 24, generator=generator) * 0.3
    centers[:, 0] = torch.tensor([5.0, -5]).repeat(300)
    labels = torch.arange(600).repeat(3)
    flip = torch.tensor([-1.0] + [1] * 23)
    transforms = SimpleNamespace(input_shape=(24,), outline=torch.clone, mirror=flip.mul)
    with closing(SampleStore(None, transforms, None)) as samples:
        for index, point in enumerate(
            centers[labels] + torch.randn(1800, 24, generator=generator) * 0.5
        ):
            samples.add_sample(slr_core.Clip.at(str(index)), point.numpy())
        assert find_mirror_pairs(transforms, samples, labels, 600) == []


DEVICES = ["cpu", *(name for name in ("cuda", "mps") if getattr(torch, name).is_available())]


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("plugin", ["pose", "video"])
def test_model_trained_on_each_device_has_the_same_accuracy_on_cpu(
    request, tmp_path, device, plugin
):
    data = request.getfixturevalue(f"{plugin}_data")
    small = (
        {"pose": QUICK_POSE_OVERRIDES, "video": QUICK_VIDEO_OVERRIDES}[plugin]
        if device == "cpu"
        else {}
    )
    recipe = slr_core.Recipe.resolve(plugin, overrides={**small, "train.epochs": 30})
    stored = train(data, recipe, out=tmp_path, device=device).recognizer.card.metrics["val"]
    assert slr_core.evaluate(tmp_path, data, split="val").top(1) == stored["top1"] > 0.7
