"""Word-level sign language recognition: data, training, evaluation and prediction.

The public names are listed in `__init__.pyi` and imported on first use, so that a program that only
predicts never imports torch.
"""

from typing import Any

import lazy_loader

from slr_core.inference.torch_import import explain_missing_torch

_import_attribute, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with explain_missing_torch(f"slr_core.{name}"):
        return _import_attribute(name)
