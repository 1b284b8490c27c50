"""The weights file: named numpy arrays in the safetensors format."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

type Weights = dict[str, NDArray[Any]]

# Formatted with a member's index.
NETWORK_PREFIX, PROTOTYPE_PREFIX = "{}.", "prototypes.{}."

DTYPES = {"BOOL": "?", "C64": "<c8"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)
}


def serialize_weights(weights: Mapping[str, NDArray[Any]]) -> bytes:
    """Return `weights` as the content of a safetensors file."""
    return safetensors.numpy.save({name: np.asarray(weights[name], order="C") for name in weights})


def parse_weights(content: bytes) -> Weights:
    """Parse the safetensors bytes `content`, converting bfloat16 arrays to float32.

    Raises:
        ValueError: `content` is corrupt.
    """
    try:
        entries = safetensors.deserialize(content)  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    return {name: _decode_array(**entry) for name, entry in entries}


def _decode_array(data: bytearray, dtype: str, shape: list[int]) -> NDArray[Any]:
    if dtype == "BF16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    return np.frombuffer(data, DTYPES[dtype]).reshape(shape)
