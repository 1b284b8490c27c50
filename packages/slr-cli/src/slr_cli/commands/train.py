import shlex
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import slr_core
from slr_cli import arguments, terminal


@arguments.add_data_source_options
def train_model(
    data: Annotated[
        list[Path] | None,
        Argument(
            metavar="DATA",
            help="Directories of clips or indexes, joined into one set. Default: generated clips. "
            "To set an option for only one of them, write --set DATA:input.aspect=1.78.",
        ),
    ] = None,
    *,
    plugin: arguments.OptionalPluginOption = None,
    start_from: arguments.StartFromOption = None,
    not_signs: Annotated[
        Path | None, Option(metavar="DATA", help="Negative examples: clips of none of the signs.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The model directory. Default: a new one in runs/.")
    ] = None,
    epochs: arguments.EpochsOption = None,
    seed: int = 0,
    split_by: Annotated[
        Literal["official", "signer", "random"] | None,
        Option(help="Default: the first of these that the data allows."),
    ] = None,
    refit: Annotated[
        bool, Option("--refit", help="Score on test, then train again on every clip.")
    ] = False,
    resume: Annotated[bool, Option("--resume", help="Resume an interrupted run.")] = False,
    device: arguments.DeviceOption = "auto",
    arch: arguments.ArchOption = None,
    preset: arguments.PresetOption = "default",
    config: arguments.ConfigOption = None,
    assignments: arguments.RecipeOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Train a recogniser, and save it as a model directory."""
    overrides = arguments.parse_training_overrides(assignments, epochs)
    sources = [_pop_source_overrides(source(path), overrides) for path in data or ()]
    recipe, base = arguments.resolve_recipe_and_base(
        plugin, start_from, arch, preset, config, overrides
    )
    try:
        with terminal.show_progress() as progress:
            run = slr_core.train(
                [*sources] if sources else None,
                recipe,
                start_from=base,
                not_signs=not_signs,
                out=out,
                seed=seed,
                split_by=split_by,
                device=device,
                refit=refit,
                resume=resume,
                progress=progress,
            )
    except KeyboardInterrupt:
        terminal.print_note("Interrupted. To resume, repeat the command with --resume.")
        raise
    if not terminal.is_main_process():
        return

    metadata = run.recognizer.card
    for summary in metadata.metrics.values():
        terminal.print_scores(summary)
    terminal.print_saved_path(run.folder, metadata.terms)
    if refit:
        terminal.print_note("It trained on every clip. The scores are from before the refit.")
    elif all(clip.part != "test" for clip in metadata.clips):
        terminal.print_note(
            "The test split is empty. Score the model on new clips with `slr evaluate`."
        )
    else:
        command = shlex.join(
            ["slr", "evaluate", str(run.folder), str(data[0] if data else run.data)]
        )
        terminal.print_note(f"When the recipe is final, score it on test: {command}")


def _pop_source_overrides(
    source: slr_core.DataSource, overrides: dict[str, Any]
) -> slr_core.DataSource:
    """Return `source` with its `PATH:KEY` overrides, which are removed from `overrides`."""
    keys = (key for key in overrides if ":" in key and Path(key.rpartition(":")[0]) == source.path)
    source_overrides = {key.rpartition(":")[2]: overrides.pop(key) for key in list(keys)}
    return replace(source, overrides=source_overrides)
