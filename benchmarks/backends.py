"""Compare the onnxruntime back end with the torch back end, in CPU time on one thread.

    OMP_NUM_THREADS=1 python benchmarks/backends.py [BENCHMARK...] [--rounds 5] [--minutes 60]

    commands   `slr predict` from start to exit, on a keypoint file and on a 256-pixel video
    agreement  the largest difference in a probability, for a trained, a taught and a fused model
    inference  one clip and 1,000 clips from memory, in a running process
    spot       `spot` on --minutes of keypoints from memory, in a running process

The torch back end runs a copy of the model directory without its graphs. Each time is the median of
--rounds interleaved runs, after a warm-up run. Needs Linux and SLR_TEST_DATA.
"""

import argparse
import ctypes
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import slr_core
from measure import (
    get_data_directory,
    load_wlasl100_keypoints,
    measure_median_seconds,
    print_comparison,
)
from slr_core import ClipError, Dataset, Recipe, Recognizer
from slr_core.model_store.graphs import GRAPHS_FILE_NAME
from slr_core.utils.results import drop_errors
from slr_pose import Keypoints
from spotting import build_long_recording

CLIP_ID = "69241"
CLIP_COUNT = 1000
PR_SET_CHILD_SUBREAPER = 36  # from linux/prctl.h
SINGLE_CLIP_ROUNDS = 100
MAX_PROBABILITY_DIFFERENCE = 1e-4
# The fused model's second component. Its frame count differs, so that it has its own preprocessor.
COMPONENT_OVERRIDES = {"train.epochs": 3, "train.members": 1, "input.frames": 24}


def save_for_both_backends(model: Recognizer, work_directory: Path) -> tuple[Path, Path]:
    """Save `model` with and without its graphs, and return both directories in that order."""
    directory = Path(tempfile.mkdtemp(dir=work_directory))
    model.save(directory / "onnx")
    shutil.copytree(directory / "onnx", directory / "torch")
    (directory / "torch" / GRAPHS_FILE_NAME).unlink()
    return directory / "onnx", directory / "torch"


def load_on_both_backends(model: Recognizer, work_directory: Path) -> list[Recognizer]:
    """Return `model` on onnxruntime and on torch, in that order."""
    onnx_model, torch_model = map(Recognizer.load, save_for_both_backends(model, work_directory))
    assert all(member.encoder.graphs for member in onnx_model.members)
    assert not any(member.encoder.graphs for member in torch_model.members)
    return [onnx_model, torch_model]


def get_child_cpu_time() -> float:
    """Return the user and system seconds of all child processes that have exited."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run_python(*python_arguments: object) -> None:
    """Run Python with an empty `SLR_CACHE`, so that a video is tracked in every run.

    Bytecode caching is enabled, as in an installation, so that only the warm-up run compiles.
    Workers that outlive the command are reaped here, so that `get_child_cpu_time` includes them.
    """
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory() as cache_directory:
        process = subprocess.Popen(
            [sys.executable, *map(str, python_arguments)],
            env=os.environ | {"SLR_CACHE": cache_directory, "PYTHONDONTWRITEBYTECODE": ""},
            stdout=subprocess.DEVNULL,
            process_group=0,
        )
        if exit_code := process.wait():
            raise subprocess.CalledProcessError(exit_code, process.args)
        with suppress(ChildProcessError):  # raised once the process group is empty
            while True:
                os.waitpid(-process.pid, 0)


def measure_commands(work_directory: Path) -> None:
    keypoint_path = get_data_directory() / f"wlasl100-keypoints/keypoints/{CLIP_ID}.npy"
    video_path = get_data_directory() / f"wlasl100-videos/videos/{CLIP_ID}.mp4"
    onnx_directory, torch_directory = save_for_both_backends(Recognizer.load(), work_directory)
    run_predict = partial(run_python, "-m", "slr_cli", "predict")
    keypoint_seconds, import_seconds, onnx_seconds, torch_seconds = measure_median_seconds(
        partial(run_predict, keypoint_path, "--model", onnx_directory),
        partial(run_python, "-c", "import torch"),
        partial(run_predict, video_path, "--model", onnx_directory),
        partial(run_predict, video_path, "--model", torch_directory),
        rounds=arguments.rounds,
        clock=get_child_cpu_time,
    )
    print_comparison("slr predict, keypoint file", keypoint_seconds, "import torch", import_seconds)
    print_comparison("slr predict, 256-pixel video", onnx_seconds, "torch", torch_seconds)


def print_agreement(name: str, model: Recognizer, work_directory: Path) -> None:
    """Print the largest difference between the back ends on WLASL100's test clips."""
    clips = [clip for clip in load_wlasl100_keypoints().clips if clip.split == "test"]
    onnx_results, torch_results = (
        list(recognizer.probabilities(clips))
        for recognizer in load_on_both_backends(model, work_directory)
    )
    for onnx_result, torch_result in zip(onnx_results, torch_results, strict=True):
        assert isinstance(onnx_result, ClipError) == isinstance(torch_result, ClipError)
    actual, expected = (np.stack([*drop_errors(rows)]) for rows in (onnx_results, torch_results))
    print(
        f"{name}: {len(actual)} of {len(clips)} clips are usable. The largest difference is "
        f"{np.abs(actual - expected).max():.1e} (limit {MAX_PROBABILITY_DIFFERENCE:.0e}), and "
        f"top-1 differs for {(actual.argmax(1) != expected.argmax(1)).sum()}.",
        flush=True,
    )


