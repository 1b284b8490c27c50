import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import slr_core
from helpers import run_slr
from slr_core.plugins.registry import registered

pytestmark = pytest.mark.slow

DOCTOR_WITHOUT_TORCH = """
import sys
from importlib import metadata

sys.modules.update(torch=None, slr_pose=None, slr_video=None)
from slr_core.plugins import registry

packages = ("slr_core", "slr_keypoints", "slr_asl100")
installed = metadata.entry_points(group="slr")
entries = [entry for entry in installed if entry.module.startswith(packages)]
registry.entry_points = lambda group: entries
sys.argv = ["slr", "doctor"]
import slr_cli.__main__
"""


def get_failed_checks(json_text):
    return {check["name"]: check["finding"] for check in json.loads(json_text) if not check["ok"]}


def test_doctor_describes_a_valid_installation_without_the_home_path(monkeypatch, tmp_path):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setenv("SLR_CACHE", str(tmp_path / "cache"))
    result = run_slr("doctor")
    assert result.exit_code == 0, result.stdout
    assert f"torch {metadata.version('torch')}" in result.stdout
    assert f"CPU threads: {torch.get_num_threads()}" in result.stdout
    assert f"cache: {Path('~/cache')}: 0 clips" in result.stdout
    assert "pose reader: reads video" in result.stdout
    assert "slr-tracker revision" in result.stdout
    assert "video reader: reads video" in result.stdout
    assert "gcn-bert network: runs" in result.stdout
    assert "skresnet-tcn network: runs" in result.stdout
    assert "training:" not in result.stdout


def test_doctor_passes_without_torch_and_names_the_training_package():
    result = subprocess.run(
        [sys.executable, "-c", DOCTOR_WITHOUT_TORCH], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "asl100 model: prediction works, with 100 signs" in result.stdout
    assert "torch is not installed" in result.stdout
    assert "pip install ./packages/slr-pose" in result.stdout


def test_doctor_reports_an_architecture_that_cannot_be_imported():
    spec = slr_core.ArchitectureSpec("absent", "pose", network="no_such_module:Network")
    with registered("absent", SimpleNamespace(slr_architectures=slr_core.hookimpl(lambda: [spec]))):
        failures = get_failed_checks(run_slr("doctor", "--json").stdout)
    assert set(failures) == {"absent network"}
    assert "no_such_module" in failures["absent network"]


def test_doctor_reports_a_broken_tracker_cache_and_torch(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "torch.py").write_text("raise OSError('libtorch.so is missing')")
    environment = {"SLR_TRACKER_MODELS": str(tmp_path), "SLR_CACHE": str(tmp_path / "file/cache")}
    result = subprocess.run(
        [sys.executable, "-m", "slr_cli", "doctor", "--json"],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
    )
    failures = get_failed_checks(result.stdout)
    assert result.returncode == 1
    assert "Install slr-tracker again" in failures["pose reader"]
    assert "Set SLR_CACHE" in failures["cache"]
    assert failures["device"] == "OSError: libtorch.so is missing"


def test_doctor_reports_a_broken_plugin_and_mixed_releases(monkeypatch):
    get_version = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: "0.1.0" if name == "slr-pose" else get_version(name)
    )
    plugin = SimpleNamespace(slr_layouts=slr_core.hookimpl(lambda: 1 / 0))
    with registered("broken", plugin):
        failures = get_failed_checks(run_slr("doctor", "--json").stdout)
    assert set(failures) == {"packages", "plugins"}
    assert "slr-pose 0.1.0" in failures["packages"]
    assert "broken" in failures["plugins"]
