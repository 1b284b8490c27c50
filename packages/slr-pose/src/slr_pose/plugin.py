"""The pose plugin's hooks."""

from collections.abc import Iterator

from slr_core import ArchitectureSpec, hookimpl
from slr_pose.options import GcnBertOptions

DEFAULT_PRESET = {
    "train.optimizer": "muon",
    "train.label_smoothing": 0,
    "train.effort": 48,
}

BEST_PRESET = {
    **DEFAULT_PRESET,
    "model.frame_loss": 1,
    "train.members": 5,
    "train.learning_rate": 1e-3,
    "train.weight_decay": 0.1,
    "train.mixup": 0.3,
    "train.effort": 90,
}

# For thousands of signs with few clips each, and as a base model for teaching.
DICTIONARY_PRESET = {
    **BEST_PRESET,
    "model.width": 256,
    "model.motion": True,
    "model.cosine_width": 192,
    "model.dropout": 0.2,
    "model.asked_frames": 2,
    "train.members": 3,
    "train.batch_size": 128,
    "train.effort": 64,
}

PAPER_PRESET = {
    "input.normalise": False,
    "input.frames": 50,
    "input.mirror": False,
    "input.max_fps": 30,
    "model.encoder": "joints",
    "model.graph_channels": 16,
    "model.graph_blocks": 2,
    "model.graph_layers": 2,
    "model.width": 128,
    "model.layers": 2,
    "model.frame_loss": 0,
    "model.average_heads": True,
    "model.tanh_logits": True,
    "model.dropout": 0,
    "train.optimizer": "adam",
    "train.learning_rate": 1e-3,
    "train.weight_decay": 1e-8,
    "train.epochs": 100,
    "train.batch_size": 64,
    "train.schedule": "constant",
    "train.label_smoothing": 0,
}


@hookimpl
def slr_architectures() -> Iterator[ArchitectureSpec]:
    yield ArchitectureSpec(
        "gcn-bert",
        modality="pose",
        network="slr_pose.models.gcn_bert:GcnBert",
        options=GcnBertOptions,
        presets={
            "default": DEFAULT_PRESET,
            "best": BEST_PRESET,
            "dictionary": DICTIONARY_PRESET,
            "paper": PAPER_PRESET,
        },
        loss="slr_pose.models.gcn_bert:GcnBert.loss",
    )
