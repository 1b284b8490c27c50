"""Checks of an installation, for a bug report."""

import platform
import re
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from slr_core.errors import (
    PACKAGE_NAMES,
    NoSignError,
    PluginError,
    SlrError,
    format_install_command,
)
from slr_core.plugins import registry
from slr_core.plugins.specs import ArchitectureSpec, ModalitySpec, ModelSpec, resolve_code
from slr_core.progress import quantity

TEST_VIDEO_SHAPE = (8, 96, 96, 3)  # frames, height, width, channels


@dataclass(frozen=True)
class Check:
    """The result of one check of the installation."""

    name: str
    """The component that was checked, such as "device"."""
    finding: str
    """Its state, or the error. The user's home directory is written as `~`."""
    ok: bool
    """False if the component does not work."""


def diagnose() -> list[Check]:
    """Check the versions, plugins, device and cache, and run each reader, model and network.

    Nothing is downloaded. A broken component raises no error, but yields a check that is not `ok`.
    An installation for prediction only, without torch, passes.

    Returns:
        The checks, in display order.
    """
    check_functions: dict[str, Callable[[], str]] = {
        "system": lambda: f"Python {platform.python_version()} on {platform.platform()}",
        "packages": _check_packages,
        "libraries": _describe_libraries,
        "plugins": _check_plugins,
        "device": _describe_device,
        "cache": _check_cache,
        **{
            f"{modality.name} reader": partial(_check_reader, modality)
            for modality in registry.list_specs(ModalitySpec)
        },
        **{
            f"{model.name} model": partial(_check_model, model)
            for model in registry.list_specs(ModelSpec)
        },
        **{
            f"{architecture.name} network": partial(_check_network, architecture)
            for architecture in registry.list_specs(ArchitectureSpec)
        },
    }
    if not registry.list_specs(ArchitectureSpec):
        check_functions["training"] = lambda: (
            "not installed. Prediction does not need it. To train, add a plugin with an "
            f"architecture, which installs torch. {format_install_command('slr-pose')}"
        )
    return [_run_check(name, function) for name, function in check_functions.items()]


def _run_check(name: str, function: Callable[[], str]) -> Check:
    try:
        finding, ok = function(), True
    except SlrError as error:
        finding, ok = str(error), False
    except Exception as error:  # a broken library may raise anything, even on import
        finding, ok = f"{type(error).__name__}: {error}", False
    home_pattern = rf"(?<![\w/]){re.escape(str(Path.home()))}(?![\w-])"
    return Check(name, re.sub(home_pattern, "~", finding), ok)


def _get_installed_versions(names: Iterable[str]) -> dict[str, str]:
    versions = {}
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _format_versions(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def _check_packages() -> str:
    """Check that slr's packages, which are released together, have the same minor version."""
    versions = _get_installed_versions(PACKAGE_NAMES)
    if len({tuple(version.split(".")[:2]) for version in versions.values()}) > 1:
        raise PluginError(f"{_format_versions(versions)}. Install them all from one release.")
    return _format_versions(versions)


def _describe_libraries() -> str:
    """Return the versions of the libraries that slr's packages and their extras require."""
    packages = _get_installed_versions(PACKAGE_NAMES)
    requirements = (line for name in packages for line in metadata.requires(name) or ())
    names = {re.split(r"[^\w.-]", line)[0] for line in requirements}
    return _format_versions(_get_installed_versions(sorted(names - set(packages))))


def _check_plugins() -> str:
    plugins = registry.list_plugins()
    if errors := [f"{plugin}: {plugin.error}" for plugin in plugins if plugin.error]:
        raise PluginError(" ".join(errors))
    return ", ".join(plugin.name for plugin in plugins)


def _describe_device() -> str:
    if find_spec("torch") is None:
        return "cpu, with ONNX Runtime; torch is not installed"

    import torch

    from slr_core.torch_backend.devices import has_fast_bfloat16, select_device

    device = select_device()
    details = [f"CPU threads: {torch.get_num_threads()}"]
    details.append(f"fast bfloat16: {'yes' if has_fast_bfloat16(device) else 'no'}")
    details.append(f"torch built for CUDA: {torch.version.cuda or 'no'}")
    name = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
    return "; ".join([f"{device}{name}", *details])


def _check_cache() -> str:
    from slr_core.clips.disk_cache import Cache

    cache = Cache()
    if cache.find_writable_directory() != cache.folder:
        raise SlrError(f"{cache.folder} is not writable. Set SLR_CACHE to another directory.")
    clip_count, byte_count = cache.usage()
    return f"{cache.folder}: {quantity(clip_count, 'clip')}, {byte_count / 1e6:,.1f} MB"


def _check_reader(modality: ModalitySpec) -> str:
    """Read a random-noise video with the reader of `modality`, through the worker pool."""
    import numpy as np

    from slr_core.clips.loader import ClipLoader
    from slr_core.media.clip import Clip
    from slr_core.media.video import write_video

    reader = resolve_code(modality.reader)(modality.options())
    with tempfile.TemporaryDirectory(prefix="slr-") as directory:
        if not reader.accepts(path := Path(directory, "noise.mp4")):
            return "accepts no videos"
        write_video(path, np.random.default_rng(0).integers(256, size=TEST_VIDEO_SHAPE, dtype="u1"))
        with suppress(NoSignError):
            ClipLoader(cache=None).read(reader, Clip.at(path))
    return f"reads video ({reader.cache_key})"


def _check_model(model: ModelSpec) -> str:
    """Load the pretrained `model`, and classify one demo clip if it has a `DemoReader`."""
    from slr_core.inference.recognizer import Recognizer
    from slr_core.plugins.capabilities import DemoReader

    recognizer = Recognizer.load(model.folder)
    reader = recognizer.preprocessor.reader
    if not isinstance(reader, DemoReader):
        return "loads"
    with tempfile.TemporaryDirectory(prefix="slr-") as directory:
        reader.write_demo(Path(directory))
        recognizer.predict(min(filter(reader.accepts, Path(directory).rglob("*.*"))))
    return f"prediction works, with {quantity(len(recognizer.labels), 'sign')}"


def _check_network(architecture: ArchitectureSpec) -> str:
    """Build the default network of `architecture`, and check its outputs on random inputs."""
    import torch

    from slr_core.recipes.recipe import Recipe
    from slr_core.torch_backend.encoder import build_untrained_member
    from slr_core.training.contract import find_contract_violation

    label_count = 3
    with torch.random.fork_rng(devices=[]):
        member = build_untrained_member(
            Recipe.of(architecture, architecture.presets.get("default", {})), label_count
        )
        inputs = torch.rand(2, *member.preprocessor.input_shape)
    if violation := find_contract_violation(member, inputs, label_count):
        raise PluginError(f"{violation}.")
    return f"runs, with {sum(map(torch.numel, member.network.parameters())):,} parameters"
