"""Generated videos of a cartoon signer, for trying training without data."""

import math
import random
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from slr_core.plugin_tools import Picture, write_video

SIGNERS, TAKES, SIDE = 6, 2, 128
REST = (-0.55, 1.5)
# The hand's x and y through a sign, in shoulder widths from the neck.
PATHS: dict[str, Callable[[float], tuple[float, float]]] = {
    "circle": lambda t: (-0.2 + 0.4 * math.cos(7 * t), 0.4 + 0.4 * math.sin(7 * t)),
    "wave": lambda t: (-0.9 + 0.25 * math.sin(13 * t), -0.6),
    "drop": lambda t: (0, -0.8 + 1.6 * t),
    "sweep": lambda t: (0.7 - 1.6 * t, 0.2),
}


def write_demo(directory: Path) -> None:
    """Write four signs as `directory/signer/sign/take.mp4`."""
    generator = random.Random(0)
    for signer in range(SIGNERS):
        for sign in PATHS:
            (sign_directory := directory / f"signer-{signer}" / sign).mkdir(parents=True)
            for take in range(TAKES):
                write_video(sign_directory / f"{take}.mp4", generate_take(sign, signer, generator))


def generate_take(sign: str, signer: int, generator: random.Random) -> Iterator[Picture]:
    """Yield the RGB frames of one synthetic clip of `sign` by `signer`, with rest at each end."""
    appearance = random.Random(signer)
    wall, shirt, skin = (
        tuple(appearance.randint(low, low + 50) for _ in "RGB") for low in (90, 10, 190)
    )
    neck = np.array([generator.uniform(0.45, 0.55), generator.uniform(0.36, 0.44)]) * SIDE
    unit = generator.uniform(0.26, 0.32) * SIDE

    def to_pixels(*points: tuple[float, float]) -> list[float]:
        return [float(value) for point in points for value in neck + unit * np.array(point)]

    for time in np.linspace(-0.4, 1.4, generator.randint(30, 45)):
        raised = np.clip(min(time + 0.3, 1.3 - time) / 0.3, 0, 1)
        x, y = raised * np.array(PATHS[sign](np.clip(time, 0, 1))) + (1 - raised) * np.array(REST)
        image = Image.new("RGB", (SIDE, SIDE), wall)
        draw = ImageDraw.Draw(image)
        draw.rectangle(to_pixels((-0.5, 0), (0.65, 3)), shirt)
        draw.ellipse(to_pixels((-0.3, -0.85), (0.3, -0.05)), skin)
        draw.line(to_pixels((-0.5, 0.1), (-0.75, 0.8), (x, y)), shirt, round(unit / 4), "curve")
        draw.ellipse(to_pixels((x - 0.17, y - 0.2), (x + 0.17, y + 0.2)), skin)
        yield np.asarray(image)
