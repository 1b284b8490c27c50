"""The training state from which an interrupted run resumes deterministically."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor

from slr_core.errors import ModelError, option
from slr_core.model_store.metadata import EpochRecord
from slr_core.utils.atomic_write import write_file

SHA256_BYTES = 32


@dataclass
class Checkpoint:
    """The state after an epoch. It omits the RNG state, because each epoch is reseeded."""

    history: list[EpochRecord] = field(default_factory=list)
    network: dict[str, Tensor] = field(default_factory=dict)
    selected_weights: dict[str, Tensor] = field(default_factory=dict)
    """The weights that validation has selected so far."""
    optimizer: dict[int, dict[str, Any]] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        """Write the checkpoint to `path` as a SHA-256 checksum followed by safetensors data."""
        tensors = {
            f"{group}/{name}": tensor
            for group, state in (("network", self.network), ("chosen", self.selected_weights))
            for name, tensor in state.items()
        }
        # A plugin's optimizer may keep values other than tensors, such as an integer step count.
        scalar_state: dict[int, dict[str, Any]] = defaultdict(dict)
        for index, state in self.optimizer.items():
            for name, value in state.items():
                if isinstance(value, Tensor):
                    tensors[f"{index}/{name}"] = value
                else:
                    scalar_state[index][name] = value
        metadata = bytearray(METADATA_ADAPTER.dump_json((self.history, scalar_state)))
        content = _serialize_tensors(
            {**tensors, "notes": torch.frombuffer(metadata, dtype=torch.uint8)}
        )
        write_file(path, hashlib.sha256(content).digest() + content)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Return the checkpoint at `path`, or an empty one if the file does not exist."""
        if not path.exists():
            return cls()
        file_content = path.read_bytes()
        content = file_content[SHA256_BYTES:]
        if hashlib.sha256(content).digest() != file_content[:SHA256_BYTES]:
            raise ModelError(
                f"{path} is corrupt: its checksum does not match. Delete it, and "
                f"{option('resume', True)} restarts from the first epoch."
            )
        tensors = safetensors.torch.load(content)
        history, scalar_state = METADATA_ADAPTER.validate_json(
            tensors.pop("notes").numpy().tobytes()
        )
        groups: dict[str, dict[str, Any]] = defaultdict(
            dict, {str(index): state for index, state in scalar_state.items()}
        )
        for key, tensor in tensors.items():
            group, name = key.split("/", 1)
            groups[group][name] = tensor.clone()
        network, selected_weights = groups.pop("network"), groups.pop("chosen", {})
        return cls(
            history,
            network,
            selected_weights,
            {int(index): state for index, state in groups.items()},
        )


METADATA_ADAPTER = TypeAdapter(tuple[list[EpochRecord], dict[int, dict[str, Any]]])


def _serialize_tensors(tensors: dict[str, Tensor]) -> bytes:
    memory_format = torch.contiguous_format
    return safetensors.torch.save(
        {
            name: tensors[name].detach().to("cpu", copy=True, memory_format=memory_format)
            for name in tensors
        }
    )
