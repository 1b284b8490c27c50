import json
from pathlib import Path

import pytest

import slr_asl100
import slr_core
from helpers import run_slr


def test_asl100_is_small_and_states_its_terms(asl100):
    files = Path(slr_asl100.__file__).parent.rglob("*")
    assert sum(file.stat().st_size for file in files if file.is_file()) < 9_000_000
    assert len(asl100.labels) == 100
    assert "non-commercial" in asl100.card.terms[0]


@pytest.mark.slow
def test_asl100_reproduces_the_top1_on_its_card(real_data, asl100):
    scores = slr_core.evaluate(asl100, real_data / "wlasl100-keypoints", split="val")
    assert scores.top(1) == asl100.card.metrics["val"]["top1"] > 0.89


@pytest.mark.slow
def test_predict_command_defaults_to_asl100(real_data):
    (prediction,) = json.loads(
        run_slr("predict", real_data / "wlasl100-videos/videos/69241.mp4", "--json").stdout
    )
    assert (prediction["signs"][0]["label"], prediction["unsure"]) == ("book", False)
