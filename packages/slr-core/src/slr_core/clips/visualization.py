"""Rendering of the arrays that a plugin reads from a clip."""

import os

from slr_core.clips.loader import ClipLoader, attach_clip_name
from slr_core.errors import ClipError
from slr_core.media.clip import Clip
from slr_core.plugins.capabilities import require_animation
from slr_core.recipes.factories import build_reader
from slr_core.recipes.recipe import Recipe
from slr_core.utils.atomic_write import output_path, replacing

GIF_FRAME_MILLISECONDS = 80


def show(
    clip: str | os.PathLike[str],
    recipe: Recipe | str,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
) -> None:
    """Render the arrays that the reader of `recipe` reads from `clip`, and write them to `out`.

    Args:
        clip: A video or a keypoint file.
        recipe: A recipe, or a plugin's name for its default one.
        out: A .png for one image, or a .gif for an animation.
        overwrite: Replace `out` if it exists.

    Raises:
        ClipError: The clip cannot be read.
        OptionError: `out` has another extension, or already exists.
        PluginError: The modality cannot draw clips.
    """
    path = output_path(out, ".png", ".gif", overwrite=overwrite, inputs=[clip])
    suffix = path.suffix.lower()
    source = Clip.at(clip)
    reader = build_reader(Recipe.named(recipe))
    arrays = ClipLoader().read(reader, source)
    try:
        first_frame, *other_frames = (
            require_animation(reader).animate(source, arrays)
            if suffix == ".gif"
            else [reader.poster(source, arrays)]
        )
    except ClipError as error:
        raise attach_clip_name(error, source) from None
    with replacing(path, overwrite=overwrite) as file:
        animation_options = {
            "save_all": True,
            "append_images": other_frames,
            "duration": GIF_FRAME_MILLISECONDS,
            "loop": 0,
        }
        first_frame.save(file, suffix[1:], **(animation_options if other_frames else {}))
