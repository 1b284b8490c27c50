"""The interface contract that every architecture's network must satisfy."""

from typing import Any

import torch
from torch import Tensor

from slr_core.inference.member import EnsembleMember


@torch.no_grad()
def find_contract_violation(member: EnsembleMember, inputs: Tensor, label_count: int) -> str | None:
    """Return an error message if the network of `member` is inconsistent on `inputs`, or None.

    `forward` must return (batch, `label_count`) logits. If the network has `embed` and `head`,
    `head(embed(x))` must equal `forward(x)`: prediction uses the first, and training the second.
    """
    network: Any = member.network.eval()
    logits, batch_size = network(inputs), len(inputs)
    if _describe_output(logits) != (batch_size, label_count):
        return (
            f"{batch_size} clips and {label_count} labels give logits of {_describe_output(logits)}"
        )
    if not member.encoder.supports_embedding:
        return None
    embedding = network.embed(inputs)
    if not (isinstance(embedding, Tensor) and embedding.shape[:-1] == (batch_size,)):
        return f"embed gives {_describe_output(embedding)}, not (batch, features)"
    if not torch.allclose(logits, network.head(embedding), atol=1e-4, equal_nan=True):
        return "forward(x) is not head(embed(x))"
    return None


def _describe_output(output: object) -> tuple[int, ...] | str:
    return tuple(output.shape) if isinstance(output, Tensor) else f"type {type(output).__name__}"
