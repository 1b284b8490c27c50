"""A conformance test for plugin authors."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from slr_core.datasets.discovery import load_dataset
from slr_core.evaluation.evaluate import evaluate
from slr_core.inference.member import EnsembleMember
from slr_core.inference.recognizer import Recognizer
from slr_core.plugins.capabilities import require_demo
from slr_core.plugins.registry import registered
from slr_core.recipes.factories import build_reader
from slr_core.recipes.recipe import Recipe
from slr_core.torch_backend.encoder import build_untrained_member
from slr_core.training.contract import find_contract_violation
from slr_core.training.train import train

__all__ = ["check_architecture", "registered"]


def check_architecture(
    plugin: str,
    arch: str | None = None,
    *,
    preset: str = "default",
    overrides: Mapping[str, Any] | None = None,
    min_accuracy: float = 0.9,
) -> None:
    """Check that the architecture `arch` of `plugin` satisfies the plugin contract.

    It must return the expected shapes, fit its modality's generated clips, predict the same after
    saving and loading, and predict the same for a clip alone as in a batch.

    Args:
        plugin: The name of its plugin.
        arch: The architecture's name. Defaults to the plugin's first.
        preset: The preset to train with.
        overrides: Options by dotted key, to make the network smaller or the run shorter.
        min_accuracy: The minimum top-1 accuracy on the training clips.

    Raises:
        AssertionError: A check failed. The message says which.
    """
    recipe = Recipe.resolve(plugin, arch=arch, preset=preset, overrides=overrides)
    _check_shapes(build_untrained_member(recipe, 3))

    with tempfile.TemporaryDirectory() as directory:
        data_directory, reader = Path(directory, "data"), build_reader(recipe)
        data_directory.mkdir()
        require_demo(reader).write_demo(data_directory)
        run = train(data_directory, recipe, out=Path(directory, "run"), device="cpu")
        accuracy = evaluate(run.recognizer, data_directory, split="train").top(1)
        _assert_condition(
            accuracy >= min_accuracy, f"it classifies only {accuracy:.0%} of its training clips"
        )

        paths = [clip.path for clip in load_dataset(data_directory, reader.accepts).clips[::7]]
        batched = _predict_probabilities(run.recognizer, paths)
        loaded = Recognizer.load(run.folder)
        _assert_condition(
            _is_close(batched, _predict_probabilities(loaded, paths)),
            "saving changes its predictions",
        )
        unbatched = torch.cat([_predict_probabilities(loaded, [path]) for path in paths])
        _assert_condition(
            _is_close(batched, unbatched), "a clip's prediction depends on the others in its batch"
        )


def _check_shapes(member: EnsembleMember) -> None:
    violation = find_contract_violation(member, torch.rand(2, *member.preprocessor.input_shape), 3)
    _assert_condition(violation is None, str(violation))
    _assert_condition(member.encoder.supports_embedding, "it needs both embed and head")


def _predict_probabilities(recognizer: Recognizer, paths: list[Path]) -> torch.Tensor:
    predictions = recognizer.predict(paths, top=len(recognizer.labels))
    by_label = (sorted(prediction.signs, key=lambda sign: sign.label) for prediction in predictions)
    return torch.tensor([[sign.probability for sign in signs] for signs in by_label])


def _is_close(first: torch.Tensor, second: torch.Tensor) -> bool:
    return torch.allclose(first, second, atol=1e-4)


def _assert_condition(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(f"The architecture fails the check: {message}.")
