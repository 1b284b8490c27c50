import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence

from helpers import QUICK_POSE_OVERRIDES, generate_take, run_slr, write_takes
from slr_core.plugin_tools import write_video
from slr_pose import JOINTS

PREDICT_INSTEAD_OF_SERVING = """
from pathlib import Path
from fastapi.testclient import TestClient
from slr_cli.web import server

def request_prediction(app, listener):
    with TestClient(app, "http://127.0.0.1") as client:
        content = Path("a.npz").read_bytes()
        client.post("/api/predict?name=a.npz", content=content).raise_for_status()

server.run_server = request_prediction
"""


def list_imported_modules(*arguments, setup_code=""):
    """Run `setup_code` and `slr` in a new process, and return its final `sys.modules` names."""
    script = f"""
import atexit, sys
atexit.register(lambda: print("\\n", *sys.modules))
{setup_code}
import slr_cli.__main__
"""
    command = [sys.executable, "-c", script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.splitlines()[-1].split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [["--help"], ["plugins"], ["train", "--help"], ["options", "--plugin=video"]]
)
def test_light_commands_do_not_import_torch(arguments):
    imported_modules = list_imported_modules(*arguments)
    assert "typer" in imported_modules
    assert "torch" not in imported_modules


@pytest.mark.slow
def test_predict_imports_no_unused_module(tmp_path):
    generate_take().save(clip := tmp_path / "a.npz")
    imported_modules = list_imported_modules("predict", clip)
    command_modules = {name for name in imported_modules if name.startswith("slr_cli.commands.")}
    assert command_modules == {"slr_cli.commands.predict"}
    unused_modules = {"torch", "fastapi", "jinja2", "rich.progress", "rich.table", "rich.markdown"}
    assert not imported_modules & unused_modules


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "spot book/1.npz",
        "find book/1.npz --in drink",
        "embed . --out vectors.npz",
        "evaluate asl100 .",
        "inspect .",
        "prepare . --plugin pose",
    ],
)
def test_inference_commands_do_not_import_torch(tmp_path, monkeypatch, arguments):
    write_takes(tmp_path, {"book": ("wave",), "drink": ("drop",)})
    monkeypatch.chdir(tmp_path)
    assert "torch" not in list_imported_modules(*arguments.split())


@pytest.mark.slow
def test_serve_predicts_without_importing_torch(tmp_path, monkeypatch):
    generate_take().save(tmp_path / "a.npz")
    monkeypatch.chdir(tmp_path)
    imported_modules = list_imported_modules(
        "serve", "--port=0", setup_code=PREDICT_INSTEAD_OF_SERVING
    )
    assert "torch" not in imported_modules


def test_plugins_json_lists_architectures():
    plugins = {
        plugin["name"]: plugin["architectures"]
        for plugin in json.loads(run_slr("plugins", "--json").stdout)
    }
    assert (plugins["pose"], plugins["video"]) == (["gcn-bert"], ["skresnet-tcn"])


@pytest.mark.slow
def test_train_defaults_to_generated_data_and_prints_the_evaluate_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    overrides = [f"--set={key}={value}" for key, value in QUICK_POSE_OVERRIDES.items()]
    train_result = run_slr("train", "--plugin", "pose", *overrides, "--epochs", 20)
    assert train_result.exit_code == 0
    assert "generated set" in train_result.stderr
    assert "Saved to runs/pose" in train_result.stdout
    evaluate_result = run_slr(
        *train_result.stderr.split("slr ")[-1].split(), "--json", "--report", "report.html"
    )
    scores = json.loads(evaluate_result.stdout)
    assert (scores["clips"], scores["top10"], scores["skipped"]) == (12, 1, [])
    assert scores["top1"] > 0.9
    assert (tmp_path / "report.html").exists()


def test_predict_reports_each_clip_and_exits_nonzero_on_any_error(pose_run, tmp_path):
    generate_take("drop", "point").save(valid_clip := tmp_path / "[red]a.npz")
    result = run_slr(
        "predict",
        valid_clip,
        tmp_path / "missing.mp4",
        "--model",
        pose_run.folder,
        "--top",
        2,
        "--json",
    )
    first, second = json.loads(result.stdout)
    assert (result.exit_code, len(first["signs"]), first["signs"][0]["label"]) == (
        1,
        2,
        "point-drop",
    )
    assert second == {
        "clip": str(tmp_path / "missing.mp4"),
        "error": "the file is missing. Check its path.",
    }
    assert run_slr("predict", valid_clip, "--model", pose_run.folder).stdout.startswith(
        f"{valid_clip}: point-drop "
    )


@pytest.mark.slow
def test_evaluate_and_predict_accept_a_video_model(video_run, video_data):
    assert "Signers: new" in run_slr("evaluate", video_run.folder, video_data).stdout
    assert (
        ": drop "
        in run_slr(
            "predict", video_data / "signer-0/drop/0.mp4", "--model", video_run.folder
        ).stdout
    )


