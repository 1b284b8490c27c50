"""Measure the time per clip and the peak memory, at 1 and 10 times WLASL100's clip count.

    python benchmarks/scale.py pose|video

Every clip is generated and distinct. Each size runs `slr train --epochs 1` from an empty cache,
then `slr evaluate`. The video run needs 25 GB of disk. Linux only: memory is read from /proc.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from slr_core.plugin_tools import write_video
from slr_keypoints import demo as pose_demo
from slr_video.readers import demo as video_demo

CLIP_COUNTS = (2038, 20_380)
LABEL_COUNT = 100


def write_clip(plugin: str, data_directory: Path, index: int) -> None:
    (label_directory := data_directory / f"sign-{index % LABEL_COUNT}").mkdir(
        parents=True, exist_ok=True
    )
    if plugin == "pose":
        clip = pose_demo.generate_clip("wave", "flat", np.random.default_rng(index))
        clip.save(label_directory / f"{index}.npz")
    else:
        write_video(
            label_directory / f"{index}.mp4",
            video_demo.generate_take("wave", index, random.Random(index)),
        )


def read_resident_bytes(pid: str) -> int:
    """Return the resident memory of process `pid` and its descendants, or 0 if it has exited."""
    with suppress(OSError):
        process_bytes = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf(
            "SC_PAGE_SIZE"
        )
        children_files = Path(f"/proc/{pid}/task").glob("*/children")
        return process_bytes + sum(
            read_resident_bytes(child)
            for path in children_files
            for child in path.read_text().split()
        )
    return 0


def measure_command(*arguments: object) -> tuple[float, int]:
    """Run slr with `arguments`, and return its wall time in seconds and peak memory in bytes."""
    start, peak_bytes = time.perf_counter(), 0
    command = [sys.executable, "-m", "slr_cli", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, read_resident_bytes(str(process.pid)))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(process.returncode)
    return time.perf_counter() - start, peak_bytes


if __name__ == "__main__":
    plugin = sys.argv[1]
    for clip_count in CLIP_COUNTS:
        with tempfile.TemporaryDirectory() as temporary_directory, ProcessPoolExecutor() as pool:
            data_directory, model_directory = (
                Path(temporary_directory, "data"),
                Path(temporary_directory, "model"),
            )
            os.environ["SLR_CACHE"] = str(Path(temporary_directory, "cache"))
            list(
                pool.map(
                    partial(write_clip, plugin, data_directory), range(clip_count), chunksize=64
                )
            )
            for command in (
                (
                    "train",
                    data_directory,
                    "--plugin",
                    plugin,
                    "--epochs",
                    1,
                    "--out",
                    model_directory,
                ),
                ("evaluate", model_directory, data_directory),
            ):
                duration, peak_bytes = measure_command(*command)
                summary = (
                    f"{1000 * duration / clip_count:.1f} ms per clip, {peak_bytes / 1e9:.2f} GB"
                )
                print(
                    f"{plugin} {command[0]}, {clip_count} clips: {duration:.0f} s, {summary}",
                    flush=True,
                )
