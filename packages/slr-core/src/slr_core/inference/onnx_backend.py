"""The preprocessor and the encoder that run a model's stored graphs on onnxruntime."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from slr_core.errors import OptionError, PluginError
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import (
    Encoder,
    Encoding,
    Preprocessor,
    SharedResults,
)
from slr_core.inference.onnx_session import GraphSession
from slr_core.inference.torch_import import import_torch_backend
from slr_core.model_store.config import MemberConfig
from slr_core.model_store.graphs import Graphs, compute_graph_key
from slr_core.model_store.storage import StoredModel
from slr_core.model_store.weights import NETWORK_PREFIX
from slr_core.plugins import registry
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.options import InputOptions
from slr_core.plugins.specs import ModalitySpec
from slr_core.recipes.recipe import Recipe, override_file_options, validate_options

if TYPE_CHECKING:
    from torch import nn

    from slr_core.torch_backend.encoder import TorchEncoder

# The graphs of each stage, which share a key. "windows" and "features" may be absent. "features"
# is the part of the backbone that uses no weights, so the members of an ensemble share its results.
STAGES = {
    "input": ("preprocess", "windows", "views", "first_view"),
    "backbone": ("features", "backbone"),
    "head": ("head",),
}
WEIGHT_PREFIX = "network."  # of a graph's inputs that take the network's weights
ONNX_BATCH_SIZE = 16  # the intermediate tensors of a larger batch leave the CPU's cache

type Sessions = Mapping[str, GraphSession]


class OnnxPreprocessor(Preprocessor):
    """Runs the graphs of a modality whose reader is a `GraphReader`."""

    def __init__(self, modality: ModalitySpec, options: InputOptions, sessions: Sessions) -> None:
        super().__init__(modality, options)
        self._sessions = sessions
        self.graphs = {name: session.content for name, session in sessions.items()}

    @property
    def batch_size(self) -> int:
        return ONNX_BATCH_SIZE

    def preprocess(self, arrays: Arrays) -> Array:
        reader: Any = self.reader
        outputs = self._run_graph("preprocess", arrays)
        if failure_code := int(outputs["failure_code"]):
            raise reader.explain_failure(failure_code, arrays)
        return outputs["sample"]

    def extract_windows(self, arrays: Arrays, spans: Array) -> Array | None:
        if "windows" not in self._sessions:
            return None
        return self._run_graph("windows", arrays, spans=spans.astype(np.float32))["samples"]

    def measure_sign_seconds(self, arrays: Arrays) -> float | None:
        frame_count = int(self._run_graph("preprocess", arrays)["sign_frames"])
        seconds = frame_count / float(arrays.get("fps", np.nan))
        return seconds if seconds > 0 else None

    def _run_graph(self, name: str, arrays: Arrays, **other_inputs: Array) -> dict[str, Array]:
        reader: Any = self.reader
        return self._sessions[name].run(reader.get_graph_inputs(arrays) | other_inputs)


class OnnxEncoder(Encoder):
    """Runs the graphs of member `index` of a `stored` model.

    Once `network` has been accessed, its weights may have been modified, so it runs on torch.
    """

    supports_embedding = True

    def __init__(
        self, stored: StoredModel, index: int, preprocessor: Preprocessor, sessions: Sessions
    ) -> None:
        config = stored.config.members[index]
        self.architecture, self.model_options = config.architecture, config.model
        self.graphs = {name: session.content for name, session in sessions.items()}
        self._stored, self._index = stored, index
        self._preprocessor, self._sessions = preprocessor, sessions

    @cached_property
    def recipe(self) -> Recipe:
        return replace(self._stored.resolve_recipe(self._index), input=self._preprocessor.options)

    @property
    def network(self) -> nn.Module:
        network: nn.Module = self.as_torch().network
        self.graphs = {}
        return network

    def encode(
        self, batch: Array, *, use_tta: bool = True, shared: SharedResults | None = None
    ) -> Encoding:
        if not self.graphs:
            return self.as_torch().encode(batch, use_tta=use_tta)
        shared, views = {} if shared is None else shared, "views" if use_tta else "first_view"
        key = id(batch), self._sessions[views], self._sessions.get("features")
        if key not in shared:
            shared[key] = values = self._sessions[views].run({"samples": batch})
            values["inputs"] = values["views"].reshape(-1, *values["views"].shape[3:])
            if features := self._sessions.get("features"):
                values |= features.run(values)
        values = shared[key]
        embeddings = self._sessions["backbone"].run(values | self._weight_inputs)["embeddings"]
        by_view = embeddings.reshape(*values["views"].shape[:3], -1)  # (views, flips, clips, ...)
        return Encoding.from_views(by_view.swapaxes(0, 2), values["motion"])

    def classify(self, embeddings: Array) -> Array:
        if not self.graphs:
            return self.as_torch().classify(embeddings)
        return self._sessions["head"].run(self._weight_inputs | {"embeddings": embeddings})[
            "logits"
        ]

    def get_weights(self) -> dict[str, Array]:
        if not self.graphs:
            return self.as_torch().get_weights()
        return self._stored.select_weights(NETWORK_PREFIX.format(self._index))

    def as_torch(self) -> TorchEncoder:
        return self._torch_encoder

    @cached_property
    def _torch_encoder(self) -> TorchEncoder:
        load_encoder = import_torch_backend("loading", "Teaching or changing a model").load_encoder
        encoder: TorchEncoder = load_encoder(
            self._stored, self._index, self.recipe, self._preprocessor
        )
        return encoder

    @cached_property
    def _weight_inputs(self) -> dict[str, Array]:
        return make_weight_inputs(self.get_weights())


def make_weight_inputs(weights: Mapping[str, Array]) -> dict[str, Array]:
    """Return `weights` with `WEIGHT_PREFIX` added to each name, and float16 cast to float32."""
    return {
        WEIGHT_PREFIX + name: array.astype(np.float32) if array.dtype == np.float16 else array
        for name, array in weights.items()
    }


def compute_member_keys(
    config: MemberConfig, options: InputOptions, weights: Mapping[str, Array]
) -> dict[str, str]:
    """Return a member's graph key for each stage, from `config`, `options` and `weights` shapes."""
    inputs = {
        name: value for name, value in config.input.items() if name not in options.about_files
    }
    head = {name: array.shape for name, array in weights.items() if name.startswith("head.")}
    backbone = {name: array.shape for name, array in weights.items() if name not in head}
    keys = {"input": compute_graph_key(config.modality, inputs)}
    keys["backbone"] = compute_graph_key(keys["input"], config.architecture, config.model, backbone)
    if head or not config.taught:
        keys["head"] = compute_graph_key(keys["backbone"], head)
    return keys


