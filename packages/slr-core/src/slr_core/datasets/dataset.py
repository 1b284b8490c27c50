"""A data set, as a layout lists it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from slr_core.media.clip import Clip


@dataclass(frozen=True)
class Dataset:
    """The clips that a layout lists, including those whose files are missing.

    To construct one directly, pass only `clips`, a tuple of `Clip` objects.
    """

    clips: tuple[Clip, ...]
    layout: str = ""
    terms: str | None = None
    """Terms of use, which every model trained on the data inherits."""
    held_out: float = 0.15
    """The fraction of clips for each of validation and test, where there is no official split."""
    unlisted: tuple[Path, ...] = ()
    """Clip files to which the layout assigns no label."""
    notes: tuple[str, ...] = ()
    """Messages for the user about how the directory was parsed."""
    public_name: str | None = None
    """The name of a published data set, whose clip and signer ids are the same in every copy."""
    min_clips: int = 1
    """Training drops labels with fewer clips than this, such as most glosses of a corpus."""
    unreadable: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The read error of each unreadable file, by clip id. `compute_identities` sets it."""
    unsupported: tuple[Path, ...] = ()
    """Files that could hold signing, but whose format the plugin does not read."""

    @property
    def labels(self) -> list[str]:
        """The distinct labels, sorted."""
        return sorted({clip.label for clip in self.clips})

    @property
    def signers(self) -> list[str]:
        """The distinct signer ids, sorted."""
        return sorted({clip.signer for clip in self.clips if clip.signer is not None})
