"""Deferred imports of the code that needs torch, which a small install does not have."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

from slr_core.errors import PluginError


@contextmanager
def explain_missing_torch(feature: str) -> Iterator[None]:
    """Convert a failed import of torch to a `PluginError` saying that `feature` requires it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        raise PluginError(
            f"{feature} needs torch, which slr-pose and slr-video install. "
            "In a clone of slr, run: pip install ./packages/slr-keypoints ./packages/slr-pose"
        ) from None


def import_torch_backend(module_name: str, feature: str) -> Any:
    """Import `module_name` from `torch_backend`. Without torch, the error names `feature`."""
    with explain_missing_torch(feature):
        return import_module(f"slr_core.torch_backend.{module_name}")
