import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import corrupt_bytes
from slr_cli.arguments import parse_assignments
from slr_core import OptionError, Recipe


def test_resolve_applies_preset_then_config_then_overrides(tmp_path):
    config = tmp_path / "recipe.toml"
    config.write_text("\ufeff[train]\r\nepochs = 7\r\nbatch_size = 9\r\n", "utf-8")
    overrides = parse_assignments(["train.epochs=3", "input.mirror = True"])
    recipe = Recipe.resolve("pose", preset="paper", config=config, overrides=overrides)
    assert (recipe.train.epochs, recipe.train.batch_size, recipe.train.optimizer) == (3, 9, "adam")
    assert recipe.input.mirror is True


@pytest.mark.parametrize("text", ["1,2,3", "[1, 2, 3]"])
def test_resolve_parses_list_overrides(text):
    recipe = Recipe.resolve("video", overrides=parse_assignments([f"model.rates={text}"]))
    assert recipe.model.rates == (1, 2, 3)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("train.epoch=3", "Did you mean train.epochs"),
        ("width=3", "Did you mean model.width"),
        ("model.learning_rate=3", "Did you mean train.learning_rate"),
        ("train.epochs=0", "train.epochs: Input should be greater"),
        ("train.learning_rate=nan", "finite"),
        ("model.heads=7", "multiple of heads"),
        ("train.epochs", "KEY=VALUE"),
    ],
)
def test_resolve_explains_an_invalid_option(assignment, message):
    with pytest.raises(OptionError, match=message):
        Recipe.resolve("pose", overrides=parse_assignments([assignment]))


@pytest.mark.parametrize(("plugin", "preset"), [("pose", "paper"), ("video", "large")])
def test_to_toml_round_trips_through_resolve(tmp_path, plugin, preset):
    recipe = Recipe.resolve(plugin, preset=preset)
    (tmp_path / "all.toml").write_text(recipe.to_toml())
    assert Recipe.resolve(plugin, config=tmp_path / "all.toml") == recipe


@given(st.data())
def test_resolve_raises_only_option_error_for_a_corrupt_config(tmp_path, data):
    content = b'[model]\nrates = [1, 2]\npooling = "max"\n[train]\nepochs = 3\nmixup = 0.5\n'
    (tmp_path / "bad.toml").write_bytes(data.draw(corrupt_bytes(content)))
    with contextlib.suppress(OptionError):
        assert Recipe.resolve("video", config=tmp_path / "bad.toml").train.batch_size >= 2
