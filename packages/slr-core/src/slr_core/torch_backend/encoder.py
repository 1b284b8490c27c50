"""The preprocessor and the encoder that run on torch."""

import inspect
import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import batched
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Encoder, Encoding, Preprocessor, SharedResults
from slr_core.inference.member import EnsembleMember
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.specs import resolve_code
from slr_core.plugins.transforms import Transforms
from slr_core.recipes.recipe import Recipe

VIEW_BATCH_SIZE = 4  # views of each clip in one forward pass, which bounds the memory used


class TorchPreprocessor(Preprocessor):
    """Calls the modality's `Transforms`."""

    @classmethod
    def from_recipe(cls, recipe: Recipe) -> Self:
        """Build the preprocessor for the `input` section of `recipe`."""
        return cls(recipe.modality, recipe.input)

    @torch.inference_mode()
    def preprocess(self, arrays: Arrays) -> Array:
        return self.transforms.prepare(arrays).numpy()

    def extract_windows(self, arrays: Arrays, spans: Array) -> Array | None:
        windows = self.transforms.windows(arrays, torch.from_numpy(spans).float())
        return None if windows is None else windows.numpy()

    def measure_sign_seconds(self, arrays: Arrays) -> float | None:
        return self.transforms.sign_seconds(arrays)


class TorchEncoder(Encoder):
    """Runs a torch module, with the views and flips of `transforms`."""

    def __init__(self, recipe: Recipe, transforms: Transforms[Any], network: nn.Module) -> None:
        self._recipe, self.transforms, self._network = recipe, transforms, network
        self.architecture, self.graphs = recipe.architecture.name, {}
        self.model_options = recipe.model.model_dump(mode="json")
        self.supports_embedding = hasattr(network, "embed") and hasattr(network, "head")

    @property
    def recipe(self) -> Recipe:
        return self._recipe

    @property
    def network(self) -> Any:
        return self._network

    @property
    def device(self) -> torch.device:
        """The device of the network's parameters."""
        return next(self._network.parameters()).device

    @torch.no_grad()
    def encode(
        self, batch: Array, *, use_tta: bool = True, shared: SharedResults | None = None
    ) -> Encoding:
        views, motion = self.encode_tensor(torch.from_numpy(batch), use_tta=use_tta)
        return Encoding.from_views(views.numpy(), motion.numpy())

    @torch.no_grad()
    def encode_augmented(self, batch: Array, count: int, *, seed_per_clip: bool = True) -> Encoding:
        """Encode `batch`, and `count` random augmentations of each flip of each clip.

        With `seed_per_clip`, a clip's augmentations do not depend on its batch. That is slower.
        """

        def augment_flips(flips: Tensor) -> list[Tensor]:
            if not seed_per_clip:
                return list(self._draw_augmentations(flips.cpu(), count).to(self.device))
            by_clip = flips.cpu().unflatten(0, (-1, len(batch))).transpose(0, 1)
            drawn = torch.stack([self._draw_augmentations(clip, count) for clip in by_clip], 2)
            return list(drawn.flatten(1, 2).to(self.device))

        augmentations = self._embed_views(augment_flips, torch.from_numpy(batch), use_tta=True)
        return replace(self.encode(batch), augmentations=augmentations.numpy())

    def encode_tensor(self, batch: Tensor, *, use_tta: bool = True) -> tuple[Tensor, Tensor]:
        """Return the `Encoding.views` and `Encoding.motion` of `batch` as CPU tensors."""
        views = self._embed_views(self.transforms.views, batch, use_tta=use_tta)
        return views, self.transforms.movement(batch).float().cpu()

    @torch.no_grad()
    def classify(self, embeddings: Array) -> Array:
        return self.classify_tensor(torch.from_numpy(embeddings)).numpy()

    def classify_tensor(self, embeddings: Tensor) -> Tensor:
        """Return the head's logits for `embeddings` as a CPU tensor. Traceable for ONNX export."""
        if not self.supports_embedding:
            return embeddings
        logits: Tensor = self.network.head(embeddings.to(self.device))
        return logits.float().cpu()

    def get_weights(self) -> dict[str, Array]:
        state = {name: tensor.cpu() for name, tensor in self._network.state_dict().items()}
        return {
            name: np.asarray(tensor.float() if tensor.dtype == torch.bfloat16 else tensor)
            for name, tensor in state.items()
        }

    def as_torch(self) -> Self:
        return self

    def _embed_views(
        self, make_views: Callable[[Tensor], list[Tensor]], batch: Tensor, *, use_tta: bool
    ) -> Tensor:
        """Embed `make_views` of each flip of `batch`, as (clips, flips, views, features) on CPU."""
        embed = self.network.embed if self.supports_embedding else self.network
        flips = make_flips(self.transforms, batch.to(self.device), use_tta=use_tta)
        views = make_views(torch.cat(flips))[: None if use_tta else 1]
        passes = batched(views, VIEW_BATCH_SIZE, strict=False)
        outputs = torch.cat([embed(torch.cat(subset)).float() for subset in passes])
        return torch.unflatten(outputs, 0, (len(views), len(flips), -1)).transpose(0, 2).cpu()

    def _draw_augmentations(self, flips: Tensor, count: int) -> Tensor:
        """Return (count, *flips.shape), from a seed that depends only on the values of `flips`."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(zlib.crc32(flips.numpy().tobytes()))
            drawn = self.transforms.augment(torch.cat([flips] * count))
        return torch.unflatten(drawn, 0, (count, -1))


def make_flips(transforms: Transforms[Any], batch: Tensor, *, use_tta: bool) -> list[Tensor]:
    """Return [`batch`], plus its mirror image if `use_tta` and `transforms.options.mirror`."""
    return [batch, transforms.mirror(batch)] if use_tta and transforms.options.mirror else [batch]


def build_encoder(recipe: Recipe, label_count: int, preprocessor: Preprocessor) -> TorchEncoder:
    """Build the randomly initialized encoder of `recipe`, with `label_count` outputs."""
    shape = preprocessor.input_shape
    recipe = replace(recipe, model=recipe.model.for_input(shape))
    build_network = resolve_code(recipe.architecture.network)
    takes_input_options = "input_options" in inspect.signature(build_network).parameters
    keywords = {"input_options": recipe.input} if takes_input_options else {}
    network = build_network(label_count, shape, recipe.model, **keywords)
    return TorchEncoder(recipe, preprocessor.transforms, network)


def build_untrained_member(
    recipe: Recipe, label_count: int, preprocessor: Preprocessor | None = None
) -> EnsembleMember:
    """Build a randomly initialized member from `recipe`, with `label_count` outputs.

    It uses `preprocessor`, or a new one if that is None.
    """
    preprocessor = preprocessor or TorchPreprocessor.from_recipe(recipe)
    return EnsembleMember(preprocessor, build_encoder(recipe, label_count, preprocessor))


def replace_preprocessor(member: EnsembleMember, preprocessor: Preprocessor) -> EnsembleMember:
    """Return a copy of `member` that uses `preprocessor` and shares the same network."""
    recipe, network = (
        replace(member.recipe, input=preprocessor.options),
        member.encoder.as_torch().network,
    )
    encoder = TorchEncoder(recipe, preprocessor.transforms, network)
    return replace(member, preprocessor=preprocessor, encoder=encoder)


def use_meta_device(*recipes: Recipe) -> torch.device:
    """Return a context in which the networks of `recipes` have shapes but allocate no memory."""
    # Import their code first, or tensors that it creates on import would have no values either.
    for recipe in recipes:
        resolve_code(recipe.architecture.network)
        resolve_code(recipe.modality.transforms)
    return torch.device("meta")
