"""Initialising a network from the matching tensors of a trained model."""

from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor, nn

from slr_core.errors import OptionError, option
from slr_core.inference.member import EnsembleMember
from slr_core.inference.recognizer import Recognizer
from slr_core.progress import first_few
from slr_core.recipes.recipe import Recipe
from slr_core.torch_backend.encoder import build_untrained_member, use_meta_device

MAX_REPORTED_MODULES = 12


@dataclass(frozen=True)
class TensorMatch:
    """The non-head tensors of a base network that match a new network's by name and shape."""

    tensors: dict[str, Tensor]
    """The base's values, by their names in the new network."""
    unmatched_names: list[str]
    parameter_count: int
    """Trainable values in `tensors`. Buffers do not count."""

    def describe(self) -> str:
        """Return a note that names the copied modules and the newly initialised ones."""
        copied = _list_modules(self.tensors, self.unmatched_names)
        new = _list_modules(["head", *self.unmatched_names], self.tensors)
        total = len(self.tensors) + len(self.unmatched_names)
        return (
            f"Copied {len(self.tensors)} of {total} tensors ({self.parameter_count:,} parameters) "
            f"from the base model: {copied}. Newly initialised: {new}."
        )


def check_tunable(base: Recognizer, recipe: Recipe) -> None:
    """Raise `OptionError` if no parameter of `recipe` matches `base` by name and shape."""
    base.members[0].check_supports_embedding()
    with use_meta_device(recipe):
        network = build_untrained_member(recipe, len(base.labels)).network
    if not match_tensors(base, network).parameter_count:
        raise OptionError(
            f"No parameter of the base model, a {base.members[0].encoder.architecture}, has "
            f"the name and shape of one in this {recipe.architecture.name} network. Leave out "
            f"{option('start_from')}, or the options that change the network."
        )


def match_tensors(base: Recognizer, network: nn.Module, member_index: int = 0) -> TensorMatch:
    """Match the tensors of `base` by name and shape to those of `network` or of one submodule.

    Args:
        base: Only its members with the most matching parameters are used.
        network: The new network, which is not modified.
        member_index: The index of `network` in its ensemble, which cycles through those members.
    """
    prefixes = [f"{name}." if name else "" for name, _ in network.named_modules()]
    targets, parameters = _get_backbone_tensors(network), dict(network.named_parameters())

    def match_under(prefix: str, sources: dict[str, Tensor]) -> TensorMatch:
        tensors = {
            prefix + name: tensor
            for name, tensor in sources.items()
            if (target := targets.get(prefix + name)) is not None and target.shape == tensor.shape
        }
        count = sum(tensor.numel() for name, tensor in tensors.items() if name in parameters)
        return TensorMatch(tensors, [name for name in targets if name not in tensors], count)

    def match_member(member: EnsembleMember) -> TensorMatch:
        sources = _get_backbone_tensors(member.encoder.as_torch().network)
        candidates = (match_under(prefix, sources) for prefix in prefixes)
        return max(candidates, key=lambda match: match.parameter_count)

    matches = [match_member(member) for member in base.members]
    max_count = max(match.parameter_count for match in matches)
    best_matches = [match for match in matches if match.parameter_count == max_count]
    return best_matches[member_index % len(best_matches)]


def _get_backbone_tensors(network: nn.Module) -> dict[str, Tensor]:
    state = network.state_dict()
    return {name: tensor for name, tensor in state.items() if name.split(".")[0] != "head"}


def _list_modules(names: Collection[str], other_names: Collection[str]) -> str:
    """List the outermost modules that contain some of `names` and none of `other_names`."""
    mixed = {prefix for name in other_names for prefix in _list_prefixes(name)}
    modules = (next((p for p in _list_prefixes(name) if p not in mixed), name) for name in names)
    return first_few(list(dict.fromkeys(modules)), MAX_REPORTED_MODULES)


def _list_prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
