"""Discovery of installed plugins, and lookup of their specs by name."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import pluggy

from slr_core.errors import PluginError, suggest_name
from slr_core.plugins import hooks
from slr_core.plugins.specs import (
    DEFAULT_MODEL,
    ArchitectureSpec,
    LayoutSpec,
    ModalitySpec,
    ModelSpec,
)

NO_ARCHITECTURE_REMEDY = (
    "Training needs an architecture plugin. "
    "In a clone of slr, run: pip install ./packages/slr-keypoints ./packages/slr-pose"
)

type AnySpec = ArchitectureSpec | ModalitySpec | LayoutSpec | ModelSpec

SPEC_TYPES: dict[Any, tuple[str, str]] = {  # spec type: (display name, hook name)
    ArchitectureSpec: ("architecture", "slr_architectures"),
    ModalitySpec: ("modality", "slr_modalities"),
    LayoutSpec: ("layout", "slr_layouts"),
    ModelSpec: ("model", "slr_models"),
}


@dataclass(frozen=True)
class Plugin:
    """A loaded plugin: its specs, or the error that prevented loading."""

    name: str
    distribution: str
    specs: tuple[Any, ...] = ()
    error: str | None = None

    def get_specs[Spec: AnySpec](self, spec_type: type[Spec]) -> list[Spec]:
        return [spec for spec in self.specs if isinstance(spec, spec_type)]

    def to_json(self) -> dict[str, Any]:
        names = {
            hook.removeprefix("slr_"): [spec.name for spec in self.get_specs(spec_type)]
            for spec_type, (_, hook) in SPEC_TYPES.items()
        }
        presets = (name for spec in self.get_specs(ArchitectureSpec) for name in spec.presets)
        return {
            "name": self.name,
            "distribution": self.distribution,
            **names,
            "presets": list(dict.fromkeys(presets)),
            "error": self.error,
        }

    def __str__(self) -> str:
        return f"{self.name} ({self.distribution})"


def list_plugins() -> list[Plugin]:
    """Return every plugin. One that is broken or has a name conflict has its `error` set."""
    plugins = _load_plugins()
    return [
        replace(plugin, error=plugin.error or _find_plugin_conflict(plugin)) for plugin in plugins
    ]


@contextmanager
def registered(name: str, module: object) -> Iterator[None]:
    """Register `module` as the plugin `name` within the context, for a test or a notebook."""
    plugin = _load_plugin(name, "not installed", lambda: module)
    _load_plugins().append(plugin)
    try:
        yield
    finally:
        _load_plugins().remove(plugin)


def list_specs[Spec: AnySpec](spec_type: type[Spec]) -> list[Spec]:
    """Return the specs of `spec_type` from all plugins."""
    return [spec for plugin in _load_plugins() for spec in plugin.get_specs(spec_type)]


def find_spec_by_name[Spec: AnySpec](spec_type: type[Spec], name: str) -> Spec:
    """Return the spec of `spec_type` with this `name`, or raise `PluginError`."""
    if conflict := _find_spec_conflict(spec_type, name):
        raise PluginError(conflict)
    specs = {spec.name: spec for spec in list_specs(spec_type)}
    if name not in specs:
        load_errors = "".join(
            f" Plugin {plugin} is broken: {plugin.error}"
            for plugin in _load_plugins()
            if plugin.error
        )
        raise PluginError(
            f"No installed plugin offers the {SPEC_TYPES[spec_type][0]} {name!r}. "
            f"{suggest_name(name, specs)}{load_errors}"
        )
    return specs[name]


def find_architecture(plugin: str, name: str | None = None) -> ArchitectureSpec:
    """Return the architecture `name` of `plugin`, or its first if `name` is None."""
    matches = [candidate for candidate in _load_plugins() if candidate.name == plugin]
    if not matches:
        known_names = [
            candidate.name for candidate in _load_plugins() if candidate.get_specs(ArchitectureSpec)
        ]
        remedy = suggest_name(plugin, known_names) if known_names else NO_ARCHITECTURE_REMEDY
        raise PluginError(f"No plugin named {plugin!r} is installed. {remedy}")
    if len(matches) > 1 or matches[0].error:
        reason = matches[0].error or _find_plugin_conflict(matches[0])
        raise PluginError(f"Plugin {plugin} does not work: {reason}")
    names = [spec.name for spec in matches[0].get_specs(ArchitectureSpec)]
    if not names:
        raise PluginError(
            f"Plugin {plugin} has no architecture. `slr plugins` lists those that do."
        )
    if name is not None and name not in names:
        raise PluginError(
            f"Plugin {plugin} has no architecture {name!r}. {suggest_name(name, names)}"
        )
    return find_spec_by_name(ArchitectureSpec, name or names[0])


@cache
def _load_plugins() -> list[Plugin]:
    return [
        _load_plugin(entry.name, entry.dist.name if entry.dist else entry.module, entry.load)
        for entry in sorted(entry_points(group="slr"), key=lambda entry: entry.name)
    ]


def _load_plugin(name: str, distribution: str, load: Callable[[], object]) -> Plugin:
    """Import the plugin `name` with `load` and call its hooks. Store any exception in `error`."""
    manager = pluggy.PluginManager("slr")
    manager.add_hookspecs(hooks)
    try:
        manager.register(load(), name)
        manager.check_pending()
        specs = tuple(
            spec
            for spec_type, (_, hook) in SPEC_TYPES.items()
            for hook_result in getattr(manager.hook, hook)()
            for spec in _validate_specs(hook_result, spec_type)
        )
    except Exception as error:
        return Plugin(name, distribution, error=f"{type(error).__name__}: {error}")
    return Plugin(name, distribution, specs)


def _validate_specs(specs: Iterable[object], spec_type: type) -> Iterator[object]:
    for spec in specs:
        if not isinstance(spec, spec_type):
            raise TypeError(
                f"{SPEC_TYPES[spec_type][1]} yielded {spec!r}, expected {spec_type.__name__}"
            )
        yield spec


def _find_plugin_conflict(plugin: Plugin) -> str | None:
    name_matches = [str(other) for other in _load_plugins() if other.name == plugin.name]
    if len(name_matches) > 1:
        return f"{' and '.join(name_matches)} have the same name. Uninstall one."
    conflicts = (
        _find_spec_conflict(spec_type, spec.name)
        for spec_type in SPEC_TYPES
        for spec in plugin.get_specs(spec_type)
    )
    return next(filter(None, conflicts), None)


def _find_spec_conflict[Spec: AnySpec](spec_type: type[Spec], name: str) -> str | None:
    providers = [
        str(plugin)
        for plugin in _load_plugins()
        for spec in plugin.get_specs(spec_type)
        if spec.name == name
    ]
    if len(providers) < 2:
        return None
    type_name, _ = SPEC_TYPES[spec_type]
    return f"{' and '.join(providers)} each offer the {type_name} {name!r}. Uninstall one."


def default_base() -> str:
    """Return the name of the default base for `teach`: asl2000 if installed, else asl100."""
    installed = {spec.name for spec in list_specs(ModelSpec)}
    return "asl2000" if "asl2000" in installed else DEFAULT_MODEL
