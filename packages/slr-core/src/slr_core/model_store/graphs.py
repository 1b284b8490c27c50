"""The ONNX graphs in a model directory, with which it predicts without torch.

A graph is derived data. It holds no weights, which are its inputs. Its key is a digest of the
options and the weight shapes that it was exported for, so a stale graph is never found.
"""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from slr_core.model_store.archive import ModelPath, get_file_size
from slr_core.model_store.weights import parse_weights, serialize_weights

type Graphs = dict[str, bytes]
"""Serialised ONNX models, by name."""

GRAPHS_FILE_NAME = "graphs.safetensors"
GRAPH_VERSION = 1  # of the names, inputs and outputs of the graphs
MAX_GRAPHS_BYTES = 64 * 2**20

# Field numbers of onnx.proto.
MODEL_GRAPH, MODEL_FUNCTIONS = 7, 25
GRAPH_NODE, GRAPH_INITIALIZER, GRAPH_SPARSE_INITIALIZER = 1, 5, 15
NODE_ATTRIBUTE, NODE_DOMAIN, ATTRIBUTE_TENSOR = 5, 7, 5
ATTRIBUTE_NESTED_FIELDS = frozenset({6, 10, 11, 22, 23})  # subgraphs, tensor lists, sparse tensors
TENSOR_EXTERNAL_FIELDS = frozenset({13, 14})


def compute_graph_key(*parts: Any) -> str:
    """Return a 16-digit hexadecimal digest of `GRAPH_VERSION` and the JSON values `parts`."""
    text = json.dumps([GRAPH_VERSION, *parts], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def serialize_graphs(graphs_by_key: Mapping[str, Graphs]) -> bytes:
    """Serialize `graphs_by_key` as a safetensors file with one `key/name` array per graph."""
    return serialize_weights(
        {
            f"{key}/{name}": np.frombuffer(content, np.uint8)
            for key, graphs in graphs_by_key.items()
            for name, content in graphs.items()
        }
    )


def read_graphs(path: ModelPath, sha256: str | None) -> dict[str, Graphs]:
    """Return the graphs in the file `path`, by key.

    The result is empty if the file is missing, corrupt or over `MAX_GRAPHS_BYTES`, its digest is
    not `sha256`, or a graph fails `check_graph`.
    """
    graphs_by_key: dict[str, Graphs] = {}
    with suppress(OSError, ValueError, LookupError):
        if path.is_file() and get_file_size(path) <= MAX_GRAPHS_BYTES:
            if hashlib.sha256(content := path.read_bytes()).hexdigest() != sha256:
                return {}
            for entry_name, array in parse_weights(content).items():
                key, name = entry_name.split("/")
                check_graph(graph := array.tobytes())
                graphs_by_key.setdefault(key, {})[name] = graph
            return graphs_by_key
    return {}


def check_graph(content: bytes) -> None:
    """Check that the ONNX model `content` has no custom operator, subgraph or external data.

    The `onnx` package is not used, because importing it takes longer than a prediction.

    Raises:
        ValueError: It breaks one of these rules, or is malformed.
    """
    model = _parse_message(content)
    graphs = [*map(_parse_message, model.get(MODEL_GRAPH, ()))]
    nodes = [_parse_message(node) for graph in graphs for node in graph.get(GRAPH_NODE, ())]
    attributes = [_parse_message(item) for node in nodes for item in node.get(NODE_ATTRIBUTE, ())]
    tensors = [
        *(item for graph in graphs for item in graph.get(GRAPH_INITIALIZER, ())),
        *(item for attribute in attributes for item in attribute.get(ATTRIBUTE_TENSOR, ())),
    ]
    domains = [domain for node in nodes for domain in node.get(NODE_DOMAIN, ())]
    if MODEL_FUNCTIONS in model or any(domains):
        raise ValueError("it has an operator that is not standard")
    if any(GRAPH_SPARSE_INITIALIZER in graph for graph in graphs) or any(
        attribute.keys() & ATTRIBUTE_NESTED_FIELDS for attribute in attributes
    ):
        raise ValueError("it has control flow or sparse tensors")
    if any(_parse_message(tensor).keys() & TENSOR_EXTERNAL_FIELDS for tensor in tensors):
        raise ValueError("it refers to external data")


def _parse_message(content: bytes) -> dict[int, list[bytes]]:
    """Parse the protobuf message `content` into its length-delimited values by field number."""
    fields: dict[int, list[bytes]] = {}
    offset = 0
    while offset < len(content):
        tag, offset = _parse_varint(content, offset)
        if tag >> 32:  # protobuf would truncate it to another field's tag
            raise ValueError("it has a malformed tag")
        values = fields.setdefault(tag >> 3, [])
        match tag & 7:
            case 0:
                _, offset = _parse_varint(content, offset)
            case 1 | 5 as wire_type:
                offset += 8 if wire_type == 1 else 4
            case 2:
                length, offset = _parse_varint(content, offset)
                values.append(content[offset : (offset := offset + length)])
            case _:
                raise ValueError("it has an unknown wire type")
    if offset > len(content):
        raise ValueError("it is truncated")
    return fields


def _parse_varint(content: bytes, offset: int) -> tuple[int, int]:
    """Return the protobuf varint at `offset` in `content`, and the offset after it."""
    value = 0
    for index, byte in enumerate(content[offset : offset + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, offset + index + 1
    raise ValueError("it has a malformed integer")
