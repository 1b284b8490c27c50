"""Command-line parameters that several commands share, and their parsers."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import slr_core

DATA_PANEL, RECIPE_PANEL = "Reading the data", "Recipe"

DataArgument = Annotated[
    Path, Argument(metavar="DATA", help="A directory of clips, or an index file.")
]
LayoutOption = Annotated[
    str | None, Option(help="The data set's layout. Default: detected.", rich_help_panel=DATA_PANEL)
]
SubsetOption = Annotated[
    int | None,
    Option(min=1, help="An official subset, such as 100 for WLASL100.", rich_help_panel=DATA_PANEL),
]
PatternOption = Annotated[
    str | None,
    Option(help="A path pattern, as in '{signer}_{sign}_#'.", rich_help_panel=DATA_PANEL),
]
ColumnsOption = Annotated[
    list[str] | None,
    Option(
        "--column",
        metavar="ROLE=TITLE",
        help="Map a role to a table's column, as in label=text. Repeatable.",
        rich_help_panel=DATA_PANEL,
    ),
]
TiersOption = Annotated[
    list[str] | None,
    Option(
        "--tier",
        metavar="NAME[=RECORDING]",
        help="The ELAN tier that holds the signs, and optionally the linked recording that shows "
        "them, as in 'Gloss*=*_body'. Repeatable.",
        rich_help_panel=DATA_PANEL,
    ),
]
SourceFactory = Callable[[Path], "slr_core.DataSource"]
"""Creates a path's `DataSource` with the options of `add_data_source_options`."""

MODEL_HELP = "A model directory or its zip, a ready-made model's name, or hf://owner/name."
ModelOption = Annotated[str, Option(help=MODEL_HELP)]
ModelArgument = Annotated[str, Argument(metavar="MODEL", help=MODEL_HELP)]
ModelOutputOption = Annotated[Path, Option(metavar="DIR", help="The output model directory.")]

PluginOption = Annotated[str, Option(help="pose, video, or another of `slr plugins`.")]
ArchOption = Annotated[
    str | None,
    Option(help="The architecture. Default: the plugin's first.", rich_help_panel=RECIPE_PANEL),
]
PresetOption = Annotated[
    str, Option(help="A named recipe, such as paper.", rich_help_panel=RECIPE_PANEL)
]
ConfigOption = Annotated[
    Path | None,
    Option(metavar="FILE.toml", help="Overrides of the preset.", rich_help_panel=RECIPE_PANEL),
]
RecipeOverridesOption = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="One of `slr options`.", rich_help_panel=RECIPE_PANEL
    ),
]
EpochsOption = Annotated[
    int | None, Option(min=1, help="Default: derived from the data set's size.")
]
OptionalPluginOption = Annotated[
    str | None, Option(help="pose, video, or another of `slr plugins`. Not needed with --from.")
]
StartFromOption = Annotated[
    str | None,
    Option("--from", metavar="MODEL", help="Start from the weights of a model, such as asl100."),
]
InputOverridesOption = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Set an input option, as in input.aspect=1.78."),
]

DeviceOption = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace the output file if it exists.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]


def add_data_source_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the data set options to `command`, which receives them as `source: SourceFactory`.

    typer has no option groups and reads only signatures, so the keyword parameters of
    `_create_source_factory` replace `source` in the wrapper's signature.
    """
    command_parameters = dict(inspect.signature(command).parameters)
    del command_parameters["source"]
    source_parameters = inspect.signature(_create_source_factory).parameters

    @wraps(command)
    def wrapper(**kwargs: Any) -> None:
        source = _create_source_factory(**{name: kwargs.pop(name) for name in source_parameters})
        command(**kwargs, source=source)

    parameters = [*command_parameters.values(), *source_parameters.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _create_source_factory(
    *,
    layout: LayoutOption = None,
    subset: SubsetOption = None,
    pattern: PatternOption = None,
    columns: ColumnsOption = None,
    tiers: TiersOption = None,
) -> SourceFactory:
    return partial(
        slr_core.DataSource,
        layout=layout,
        subset=subset,
        pattern=pattern,
        columns=dict(_split_assignment(column, "label=text") for column in columns or ()),
        tiers=tuple(tiers or ()),
    )


def resolve_recipe(
    plugin: str, arch: str | None, preset: str, config: Path | None, assignments: list[str] | None
) -> slr_core.Recipe:
    """Resolve a recipe from `plugin`, `arch`, `preset`, `config` and `KEY=VALUE` `assignments`."""
    overrides = parse_assignments(assignments or ())
    return slr_core.Recipe.resolve(
        plugin, arch=arch, preset=preset, config=config, overrides=overrides
    )


def parse_training_overrides(assignments: list[str] | None, epochs: int | None) -> dict[str, Any]:
    """Return the overrides from `assignments`, with `train.epochs` set if `epochs` is given."""
    return parse_assignments(assignments or ()) | ({"train.epochs": epochs} if epochs else {})


def resolve_recipe_and_base(
    plugin: str | None,
    start_from: str | None,
    arch: str | None,
    preset: str,
    config: Path | None,
    overrides: dict[str, Any],
) -> tuple[slr_core.Recipe, slr_core.Recognizer | None]:
    """Return the recipe to train, and the model to fine-tune if `start_from` names one."""
    base = slr_core.Recognizer.load(start_from) if start_from else None
    base_recipe = base.members[0].recipe if base else None
    return slr_core.Recipe.resolve(
        plugin, arch=arch, preset=preset, config=config, overrides=overrides, start_from=base_recipe
    ), base


def load_recognizer(model: str, device: str, assignments: list[str] | None) -> slr_core.Recognizer:
    """Load `model` on `device`, with the overrides in `assignments`."""
    overrides = parse_assignments(assignments or ())
    return slr_core.Recognizer.load(model, device=device, overrides=overrides)


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` `assignments` into a dict. A value with commas or brackets is a list."""
    overrides: dict[str, Any] = {}
    for assignment in assignments:
        key, value = _split_assignment(assignment, "train.epochs=20")
        items = [item.strip() for item in value.strip("[]").split(",")]
        overrides[key] = items if len(items) > 1 or value.startswith("[") else value.strip("\"'")
    return overrides


def _split_assignment(assignment: str, example: str) -> tuple[str, str]:
    key, separator, value = (part.strip() for part in assignment.partition("="))
    if not separator:
        raise slr_core.OptionError(f"Write {assignment!r} as KEY=VALUE, such as {example}.")
    return key, value
