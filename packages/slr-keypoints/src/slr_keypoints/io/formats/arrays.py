"""NumPy files: slr's .npz, bare arrays, and directories with one .npy file per frame."""

import math
import os
import re
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slr_core import ClipError
from slr_core.plugin_tools import read_array_shape, read_arrays
from slr_keypoints import orders
from slr_keypoints.io import conventions
from slr_keypoints.limits import SizeLimit
from slr_keypoints.options import PoseOptions
from slr_keypoints.sequence import Keypoints, append_confidence
from slr_keypoints.shapes import LENGTHS_WITH_BODY_VISIBILITY, is_frame_shape, reshape_keypoints

POINT_KEYS = ("points", "keypoints", "landmarks", "data")
CONFIDENCE_KEYS = ("confidences", "confidence", "scores", "keypoint_scores", "visibility")
FPS_KEYS = ("fps", "frame_rate")
METADATA_KEYS = (*CONFIDENCE_KEYS, *FPS_KEYS, "joints", "size", "width", "height")
MAX_METADATA_ITEM_COUNT = 10_000  # in `joints` or `size`, which become Python lists
NUMBER_PATTERN = re.compile(r"([0-9]+)")
SAMPLED_FILE_COUNT = 3  # one of a directory's files may be corrupt


def read_clip(path: Path, options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Read the .npy or .npz file `path`, with any joint names, frame size and fps in it."""
    arrays = read_arrays(path, limit.check_byte_count)
    for key in ("joints", "size"):
        if key in arrays and math.prod(filter(None, arrays[key].shape)) > MAX_METADATA_ITEM_COUNT:
            raise ClipError(
                f"its array {key!r} is over the limit of {MAX_METADATA_ITEM_COUNT:,} items. "
                "Save a name for each joint in 'joints', and the width and height in 'size'."
            )
    keys = [key for key in POINT_KEYS if key in arrays][:1]
    keys = keys or [key for key in arrays if key not in METADATA_KEYS]
    if len(keys) != 1:
        raise ClipError(f"it holds the arrays {sorted(arrays)}. Name the points 'keypoints'.")
    points = arrays[keys[0]]
    for confidence in (arrays[key] for key in CONFIDENCE_KEYS if key in arrays):
        points = append_confidence(points[..., :3], confidence.reshape(points.shape[:-1]))

    size = arrays["size"].tolist() if "size" in arrays else None
    if size is None and {"width", "height"} <= arrays.keys():
        size = arrays["width"].item(), arrays["height"].item()
    fps = next((arrays[key].item() for key in FPS_KEYS if key in arrays), None)
    if "joints" not in arrays:
        return parse_bare_array(points, options, size, fps)
    return Keypoints(points, arrays["joints"].tolist(), size=size or (options.aspect, 1), fps=fps)


def list_frame_files(directory: Path) -> list[Path]:
    """Return the numbered .npy files of `directory` in order, if each is a frame and not a clip."""
    names = [name for name in os.listdir(directory) if re.fullmatch(r"(?i)(?!\.).*\d.*\.npy", name)]
    if bare_numbers := [name for name in names if NUMBER_PATTERN.fullmatch(name[: -len(".npy")])]:
        names = bare_numbers
    elif len(names) < 2:
        return []
    names.sort(key=lambda name: list(map(int, NUMBER_PATTERN.findall(name))))
    for name in names[:SAMPLED_FILE_COUNT]:
        try:
            is_frame = (directory / name).is_file() and is_frame_shape(
                read_array_shape(directory / name)
            )
        except Exception:  # NumPy raises errors of many types for a corrupt header
            continue
        # Beside subdirectories, such files are more likely the labels of the clips in those.
        if is_frame and (bare_numbers or not any(map(Path.is_dir, directory.glob("[!.@]*")))):
            return [directory / name for name in names]
        break
    return []


def read_frame_files(files: list[Path], options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Read `files`, one .npy file per frame, as a clip. Raise `ClipError` above `limit`."""
    limit.check_frame_count(len(files))
    limit.check_byte_count(sum(path.stat().st_size for path in files))
    _check_single_series([path.name for path in files])
    frames: list[NDArray[Any]] = []
    for path in files:
        try:
            # All frames have one shape, so the size of one gives that of the clip.
            frame = read_arrays(path, lambda size: limit.check_byte_count(size * len(files)))[
                "data"
            ]
        except ClipError as error:
            raise ClipError(f"{path.name}: {error.reason}") from None
        if frames and frame.shape != frames[0].shape:
            raise ClipError(
                f"{path.name} has the shape {frame.shape}, and {files[0].name} has "
                f"{frames[0].shape}. Save all points in every frame, with NaN for missing ones."
            )
        frames.append(frame)
    return parse_bare_array(np.stack(frames), options)


def parse_bare_array(
    array: NDArray[Any],
    options: PoseOptions,
    size: tuple[float, float] | None = None,
    fps: float | None = None,
) -> Keypoints:
    """Name the joints of `array` by their count and, if that is ambiguous, by anatomy."""
    values = reshape_keypoints(array)
    joint_count, size = values.shape[1], size or (options.aspect, 1)
    if joint_count in orders.DEFAULT_ORDERS or joint_count not in orders.ORDERS_BY_LAYOUT:
        return Keypoints(values, size=size, fps=fps)
    if joint_count in orders.COUNTS_WITH_CONFIDENCE and values.shape[2] == 3:
        values = append_confidence(values[..., :2], values[..., 2])
    is_tutorial_layout = array.ndim == 2 and array.shape[1] in LENGTHS_WITH_BODY_VISIBILITY
    expected = orders.NAMED_LAYOUTS.get("holistic" if is_tutorial_layout else options.order or "")
    layout = conventions.infer_layout(values, expected, by_anatomy=options.check_anatomy)
    keypoints = Keypoints(values, orders.ORDERS_BY_LAYOUT[joint_count][layout], size=size, fps=fps)
    return keypoints if layout == expected else keypoints.replace(f"the order is {layout}")


def _check_single_series(names: list[str]) -> None:
    """Raise `ClipError` unless the sorted `names` differ only in one numeric field."""

    def split_name(name: str) -> list[str | int]:
        parts = NUMBER_PATTERN.split(name.lower())  # text, number, text, ...
        return [int(part) if index % 2 else part for index, part in enumerate(parts)]

    varying_indices: set[int] = set()
    for previous_name, next_name in pairwise(names):
        pairs = enumerate(zip_longest(split_name(previous_name), split_name(next_name)))
        differing_indices = {
            index for index, (previous_part, next_part) in pairs if previous_part != next_part
        }
        varying_indices |= differing_indices
        if not differing_indices or len(varying_indices) > 1 or min(varying_indices) % 2 == 0:
            raise ClipError(
                f"its files each hold one frame, but are not one numbered series ({previous_name}, "
                f"{next_name}). Put each clip's frames in a separate directory."
            )
