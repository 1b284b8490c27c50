"""The complete options of a run, resolved from a preset, a TOML file and overrides."""

import json
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationError

from slr_core.errors import OptionError, PluginError, format_validation_error, option, suggest_name
from slr_core.plugins.options import InputOptions, Options
from slr_core.plugins.registry import find_architecture, find_spec_by_name
from slr_core.plugins.specs import ArchitectureSpec, ModalitySpec
from slr_core.recipes.options import TrainOptions

AUTO = "auto"  # represents None in TOML and on the command line


@dataclass(frozen=True)
class Recipe:
    """An architecture with a value for each of its options."""

    architecture: ArchitectureSpec
    input: InputOptions
    model: Options
    train: TrainOptions

    @classmethod
    def resolve(
        cls,
        plugin: str | None = None,
        *,
        arch: str | None = None,
        preset: str = "default",
        config: str | PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
        start_from: Recipe | None = None,
    ) -> Self:
        """Create a recipe from `preset`, then apply the TOML file `config`, then `overrides`.

        Args:
            plugin: Its name, such as "pose". Not needed with `start_from`.
            arch: The architecture's name. Defaults to the plugin's first.
            preset: The name of one of the architecture's presets.
            config: A TOML file of `[input]`, `[model]` and `[train]`, as `to_toml` writes.
            overrides: Values by dotted key, such as `{"train.epochs": 20}`.
            start_from: The recipe of a model to fine-tune. Its input and network are kept, and
                the preset sets only how they are trained. If `plugin` or `arch` names another
                architecture, that inherits the options which it shares with this recipe.

        Returns:
            A recipe with a value for every option.

        Raises:
            OptionError: An option or the preset is unknown, or a value is not allowed.
            PluginError: The plugin or the architecture is not installed.
        """
        if start_from:
            architecture = _choose_architecture(start_from.architecture, plugin, arch)
        elif plugin:
            architecture = find_architecture(plugin, arch)
        else:
            raise OptionError(
                f"Name what to train, as in {option('plugin', 'pose')}, or a model to fine-tune, "
                f"as in {option('start_from', 'asl100')}."
            )
        user_values = {**(_read_toml(Path(config)) if config else {}), **(overrides or {})}
        values = _get_preset(architecture, preset)
        if start_from:
            values |= _inherit_values(start_from, architecture, values)
        return cls.of(architecture, values | user_values)

    @classmethod
    def named(cls, recipe: Recipe | str) -> Recipe:
        """Return `recipe` itself, or for a plugin's name that plugin's default recipe."""
        return cls.resolve(recipe) if isinstance(recipe, str) else recipe

    @classmethod
    def of(cls, architecture: ArchitectureSpec, values: Mapping[str, Any]) -> Self:
        """Create a recipe from `values` by dotted key, with defaults for the other options.

        Args:
            architecture: The architecture that defines the options.
            values: Such as `{"train.epochs": 20}`. No preset is applied.

        Returns:
            A recipe with a value for every option.

        Raises:
            OptionError: An option is unknown, or its value is not allowed.
        """
        section_types: dict[str, type[Options]] = {
            "input": find_spec_by_name(ModalitySpec, architecture.modality).options,
            "model": architecture.options,
            "train": TrainOptions,
        }
        valid_keys = [
            f"{name}.{field}"
            for name, section_type in section_types.items()
            for field in section_type.model_fields
        ]
        section_values: dict[str, dict[str, Any]] = {name: {} for name in section_types}
        for key, value in values.items():
            if key not in valid_keys:
                raise OptionError(f"Unknown option {key}. {_suggest_key(key, valid_keys)}")
            name, field = key.split(".")
            section_values[name][field] = None if value == AUTO else value

        sections: dict[str, Any] = {
            name: validate_options(section_type, section_values[name], name)
            for name, section_type in section_types.items()
        }
        return cls(architecture, **sections)

    @property
    def modality(self) -> ModalitySpec:
        """The architecture's input modality."""
        return find_spec_by_name(ModalitySpec, self.architecture.modality)

    @property
    def sections(self) -> dict[str, Options]:
        """The options by the name of their section."""
        return {"input": self.input, "model": self.model, "train": self.train}

    def values(self, *names: str) -> dict[str, Any]:
        """Return the options of the sections in `names`, or of all, as JSON values by dotted key.

        Args:
            names: Any of "input", "model" and "train".

        Returns:
            Values that `with_values` accepts.
        """
        sections = self.sections
        return flatten_sections(
            {name: sections[name].model_dump(mode="json") for name in names or sections}
        )

    def with_values(self, overrides: Mapping[str, Any]) -> Self:
        """Return a copy with `overrides` applied, by dotted key.

        Args:
            overrides: Such as `{"train.epochs": 20}`.

        Returns:
            The new recipe.

        Raises:
            OptionError: An option is unknown, or its value is not allowed.
        """
        return self.of(self.architecture, {**self.values(), **overrides})

    def with_input(self, values: Mapping[str, Any]) -> Self:
        """Return a copy with `values` applied to `input`. Their keys have no `input.` prefix."""
        return self.with_values(flatten_sections({"input": values}))

    def retrained(
        self,
        preset: str = "default",
        config: str | PathLike[str] | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> Self:
        """Return a recipe for fine-tuning this recipe's model.

        Args:
            preset: It sets only how the network is trained.
            config: A TOML file, as `resolve` takes it.
            overrides: Values by dotted key.

        Returns:
            A recipe with this one's input and network.

        Raises:
            OptionError: An option or the preset is unknown, or a value is not allowed.
        """
        return self.resolve(preset=preset, config=config, overrides=overrides, start_from=self)

    def to_toml(self) -> str:
        """Format every option and its help text as a TOML file that `config` accepts."""
        lines = []
        for name, options in self.sections.items():
            lines.append(f"[{name}]")
            for field, value in options.model_dump(mode="json").items():
                if help_text := type(options).model_fields[field].description:
                    lines.append(f"# {' '.join(help_text.split())}")
                lines.append(f"{field} = {json.dumps(AUTO if value is None else value)}")
            lines.append("")
        return "\n".join(lines)


def validate_options[T: Options](
    options_type: type[T], values: Mapping[str, Any], section: str
) -> T:
    """Build the options of a recipe's `section` from `values`, or raise `OptionError`."""
    try:
        return options_type(**values)
    except ValidationError as error:
        raise OptionError(f"Bad option {format_validation_error(error, section)}.") from None


def override_file_options(
    inputs: Sequence[InputOptions], overrides: Mapping[str, Any]
) -> list[InputOptions]:
    """Apply each of `overrides` to those `inputs` that list its key in `about_files`.

    Raises:
        OptionError: A key is in none of their `about_files`, or its value is invalid.
    """
    allowed_keys = sorted({f"input.{name}" for options in inputs for name in options.about_files})
    if rejected_keys := [key for key in overrides if key not in allowed_keys]:
        raise OptionError(
            f"{rejected_keys[0]} cannot be set here. "
            f"These can: {', '.join(allowed_keys) or 'none'}."
        )
    values = {
        key.removeprefix("input."): None if value == AUTO else value
        for key, value in overrides.items()
    }
    return [
        validate_options(
            type(options),
            options.model_dump()
            | {name: values[name] for name in options.about_files & values.keys()},
            "input",
        )
        for options in inputs
    ]


def apply_file_overrides(recipes: list[Recipe], overrides: Mapping[str, Any]) -> list[Recipe]:
    """Return `recipes` with `overrides` applied to `input` by `override_file_options`."""
    inputs = override_file_options([recipe.input for recipe in recipes], overrides)
    return [replace(recipe, input=options) for recipe, options in zip(recipes, inputs, strict=True)]


def flatten_sections(sections: Mapping[str, Any]) -> dict[str, Any]:
    """Flatten `sections` to dotted keys: `{"train": {"epochs": 1}}` to `{"train.epochs": 1}`."""
    values = {}
    for name, section in sections.items():
        if isinstance(section, Mapping):
            values.update({f"{name}.{field}": value for field, value in section.items()})
        else:
            values[name] = section
    return values


def _choose_architecture(
    base: ArchitectureSpec, plugin: str | None, arch: str | None
) -> ArchitectureSpec:
    """Return `base`, unless `arch` names another architecture or `plugin` does not offer it."""
    if not plugin:
        return find_spec_by_name(ArchitectureSpec, arch) if arch else base
    with suppress(PluginError):
        return find_architecture(plugin, arch or base.name)
    return find_architecture(plugin, arch)


def _inherit_values(
    base: Recipe, architecture: ArchitectureSpec, preset: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the options of `base` that also apply to `architecture`, by dotted key."""
    if architecture.name == base.architecture.name:
        return base.values("input", "model")
    if architecture.modality != base.architecture.modality:
        return {}
    if issubclass(architecture.options, type(base.model)) and type(base.model) is not Options:
        return base.values("input", "model")
    # An unrelated architecture may require its preset's input, such as unnormalised keypoints.
    return {key: value for key, value in base.values("input").items() if key not in preset}


def _get_preset(architecture: ArchitectureSpec, name: str) -> dict[str, Any]:
    presets = {"default": {}, **architecture.presets}
    if name not in presets:
        raise OptionError(
            f"{architecture.name} has no preset {name!r}. {suggest_name(name, presets)}"
        )
    return dict(presets[name])


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return flatten_sections(tomllib.loads(path.read_text("utf-8-sig")))
    except (OSError, ValueError, RecursionError) as error:
        raise OptionError(
            f"Cannot read {path} as UTF-8 TOML: {error}. `slr options` prints a valid file."
        ) from None


def _suggest_key(key: str, keys: list[str]) -> str:
    field = key.rpartition(".")[2].lower()
    return suggest_name(
        key, [candidate for candidate in keys if candidate.endswith(f".{field}")] or keys
    )
