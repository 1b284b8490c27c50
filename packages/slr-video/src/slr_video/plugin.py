"""The video plugin's hooks."""

from collections.abc import Iterator

from slr_core import ArchitectureSpec, ModalitySpec, hookimpl
from slr_video.options import RESNET18, SkResNetTcnOptions, VideoOptions

DEFAULT = {
    "input.hands": None,
    "model.activation": "relu",
    "train.optimizer": "muon",
    "train.learning_rate": 3e-3,
    "train.batch_size": 16,
    "train.mixup": 0.2,
    "train.effort": 85,
}

HANDS = {
    **DEFAULT,
    "input.hands": "tracked",
    "model.groups": 1,
    "model.grid": 3,
    "input.size": 48,
    "model.point_loss": 100,
    "train.effort": 70,
}

FULL_SIZE = {
    **{f"model.{option}": value for option, value in RESNET18.items()},
    "model.tcn_width": 256,
    "input.keyframes": 32,
    "input.frames": "auto",
    "input.size": 224,
    "input.channels": "rgb",
    "input.disguise": False,
}

PAPER = {
    **FULL_SIZE,
    "input.crop": False,
    "input.jitter": False,
    "model.groups": 32,
    "model.grid": 1,
    "model.positions": False,
    "train.optimizer": "ranger",
    "train.learning_rate": 1e-4,
    "train.weight_decay": 0,
    "train.batch_size": 128,
    "train.min_steps_per_epoch": 1,
    "train.clips_at_once": 4,
    "train.steps": 1000,
    "train.schedule": "constant",
    "train.label_smoothing": 0,
}

LARGE = {
    **FULL_SIZE,
    "input.frames": 16,
    "model.pretrained": True,
    "model.activation": "relu",  # what the pretrained weights expect
    "model.grid": 1,
    "model.dropout": 0.3,
    "train.learning_rate": 5e-4,
    "train.batch_size": 8,
    "train.effort": 35,
}


@hookimpl
def slr_modalities() -> Iterator[ModalitySpec]:
    yield ModalitySpec(
        "video",
        VideoOptions,
        reader="slr_video.readers.hands:build_video_reader",
        transforms="slr_video.transforms.hands:build_video_transforms",
    )


@hookimpl
def slr_architectures() -> Iterator[ArchitectureSpec]:
    yield ArchitectureSpec(
        "skresnet-tcn",
        modality="video",
        network="slr_video.models.networks:build_network",
        options=SkResNetTcnOptions,
        presets={"default": DEFAULT, "hands": HANDS, "best": HANDS, "paper": PAPER, "large": LARGE},
        loss="slr_video.models.networks:compute_loss",
        initialise="slr_video.models.pretrained:load_pretrained_weights",
    )
