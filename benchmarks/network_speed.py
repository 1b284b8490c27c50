"""Speed benchmarks of training, prediction and start-up, which speed.py runs."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torchvision.models.video import r2plus1d_18
from torchvision.transforms.v2.functional import center_crop

import slr_core
from measure import get_data_directory, measure_median_seconds, measure_seconds, print_comparison
from slr_core import Clip, Recipe, Recognizer
from slr_core.plugin_tools import Video
from slr_core.torch_backend.devices import has_fast_bfloat16
from slr_core.torch_backend.encoder import build_untrained_member
from slr_core.training.optimizers import build_optimizer
from slr_video.io.decoding import decode_video_frames
from slr_video.io.keyframes import sample_uniform_indices

LABELS = [str(index) for index in range(100)]
TGCN_EPOCHS = 3  # the epochs that are timed
TGCN_FULL_EPOCHS = 200  # the epochs to which that time is extrapolated

# A script that exits after the first training step, or the first evaluated clip.
FIRST_BATCH_SCRIPT = """
import os, sys, tempfile, slr_core

class ExitOnFirstBatch(slr_core.Progress):
    def advance(self, task, *_):
        if task in ("Training", "Scoring clips"):
            os._exit(0)

data, plugin, model, work_directory = sys.argv[1:]
if model:
    slr_core.evaluate(model, data, progress=ExitOnFirstBatch())
else:
    output_directory = tempfile.mkdtemp(dir=work_directory)
    slr_core.train(data, plugin, out=output_directory, progress=ExitOnFirstBatch())
