from pathlib import Path
from typing import Annotated, Literal

from typer import Option

import slr_core
from slr_cli import arguments, terminal
from slr_core.plugin_tools import first_few

MAX_PRINTED_SIGNERS = 20


@arguments.add_data_source_options
def cross_validate_recipe(
    data: arguments.DataArgument,
    *,
    plugin: arguments.OptionalPluginOption = None,
    out: Annotated[
        Path, Option(metavar="DIR", help="The output directory for fold models and predictions.")
    ],
    folds: Annotated[
        int | None, Option(min=2, help="Default: 5, or one for each signer if they are fewer.")
    ] = None,
    split_by: Annotated[
        Literal["signer", "random"] | None, Option(help="Default: signer, if every clip has one.")
    ] = None,
    start_from: arguments.StartFromOption = None,
    epochs: arguments.EpochsOption = None,
    seed: int = 0,
    resume: Annotated[
        bool, Option(help="Reuse the folds that the same command completed in DIR.")
    ] = True,
    as_json: arguments.JsonOption = False,
    device: arguments.DeviceOption = "auto",
    arch: arguments.ArchOption = None,
    preset: arguments.PresetOption = "default",
    config: arguments.ConfigOption = None,
    assignments: arguments.RecipeOverridesOption = None,
    source: arguments.SourceFactory,
) -> None:
    """Run k-fold cross-validation, grouped by signer, so that every clip is tested once."""
    overrides = arguments.parse_training_overrides(assignments, epochs)
    recipe, base = arguments.resolve_recipe_and_base(
        plugin, start_from, arch, preset, config, overrides
    )
    try:
        with terminal.show_progress() as progress:
            scores = slr_core.crossvalidate(
                source(data),
                recipe,
                out=out,
                folds=folds,
                split_by=split_by,
                start_from=base,
                seed=seed,
                device=device,
                resume=resume,
                progress=progress,
            )
    except KeyboardInterrupt:
        terminal.print_note("Interrupted. To resume, repeat the command.")
        raise
    if not terminal.is_main_process():
        return

    if as_json:
        terminal.print_json(scores.to_json())
    else:
        terminal.print_scores(scores.summary() | {"split": "all folds"})
        _print_folds(scores)
        _print_signers(scores)
        terminal.print_confusions(scores)
    terminal.print_note(f"The fold models and per-clip predictions are in {out}")


def _print_folds(scores: slr_core.PooledScores) -> None:
    terminal.print_result("")
    rows = (
        (
            fold_number,
            f"{fold.top(1):.1%}",
            len(fold.outcomes),
            first_few([*fold.by_signer]) or "unknown",
        )
        for fold_number, fold in enumerate(scores.folds, 1)
    )
    terminal.print_table(("fold", "top-1", "clips", "signers"), rows)


def _print_signers(scores: slr_core.PooledScores) -> None:
    rows = sorted(
        (correct_count / clip_count, name, clip_count)
        for name, (correct_count, clip_count) in scores.by_signer.items()
    )
    if rows:
        terminal.print_result("")
        printed_rows = (
            (name, f"{top1:.1%}", clip_count)
            for top1, name, clip_count in rows[:MAX_PRINTED_SIGNERS]
        )
        terminal.print_table(("signer", "top-1", "clips"), printed_rows)
    if omitted_rows := rows[MAX_PRINTED_SIGNERS:]:
        terminal.print_result(
            f"{len(omitted_rows)} more have equal or higher top-1. --json lists all."
        )
