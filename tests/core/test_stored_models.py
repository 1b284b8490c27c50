"""Model directories of every released format must load, and give the same predictions.

Each is a tiny model of the generated data, beside a clip and the probabilities that a
release gave for it.
Never regenerate them: when the format or a network changes, write a migration.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import generate_take, predict_probabilities
from slr_core import Recognizer
from slr_video import HandCrops

MODEL_DIRECTORIES = sorted(Path(__file__).parent.glob("stored_models/*"))


def load_stored_clip(directory):
    """Return the clip's path, or its hand crops: the tracker detects nobody in generated video."""
    (path,) = directory.glob("clip.*")
    return HandCrops(**np.load(path)) if directory.name.endswith("video-hands") else path


@pytest.mark.slow
@pytest.mark.parametrize("directory", MODEL_DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_model_reproduces_its_probabilities(directory):
    recognizer, clip = Recognizer.load(directory), load_stored_clip(directory)
    expected = json.loads((directory / "probabilities.json").read_text())
    assert predict_probabilities(recognizer, clip) == pytest.approx(expected, abs=1e-5)
    card = recognizer.card
    assert card.inherited if recognizer.is_taught else card.metrics["val"]["signers"] == "new"


@pytest.mark.slow
@pytest.mark.parametrize("directory", MODEL_DIRECTORIES, ids=lambda directory: directory.name)
def test_stored_model_saved_again_has_all_options_and_equal_probabilities(directory, tmp_path):
    first, clip = Recognizer.load(directory), load_stored_clip(directory)
    first.save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["format"] == 4
    for member, stored in zip(first.members, config["members"], strict=True):
        assert set(stored["input"]) == set(type(member.recipe.input).model_fields)
        assert None not in stored["model"].values()
    assert predict_probabilities(Recognizer.load(tmp_path), clip) == pytest.approx(
        predict_probabilities(first, clip)
    )


def test_config_records_training_options_and_controls_prediction(pose_run, tmp_path):
    config = json.loads((pose_run.folder / "config.json").read_text())
    (member,) = config["members"]
    assert (member["training"]["epochs"], member["training"]["seed"]) == (20, 0)
    assert member["model"]["encoder"] == "hands"
    member["input"]["view_crops"], config["thresholds"]["clip"] = [0.45], 1
    shutil.copy(pose_run.folder / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(config))
    before, after = (
        Recognizer.load(model).predict(generate_take()) for model in (pose_run.folder, tmp_path)
    )
    assert (before.unsure, after.unsure) == (False, True)
    assert abs(before.probability - after.probability) > 1e-3
