"""Handling of existing output files, full disks and unwritable directories."""

import errno
import mimetypes
import os
import subprocess
import sys
import time

import pytest
from fastapi.testclient import TestClient

import slr_core
from helpers import (
    NoteRecorder,
    create_distinct_files,
    generate_take,
    make_quick_pose_recipe,
    run_slr,
    write_takes,
)
from slr_cli.terminal import format_options_as_flags
from slr_cli.web.server import create_app
from slr_core.errors import option, respell

LINUX_ONLY = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc or RLIMIT_FSIZE")


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("export {model} --out a.onnx", "a.onnx"),
        ("export {model} --out a.onnx", "a.json"),
        ("evaluate {model} {data} --report a.html", "a.html"),
        ("show {clip} --plugin pose --out a.png", "a.png"),
        ("spot {clip} --model {model} --out a.vtt", "a.vtt"),
    ],
)
def test_command_requires_overwrite_to_replace_a_file(
    pose_run, tmp_path, monkeypatch, command, name
):
    monkeypatch.chdir(tmp_path)
    generate_take().save("clip.npz")
    (tmp_path / name).write_text("original")
    arguments = command.format(model=pose_run.folder, data=pose_run.data, clip="clip.npz").split()
    assert "already exists. Choose another name, or add --overwrite." in run_slr(*arguments).stderr
    assert (tmp_path / name).read_text() == "original"
    if arguments[0] != "export":  # exporting is slow
        assert run_slr(*arguments, "--overwrite").exit_code == 0
        assert (tmp_path / name).read_bytes() != b"original"


def test_save_on_a_full_disk_leaves_no_files_and_can_be_retried(pose_run, tmp_path, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        with pytest.raises(OSError, match="No space"):
            pose_run.recognizer.save(tmp_path)
    assert not list(tmp_path.iterdir())
    pose_run.recognizer.save(tmp_path)
    (tmp_path / "config.json").unlink()
    with pytest.raises(slr_core.ModelError, match="cut off"):
        pose_run.recognizer.save(tmp_path)


@LINUX_ONLY
def test_prepare_on_a_full_disk_prints_one_error(tmp_path):
    write_takes(tmp_path / "clips", {"hi": ("wave", "flat"), "no": ("drop", "flat")})
    script = (
        "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9000, 9000)); import slr_cli.__main__"
    )
    arguments = ["prepare", tmp_path / "clips", "--plugin", "pose", "--out", tmp_path / "points"]
    result = subprocess.run(
        [sys.executable, "-B", "-c", script, *arguments], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr.count("Error"), "Traceback" in result.stderr) == (
        1,
        1,
        False,
    )


@pytest.mark.slow
def test_train_and_teach_succeed_with_an_unwritable_cache(
    pose_data, video_run, video_data, tmp_path, monkeypatch
):
    create_distinct_files(tmp_path, "file")
    monkeypatch.setenv("SLR_CACHE", str(tmp_path / "file/cache"))  # uncreatable, even by root
    assert slr_core.train(
        pose_data, make_quick_pose_recipe(train__epochs=1), out=tmp_path / "run"
    ).recognizer
    assert len(slr_core.teach(video_data / "signer-0", video_run.folder).labels) == 4


def test_clip_errors_with_the_same_reason_are_reported_once(pose_run, tmp_path):
    write_takes(tmp_path, {"hi": ("wave", "flat")})
    create_distinct_files(tmp_path, *(f"no/{index}.npy" for index in range(30)))
    slr_core.teach(tmp_path, pose_run.recognizer, progress=(notes := NoteRecorder()))
    result = run_slr("predict", *tmp_path.glob("no/*"), "--model", pose_run.folder)
    assert notes.text.count("NumPy") == result.stderr.count("NumPy") == 1
    assert "30 clips" in result.stderr


def test_server_ignores_the_system_mime_type_for_scripts(pose_run, tmp_path):
    mimetypes.add_type("text/plain", ".js")
    app = create_app(pose_run.recognizer, tmp_path, token="test")
    with TestClient(app, "http://127.0.0.1") as client:
        assert client.get("/page.js").headers["content-type"].startswith("text/javascript")


@LINUX_ONLY
def test_worker_exits_with_its_parent_when_getppid_is_unchanged():
    script = (
        "import os; from slr_core.utils.worker_pool import WorkerPool; pool = WorkerPool(1);"
        "pool.run_task(exec, 'import os; parent = os.getppid(); os.getppid = lambda: parent', {});"
        "print(pool.run_task(os.getpid), flush=True); os._exit(0)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker_pid = int(parent.stdout.readline())
    for _ in range(200):
        if not os.path.exists(f"/proc/{worker_pid}/cwd"):
            return
        time.sleep(0.1)
    pytest.fail("the worker is still running")


def test_option_is_formatted_as_python_and_as_a_flag():
    message = (
        f"Use {option('split_by', 'signer')}, {option('train.rate', 2e-5)} or {option('out')}."
    )
    assert message == "Use `split_by='signer'`, `train.rate=2e-05` or `out=...`."
    assert respell(message, lambda name, value: repr(value)) == "Use 'signer', 2e-05 or Ellipsis."
    assert (
        format_options_as_flags(message)
        == "Use --split-by signer, --set train.rate=2e-05 or --out."
    )
