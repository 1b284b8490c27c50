"""The error types, and helpers for messages. Every message names the cause and the remedy."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from types import EllipsisType

from pydantic import ValidationError

PACKAGE_NAMES = tuple(
    f"slr-{name}"
    for name in ("core", "cli", "keypoints", "pose", "video", "tracker", "asl100", "asl2000")
)

# Matches the output of `option`: a name, and a Python literal or an ellipsis.
OPTION_PATTERN = re.compile(r"""`([a-z_.]+)=(\.\.\.|True|False|-?\d[\d.e+-]*|'[^'`]*')`""")


def option(name: str, value: str | float | EllipsisType = ...) -> str:
    """Format the option `name` and its `value` for a message, such as `split_by='signer'`.

    The result is Python syntax. A front end with another syntax passes messages to `respell`.

    Args:
        name: A keyword argument's name, or a recipe's dotted key.
        value: The value that the message suggests, if any.

    Returns:
        The text to put in a message.
    """
    return f"`{name}={'...' if value is ... else repr(value)}`"


def respell(message: str, spell: Callable[[str, object], str]) -> str:
    """Return `message` with each option reformatted by `spell`, for example as a CLI flag.

    Args:
        message: An error's text, or a note.
        spell: Takes an option's name and its value, which may be `...`, and returns the new text.

    Returns:
        The new message.
    """
    return OPTION_PATTERN.sub(lambda match: spell(match[1], literal_eval(match[2])), message)


class SlrError(Exception):
    """The base class of every error that slr raises deliberately."""


class OptionError(SlrError):
    """An option is unknown, or its value is not allowed."""


class OutputExistsError(OptionError):
    """An output path exists, or another command is writing to it."""


class PluginError(SlrError):
    """A plugin or an optional dependency is missing, broken or in conflict with another."""


class DataError(SlrError):
    """A data set cannot be parsed or split."""


class ClipError(SlrError):
    """One clip is missing, unreadable or incompatible with the model.

    Readers pass only `reason`. The caller, which knows the clip's name, sets `clip`.
    """

    def __init__(self, reason: str, clip: str = "") -> None:
        super().__init__(reason, clip)
        self.reason = reason
        self.clip = clip

    def __str__(self) -> str:
        return f"{self.clip}: {self.reason}" if self.clip else self.reason


class NoSignError(ClipError):
    """No signing was detected in a readable clip. Evaluation counts it as incorrect."""


class TransientClipError(ClipError):
    """A read failed for a temporary reason, such as a killed worker. It is never cached."""


class ClipChangedError(TransientClipError):
    """The clip's file was modified or replaced while it was being read."""


class ModelError(SlrError):
    """A model or run directory is missing, corrupt, of a newer format, or would be overwritten."""


class TrainingError(SlrError):
    """Training cannot continue."""


@contextmanager
def parsing() -> Iterator[None]:
    """Convert any exception that a parser raises on a corrupt clip into a `ClipError`."""
    try:
        yield
    except SlrError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:200]
        raise ClipError(
            f"it is damaged, or its format does not match its extension "
            f"({type(error).__name__}: {detail}). Save it again from its source."
        ) from error


def suggest_name(unknown_name: str, known_names: Iterable[str]) -> str:
    """Suggest the entry of `known_names` most similar to `unknown_name`, or else list them all."""
    names = sorted(known_names)
    if matches := get_close_matches(unknown_name, names, n=1):
        return f"Did you mean {matches[0]}?"
    return f"Choose from: {', '.join(names)}." if names else "None is installed."


def format_validation_error(error: ValidationError, prefix: str = "") -> str:
    """Format the first failure in `error` on one line, with `prefix` before its field path."""
    first_error = error.errors()[0]
    field_path = ".".join(str(part) for part in (prefix, *first_error["loc"]) if part != "")
    message = first_error["msg"].removeprefix("Value error, ")
    return f"{field_path}: {message}" if field_path else message


def missing_extra(job: str, package: str, extra: str) -> PluginError:
    """Create the error for a `job` that requires the uninstalled `extra` of `package`.

    Args:
        job: The operation that needs it, as the start of a sentence, such as "Exporting".
        package: The package that has the extra.
        extra: The extra's name.

    Returns:
        An error to raise, which includes the install command.
    """
    return PluginError(
        f"{job} needs the '{extra}' extra of {package}. {format_install_command(package, extra)}"
    )


def format_install_command(package: str, extra: str | None = None) -> str:
    """Return the pip instruction that installs `package` with `extra` from a repository clone."""
    path = f'"./packages/{package}[{extra}]"' if extra else f"./packages/{package}"
    return f"In a clone of slr, run: pip install {path}"
