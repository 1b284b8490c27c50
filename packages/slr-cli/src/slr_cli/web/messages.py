"""Adaptation of the library's error messages for page users, who have no terminal."""

import re

from slr_core import ClipError, PluginError, SlrError

TERMINAL_ADVICE_PATTERN = re.compile(r"`|\b(plugin|ffmpeg|manifest|pip|slr_\w+)\b")
CLAUSE_SEPARATOR = re.compile(r"(; |,? or )")


def format_error(error: SlrError) -> str:
    """Return the message of `error`. A `ClipError` omits its path, which is a temporary file."""
    if isinstance(error, PluginError):
        return "This installation cannot read that kind of video or file. Install the whole of slr."
    return remove_cli_hints(error.reason) if isinstance(error, ClipError) else str(error)


def remove_cli_hints(reason: str) -> str:
    """Return `reason` without the clauses that match `TERMINAL_ADVICE_PATTERN`."""
    sentences = re.split(r"(?<=\.) +(?=[A-Z`])", reason)
    retained = [sentence for sentence in map(_truncate_sentence, sentences) if sentence]
    # The text has a remedy if it has a second sentence, or is itself an unchanged instruction.
    if retained[1:] or (retained == sentences and not reason[0].islower()):
        return " ".join(retained)
    return f"{retained[0] if retained else 'this model cannot read it.'} Try another file."


def _truncate_sentence(sentence: str) -> str:
    """Return `sentence` up to its first clause that matches `TERMINAL_ADVICE_PATTERN`."""
    if not (match := TERMINAL_ADVICE_PATTERN.search(sentence)):
        return sentence
    prefix = "".join(CLAUSE_SEPARATOR.split(sentence[: match.start()])[:-2])
    return prefix and f"{prefix}."
