"""Collective operations across ranks. Without torchrun there is one rank, and they are no-ops."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from slr_core.errors import SlrError

COLLECTIVE_TIMEOUT = timedelta(hours=24)  # ranks wait for each other while clips are read


@dataclass(frozen=True)
class DistributedContext:
    """The rank of this process, and the world size."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0

    @property
    def is_main_process(self) -> bool:
        """Whether this is the one process that writes and reports."""
        return self.rank == 0

    def get_shard[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        """Return this rank's contiguous slice of `items`. `gather_items` restores their order."""
        return items[
            len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size
        ]

    def gather_items[Item](self, items: list[Item]) -> list[Item]:
        """Return the concatenation of all ranks' `items`, on every rank."""
        if self.size == 1:
            return items
        import torch.distributed

        shards: list[Any] = [None] * self.size
        torch.distributed.all_gather_object(shards, items)
        return [item for shard in shards for item in shard]

    def run_on_main_and_broadcast[Item](self, function: Callable[[], Item]) -> Item:
        """Call `function` on rank 0, and return its result or raise its error on every rank."""
        try:
            outcome: list[Item | SlrError] = [function()] if self.is_main_process else []
        except SlrError as error:
            outcome = [error]
        (result,) = self.gather_items(outcome)
        if isinstance(result, SlrError):
            raise result
        return result


@contextmanager
def init_distributed() -> Iterator[DistributedContext]:
    """Join the process group that torchrun describes in the environment, if there is one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext()
        return
    import torch
    import torch.distributed as dist

    owns_process_group = not dist.is_initialized()
    if owns_process_group:
        # Objects are sent over gloo, and gradients on a GPU over NCCL.
        use_nccl = dist.is_nccl_available() and torch.cuda.is_available()
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if use_nccl else "gloo", timeout=COLLECTIVE_TIMEOUT
        )
    try:
        yield DistributedContext(
            dist.get_rank(), dist.get_world_size(), int(os.environ.get("LOCAL_RANK", 0))
        )
    finally:
        if owns_process_group:
            dist.destroy_process_group()
