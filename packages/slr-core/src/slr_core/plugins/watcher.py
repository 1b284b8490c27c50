"""Frame-by-frame tracking of a signer, for long videos and live cameras."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from slr_core.media.video import Picture

Line = tuple[float, float, float, float, str]
"""A line segment: start (x, y) and end (x, y) as fractions of the frame, and a CSS colour."""


@dataclass(frozen=True)
class Moment:
    """A watcher's result for one frame."""

    seconds: float
    signing: bool
    trouble: str | None = None
    """A short description of a tracking issue, such as "No hands seen"."""
    lines: Sequence[Line] = ()
    data: Any = field(default=None, repr=False)
    """Private to the watcher, which builds clips from it."""


class Watcher(ABC):
    """A stateful tracker of one stream. It runs in a worker process, like a reader."""

    max_fps: float
    longest_side: int

    @abstractmethod
    def see(self, seconds: float, picture: Picture) -> Moment:
        """Process the next frame, `picture`, at time `seconds`. Frame intervals may vary.

        Args:
            seconds: The frame's timestamp.
            picture: uint8 RGB of (height, width, 3), upright.

        Returns:
            The result for the frame.
        """

    @abstractmethod
    def clip(self, moments: Sequence[Moment]) -> object:
        """Join consecutive `moments` into an in-memory clip.

        Args:
            moments: One or more results of this watcher class, in time order.

        Returns:
            A valid argument of `Reader.adopt`.
        """
