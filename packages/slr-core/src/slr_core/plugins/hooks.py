"""The hooks that a plugin, a module in the `slr` entry-point group, may implement."""

from collections.abc import Iterable

import pluggy

from slr_core.plugins.specs import ArchitectureSpec, LayoutSpec, ModalitySpec, ModelSpec

hookspec = pluggy.HookspecMarker("slr")
hookimpl = pluggy.HookimplMarker("slr")


@hookspec
def slr_architectures() -> Iterable[ArchitectureSpec]:
    """Yield trainable architectures. The first is the plugin's default."""
    return ()


@hookspec
def slr_modalities() -> Iterable[ModalitySpec]:
    """Yield input modalities, which any plugin's architectures may use."""
    return ()


@hookspec
def slr_layouts() -> Iterable[LayoutSpec]:
    """Yield data set layouts."""
    return ()


@hookspec
def slr_models() -> Iterable[ModelSpec]:
    """Yield pretrained models, which users load by name."""
    return ()
