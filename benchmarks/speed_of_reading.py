"""CPU time of keyframe and keypoint extraction from video, and scaling with the core count."""

import os
import struct
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean
from subprocess import DEVNULL, check_call, check_output
from typing import Any

import av
import cv2

import slr_core
from measure import get_data_directory, measure_seconds, print_comparison
from slr_core import Clip, Reader, Recipe
from slr_core.clips.loader import ClipLoader
from slr_core.recipes.factories import build_reader
from slr_core.torch_backend.encoder import TorchPreprocessor, replace_preprocessor
from slr_core.utils.worker_pool import WorkerPool

ROOT = Path(__file__).parents[1]
HOLISTIC_REQUIREMENT = "mediapipe==0.10.21"
MIN_VIDEO_COUNT = 50


def measure_keyframes(work_directory: Path) -> None:
    """Compare keyframe extraction with frame differencing in OpenCV, and with decoding alone."""
    videos = sorted((get_data_directory() / "lsa64-videos").iterdir())
    reader = build_reader(Recipe.resolve("video"))
    baselines = {
        "The usual OpenCV loop": compute_default_differences,
        "OpenCV tuned for CPU time": compute_tuned_differences,
        "Bare decoding": decode_with_pyav,
    }
    slr_seconds, *times = measure_cpu_times(
        videos, partial(read_video, reader), *baselines.values()
    )
    for baseline_name, baseline_seconds in zip(baselines, times, strict=True):
        print_comparison("Keyframes of a 1080p clip", slr_seconds, baseline_name, baseline_seconds)
    report_scaling("Keyframes", reader, videos)


def measure_extraction(work_directory: Path) -> None:
    """Compare the `slr prepare` command, start-up included, with Holistic on the same videos."""
    large_videos = sorted((get_data_directory() / "lsa64-videos").iterdir())
    video_sets = {
        "256-pixel": list_small_videos(stride=40),
        "1080p": list(islice(cycle(large_videos), MIN_VIDEO_COUNT)),
    }
    python = install_holistic()
    for name, videos in video_sets.items():
        slr_seconds = measure_prepare(videos, work_directory / name) / len(videos)
        baseline_seconds = fmean(measure_holistic(python, list(dict.fromkeys(videos))))
        print_comparison(
            f"slr prepare, per {name} clip",
            slr_seconds,
            "Holistic on every frame",
            baseline_seconds,
        )


def measure_prepare(videos: Sequence[Path], directory: Path) -> float:
    """Return the CPU seconds of `slr prepare` and its workers, on copies in a new `directory`."""
    for index, video in enumerate(videos):
        path = directory / "data" / f"sign{index % 2}" / f"{index}-{video.name}"
        path.parent.mkdir(parents=True, exist_ok=True)
        # A trailing MP4 `free` box gives a repeated video another digest, so it misses the cache.
        path.write_bytes(video.read_bytes() + struct.pack(">I4sI", 12, b"free", index))
    command = [sys.executable, "-m", "slr_cli", "prepare", "data", "--plugin=pose", "--out=out"]
    environment = os.environ | {"SLR_CACHE": str(directory / "cache")}
    start = os.times()
    check_output(command, cwd=directory, env=environment)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def measure_holistic(python: Path, videos: Sequence[Path]) -> list[float]:
    """Return the CPU seconds of Holistic for each of `videos`, without its start-up."""
    command = [python, "-I", Path(__file__).with_name("holistic.py")]
    output = check_output(command, input="\n".join(map(str, videos)), stderr=DEVNULL, text=True)
    return [float(line) for line in output.splitlines()]


def measure_extraction_scaling(work_directory: Path) -> None:
    """Compare the wall time of keypoint extraction on all workers and on one."""
    report_scaling("Keypoints", build_reader(Recipe.resolve("pose")), list_small_videos(stride=50))


def list_small_videos(stride: int = 150) -> list[Path]:
    return sorted((get_data_directory() / "wlasl100-videos/videos").iterdir())[::stride]


def install_holistic() -> Path:
    """Return the interpreter of a separate environment: MediaPipe needs Python 3.12 or older."""
    environment = ROOT / ".nox/holistic"
    if not environment.exists():
        check_call(["python3.12", "-m", "venv", environment])
    check_call(
        [
            python := environment / "bin/python",
            "-m",
            "pip",
            "install",
            "--quiet",
            HOLISTIC_REQUIREMENT,
        ]
    )
    return python


def measure_extraction_accuracy(work_directory: Path) -> None:
    """Print the validation accuracy when tracking every frame, and every second frame."""
    model = slr_core.Recognizer.load()
    for description, max_fps in (("every frame", 30), ("every second frame", 15)):
        overrides = {"input.max_fps": max_fps}
        members = [
            replace_preprocessor(
                member, TorchPreprocessor.from_recipe(member.recipe.with_values(overrides))
            )
            for member in model.members
        ]
        videos = get_data_directory() / "wlasl100-videos"
        scores = slr_core.evaluate(replace(model, members=members), videos, split="val")
        print(f"Validation top-1 with {description}: {scores.top(1):.1%} of {len(scores.outcomes)}")


def measure_cpu_times(videos: Sequence[Path], *functions: Callable[[Path], object]) -> list[float]:
    """Return each function's mean CPU time per video, interleaved, after one warm-up video."""
    times = [
        [measure_seconds(partial(function, path), time.process_time) for function in functions]
        for path in [videos[0], *videos]
    ]
    return [sum(samples[1:]) / len(videos) for samples in zip(*times, strict=True)]


def report_scaling(task_name: str, reader: Reader[Any], videos: Sequence[Path]) -> None:
    clips, times = [Clip("", path) for path in videos], []
    for workers in (WorkerPool(), WorkerPool(1)):
        loader = ClipLoader(workers)
        list(loader.read_clips(reader, clips[: workers.count]))
        times.append(measure_seconds(partial(list, loader.read_clips(reader, clips))))
    print_comparison(
        f"{task_name} on {WorkerPool().count} workers, wall time", times[0], "One worker", times[1]
    )


def read_video(reader: Reader[Any], path: Path) -> None:
    reader.read(Clip("", path))


def decode_with_opencv(path: Path) -> Iterator[Any]:
    """Yield the frames on one thread, which minimizes OpenCV's CPU time."""
    cv2.setNumThreads(1)
    capture = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (frame := capture.read()[1]) is not None:
        yield frame


def compute_default_differences(path: Path) -> None:
    """Difference the frames in the common way: default threads, and numpy for the mean."""
    cv2.setNumThreads(-1)
    capture, previous = cv2.VideoCapture(str(path)), None
    while (frame := capture.read()[1]) is not None:
        grayscale = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        if previous is not None:
            cv2.absdiff(grayscale, previous).mean()
        previous = grayscale


def compute_tuned_differences(path: Path) -> None:
    previous = None
    for frame in decode_with_opencv(path):
        grayscale = cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        if previous is not None:
            cv2.mean(cv2.absdiff(grayscale, previous))
        previous = grayscale


def decode_with_pyav(path: Path) -> None:
    with av.open(str(path)) as container:
        container.streams.video[0].codec_context.thread_count = 1
        for _ in container.decode(video=0):
            pass
