"""The `input` options of the pose modality."""

from types import MappingProxyType
from typing import Annotated, Literal

from pydantic import Field

from slr_core import InputOptions
from slr_core.plugin_tools import PersonPosition
from slr_keypoints.skeleton import REST_HEIGHT, WRIST_REST_HEIGHT

Anchor = Literal["shoulders", "hands", "origin"]

Trim = Literal["hands", "arms"]

Crop = Annotated[float, Field(ge=0, lt=0.5)]


class PoseOptions(InputOptions):
    """Options for reading keypoints and preprocessing them for a network."""

    about_files = frozenset(
        {"aspect", "fps", "order", "hands_about_wrists", "check_anatomy", "person"}
    )
    earlier_values = MappingProxyType(
        {"trim": "hands", "rest_heights": (1.15, 0.9), "view_crops": (0.03, 0.11), "windows": 4}
    )

    normalise: bool = True
    """Centre and scale the body, and resample the whole sign. false: a window of raw x and y."""
    frames: int = Field(default=16, ge=2, le=256)
    """Frames in the network's input."""
    trim: Trim = "arms"
    """Joints used to trim rest from a clip. arms: the body's wrists too, which stay visible when
    the tracker loses a hand; it also keeps smaller movements and more of each hold."""
    rest_heights: tuple[float, float] = (REST_HEIGHT, WRIST_REST_HEIGHT)
    """Shoulder widths below the neck at which a hand, and a body wrist, count as at rest."""
    view_crops: tuple[Crop, ...] = Field(default=(0.03, 0.11), min_length=1, max_length=16)
    """A prediction averages one view per value, with that fraction cropped from both ends."""
    windows: int = Field(default=4, ge=1, le=16)
    """Without `normalise`, a prediction averages this many evenly spaced windows."""
    anchor: Anchor | None = None
    """Reference for hand positions. shoulders: the body, whose arms and nose are used too. For
    data with no body, hands: their median position in the clip; origin: (0, 0), for files already
    centred on the neck, in shoulder widths. auto: from the data."""
    depth: bool | None = None
    """Use the hands' depth. auto: if the data has it. 2D keypoints work either way."""
    max_fps: float = Field(default=15, ge=1, le=240)
    """Maximum frames per second to track in a video."""
    aspect: float = Field(default=1, ge=0.1, le=10)
    """Frame width divided by height, for keypoint files that do not store it."""
    fps: float | None = Field(default=None, ge=1, le=1000)
    """Frame rate of arrays and keypoint files that store none. Keypoints need it only for times."""
    order: Literal["holistic", "kaggle", "asl-citizen", "sem-lex"] | None = None
    """Order of the parts in arrays that include the face, if no visible body determines it.
    holistic: body, face, left, right. kaggle: face, left, body, right. asl-citizen: body, right,
    left, face. sem-lex: face, body, left, right."""
    hands_about_wrists: bool = False
    """Accept wrist-relative hand coordinates, and move each hand to the body's wrist."""
    check_anatomy: bool = True
    """Infer the keypoints' convention from body proportions. false: use them unchanged."""
    person: PersonPosition | None = None
    """Which of several people to track, by position from the viewer's side. auto: the one whose
    raised hands move most."""

    @property
    def uses_body(self) -> bool:
        """Whether hand positions are relative to the shoulders, as they are if `anchor` is None."""
        return self.anchor in (None, "shoulders")
