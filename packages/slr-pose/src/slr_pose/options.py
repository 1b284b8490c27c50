"""The `model` options of GCN-BERT."""

from types import MappingProxyType
from typing import Literal, Self

from pydantic import Field, model_validator

from slr_core import OptionError, Options
from slr_core.plugin_tools import option
from slr_keypoints.skeleton import JOINTS

NORMALIZED_FRAME_SHAPE = (len(JOINTS), 4)  # (joints, channels), as `WholeSign` outputs them


class GcnBertOptions(Options):
    """The hyperparameters of GCN-BERT."""

    earlier_values = MappingProxyType(
        {"frame_loss": 0, "asked_frames": 256, "motion": False, "cosine_width": 0}
    )

    encoder: Literal["hands", "joints"] | None = None
    """hands: a graph over each hand's shape, plus movement features; needs normalised clips.
    joints: the paper's single graph over all joints. auto: hands, if the input allows."""
    graph_channels: int = Field(default=8, ge=1, le=1024)
    """Features per joint."""
    graph_blocks: int = Field(default=1, ge=0, le=64)
    """Residual blocks after the first graph layer: the paper's B."""
    graph_layers: int = Field(default=1, ge=1, le=16)
    """Layers per block: the paper's L."""
    width: int = Field(default=128, ge=8, le=8192)
    """Features per frame in BERT."""
    layers: int = Field(default=1, ge=1, le=64)
    """BERT layers."""
    heads: int = Field(default=4, ge=1, le=64)
    """Attention heads."""
    average_heads: bool = False
    """Average full-width attention heads, as in the paper, instead of concatenating narrow ones."""
    tanh_logits: bool = False
    """Apply tanh to both heads, as in the paper, which bounds every logit between -2 and 2."""
    motion: bool = False
    """Add differences between neighbouring frames, and their trend and standard deviation, to the
    features. It helps with large vocabularies, and with teaching new signs."""
    cosine_width: int = Field(default=0, ge=0, le=8192)
    """Width of a cosine classifier, which suits thousands of signs. 0: the paper's two linear
    heads."""
    dropout: float = Field(default=0.4, ge=0, lt=1)
    """Dropout probability before the classifier."""
    frame_loss: float = Field(default=0.5, ge=0)
    """Weight of an auxiliary loss that classifies each frame separately."""
    asked_frames: int = Field(default=256, ge=1, le=256)
    """Maximum frames per clip, sampled at random, for `frame_loss`. Fewer is faster."""

    def for_input(self, input_shape: tuple[int, ...]) -> Self:
        is_normalized = tuple(input_shape[1:]) == NORMALIZED_FRAME_SHAPE
        if self.encoder == "hands" and not is_normalized:
            raise OptionError(
                f"The hands encoder takes frames of {NORMALIZED_FRAME_SHAPE}, not "
                f"{tuple(input_shape[1:])}. Use {option('model.encoder', 'joints')}."
            )
        encoder = self.encoder or ("hands" if is_normalized else "joints")
        return self.model_copy(update={"encoder": encoder})

    @model_validator(mode="after")
    def _check_heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self
