"""Clips that are stored as a directory of numbered images, one per frame."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from slr_core.errors import ClipError, parsing
from slr_core.media.animations import is_animation

if TYPE_CHECKING:
    from PIL import Image

ASSUMED_FPS = 25  # image files store no frame rate
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF")
SIDECAR_SUFFIXES = frozenset({"", ".txt", ".csv", ".json", ".xml", ".ini", ".db"})
MIN_IMAGE_COUNT = 3
MAX_SIDECAR_COUNT = 3  # other files in the directory, such as Thumbs.db
NUMBER_PATTERN = re.compile(r"([0-9]+)")


def list_numbered_images(directory: Path) -> list[str]:
    """Return the image names in `directory`, or [] unless it holds only the frames of one clip.

    A sign's directory of videos with their thumbnails is therefore not a clip. Nor is one of
    animated WebP or PNG files. For speed, only the first and last numbered files are
    opened: `read_image` refuses an animation between them.
    """
    image_names, sidecar_count = [], 0
    with os.scandir(directory) as entries:
        for entry in entries:
            if entry.name.startswith((".", "@")):
                continue
            stem, suffix = os.path.splitext(entry.name.lower())
            if entry.is_dir() or suffix not in IMAGE_SUFFIXES | SIDECAR_SUFFIXES:
                return []
            if suffix in IMAGE_SUFFIXES and NUMBER_PATTERN.search(stem):
                image_names.append(entry.name)
            elif (sidecar_count := sidecar_count + 1) > MAX_SIDECAR_COUNT or is_animation(
                Path(entry.path)
            ):
                return []
    if len(image_names) < MIN_IMAGE_COUNT:
        return []
    has_animation = any(
        is_animation(directory / name) for name in (min(image_names), max(image_names))
    )
    return [] if has_animation else image_names


def sort_frame_files(directory: Path) -> list[Path]:
    """Return the images in `directory` in numeric order, so that 2.jpg precedes 10.jpg.

    Raises:
        ClipError: The names are not one series, in which a single number changes.
    """
    names = sorted(list_numbered_images(directory))
    if not names:
        raise ClipError("it is a directory, but not of numbered images. Pass the clips in it.")
    tokens_by_name = {
        name: NUMBER_PATTERN.split(name.lower()) for name in names
    }  # text, number, text, …
    first_tokens = tokens_by_name[names[0]]
    varying_indices: set[int] = set()
    for name, tokens in tokens_by_name.items():
        pairs = enumerate(zip(tokens, first_tokens, strict=False))
        varying_indices |= {index for index, (token, expected) in pairs if token != expected}
        if tokens[::2] != first_tokens[::2] or len(varying_indices) > 1:
            raise ClipError(
                f"its images are not one numbered series ({names[0]}, {name}). "
                "Put each clip's frames in a separate directory."
            )
    names.sort(key=lambda name: [int(number) for number in tokens_by_name[name][1::2]])
    return [directory / name for name in names]


def read_image(path: Path) -> Image.Image:
    """Read the image at `path` as RGB, with its EXIF orientation applied.

    Raises:
        ClipError: The file is corrupt or not a still image.
    """
    from PIL import Image, ImageOps  # slow to import, and keypoint files do not need it

    if is_animation(path):
        raise ClipError(
            f"{path.name} is an animation, and the other files are still frames. "
            "Move it out of their directory."
        )
    with parsing(), Image.open(path, formats=IMAGE_FORMATS) as image:
        if image.mode.startswith(("I", "F")):  # converting would clip every value to white
            raise ClipError(f"{path.name} is a depth or 16-bit grayscale image. Use colour images.")
        return ImageOps.exif_transpose(image).convert("RGB")
