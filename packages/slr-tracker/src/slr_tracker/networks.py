"""One model file, run by LiteRT on a region of a frame."""

from functools import cache
from pathlib import Path

import numpy as np

from slr_tracker.frames import Frame
from slr_tracker.model_files import ModelFile, get_model_directory
from slr_tracker.regions import Floats, Region


class Network:
    """A single-threaded network, so that parallel trackers scale with the core count.

    Args:
        file: The model.
        outputs: The indices of the requested outputs. No other output is computed.
        black_level: The input value for black. White is 1.
    """

    def __init__(self, file: ModelFile, outputs: tuple[int, ...], black_level: float = 0) -> None:
        from ai_edge_litert.interpreter import Interpreter  # slow, and `REVISION` does not need it

        model = _load_pruned_model(file, get_model_directory(), outputs)
        self._interpreter = Interpreter(model_content=model, num_threads=1)
        self._interpreter.allocate_tensors()
        (input_details,) = self._interpreter.get_input_details()
        self.size = int(input_details["shape"][1])
        self._input = self._interpreter.tensor(input_details["index"])
        self._outputs = [output["index"] for output in self._interpreter.get_output_details()]
        self._black_level = black_level

    def __call__(self, frame: Frame, region: Region) -> list[Floats]:
        """Return the requested outputs for `region` of `frame`, without their batch axis."""
        scale = np.float32((1 - self._black_level) / 255)
        np.multiply(region.crop_frame(frame, self.size), scale, out=self._input()[0])
        if self._black_level:
            self._input()[0] += self._black_level
        self._interpreter.invoke()
        return [self._interpreter.get_tensor(output)[0] for output in self._outputs]


def sigmoid(logits: Floats) -> Floats:
    probabilities: Floats = 0.5 + 0.5 * np.tanh(logits / 2)  # this form cannot overflow
    return probabilities


@cache
def _load_pruned_model(file: ModelFile, directory: Path, outputs: tuple[int, ...]) -> bytes:
    """Read `file` from `directory`, and remove the layers on which `outputs` do not depend.

    LiteRT runs every layer of a file, and the unused segmentation mask is 40% of the body's time.
    """
    import flatbuffers
    from ai_edge_litert.schema_py_generated import ModelT

    contents = file.read(directory)
    model = ModelT.InitFromPackedBuf(contents, 0)
    (graph,) = model.subgraphs
    if len(outputs) == len(graph.outputs):
        return contents
    graph.outputs = [graph.outputs[index] for index in outputs]
    required_tensors, layers = set(graph.outputs), []
    for layer in reversed(graph.operators):
        if not required_tensors.isdisjoint(layer.outputs):
            layers.append(layer)
            required_tensors.update(layer.inputs)
    graph.operators = layers[::-1]
    builder = flatbuffers.Builder(len(contents))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())
