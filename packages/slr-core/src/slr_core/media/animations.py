"""Distinguishing animated WebP and PNG files from still images, by their chunk headers."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

ANIMATION_SUFFIXES = (".webp", ".png", ".apng")
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
MAX_HEADER_CHUNKS = 256  # chunks that are inspected before a file counts as a still image


def is_animation(path: Path) -> bool:
    """Return whether `path` is a WebP or PNG file with at least two frames. Nothing is decoded."""
    if path.suffix.lower() not in ANIMATION_SUFFIXES or not os.path.isfile(path):
        return False
    try:
        with path.open("rb") as file:
            signature = file.read(8)
            if signature == PNG_SIGNATURE:
                return _is_animated_png(file)
            return signature[:4] + file.read(4) == b"RIFFWEBP" and _is_animated_webp(file)
    except OSError, struct.error:
        return False


def _is_animated_png(file: BinaryIO) -> bool:
    """Return whether the PNG `file` has an acTL chunk that declares more than one frame."""
    for _ in range(MAX_HEADER_CHUNKS):
        length, chunk_type = struct.unpack(">I4s", file.read(8))
        if chunk_type in (b"acTL", b"IDAT"):
            return chunk_type == b"acTL" and int.from_bytes(file.read(4)) > 1
        file.seek(length + 4, os.SEEK_CUR)  # the data and its CRC
    return False


def _is_animated_webp(file: BinaryIO) -> bool:
    """Return whether the WebP `file` has more than one ANMF (animation frame) chunk."""
    frame_count = 0
    for _ in range(MAX_HEADER_CHUNKS):
        chunk_type, length = struct.unpack("<4sI", file.read(8))
        if (frame_count := frame_count + (chunk_type == b"ANMF")) > 1:
            return True
        file.seek(length + length % 2, os.SEEK_CUR)
    return False
