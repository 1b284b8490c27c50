"""End-to-end speed benchmarks of long videos, uploads and the live page.

    python benchmarks/serving_speed.py

As a script, it measures only the live page, with the server and its tracker on one core. It needs
Linux, Chromium and SLR_TEST_DATA. speed.py runs the other benchmarks.
"""

import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

import httpx
import numpy as np

import slr_core
from measure import get_data_directory, load_wlasl100_keypoints
from slr_core import Clip
from slr_core.plugin_tools import Picture, Video, write_video

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import launch_browser, write_camera_file

FPS = 25
SIGNER = "118"  # who starts and ends each clip at rest
LIVE_SIGN_COUNT = 12
LIVE_SECONDS = 40

# Records the capture time of each camera frame, and each sign's latency: the time from the capture
# of its last frame to its insertion into the history element.
INSTRUMENTATION_SCRIPT = """() => {
  Object.assign(window, { captureTimes: [], latencies: [] });
  const draw = CanvasRenderingContext2D.prototype.drawImage;
  CanvasRenderingContext2D.prototype.drawImage = function (...args) {
    captureTimes.push(performance.now());
    draw.apply(this, args);
  };
  const [parse, streamTimes, ends] = [JSON.parse, [], []];
  JSON.parse = (text) => {
    const response = parse(text);
    streamTimes.push(response.seconds);
    const findFrameIndex = (end) => streamTimes.findLastIndex((time) => time <= end);
    ends.push(...response.signs.map(({ end }) => captureTimes[findFrameIndex(end)]));
    return response;
  };
  const recordLatencies = () =>
    latencies.push(...ends.splice(0).map((end) => performance.now() - end));
  new MutationObserver(recordLatencies)
    .observe(document.getElementById("history"), { childList: true });
}"""


@contextmanager
def run_server(signs_directory: Path, *launcher: str) -> Iterator[str]:
    """Run `slr serve` behind the `launcher` command prefix, and yield its URL."""
    command = [
        *launcher,
        sys.executable,
        "-m",
        "slr_cli",
        "serve",
        "--port=0",
        f"--signs={signs_directory}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            match = process.stdout and re.search(r"http://\S+", process.stdout.readline())
            assert match, "slr serve printed no URL."
            yield match[0]
        finally:
            process.send_signal(signal.SIGINT)


def list_signer_videos() -> list[Path]:
    clips = [clip for clip in load_wlasl100_keypoints().clips if clip.signer == SIGNER]
    videos = get_data_directory() / "wlasl100-videos/videos"
    return [videos / f"{clip.id}.mp4" for clip in clips if clip.split != "train"]


def decode_frames(paths: list[Path]) -> list[Picture]:
    videos = (Video.open(Clip.at(path)) for path in paths)
    return [frame for video in videos for frame in video.pictures(range(len(video.times)), 256)]


def measure_video_spotting(work_directory: Path) -> None:
    paths = list_signer_videos()[:LIVE_SIGN_COUNT]
    frames, model = decode_frames(paths), slr_core.Recognizer.load()
    rest_frames = ([frames[0], frames[1], frames[2], frames[1]] * 15 * FPS)[: 60 * FPS]
    random = np.random.default_rng(0)
    noisy_frames = (frame + random.normal(0, 3, frame.shape) for frame in rest_frames)
    write_video(work_directory / "signs.mp4", frames)
    write_video(
        work_directory / "rest.mp4", (frame.clip(0, 255).astype(np.uint8) for frame in noisy_frames)
    )
    for name, path in (
        (f"{len(paths)} signs", work_directory / "signs.mp4"),
        ("A minute of rest", work_directory / "rest.mp4"),
    ):
        start, spots = time.perf_counter(), list(slr_core.spot(path, model))
        real_time_factor = np.ptp(Video.open(Clip("", path)).times) / (time.perf_counter() - start)
        print(f"{name}: {len(spots)} spots, at {real_time_factor:.1f} times real time")


def measure_server(work_directory: Path) -> None:
    paths = list_signer_videos()
    with run_server(work_directory / "signs") as url:

        def upload_video(path: Path) -> tuple[int, float]:
            start, body = time.perf_counter(), path.read_bytes()
            status = client.post(urljoin(url, "api/predict"), content=body).status_code
            return status, time.perf_counter() - start

        with httpx.Client(timeout=60) as client, ThreadPoolExecutor(20) as threads:
            print(f"The first upload: {upload_video(paths[0])[1]:.2f} s")
            warm_durations = [upload_video(path)[1] for path in paths[:5]]
            print(f"Later uploads: {statistics.median(warm_durations):.2f} s")
            responses = list(threads.map(upload_video, (paths * 20)[:20]))
        for status, count in Counter(status for status, _ in responses).items():
            max_duration = max(duration for code, duration in responses if code == status)
            print(f"Of 20 concurrent uploads, {count} got {status}, within {max_duration:.2f} s")
    measure_live_page(work_directory)


def measure_live_page(work_directory: Path) -> None:
    camera = write_camera_file(work_directory, list_signer_videos()[:LIVE_SIGN_COUNT])
    taskset_command = "taskset", "--cpu-list", str(max(os.sched_getaffinity(0)))
    with (
        run_server(work_directory / "signs", *taskset_command) as url,
        launch_browser(camera) as new_page,
    ):
        (page := new_page()).goto(url)
        page.evaluate(INSTRUMENTATION_SCRIPT)
        page.click("#camera-switch")
        page.wait_for_timeout(1000 * LIVE_SECONDS)
        latencies = page.evaluate("latencies")
        assert latencies, "The page displayed no sign. The CPU may be overloaded."
        frame_intervals = np.diff(page.evaluate("captureTimes"))[
            1:
        ]  # the first waits for the tracker to load
    print(
        f"Live at 640x480 on one core: {1000 / frame_intervals.mean():.1f} frames per second. "
        f"Latency after a sign's end: {statistics.median(latencies):.0f} ms "
        f"(median of {len(latencies)}); at most {max(latencies):.0f} ms"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        measure_live_page(Path(temporary_directory))
