"""Exporting the graphs that a model directory stores, and checking them against torch."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slr_core.clips.disk_cache import Cache
from slr_core.errors import ModelError
from slr_core.inference.array_ops import Array
from slr_core.inference.member import EnsembleMember
from slr_core.inference.onnx_backend import make_weight_inputs
from slr_core.inference.onnx_session import GraphSession
from slr_core.model_store.graphs import Graphs, check_graph
from slr_core.progress import Progress
from slr_core.torch_backend.encoder import TorchEncoder, make_flips
from slr_core.torch_backend.onnx_conversion import convert_module, split_weightless_prefix

TOLERANCE = 1e-3  # absolute, plus as much relative, in any output of a graph
CACHE_KEY = "graphs"

type Inputs = dict[str, Tensor]


class Function(nn.Module):
    """A function of named tensors that may call `network`, with example inputs to trace and check.

    Args:
        function: Returns its outputs by name.
        examples: The first is traced. Every input but a scalar has a dynamic first axis.
        network: Its weights become inputs of the graph.
    """

    def __init__(
        self,
        function: Callable[[Inputs], dict[str, Tensor]],
        examples: Sequence[Inputs],
        network: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.function, self.examples, self.network = function, examples, network

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.function(dict(zip(self.examples[0], tensors, strict=True))).values())

    def convert(self) -> Any:
        """Return the function as an `onnx.ModelProto`."""
        inputs = self.examples[0]
        axes = {name: {0: f"{name}_count"} for name, tensor in inputs.items() if tensor.ndim}
        if "samples" in axes:  # windows have fewer frames than whole clips
            axes["samples"][1] = "frames"
        return convert_module(self, inputs, list(self.function(inputs)), axes, self.state_dict())

    def check(self, graphs: Sequence[bytes], weights: Mapping[str, Array]) -> None:
        """Raise `ModelError` unless `graphs` with `weights` match `function` within `TOLERANCE`."""
        sessions = list(map(GraphSession, graphs))
        for inputs in self.examples:
            values = {name: tensor.numpy() for name, tensor in inputs.items()} | dict(weights)
            for session in sessions:
                values |= session.run(values)
            outputs = self.function(inputs)
            if outputs.get("failure_code"):  # the other outputs of an unusable clip are arbitrary
                outputs = {"failure_code": outputs["failure_code"]}
            for name, expected in outputs.items():
                if values[name].shape != expected.shape or not np.allclose(
                    values[name], expected.numpy(), TOLERANCE, TOLERANCE
                ):
                    raise ModelError(f"onnxruntime and torch disagree on the output {name!r}")


@torch.no_grad()
def export_graphs(member: EnsembleMember, keys: Mapping[str, str], progress: Progress) -> Graphs:
    """Return `member`'s graphs by name, for the stages in `keys`.

    Graphs hold no weights, so they are kept in the disk cache for other models with equal keys.

    Raises:
        Exception: The network cannot be exported, or a graph fails its check.
    """
    encoder, cache = _copy_to_cpu(member.encoder.as_torch()), Cache()
    functions = _build_functions(member, encoder)
    weights = make_weight_inputs(encoder.get_weights())
    graphs: Graphs = {}
    stages = [stage for stage in functions if stage in keys]
    for stage in progress.track("Exporting graphs", stages, len(stages)):
        for name, function in functions[stage].items():
            cache_key = f"{CACHE_KEY} {name} torch {torch.__version__}"
            with suppress(ModelError):  # the plugin's code may have changed since it was cached
                if arrays := cache.get(cache_key, keys[stage]):
                    cached = {part: array.tobytes() for part, array in arrays.items()}
                    function.check(list(cached.values()), weights)
                    graphs |= cached
                    continue
            parts = _convert_function(name, function)
            function.check(list(parts.values()), weights)
            arrays = {part: np.frombuffer(content, np.uint8) for part, content in parts.items()}
            cache.put(cache_key, keys[stage], arrays)
            graphs |= parts
    return graphs


def _convert_function(name: str, function: Function) -> Graphs:
    protos = {name: function.convert()}
    if name == "backbone":
        parts = split_weightless_prefix(protos[name], function.state_dict())
        protos = dict(zip(("features", name), parts, strict=True))
    graphs = {part: proto.SerializeToString() for part, proto in protos.items() if proto}
    for graph in graphs.values():
        check_graph(graph)
    return graphs


def _copy_to_cpu(encoder: TorchEncoder) -> TorchEncoder:
    """Return a copy of `encoder` in float32 on the CPU, in evaluation mode."""
    network = deepcopy(encoder.network).to("cpu", torch.float32).eval()
    return TorchEncoder(encoder.recipe, encoder.transforms, network)


def _build_functions(
    member: EnsembleMember, encoder: TorchEncoder
) -> dict[str, dict[str, Function]]:
    """Return the functions of `member` and `encoder` to export, by stage and graph name."""
    reader: Any = member.preprocessor.reader
    transforms: Any = encoder.transforms
    network = encoder.network

    def preprocess(inputs: Inputs) -> Inputs:
        names = "sample", "failure_code", "sign_frames"
        return dict(zip(names, transforms.preprocess_inputs(inputs), strict=True))

    def extract_windows(inputs: Inputs) -> Inputs:
        clip = {name: tensor for name, tensor in inputs.items() if name != "spans"}
        return {"samples": transforms.extract_input_windows(clip, inputs["spans"])}

    def make_views(inputs: Inputs, *, use_tta: bool) -> Inputs:
        flips = make_flips(transforms, inputs["samples"], use_tta=use_tta)
        views = torch.stack(transforms.views(torch.cat(flips))[: None if use_tta else 1])
        motion = transforms.movement(inputs["samples"]).float()
        return {"views": views.unflatten(1, (len(flips), -1)), "motion": motion}

    clips = [
        {
            name: torch.from_numpy(array)
            for name, array in reader.get_graph_inputs(reader.adopt(clip)).items()
        }
        for clip in transforms.export_form().examples()
    ]
    usable = [clip for clip in clips if not preprocess(clip)["failure_code"]]
    samples = torch.stack([preprocess(clip)["sample"] for clip in usable * 2])
    spans = torch.tensor([[0.0, 1], [0, 9], [4, 20]])
    windows = [usable[0] | {"spans": spans}, usable[1] | {"spans": spans[1:2]}]
    input_stage = {"preprocess": Function(preprocess, clips)}
    batches = [samples]
    if (window_samples := extract_windows(windows[0])["samples"]) is not None:
        input_stage["windows"] = Function(extract_windows, windows)
        batches.append(window_samples)
    sample_batches = [{"samples": batch} for batch in (*batches, samples[:1])]
    input_stage["views"] = Function(partial(make_views, use_tta=True), sample_batches)
    input_stage["first_view"] = Function(partial(make_views, use_tta=False), sample_batches)
    views = transforms.views(samples)[0]
    embeddings = network.embed(views)
    backbone = Function(
        lambda inputs: {"embeddings": network.embed(inputs["inputs"])},
        [{"inputs": views}, {"inputs": views[:1]}],
        network,
    )
    head = Function(
        lambda inputs: {"logits": network.head(inputs["embeddings"])},
        [{"embeddings": embeddings}, {"embeddings": embeddings[:1]}],
        network,
    )
    return {"input": input_stage, "backbone": {"backbone": backbone}, "head": {"head": head}}