def load_graphs(
    stored: StoredModel, overrides: Mapping[str, Any]
) -> list[tuple[Preprocessor, Encoder]] | None:
    """Build an ONNX preprocessor and encoder for each member of `stored`, applying `overrides`.

    Returns:
        One pair per member, or None if a graph is missing or a member's input config is invalid.

    Raises:
        OptionError: One of `overrides` is not allowed.
    """
    configs, graphs_by_key = stored.config.members, stored.read_graphs()
    if not graphs_by_key:
        return None
    try:
        modalities = [
            registry.find_spec_by_name(ModalitySpec, config.modality or "") for config in configs
        ]
        options = [
            validate_options(
                modality.options, {**modality.options.earlier_values, **config.input}, "input"
            )
            for modality, config in zip(modalities, configs, strict=True)
        ]
    except PluginError, OptionError:  # the torch back end reports it
        return None
    options = override_file_options(options, overrides)
    sessions_by_key = {key: _create_sessions(graphs) for key, graphs in graphs_by_key.items()}
    preprocessors: dict[InputOptions, Preprocessor] = {}
    backends: list[tuple[Preprocessor, Encoder]] = []
    for index, config in enumerate(configs):
        weights = stored.select_weights(NETWORK_PREFIX.format(index))
        keys = compute_member_keys(config, options[index], weights)
        if not set(keys.values()) <= sessions_by_key.keys():
            return None
        preprocessor = preprocessors.setdefault(
            options[index],
            OnnxPreprocessor(modalities[index], options[index], sessions_by_key[keys["input"]]),
        )
        sessions = {
            name: session for key in keys.values() for name, session in sessions_by_key[key].items()
        }
        backends.append((preprocessor, OnnxEncoder(stored, index, preprocessor, sessions)))
    return backends


def _create_sessions(graphs: Graphs) -> Sessions:
    return {name: GraphSession(content) for name, content in graphs.items()}