@pytest.mark.slow
@pytest.mark.parametrize(("plugin", "clip"), [("pose", "flat-wave/0.npz"), ("video", "wave/0.mp4")])
def test_show_writes_png_and_gif_without_overwriting(request, tmp_path, plugin, clip):
    path = request.getfixturevalue(f"{plugin}_data") / "signer-0" / clip
    for name in ("a.png", "a.gif"):
        assert run_slr("show", path, "--plugin", plugin, "--out", tmp_path / name).exit_code == 0
    assert Image.open(tmp_path / "a.gif").n_frames > 10
    assert (
        "already exists"
        in run_slr("show", path, "--plugin", plugin, "--out", tmp_path / "a.png").stderr
    )


@pytest.mark.slow
def test_show_draws_the_hand_at_its_keypoint_positions(tmp_path):
    generate_take("drop").save(tmp_path / "drop.npz")
    run_slr("show", tmp_path / "drop.npz", "--plugin", "pose", "--out", tmp_path / "a.gif")
    frames = [
        np.asarray(frame.convert("RGB"))
        for frame in ImageSequence.Iterator(Image.open(tmp_path / "a.gif"))
    ]
    centroids = [np.argwhere((frame == (0xE6, 0x9F, 0)).all(2)).mean(0) for frame in frames]
    hand_positions = generate_take("drop").select(JOINTS[-21:]).mean(1)
    assert np.corrcoef([row for row, _ in centroids], hand_positions[:, 1])[0, 1] > 0.99
    assert np.corrcoef([column for _, column in centroids], hand_positions[:, 0])[0, 1] > 0.99


@pytest.mark.slow
def test_show_draws_keyframes_in_time_order(tmp_path):
    source_frames = np.zeros((40, 96, 96, 3), np.uint8)
    for index, frame in enumerate(source_frames):
        left = round(40 - 40 * np.cos(np.pi * index / 39))  # eased motion, like a hand's
        frame[40:56, left : left + 16] = 255
    write_video(tmp_path / "a.mp4", source_frames)
    run_slr("show", tmp_path / "a.mp4", "--plugin", "video", "--out", tmp_path / "a.gif")
    frames = ImageSequence.Iterator(Image.open(tmp_path / "a.gif"))
    x_positions = [
        np.argwhere(np.asarray(frame.convert("L")) > 128)[:, 1].mean() for frame in frames
    ]
    assert x_positions == sorted(x_positions)
    assert x_positions[-1] - x_positions[0] > 60


@pytest.mark.slow
def test_inspect_prepare_and_cache_report_clip_counts(video_data, empty_cache):
    summary = json.loads(run_slr("inspect", video_data, "--json").stdout)
    assert [summary[key] for key in ("layout", "clips", "labels", "signers")] == [
        "folders",
        48,
        4,
        6,
    ]
    empty_cache.clear()
    assert (
        "Read 8 of 8 clips."
        in run_slr("prepare", video_data / "signer-1", "--plugin", "video").stdout
    )
    assert ": 8 clips" in run_slr("cache").stdout
    assert ": 0 clips" in run_slr("cache", "--clear").stdout


def test_output_replaces_control_characters_in_labels(tmp_path):
    generate_take().save(tmp_path / "[bold]\x1b[2J/a.npz")
    generate_take(seed=2).save(tmp_path / "b/a.npz")
    assert "[bold]\ufffd[2J" in run_slr("inspect", tmp_path).stdout


@pytest.mark.parametrize(
    ("arguments", "expected_status", "expected_message"),
    [
        ("train --plugin psoe", 1, "Did you mean pose?"),
        ("train nowhere --plugin pose", 1, "nowhere does not exist"),
        ("train . --plugin pose", 1, "a subdirectory per sign"),
        ("train --plugin pose --set train.epoch=1", 2, "Did you mean train.epochs?"),
        ("train --plugin pose --preset papr", 2, "Did you mean paper?"),
        ("train --plugin pose --device tpu9", 2, "is not available"),
        ("train --plugin pose --config missing.toml", 2, "missing.toml"),
        ("train", 2, "--plugin"),
        ("evaluate nothing .", 1, "nothing is not a model"),
        ("show a.mp4 --plugin pose --out a.jpg", 2, ".png or .gif"),
        ("inspect . --layout wlsal", 1, "Did you mean wlasl?"),
    ],
)
def test_invalid_arguments_print_one_error_and_write_no_files(
    tmp_path, monkeypatch, arguments, expected_status, expected_message
):
    monkeypatch.chdir(tmp_path)
    result = run_slr(*arguments.split())
    assert (result.exit_code, result.stdout) == (expected_status, "")
    assert expected_message in result.stderr
    assert not list(tmp_path.iterdir())
