"""Running one stored ONNX graph on onnxruntime, within a memory limit."""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache, cached_property
from typing import Any

from slr_core.errors import ModelError
from slr_core.inference.array_ops import Array
from slr_core.model_store.graphs import GRAPHS_FILE_NAME

MAX_MEMORY_BYTES = 2 * 2**30  # of all graphs' intermediate tensors together


class GraphSession:
    """An ONNX graph that passed `check_graph`. Its session starts on first use. Thread-safe."""

    def __init__(self, content: bytes) -> None:
        self.content = content

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return GraphSession, (self.content,)

    def run(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Run the graph on its inputs in `values`, ignoring other keys. Return outputs by name.

        Raises:
            ModelError: The graph is invalid, or exceeds `MAX_MEMORY_BYTES`.
        """
        try:
            session, input_names, output_names = self._session
            outputs = session.run(output_names, {name: values[name] for name in input_names})
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(
                f"A graph of the model failed ({' '.join(str(error).split())[:300]}). Delete its "
                f"{GRAPHS_FILE_NAME} to run the model on torch."
            ) from error
        return dict(zip(output_names, outputs, strict=True))

    @cached_property
    def _session(self) -> tuple[Any, list[str], list[str]]:
        onnxruntime = import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # most operators are too small to share between threads
        options.log_severity_level = 4  # errors are raised instead
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.load_model_format", "ONNX")
        options.add_session_config_entry("session.use_env_allocators", "1")
        session = onnxruntime.InferenceSession(self.content, options, ["CPUExecutionProvider"])
        inputs, outputs = session.get_inputs(), session.get_outputs()
        return session, [value.name for value in inputs], [value.name for value in outputs]


@cache
def import_onnxruntime() -> Any:
    """Import onnxruntime with its telemetry off, and register an allocator with a memory limit."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    arena, memory_type = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType
    with suppress(RuntimeError):  # the application has registered its own
        onnxruntime.create_and_register_allocator(
            onnxruntime.OrtMemoryInfo("Cpu", arena, 0, memory_type.DEFAULT),
            onnxruntime.OrtArenaCfg({"max_mem": MAX_MEMORY_BYTES}),
        )
    return onnxruntime
