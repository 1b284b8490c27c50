"""Hand regions that are estimated from the body's landmarks."""

from dataclasses import dataclass, replace
from functools import cached_property

from slr_tracker.body import Body
from slr_tracker.frames import Frame
from slr_tracker.names import BODY_NAMES
from slr_tracker.regions import Floats, Region

MIN_VISIBILITY = 0.5  # of a wrist
MIN_HIGH_VISIBILITY = 0.1  # a close-up can show a hand whose wrist is out of frame
MIN_BOTTOM_MARGIN = 0.1  # of the coarse region; with less, the hand is mostly out of frame

# In shoulder widths.
MAX_HIGH_DISTANCE = 0.8  # from the shoulder down to the knuckles of a hand that counts as high
MIN_COARSE_SIDE = 0.9  # for a hand that points at the camera, and is foreshortened
FALLBACK_SIDES = (0.75, 0.9)  # of the region along the forearm, and of the one along the hand


@dataclass
class Arm:
    """One arm of a body. `side` is "left" or "right"."""

    body: Body
    side: str

    def is_in_view(self, frame: Frame) -> bool:
        region = self.coarse_region
        return (
            self._visibility >= (MIN_HIGH_VISIBILITY if self._is_high else MIN_VISIBILITY)
            and region.y + MIN_BOTTOM_MARGIN * region.side < frame.size[1]
        )

    @property
    def is_raised(self) -> bool:
        """Whether the hand passes `_is_high` and the wrist visibility reaches `MIN_VISIBILITY`."""
        return self._is_high and self._visibility >= MIN_VISIBILITY

    @cached_property
    def coarse_region(self) -> Region:
        """An oversized hand region, which the cropper refines."""
        top = 2 * self._knuckles - self._get_point("wrist")
        region = Region.from_points(self._knuckles, top).shift_up(0.1).scale_by(2.7)
        return replace(region, side=max(region.side, MIN_COARSE_SIDE * self.body.shoulder_width))

    @property
    def fallback_regions(self) -> list[Region]:
        """Search regions centred on the knuckles, used if the hand score is below threshold."""
        wrist = self._get_point("wrist")
        angles = Region.from_points(self._get_point("elbow"), wrist).angle, self.coarse_region.angle
        x, y = self._knuckles.tolist()
        return [
            Region(x, y, side * self.body.shoulder_width, angle).shift_up(0.05)
            for side, angle in zip(FALLBACK_SIDES, angles, strict=True)
        ]

    @property
    def _is_high(self) -> bool:
        distance = float(self._knuckles[1] - self._get_point("shoulder")[1])
        return distance < MAX_HIGH_DISTANCE * self.body.shoulder_width

    @cached_property
    def _knuckles(self) -> Floats:
        return (2 * self._get_point("index") + self._get_point("pinky")) / 3

    @property
    def _visibility(self) -> float:
        return float(self.body.visibility[BODY_NAMES.index(f"{self.side}_wrist")])

    def _get_point(self, part: str) -> Floats:
        return self.body[f"{self.side}_{part}"]
