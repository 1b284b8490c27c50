"""The hooks and the options. This module is imported by every slr command, so it has no torch."""

from collections.abc import Iterator

from slr_core import ArchitectureSpec, Options, hookimpl


class TgcnOptions(Options):
    channels: int = 100
    """Features of each joint."""
    blocks: int = 20
    """Residual blocks of two graph layers."""
    dropout: float = 0.3
    """Dropout after every layer."""


class GruOptions(Options):
    width: int = 64
    """The hidden size of both layers."""


RECIPE = {
    "input.normalise": False,  # 50 consecutive frames of raw x and y
    "input.frames": 50,
    "input.mirror": False,
    "input.max_fps": 30,
    "train.optimizer": "adam",
    "train.learning_rate": 1e-3,
    "train.weight_decay": 0,
    "train.schedule": "constant",
    "train.label_smoothing": 0,
    "train.batch_size": 64,
    "train.epochs": 200,
}


@hookimpl
def slr_architectures() -> Iterator[ArchitectureSpec]:
    yield ArchitectureSpec(
        "pose-tgcn",
        modality="pose",
        network="slr_baselines.tgcn:PoseTgcn",
        options=TgcnOptions,
        presets={"default": RECIPE},
        optimizer="slr_baselines.tgcn:build_adam",
    )
    yield ArchitectureSpec(
        "pose-gru",
        modality="pose",
        network="slr_baselines.gru:PoseGru",
        options=GruOptions,
        presets={"default": RECIPE},
        loss="slr_baselines.gru:compute_loss",
    )
