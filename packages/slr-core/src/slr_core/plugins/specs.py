"""The specs that hooks yield. Code that is slow to import is named, and imported on first use."""

import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from slr_core.errors import PACKAGE_NAMES, PluginError, format_install_command
from slr_core.plugins.options import InputOptions, Options

DEFAULT_MODEL = "asl100"

Code = str | Callable[..., Any]
"""A class or function, or its name as "module:attribute"."""

Preset = Mapping[str, Any]
"""Values by dotted key, such as `{"train.epochs": 100}`."""


@dataclass(frozen=True)
class ArchitectureSpec:
    """A network architecture and its training presets."""

    name: str
    modality: str
    network: Code
    """`network(num_labels, input_shape, options)` is a module with `embed` and `head`. If it
    declares the keyword parameter `input_options`, it also receives the recipe's `input`."""
    options: type[Options] = Options
    presets: Mapping[str, Preset] = field(default_factory=dict)
    """The one named "default" applies when none is requested. Presets do not inherit."""
    loss: Code | None = None
    """`loss(network, inputs, targets)`; targets are (batch, labels) probabilities. With
    auxiliary targets, it also receives `hints` and `blend`. Mixup has then blended only the
    targets, and `blend(features)` does the same to any tensor with one row per clip."""
    optimizer: Code | None = None
    """`optimizer(network, train_options)` is a torch optimiser."""
    initialise: Code | None = None
    """`initialise(network)` runs before training, never on loading: fetch weights here."""


@dataclass(frozen=True)
class ModalitySpec:
    """An input representation, such as keypoints or keyframes. It has no trained parameters."""

    name: str
    options: type[InputOptions]
    reader: Code
    """`reader(options)` is a `slr_core.Reader`."""
    transforms: Code
    """`transforms(options)` is a `slr_core.Transforms`."""


@dataclass(frozen=True)
class LayoutSpec:
    """A directory structure or index format of data sets."""

    name: str
    read: Code
    """`read(folder)` takes a `slr_core.Folder`, and returns a `Dataset`, or None for no match."""
    last_resort: bool = False
    """Try this layout only after all the others."""


@dataclass(frozen=True)
class ModelSpec:
    """A pretrained model that users can load by name."""

    name: str
    folder: Path


def resolve_code(code: Code) -> Any:
    """Return the class or function that `code` names, or raise `PluginError`."""
    if not isinstance(code, str):
        return code
    try:
        return pkgutil.resolve_name(code)
    except (ImportError, AttributeError) as error:
        raise PluginError(f"Cannot load {code}: {_explain_import_error(code, error)}") from error


def _explain_import_error(code: str, error: Exception) -> str:
    top_level_module = code.partition(":")[0].partition(".")[0]
    if find_spec(top_level_module):
        return f"{error}. Reinstall its plugin."
    if (package := top_level_module.replace("_", "-")) in PACKAGE_NAMES:
        return f"{package} is not installed. {format_install_command(package)}"
    return (
        f"the module {top_level_module} is not installed. "
        "Install the package that provides it, as its plugin's documentation describes."
    )
