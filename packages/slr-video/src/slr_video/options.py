"""Options of the video modality and of SKResNet-TCN."""

from types import MappingProxyType
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from slr_core import InputOptions, Options
from slr_core.plugin_tools import PersonPosition
from slr_video.dilation import check_hybrid_rates

MARGIN = 1.25  # a stored keyframe is this many times wider than the network's input
DETECTOR_SIZE_FRACTION = 0.7  # of `size`, for the arm detector; hand crops need twice that

Width = Annotated[int, Field(ge=4, le=4096)]
Rate = Annotated[int, Field(ge=1, le=256)]


class VideoOptions(InputOptions):
    """Keyframe selection, preprocessing and augmentation."""

    about_files = frozenset({"person"})
    earlier_values = MappingProxyType({"disguise": False, "view_crop": 0.075})

    keyframes: int = Field(default=24, ge=1, le=128)
    """Keyframes stored for each clip."""
    sampling: Literal["difference", "even"] = "difference"
    """Select keyframes by inter-frame difference, or uniformly."""
    frames: int | None = Field(default=12, ge=1)
    """Keyframes in one forward pass, sampled across the clip. auto: all."""
    size: int = Field(default=80, ge=16, le=512)
    """The side of the network's square input: a whole frame or a hand crop. With
    `hands = learned`, hands are cropped from frames of 1.4 times this size."""
    crop: bool = True
    """Crop whole frames to the region with motion."""
    channels: Literal["motion", "rgb"] = "motion"
    """For whole frames. motion: RGB minus the clip's mean frame, grayscale and frame difference,
    which suppress the background."""
    jitter: bool = True
    """Augment geometry, timing and colour. Hand crops get slight augmentation even without it."""
    disguise: bool = True
    """For whole frames, also augment with channel mixing, inversion and random erasing, which hide
    the signer's appearance."""
    view_crop: float = Field(default=0.075, ge=0, lt=0.5)
    """With `jitter`, a prediction drops this fraction of the keyframes from each end, as training
    does on average."""
    hands: Literal["off", "learned", "tracked"] | None = "off"
    """off: the input is whole frames. tracked: it is hand crops, located by slr-tracker. learned:
    the network locates the hands, and needs the tracker only to train. auto: learned if the tracker
    is installed and detects the signers, or else off."""
    person: PersonPosition | None = None
    """Which of several people to follow, by their position as the viewer sees it. It needs
    slr-tracker. auto: under `hands = tracked`, the one whose raised hands move most; otherwise the
    input covers all motion."""

    @property
    def uses_hand_crops(self) -> bool:
        return self.hands in ("learned", "tracked")

    @property
    def frame_size(self) -> int:
        """The side of the frames that the network takes."""
        return (
            2 * round(DETECTOR_SIZE_FRACTION * self.size) if self.hands == "learned" else self.size
        )

    @property
    def margin(self) -> float:
        return MARGIN if self.jitter or self.hands == "tracked" else 1

    @property
    def stored_size(self) -> int:
        return round(self.frame_size * self.margin)

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.hands == "learned" and self.channels != "motion":
            raise ValueError("hands = learned needs channels = motion")
        return self


class SkResNetTcnOptions(Options):
    """The hyperparameters of SKResNet-TCN."""

    earlier_values = MappingProxyType({"shift": False})

    stem: Literal["patch", "resnet"] = "patch"
    """Both downsample by 4: one 6x6 convolution, or ResNet's 7x7 and pooling."""
    widths: tuple[Width, ...] = Field(default=(32, 64, 128), min_length=2, max_length=8)
    """Channels of the stem and then of each stage. A stage that widens also has stride 2.
    For hands, the last stage but one is repeated."""
    blocks: int = Field(default=1, ge=1, le=32)
    """Selective-kernel blocks in each stage."""
    groups: int = Field(default=2, ge=1)
    """Groups of the 3x3 and 5x5 convolutions."""
    dilated_5x5: bool = True
    """Make the 5x5 branch a 3x3 with dilation 2, at a third of the cost."""
    activation: Literal["mish", "relu"] = "mish"
    """The activation of the spatial and temporal networks."""
    pooling: Literal["max", "average"] = "max"
    """Adaptive pooling of each frame's last feature map."""
    grid: int = Field(default=2, ge=1, le=8)
    """Pooled cells per side. More than one preserves position."""
    positions: bool = True
    """Add a learned position embedding before the last stage."""
    shift: bool = False
    """Add a temporal shift before each stage, for whole frames."""
    tcn_width: Width = 192
    """Features of each frame in the temporal network."""
    dilation: Literal["hybrid", "plain"] = "hybrid"
    """hybrid: `rates`, checked against the paper's rules. plain: `plain_rate` instead."""
    rates: tuple[Rate, ...] = Field(default=(1, 2, 5), min_length=1, max_length=32)
    """The dilation of each temporal block."""
    plain_rate: Rate = 2
    """The dilation of every block under `plain`."""
    dropout: float = Field(default=0.2, ge=0, lt=1)
    """Dropout in the temporal blocks and before the head."""
    point_loss: float = Field(default=30, ge=0)
    """The weight of the hand keypoint loss, relative to the classification loss."""
    pretrained: bool = False
    """Start from timm's ImageNet ResNet-18, which needs the shape that the large preset has."""

    @property
    def dilations(self) -> tuple[int, ...]:
        return self.rates if self.dilation == "hybrid" else (self.plain_rate,) * len(self.rates)

    @property
    def hand_widths(self) -> tuple[int, ...]:
        """The widths for hand crops, which are small enough to repeat the penultimate stage."""
        return self.widths if self.pretrained else (*self.widths[:-1], *self.widths[-2:])

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.dilation == "hybrid":
            check_hybrid_rates(self.rates)
        if any(width % self.groups for width in self.widths):
            raise ValueError(f"every width must be a multiple of groups ({self.groups})")
        if self.pretrained and (
            mismatches := [name for name, value in RESNET18.items() if getattr(self, name) != value]
        ):
            raise ValueError(f"pretrained weights need {mismatches[0]} = {RESNET18[mismatches[0]]}")
        return self


RESNET18 = {
    "stem": "resnet",
    "widths": (64, 64, 128, 256, 512),
    "blocks": 2,
    "groups": 1,
    "dilated_5x5": False,
}
