"""Command registration, and the conversion of exceptions to messages and exit codes."""

import gc
import io
import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from slr_cli import terminal
from slr_core import OptionError, SlrError

EXIT_BAD_INPUT, EXIT_BAD_USAGE = 1, 2
# Maps each command, in help order, to its function in the module of the same name.
COMMAND_FUNCTIONS = {
    "train": "train_model",
    "evaluate": "evaluate_model",
    "crossvalidate": "cross_validate_recipe",
    "compare": "compare_models",
    "predict": "predict_signs",
    "teach": "teach_signs",
    "embed": "embed_clips",
    "spot": "spot_signs",
    "find": "find_matches",
    "serve": "serve_page",
    "export": "export_model",
    "fuse": "fuse_models",
    "inspect": "inspect_dataset",
    "prepare": "prepare_dataset",
    "show": "show_clip",
    "options": "list_options",
    "plugins": "list_plugins",
    "cache": "manage_cache",
    "doctor": "check_installation",
}


class _HideFlagMetavarMixin:
    """Mixin that hides typer's `<bool>` metavar, which suggests that a flag takes a value."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters: list[Any] = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if isinstance(parameter, TyperOption) and parameter.is_flag:
                parameter.metavar = ""
        return parameters


class _Command(_HideFlagMetavarMixin, TyperCommand): ...


class _Group(_HideFlagMetavarMixin, TyperGroup): ...


def create_cli(command_names: Iterable[str]) -> typer.Typer:
    """Return the `slr` application with `command_names`, importing only their modules."""
    app = typer.Typer(
        cls=_Group,
        name="slr",
        callback=lambda: None,  # keeps a single command a subcommand
        help="Word-level sign language recognition: train, evaluate and run models on sign clips.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for name in command_names:
        module = import_module(f"slr_cli.commands.{name}")
        app.command(name, cls=_Command)(getattr(module, COMMAND_FUNCTIONS[name]))
    return app


def main() -> None:
    """Run the command line. Report `SlrError` and `OSError` without a traceback."""
    gc.set_threshold(100_000)  # importing torch allocates a million long-lived objects
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    # Help and typo suggestions need every command. Otherwise only the requested one is imported.
    requested_names = COMMAND_FUNCTIONS.keys() & sys.argv[1:2]
    try:
        create_cli(requested_names or COMMAND_FUNCTIONS)(prog_name="slr")
    except SlrError as error:
        terminal.print_error(str(error))
        sys.exit(EXIT_BAD_USAGE if isinstance(error, OptionError) else EXIT_BAD_INPUT)
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        terminal.print_error(
            f"{path_prefix}{error.strerror or error}. Check the path, its permissions and the free "
            "space (SLR_CACHE moves the cache), then repeat the command; train takes --resume."
        )
        sys.exit(EXIT_BAD_INPUT)
