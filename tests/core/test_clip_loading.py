import contextlib
import ctypes
import io
import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from subprocess import PIPE

import numpy as np
import pytest

import slr_core
from helpers import create_distinct_files, generate_take, list_dataset, make_quick_pose_recipe
from slr_core import ClipError, Recipe
from slr_core.clips.loader import ClipLoader
from slr_core.utils.atomic_write import replacing
from slr_core.utils.worker_pool import RemoteObject, WorkerPool
from slr_video import VideoOptions
from slr_video.readers.frames import KeyframeReader


class FailingWorkerPool(WorkerPool):
    def run_task(self, *args, **kwargs):
        raise ClipError("decoded again")


@pytest.fixture
def clip(video_data):
    return list_dataset(video_data).clips[0]


def test_cache_key_depends_only_on_content_and_reader_options(clip, empty_cache, tmp_path):
    expected = ClipLoader().read(KeyframeReader(VideoOptions()), clip)
    cache_only_loader = ClipLoader(FailingWorkerPool())
    moved = replace(clip, path=shutil.copy(clip.path, tmp_path / "moved.mp4"))
    actual = cache_only_loader.read(KeyframeReader(VideoOptions(frames=3, mirror=False)), moved)
    assert np.array_equal(expected["keyframes"], actual["keyframes"])
    with pytest.raises(ClipError, match="decoded again"):
        cache_only_loader.read(KeyframeReader(VideoOptions(keyframes=8)), clip)


def test_cache_rebuilds_a_corrupt_entry(clip, empty_cache):
    loader, reader = ClipLoader(), KeyframeReader(VideoOptions())
    expected = loader.read(reader, clip)
    (entry,) = empty_cache.readings.rglob("*.npz")
    original = entry.read_bytes()
    for content in (b"", original[:5000], original[:5000] + b"oops" + original[5004:]):
        entry.write_bytes(content)
        assert np.array_equal(loader.read(reader, clip)["keyframes"], expected["keyframes"])
        assert entry.read_bytes() == original


@pytest.mark.slow
def test_cache_is_shared_by_concurrent_runs_and_clear_keeps_other_files(video_data, empty_cache):
    data = video_data / "signer-0"
    with ThreadPoolExecutor() as executor:
        results = list(executor.map(slr_core.prepare, [data] * 2, ["video"] * 2))
    assert [result.skipped for result in results] == [{}, {}]
    assert empty_cache.usage()[0] == 8
    create_distinct_files(empty_cache.folder, "thesis.txt")
    empty_cache.clear()
    assert [path.name for path in empty_cache.folder.iterdir()] == ["thesis.txt"]


@pytest.mark.parametrize(("function", "argument"), [(time.sleep, 60), (ctypes.string_at, 0)])
def test_worker_timeout_or_crash_fails_only_one_task(function, argument):
    workers = WorkerPool(1, default_timeout=0.5)
    with pytest.raises(ClipError, match="crashed the decoder or took over"):
        workers.run_task(function, argument)
    assert workers.run_task(abs, -1) == 1


def test_run_task_retries_after_a_worker_is_killed(tmp_path):
    def exit_on_first_call(marker):
        if not marker.exists():
            marker.touch()
            os._exit(9)
        return "done"

    assert WorkerPool(1).run_task(exit_on_first_call, tmp_path / "marker") == "done"


def test_replacing_keeps_the_original_after_a_failed_write(tmp_path):
    def write_to_full_disk():
        with replacing(tmp_path / "model") as file:
            file.write(b"half")
            raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("original")
    with pytest.raises(OSError, match="model"):
        write_to_full_disk()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["original"]


def test_prepare_writes_only_inside_the_output_directory(tmp_path):
    generate_take().save(tmp_path / "outside.npz")
    generate_take(seed=2).save(tmp_path / "data/in.npz")
    rows = (
        "path,label,signer,terms\n../outside.npz,=1+1,ana,Ours.\nin.npz,../up,-x,\ngone.npz,a,,\n"
    )
    (tmp_path / "data/list.csv").write_text(rows)
    output_directory = tmp_path / "deep/out"
    result = slr_core.prepare(tmp_path / "data", make_quick_pose_recipe(), out=output_directory)
    assert (list(result.skipped), result.rates["frames with a hand"]) == (["gone"], 1)
    assert sorted(path.name for path in output_directory.iterdir()) == [
        "__",
        "in.npz",
        "slr-manifest.csv",
    ]
    assert ",=" not in (output_directory / "slr-manifest.csv").read_text()
    dataset = slr_core.inspect(output_directory).dataset
    assert (dataset.labels, dataset.signers, dataset.terms) == (
        ["../up", "=1+1", "a"],
        ["-x", "ana"],
        "Ours.",
    )
    with pytest.raises(slr_core.DataError, match="holds other files"):
        slr_core.prepare(tmp_path / "data", Recipe.resolve("pose"), out=tmp_path / "data")


def test_prepare_is_idempotent_and_rejects_another_datasets_output(pose_data, tmp_path):
    source_directory = shutil.copytree(pose_data / "signer-0", tmp_path / "ana")
    for _ in range(2):
        assert (
            slr_core.prepare(source_directory, "pose", out=source_directory / "keypoints").clips
            == 12
        )
    with pytest.raises(slr_core.DataError, match="holds other files"):
        slr_core.prepare(pose_data / "signer-1", "pose", out=source_directory / "keypoints")


def test_inspect_prefers_a_video_to_a_pickle_of_the_same_name(tmp_path):
    create_distinct_files(tmp_path, "yes/1.mp4", "yes/1.pkl", "no/1.pkl")
    assert [clip.path.name for clip in slr_core.inspect(tmp_path).dataset.clips] == [
        "1.pkl",
        "1.mp4",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_worker_exits_when_its_parent_is_killed():
    code = (
        "import os; from slr_core.utils.worker_pool import WorkerPool;"
        "pool = WorkerPool(1); print(pool.run_task(os.getpid), flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=PIPE, stdout=PIPE) as parent:
        memory_map_path = Path(f"/proc/{int(parent.stdout.readline())}/maps")
        parent.kill()
    deadline = time.monotonic() + 30
    with contextlib.suppress(OSError):
        while memory_map_path.read_text():
            assert time.monotonic() < deadline
            time.sleep(0.1)


@pytest.mark.slow
def test_remote_object_is_not_restarted_on_memory_growth():
    with closing(RemoteObject(io.BytesIO())) as remote_object:
        remote_object.call_method("seek", 400 * 2**20)
        time.sleep(1.1)  # loky checks a worker's memory once per second
        remote_object.call_method("write", b"a")
        assert remote_object.call_method("tell") == 400 * 2**20 + 1