"""


class StepTimer(slr_core.Progress):
    """A progress callback that records the time of each training step."""

    def __init__(self) -> None:
        self.timestamps: list[float] = []

    def advance(self, task: str, done: int, total: int, detail: str = "") -> None:
        if task == "Training":
            self.timestamps.append(time.perf_counter())


def get_pose_model_directory(work_directory: Path) -> Path:
    """Return the directory of the default pose model, which is trained on first use."""
    if not (work_directory / "pose").exists():
        slr_core.train(
            get_data_directory() / "wlasl100-keypoints", "pose", out=work_directory / "pose"
        )
    return work_directory / "pose"


def measure_pose_training(work_directory: Path) -> None:
    data, timer = get_data_directory() / "wlasl100-keypoints", StepTimer()
    recipe = Recipe.resolve("baselines", arch="pose-tgcn", overrides={"train.epochs": TGCN_EPOCHS})
    slr_core.train(data, recipe, out=work_directory / "tgcn", progress=timer)
    baseline_seconds = (
        float(np.median(np.diff(timer.timestamps)))
        * len(timer.timestamps)
        * TGCN_FULL_EPOCHS
        / TGCN_EPOCHS
    )
    slr_seconds = measure_seconds(
        partial(slr_core.train, data, "pose", out=work_directory / "pose")
    )
    print_comparison(
        "Pose training, with reading and validation",
        slr_seconds,
        "Pose-TGCN's steps alone",
        baseline_seconds,
    )
    top1 = Recognizer.load(work_directory / "pose").card.metrics["val"]["top1"]
    print(f"Its validation top-1: {top1:.1%}")


def measure_pose_prediction(work_directory: Path) -> None:
    files = sorted((get_data_directory() / "wlasl100-keypoints/keypoints").iterdir())[:1000]
    clips = [np.load(path) for path in files]
    recognizers = []
    for plugin in ("pose", "baselines"):
        member = build_untrained_member(Recipe.resolve(plugin), len(LABELS))
        member.network.eval()
        recognizers.append(Recognizer(LABELS, [member]))

    def predict_clips(recognizer: Recognizer, clip_count: int) -> object:
        return list(recognizer.predict_each(clips[:clip_count]))

    for clip_count, rounds in ((1, 50), (1000, 1)):
        slr_seconds, baseline_seconds = measure_median_seconds(
            *(partial(predict_clips, model, clip_count) for model in recognizers), rounds=rounds
        )
        print_comparison(
            f"Pose prediction of {clip_count} from memory",
            slr_seconds,
            "Pose-TGCN",
            baseline_seconds,
        )


def measure_video_network(work_directory: Path) -> None:
    """Time prediction and a training step against R(2+1)D-18.

    slr's times include its four views or its augmentation. The baseline gets preprocessed tensors.
    """
    recipe = Recipe.resolve("video", overrides={"input.hands": "off"})
    member, baseline = (
        build_untrained_member(recipe, len(LABELS)),
        r2plus1d_18(num_classes=len(LABELS)),
    )
    path = get_data_directory() / "wlasl100-videos/videos/69241.mp4"
    clip = member.preprocessor.transforms.prepare(
        member.preprocessor.reader.read(slr_core.Clip("", path))
    )[None]
    frames = torch.rand(2, 3, 32, 112, 112)

    member.network.eval()
    predict = torch.no_grad()(baseline.eval())
    slr_seconds, baseline_seconds = measure_median_seconds(
        partial(member.score_batch, clip.numpy()), partial(predict, frames[:1]), rounds=3
    )
    print_comparison("Video prediction of one clip", slr_seconds, "R(2+1)D-18", baseline_seconds)

    def run_training_step(
        network: nn.Module, optimizer: torch.optim.Optimizer, inputs: torch.Tensor
    ) -> None:
        with torch.autocast("cpu", enabled=has_fast_bfloat16(inputs.device)):
            loss = network.train()(inputs).float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    batch = clip.repeat_interleave(len(frames), 0)
    optimizer = build_optimizer(member.network, recipe.train)
    slr_seconds, baseline_seconds = measure_median_seconds(
        lambda: run_training_step(
            member.network, optimizer, member.preprocessor.transforms.augment(batch)
        ),
        partial(run_training_step, baseline, torch.optim.AdamW(baseline.parameters()), frames),
        rounds=2,
    )
    print_comparison(
        "Video training step of two clips", slr_seconds, "R(2+1)D-18", baseline_seconds
    )


def measure_hands_preset(work_directory: Path) -> None:
    """Time the `hands` preset from file to logits, against R(2+1)D-18 on 32 frames from decord."""
    member = build_untrained_member(Recipe.resolve("video", preset="hands"), len(LABELS))
    baseline = torch.no_grad()(r2plus1d_18(num_classes=len(LABELS)).eval())
    member.network.eval()
    torch.set_num_threads(1)  # idle threads would spin, and add to the baseline's CPU time

    def predict_with_slr(path: Path) -> object:
        return member.score_batch(
            member.preprocessor.preprocess(member.preprocessor.reader.read(Clip.at(path)))[None]
        )

    def predict_with_baseline(path: Path) -> object:
        video = Video.open(Clip.at(path))
        frames = decode_video_frames(
            video,
            sample_uniform_indices(len(video.times), 32),
            112 * max(video.size) // min(video.size),
        )
        return baseline(center_crop(torch.from_numpy(frames).permute(3, 0, 1, 2), 112)[None] / 255)

    for name, stride in (("wlasl100-videos", 140), ("lsa64-videos", 3)):
        paths = sorted((get_data_directory() / name).rglob("*.mp4"))[::stride]
        durations = [
            [
                measure_seconds(partial(predict, path), time.process_time)
                for predict in (predict_with_slr, predict_with_baseline)
            ]
            for path in [paths[0], *paths]
        ]
        slr_seconds, baseline_seconds = np.mean(durations[1:], 0)  # the first round is the warm-up
        print_comparison(
            f"The hands preset on {len(paths)} of {name}",
            slr_seconds,
            "R(2+1)D-18",
            baseline_seconds,
        )


def measure_start_up(work_directory: Path) -> None:
    """Time commands up to their first batch, relative to importing torch and torch-geometric."""

    def make_python_command(*arguments: object) -> partial[object]:
        command = [sys.executable, *map(str, arguments)]
        return partial(subprocess.run, command, check=True, capture_output=True)

    model, keypoints = (
        get_pose_model_directory(work_directory),
        get_data_directory() / "wlasl100-keypoints",
    )
    videos = get_data_directory() / "wlasl100-videos"
    slr_core.train(
        videos, Recipe.resolve("video", overrides={"train.steps": 1}), out=work_directory / "video"
    )
    slr_core.prepare(videos, "video")
    make_first_batch_command = partial(make_python_command, "-c", FIRST_BATCH_SCRIPT)
    commands = {
        "slr predict": make_python_command(
            "-m", "slr_cli", "predict", keypoints / "keypoints/69241.npy", "--model", model
        ),
        "Pose train to its first batch": make_first_batch_command(
            keypoints, "pose", "", work_directory
        ),
        "Pose evaluate to its first batch": make_first_batch_command(
            keypoints, "pose", model, work_directory
        ),
        "Video train to its first batch": make_first_batch_command(
            videos, "video", "", work_directory
        ),
        "Video evaluate to its first batch": make_first_batch_command(
            videos, "video", work_directory / "video", work_directory
        ),
    }
    import_seconds, *durations = measure_median_seconds(
        make_python_command("-c", "import torch, torch_geometric"), *commands.values(), rounds=3
    )
    for task, duration in zip(commands, durations, strict=True):
        print(
            f"{task}: {duration:.2f} s, {duration / import_seconds:.2f} times the import time of "
            f"{import_seconds:.2f} s"
        )
