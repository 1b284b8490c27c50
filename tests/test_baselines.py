import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[1] / "examples/slr-baselines"
CHECK = """
from slr_baselines.plugin import TgcnOptions
from slr_baselines.tgcn import PoseTgcn
from slr_core.testing import check_architecture

published = PoseTgcn(100, (50, 55, 2), TgcnOptions())
assert round(sum(it.numel() for it in published.parameters()) / 1e6, 2) == 1.00
small = {"model.blocks": 1, "model.channels": 32, "train.epochs": 60, "train.learning_rate": 0.01}
check_architecture("baselines", overrides=small, min_accuracy=0.4)
"""


@pytest.mark.slow
def test_example_plugin_installs_and_trains(pose_data, tmp_path):
    def run_python(*arguments):
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *sys.path]),
        }
        command = [sys.executable, *map(str, arguments)]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    offline = "--no-deps", "--no-build-isolation", "--no-index"
    run_python("-m", "pip", "install", *offline, "--target", tmp_path / "site", EXAMPLE)
    run_python("-c", CHECK)
    recipe = "--plugin=baselines", "--arch=pose-gru", "--epochs=15"
    run_python("-m", "slr_cli", "train", pose_data, *recipe, "--out", tmp_path / "gru")
    history = json.loads((tmp_path / "gru/config.json").read_text())["card"]["history"]
    assert history[0]["loss"] > 3  # two cross-entropies over six signs, 1.8 each: its own loss
    assert history[-1]["loss"] < history[0]["loss"]
