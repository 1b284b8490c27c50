"""Prefetching batches, and transferring them to the training device."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from slr_core.training.sample_store import SampleStore


def prefetch_batches(
    samples: SampleStore, batch_rows: Sequence[Tensor], device: torch.device
) -> Generator[Tensor]:
    """Yield a CPU batch of `samples` for each of `batch_rows`, prefetching if `device` is a GPU.

    Loading uses no randomness, so prefetching cannot change the result of a run.
    """
    if device.type == "cpu":  # training uses every core, so a second thread would only slow it
        yield from (samples.get_batch(rows.tolist()) for rows in batch_rows)
        return

    def load_batch(rows: Tensor) -> Tensor:
        batch = samples.get_batch(rows.tolist())
        if device.type != "cuda":
            return batch
        with torch.cuda.device(device):  # a new thread starts on the first GPU
            return batch.pin_memory()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(load_batch, batch_rows[0])
        for rows in batch_rows[1:]:
            batch, future = future.result(), executor.submit(load_batch, rows)
            yield batch
        yield future.result()


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy `tensor` to `device`. On CUDA, the copy does not block the host."""
    return tensor.to(device, non_blocking=device.type == "cuda")
