"""The result type of sign spotting."""

from dataclasses import dataclass, replace
from typing import Any, Self

from slr_core.inference.prediction import Sign


@dataclass(frozen=True)
class Spot:
    """One sign in a recording. `start` and `end` are playback positions in seconds."""

    start: float
    end: float
    label: str
    probability: float
    unsure: bool = False
    alternatives: tuple[Sign, ...] = ()
    """The most probable signs in descending order, including `label`."""
    recording: str | None = None
    """The recording's path, if it is a file."""

    @property
    def words(self) -> tuple[str, ...]:
        """The label and its synonyms."""
        return self.label, *(self.alternatives[0].synonyms if self.alternatives else ())

    @property
    def keypoints(self) -> Any:
        """The clip that was classified, which `predict` accepts: `Keypoints` for a pose model.

        It is not a field, so that `dataclasses.asdict(spot)` holds only JSON values.
        """
        return vars(self).get("_keypoints")

    def with_keypoints(self, keypoints: object) -> Self:
        """Return a copy whose `keypoints` property returns `keypoints`."""
        spot = replace(self)
        object.__setattr__(spot, "_keypoints", keypoints)
        return spot