def measure_agreement(work_directory: Path) -> None:
    dataset, trained = load_wlasl100_keypoints(), Recognizer.load("asl100")
    print_agreement("Trained (asl100)", trained, work_directory)

    examples = {clip.label: clip for clip in dataset.clips if clip.split == "train"}
    taught = slr_core.teach(Dataset(tuple(examples.values())), "asl2000")
    print_agreement("Taught (one clip per sign, from asl2000)", taught, work_directory)

    recipe = Recipe.resolve("pose", overrides=COMPONENT_OVERRIDES)
    component = slr_core.train(dataset, recipe, out=work_directory / "component").recognizer
    fused = slr_core.fuse([trained, component], dataset, out=work_directory / "fused")
    # The fitted weight of so briefly trained a component is 0, which would hide its differences.
    members = [replace(member, weight=1 / len(fused.members)) for member in fused.members]
    print_agreement("Fused (equal weights)", replace(fused, members=members), work_directory)


def compare_in_process(
    task: str, function: Callable[[Recognizer], object], models: Sequence[Recognizer], rounds: int
) -> None:
    """Print the CPU time of `function` for the `models` from `load_on_both_backends`."""
    onnx_seconds, torch_seconds = measure_median_seconds(
        *(partial(function, model) for model in models), rounds=rounds, clock=time.process_time
    )
    print_comparison(task, onnx_seconds, "torch", torch_seconds)


def measure_inference(work_directory: Path) -> None:
    clips = [Keypoints(np.load(clip.path)) for clip in load_wlasl100_keypoints().clips[:CLIP_COUNT]]
    for name in arguments.models:
        models = load_on_both_backends(Recognizer.load(name), work_directory)
        compare_in_process(
            f"{name}, 1 clip", lambda model: model.predict(clips[0]), models, SINGLE_CLIP_ROUNDS
        )
        compare_in_process(
            f"{name}, {len(clips)} clips",
            lambda model: list(model.predict_each(clips)),
            models,
            arguments.rounds,
        )


def measure_spotting(work_directory: Path) -> None:
    recording = build_long_recording(60 * arguments.minutes)
    for name in arguments.models:
        compare_in_process(
            f"{name}, spot on {len(recording.points)} frames",
            lambda model: list(slr_core.spot(recording, model)),
            load_on_both_backends(Recognizer.load(name), work_directory),
            arguments.rounds,
        )


if __name__ == "__main__":
    benchmarks = {
        "commands": measure_commands,
        "agreement": measure_agreement,
        "inference": measure_inference,
        "spot": measure_spotting,
    }
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*", choices=benchmarks)
    parser.add_argument("--models", nargs="+", default=["asl100", "asl2000"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--minutes", type=int, default=60)
    arguments = parser.parse_args()
    if os.environ.get("OMP_NUM_THREADS") != "1":
        parser.error("Set OMP_NUM_THREADS=1. Idle threads would add to torch's CPU time.")
    for benchmark_name in arguments.names or benchmarks:
        with tempfile.TemporaryDirectory() as temporary_directory:
            benchmarks[benchmark_name](Path(temporary_directory))
