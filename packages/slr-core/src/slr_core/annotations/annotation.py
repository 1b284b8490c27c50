"""The annotation type that all format readers and writers share."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Annotation:
    """A labelled time interval. `start` and `end` are in seconds, and `label` is never empty."""

    start: float
    end: float
    label: str
    participant: str | None = None
    tiers: tuple[str, ...] = ()
    """The names of the source tiers: several if the sign is annotated once per hand."""
    recording: str | None = None
    """The path of the recording, if known."""
    details: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Additional values by name, which are written as table columns or dependent tiers."""


def replace_control_characters(text: str) -> str:
    """Return `text` with each C0 control character, U+FFFE and U+FFFF replaced by a space."""
    return CONTROL_CHARACTER.sub(" ", text)
