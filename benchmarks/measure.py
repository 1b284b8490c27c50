"""Data paths and timing functions that the benchmarks share."""

import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from slr_core import Dataset
from slr_core.datasets.discovery import load_dataset


def get_data_directory() -> Path:
    """Return the directory that `SLR_TEST_DATA` names, or exit if the variable is not set."""
    if "SLR_TEST_DATA" not in os.environ:
        raise SystemExit("Set SLR_TEST_DATA to the directory that docs/results.md describes.")
    return Path(os.environ["SLR_TEST_DATA"])


def load_wlasl100_keypoints() -> Dataset:
    return load_dataset(
        get_data_directory() / "wlasl100-keypoints", lambda path: path.suffix == ".npy"
    )


def measure_seconds(
    function: Callable[[], object], clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the duration of one call of `function`, as `clock` measures it."""
    start = clock()
    function()
    return clock() - start


def measure_median_seconds(
    *functions: Callable[[], object], rounds: int, clock: Callable[[], float] = time.perf_counter
) -> list[float]:
    """Return each function's median duration over interleaved `rounds`, after a warm-up round."""
    durations = [
        [measure_seconds(function, clock) for function in functions] for _ in range(rounds + 1)
    ]
    return [statistics.median(column) for column in zip(*durations[1:], strict=True)]


def print_comparison(task: str, slr_seconds: float, baseline: str, baseline_seconds: float) -> None:
    """Print both durations of `task`, and slr's speedup over `baseline`."""
    print(
        f"{task}: {slr_seconds:.3g} s. {baseline}: {baseline_seconds:.3g} s. "
        f"Ratio {baseline_seconds / slr_seconds:.2f}",
        flush=True,
    )
