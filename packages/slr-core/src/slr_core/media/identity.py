"""The keys and fingerprints that identify a clip independently of its file name."""

from dataclasses import dataclass, fields
from typing import Annotated, Self

from pydantic import Field

Fingerprint = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]{43}=$")]
"""256 bits in base64, most of which a copy of the clip shares."""
InvariantFingerprint = Annotated[str, Field(pattern=r"^[A-Za-z0-9+/]{171}=$")]
"""1,024 bits in base64, most of which an augmented copy of the clip shares."""


@dataclass(frozen=True)
class Span:
    """A range of a recording."""

    recording: str
    """The digest of the whole file."""
    start: float
    end: float | None
    in_frames: bool = False


@dataclass(frozen=True)
class Identity:
    """The data that duplicate detection compares. No field contains a file name or a path."""

    keys: tuple[str, ...] = ()
    """Digests of the clip's bytes, and its id in a public data set."""
    fingerprints: tuple[Fingerprint, ...] = ()
    """In a fixed unit: from `Reader.fingerprints`, or stored by release 0.3.0."""
    spans: tuple[Span, ...] = ()
    precise_fingerprints: tuple[Fingerprint, ...] = ()
    """In a unit relative to the signer's size. A near pair is a copy with near certainty."""
    invariant_fingerprints: tuple[InvariantFingerprint, ...] = ()
    """Robust to augmentation. A near pair is probably one performance."""
    legacy_fingerprints: tuple[Fingerprint, ...] = ()
    """As 0.3.0 computed `fingerprints`. They only query stored ones, so a model omits them."""

    def __or__(self, other: Self) -> Self:
        """Return the union of both identities, as for a video and its extracted keypoints."""
        merged = (getattr(self, field.name) + getattr(other, field.name) for field in fields(self))
        return type(self)(*(tuple(dict.fromkeys(values)) for values in merged))
