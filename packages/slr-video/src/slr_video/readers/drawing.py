"""A figure of the difference curve and the selected keyframes."""

import numpy as np
from PIL import Image, ImageDraw

from slr_core.plugin_tools import contact_sheet
from slr_video.io.keyframes import Curve, Indices, find_local_maxima

WIDTH, PLOT_HEIGHT, BORDER = 1024, 170, 24
LINE_COLOR, MAXIMUM_COLOR, FILL_COLOR = "#1b1f27", "#d55e00", "#0072b2"


def draw_difference_curve(
    curve: Curve, keyframe_indices: Indices, images: list[Image.Image]
) -> Image.Image:
    """Plot `curve` with `keyframe_indices` marked, above a contact sheet of `images`."""
    columns = WIDTH // images[0].width
    sheet = contact_sheet(images, columns)
    figure = Image.new("RGB", (sheet.width, PLOT_HEIGHT + sheet.height), "white")
    figure.paste(sheet, (0, PLOT_HEIGHT))
    canvas = ImageDraw.Draw(figure)
    canvas.text(
        (BORDER, 4), "Difference between frames. Orange: a maximum. Blue: filled in.", LINE_COLOR
    )

    heights = np.append(curve, curve[-1] if len(curve) else 0)
    xs = np.linspace(BORDER, figure.width - BORDER, len(heights))
    ys = PLOT_HEIGHT - BORDER - heights / max(heights.max(), 1e-6) * (PLOT_HEIGHT - 2.5 * BORDER)
    canvas.line(list(zip(xs, ys, strict=True)), LINE_COLOR, 2)
    maxima, (width, height) = find_local_maxima(curve), images[0].size
    for index, frame in enumerate(keyframe_indices):
        x, y, colour = xs[frame], ys[frame], MAXIMUM_COLOR if frame in maxima else FILL_COLOR
        canvas.ellipse((x - 4, y - 4, x + 4, y + 4), colour)
        if index == 0 or frame != keyframe_indices[index - 1]:
            canvas.text((x, y - 8), str(index + 1), colour, anchor="ms")
        left, top = index % columns * width, PLOT_HEIGHT + index // columns * height
        canvas.rectangle((left, top, left + 18, top + 14), colour)
        canvas.text((left + 3, top + 1), str(index + 1), "white")
    return figure
