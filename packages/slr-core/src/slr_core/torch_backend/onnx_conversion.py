"""Converting torch modules to ONNX, and cutting the result into subgraphs."""

import logging
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

OPSET = 18


def convert_module(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    output_names: Sequence[str],
    dynamic_axes: Mapping[str, Mapping[int, str]],
    weight_names: Collection[str] = (),
) -> Any:
    """Trace `module(*inputs.values())`, and return an optimised `onnx.ModelProto`.

    Args:
        module: Its `forward` takes variadic positional tensors.
        inputs: Example inputs, by name.
        output_names: The name of each output.
        dynamic_axes: For each input, the names of the axes that may have any size, by index.
        weight_names: Entries of the module's state dict that become inputs instead of constants.

    Raises:
        torch.onnx.OnnxExporterError: The module cannot be exported.
    """
    import onnx_ir
    import onnxscript.optimizer

    axes = tuple(map(dynamic_axes.get, inputs))
    with _suppress_exporter_logs(), torch.no_grad():
        program: Any = torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=output_names,
            dynamic_shapes=(axes,) if dynamic_axes else None,
            custom_translation_table=_make_translations(),
            opset_version=OPSET,
            optimize=False,  # it would fold the weights into other constants
            verbose=False,
        )
        graph = program.model.graph
        for name in [name for name in graph.initializers if name in weight_names]:
            value = graph.initializers.pop(name)
            value.const_value = None
            if value.uses():
                graph.inputs.append(value)
        onnxscript.optimizer.optimize(program.model)
    proto = onnx_ir.to_proto(program.model)
    parts = proto.graph.node, proto.graph.value_info, proto.graph.input, proto.graph.output
    for item in (proto.graph, *proto.graph.initializer, *(item for part in parts for item in part)):
        del item.metadata_props[:]  # they hold stack traces, with this computer's paths
    return proto


def split_weightless_prefix(proto: Any, weight_names: Collection[str]) -> tuple[Any | None, Any]:
    """Split the nodes that depend on none of `weight_names` from the start of the model `proto`.

    Returns:
        The first model, or None if it would be empty, and the second, whose inputs include the
        outputs of the first.
    """
    import onnx
    from onnx.utils import Extractor

    source, *other_inputs = (value.name for value in proto.graph.input)
    weighted, weightless = set(weight_names), {source}
    boundary: dict[str, None] = {}  # an ordered set
    for node in proto.graph.node:
        if not weighted.isdisjoint(node.input):
            weighted.update(node.output)
            boundary |= dict.fromkeys(name for name in node.input if name in weightless)
        elif not weightless.isdisjoint(node.input):
            weightless.update(node.output)
    if not (prefix_outputs := [name for name in boundary if name != source]):
        return None, proto
    extractor = Extractor(onnx.shape_inference.infer_shapes(proto))
    outputs = [value.name for value in proto.graph.output]
    return (
        extractor.extract_model([source], prefix_outputs),
        extractor.extract_model([*boundary, *other_inputs], outputs),
    )


def _make_translations() -> dict[Any, Any]:
    """Return translations that onnxruntime runs faster than the exporter's own."""
    from onnxscript import opset18 as op
    from onnxscript.function_libs.torch_lib.ops.core import aten_index

    def translate_lerp(start: Any, end: Any, weight: Any) -> Any:
        return op.Add(start, op.Mul(op.Sub(end, start), weight))

    def translate_index(tensor: Any, indices: Sequence[Any]) -> Any:
        (axis, index), *others = (pair for pair in enumerate(indices) if pair[1] is not None)
        if others or index.dtype.name != "INT64":
            return aten_index(tensor, indices)
        return op.Gather(tensor, index, axis=axis)

    return {
        torch.ops.aten.lerp.Tensor: translate_lerp,
        torch.ops.aten.index.Tensor: translate_index,
    }


@contextmanager
def _suppress_exporter_logs() -> Iterator[None]:
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)
