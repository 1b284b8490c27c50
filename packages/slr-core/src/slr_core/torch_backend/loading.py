"""Building torch networks from a stored model's weights."""

import math
from collections.abc import Mapping
from typing import Any

import torch

from slr_core.errors import ModelError
from slr_core.inference.backend import Preprocessor
from slr_core.model_store.storage import CONFIG_FILE_NAME, StoredModel
from slr_core.model_store.weights import NETWORK_PREFIX
from slr_core.recipes.recipe import Recipe, apply_file_overrides
from slr_core.torch_backend.devices import select_device
from slr_core.torch_backend.encoder import (
    TorchEncoder,
    TorchPreprocessor,
    build_encoder,
    use_meta_device,
)

MAX_INPUT_VALUES = 2**26  # of one clip, as the network takes it


def load_networks(
    stored: StoredModel, device: str, overrides: Mapping[str, Any]
) -> list[tuple[Preprocessor, TorchEncoder]]:
    """Build each `stored` member's preprocessor and encoder on `device`, applying `overrides`."""
    recipes = [stored.resolve_recipe(index) for index in range(len(stored.config.members))]
    recipes = apply_file_overrides(recipes, overrides)
    preprocessors = {recipe.input: TorchPreprocessor.from_recipe(recipe) for recipe in recipes}
    backends: list[tuple[Preprocessor, TorchEncoder]] = []
    for index, recipe in enumerate(recipes):
        encoder = load_encoder(stored, index, recipe, preprocessors[recipe.input])
        encoder.network.to(select_device(device))
        backends.append((preprocessors[recipe.input], encoder))
    return backends


def load_encoder(
    stored: StoredModel, index: int, recipe: Recipe, preprocessor: Preprocessor
) -> TorchEncoder:
    """Build member `index` of a `stored` model on the CPU, in evaluation mode.

    Raises:
        ModelError: The config does not describe the weights, or asks for an oversized input.
    """
    is_taught = stored.config.members[index].taught
    weights = stored.select_weights(NETWORK_PREFIX.format(index))
    # A taught member stores no network head, so that is built as small as possible.
    label_count = len(stored.config.labels[: 2 if is_taught else None])
    with use_meta_device(recipe):  # a config may not allocate more memory than its weights take
        meta_preprocessor = TorchPreprocessor.from_recipe(recipe)
        state = build_encoder(recipe, label_count, meta_preprocessor).network.state_dict()
    expected_shapes = {
        name: tuple(tensor.shape)
        for name, tensor in state.items()
        if not (is_taught and name.startswith("head."))
    }
    if expected_shapes != {name: array.shape for name, array in weights.items()}:
        raise stored.make_mismatch_error()
    if math.prod(meta_preprocessor.input_shape) > MAX_INPUT_VALUES:
        path = stored.directory / CONFIG_FILE_NAME
        raise ModelError(f"{path} asks for over {MAX_INPUT_VALUES:,} values a clip.")

    with torch.random.fork_rng(devices=[]):
        encoder = build_encoder(recipe, label_count, preprocessor)
    state = encoder.network.eval().state_dict()
    for name, array in weights.items():
        state[name].copy_(torch.from_numpy(array))
    return encoder
