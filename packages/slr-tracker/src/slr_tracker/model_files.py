"""Google's four model files: their source, location and checksums.

The package's build runs this module too, so it imports only the standard library.
"""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

SOURCE_WHEEL = "mediapipe==0.10.21"
DIRECTORY_VARIABLE = "SLR_TRACKER_MODELS"
BUNDLED_DIRECTORY = Path(__file__).with_name("models")


class ModelError(Exception):
    """A model file is missing, or has the wrong checksum."""


@dataclass(frozen=True)
class ModelFile:
    """A model file's name and expected checksum."""

    name: str
    sha256: str

    def read(self, directory: Path) -> bytes:
        """Read the file from `directory`. Raise `ModelError` if unreadable or its hash differs."""
        path = directory / self.name
        remedy = (
            f"Install slr-tracker again with pip, and either unset {DIRECTORY_VARIABLE} or set it "
            f"to a directory that contains this file from the {SOURCE_WHEEL} wheel."
        )
        try:
            contents = path.read_bytes()
        except OSError as error:
            raise ModelError(f"{path} cannot be read ({error.strerror}). {remedy}") from None
        if hashlib.sha256(contents).hexdigest() != self.sha256:
            raise ModelError(f"{path} is corrupt or of another version. {remedy}")
        return contents


PERSON = ModelFile(
    "pose_detection.tflite", "9ba9dd3d42efaaba86b4ff0122b06f29c4122e756b329d89dca1e297fd8f866c"
)
BODY = ModelFile(
    "pose_landmark_full.tflite", "e9a5c5cb17f736fafd4c2ec1da3b3d331d6edbe8a0d32395855aeb2cdfd64b9f"
)
HAND_REGION = ModelFile(
    "hand_recrop.tflite", "67d996ce96f9d36fe17d2693022c6da93168026ab2f028f9e2365398d8ac7d5d"
)
HAND = ModelFile(
    "hand_landmark_full.tflite", "11c272b891e1a99ab034208e23937a8008388cf11ed2a9d776ed3d01d0ba00e3"
)
MODEL_FILES = (PERSON, BODY, HAND_REGION, HAND)


def get_model_directory() -> Path:
    """Return the directory in `SLR_TRACKER_MODELS`, or else the bundled one."""
    return Path(os.environ.get(DIRECTORY_VARIABLE) or BUNDLED_DIRECTORY).expanduser()
