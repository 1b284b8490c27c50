"""`Keypoints`: one person's joint positions over time."""

import math
import os
from collections.abc import Mapping, Sequence, Sized
from copy import copy
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slr_core import ClipError, Recipe
from slr_core.plugin_tools import Arrays, Selection, write_arrays
from slr_keypoints import limits, orders
from slr_keypoints.options import PoseOptions
from slr_keypoints.shapes import reshape_keypoints
from slr_keypoints.skeleton import JOINTS, SIDES, get_paired_names

Points = NDArray[np.float32]

MIN_CONFIDENCE = 0.1  # below this, trackers extrapolate positions for occluded joints
MIDPOINTS = {"neck": get_paired_names("shoulder"), "mid_hip": get_paired_names("hip")}
FRAME_BATCH_SIZE = 4096  # a recording is converted in batches, so it is copied only once


class Keypoints:
    """The named joints of a clip or a recording.

    A model checks keypoints against human anatomy, and uses the result to convert other projects'
    conventions. The manual's page on keypoints lists them.

    Args:
        points: (frames, joints, values). The values are x and y, and optionally z and then a
            visibility. x and z are fractions of the frame width and y of its height, as in
            MediaPipe, or else pixels. A missing point is NaN or all zeros, or has a visibility
            under 0.1.
        joints: Each point's name, as in `JOINTS`, or the order of 543 or 553 points: "holistic",
            "kaggle", "asl-citizen" or "sem-lex". Optional for MediaPipe's 75 (body, left hand,
            right hand), two hands (42) or one hand (21), and for COCO-WholeBody (133), OpenPose
            (67 or 135) or AlphaPose (136), whose third value is a confidence.
        size: The frame width and height. Only their ratio matters.
        fps: The frame rate, if known.
        checked: Skip the anatomy check, for points that are known to follow these conventions.

    Attributes:
        points: (frames, joints, xyz) as float32, with NaN where a joint is missing.
        joints: The name of each joint.
        notes: The conversions that the anatomy check applied, as short phrases.
        selection: Which person was selected, if the file has several.

    Raises:
        ClipError: The array's shape, `joints`, `size` or `fps` is invalid.
    """

    def __init__(
        self,
        points: ArrayLike,
        joints: Sequence[str] | str | None = None,
        *,
        size: tuple[float, float] = (1, 1),
        fps: float | None = None,
        checked: bool = False,
    ) -> None:
        has_names = isinstance(joints, Sized) and not isinstance(joints, str)
        values = reshape_keypoints(
            points, len(joints) if has_names and joints is not None else None
        )
        limits.RECORDING_LIMIT.check_frame_count(len(values))
        names = _resolve_joint_names(values.shape[1], joints)
        if not has_names and len(names) in orders.COUNTS_WITH_CONFIDENCE and values.shape[2] == 3:
            values = append_confidence(values[..., :2], values[..., 2])
        if np.shape(size) != (2,) or not all(map(_is_positive, size)):
            raise ClipError(f"the frame size is {size!r}. Give a positive width and height.")
        if not isinstance(fps, float | Real | None):
            raise ClipError(f"the frame rate is {fps!r}. Give a number of frames per second.")

        self.joints, indices = _find_used_joints(names)
        self.points: Points = _extract_points(values, indices, self.joints)
        self.size = (float(size[0]), float(size[1]))
        self.fps: float | None = float(fps) if fps and _is_positive(fps) else None
        self.checked = checked
        self.notes: tuple[str, ...] = ()
        self.selection: Selection | None = None

    @staticmethod
    def load(path: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Keypoints:
        """Read keypoints from `path`, and convert them to slr's conventions.

        Args:
            path: A file from `save`, any other supported keypoint file or directory, or the video
                of one clip, which is tracked.
            overrides: Options that describe the file, such as `{"input.aspect": 1.78}`.

        Returns:
            The keypoints in slr's conventions. Their `notes` list the conversions.

        Raises:
            ClipError: The file is missing, corrupt or too large, or does not contain keypoints.
            OptionError: An option is unknown, or its value is invalid.
            PluginError: The format needs a package that is not installed.
        """
        from slr_keypoints.reader import PoseReader  # deferred: `reader` imports this module

        options = Recipe.resolve("pose", overrides=overrides or {}).input
        return PoseReader(cast(PoseOptions, options)).load(Path(path))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Build keypoints from `arrays`, the output of `to_arrays`."""
        names, size, fps = (arrays[key].tolist() for key in ("joints", "size", "fps"))
        return cls(arrays["points"], names, size=size, fps=fps)

    def to_arrays(self) -> Arrays:
        """Return the arrays that `save` writes. An unknown frame rate is NaN."""
        fields = {"joints": self.joints, "size": self.size, "fps": self.fps or math.nan}
        return {"points": self.points, **{key: np.array(value) for key, value in fields.items()}}

    def save(self, path: str | Path) -> None:
        """Write the points, joint names, frame size and frame rate to the .npz file `path`.

        Args:
            path: The file to write or replace. Missing parent directories are created.

        Raises:
            OSError: The file cannot be written.
        """
        write_arrays(Path(path), self.to_arrays())

    def select(self, joints: Sequence[str]) -> Points:
        """Return the points of the joints named in `joints`.

        Args:
            joints: Their names. A missing neck or mid-hip is the midpoint of its two neighbours.

        Returns:
            A new array of (frames, joints, xyz), with NaN for joints that these keypoints lack.
        """
        indices = {name: index for index, name in enumerate(self.joints)}
        padded = np.concatenate([self.points, np.full((len(self), 1, 3), np.nan, np.float32)], 1)
        selected: Points = padded[:, [indices.get(name, -1) for name in joints]]
        for column, name in enumerate(joints):
            if name in MIDPOINTS and name not in indices:
                endpoints = [indices.get(endpoint, -1) for endpoint in MIDPOINTS[name]]
                selected[:, column] = padded[:, endpoints].mean(1)
        return selected

    def replace(self, note: str | None = None, **attributes: Any) -> Self:
        """Return a shallow copy with `attributes` replaced, without validation.

        Args:
            note: A phrase to add to `notes`.
            **attributes: The new values, by name.
        """
        result = copy(self)
        vars(result).update(attributes)
        result.notes += (note,) if note else ()
        return result

    @property
    def aspect(self) -> float:
        """The frame width divided by its height."""
        return self.size[0] / self.size[1]

    def __getitem__(self, frames: slice) -> Self:
        """Return the slice `frames`, which shares its array. A step divides `fps`."""
        if not isinstance(frames, slice):
            raise TypeError(f"Keypoints take a slice of frames, such as [3:4], not {frames!r}.")
        return self.replace(
            points=self.points[frames],
            fps=self.fps and self.fps / abs(frames.step or 1),
            selection=None if self.selection is None else self.selection[frames],
        )

    def __len__(self) -> int:
        return len(self.points)

    def __repr__(self) -> str:
        return f"<Keypoints: {len(self)} frames of {len(self.joints)} joints>"


def mask_low_confidence(points: NDArray[Any], confidence: NDArray[Any]) -> Points:
    """Return `points` with NaN where `confidence` is below `MIN_CONFIDENCE`."""
    return np.where(confidence[..., None] >= MIN_CONFIDENCE, points, np.nan).astype(np.float32)


def append_confidence(points: NDArray[Any], confidence: NDArray[Any]) -> Points:
    """Concatenate (..., xy or xyz) `points` and `confidence` into (..., xyz + confidence)."""
    values = np.zeros((*points.shape[:-1], 4), np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        values[..., : points.shape[-1]] = points
        values[..., 3] = confidence
    return values


def _is_positive(value: object) -> bool:
    return isinstance(value, Real) and 0 < float(value) < math.inf


@lru_cache(maxsize=64)
def _find_used_joints(names: orders.Order) -> tuple[orders.Order, list[int]]:
    """Return the names of the used joints, and the index of each in `names`."""
    used_joints = [(name, index) for index, name in enumerate(names) if name]
    for side in SIDES:
        root, wrist = f"{side}_hand_root", f"{side}_wrist"
        if root not in names and wrist in names and f"{side}_hand_thumb_1" in names:
            used_joints.append((root, names.index(wrist)))
    return tuple(name for name, _ in used_joints), [index for _, index in used_joints]


def _extract_points(values: NDArray[Any], indices: list[int], joints: orders.Order) -> Points:
    """Return the joints of `values` at `indices` as (frames, joints, xyz), NaN if missing."""
    points = np.zeros((len(values), len(indices), 3), np.float32)
    low_visibility = (
        _find_low_visibility(values[:, indices, 3], joints) if values.shape[2] == 4 else None
    )
    for start in range(0, len(values), FRAME_BATCH_SIZE):
        frame_slice = slice(start, start + FRAME_BATCH_SIZE)
        batch = points[frame_slice]
        with np.errstate(over="ignore", invalid="ignore"):
            batch[..., : values.shape[2]] = values[frame_slice, :, :3].take(indices, axis=1)
        x, y, z = (batch[..., axis] for axis in range(3))  # reducing a short axis is slow
        z[~np.isfinite(z)] = 0
        is_missing = ~(np.isfinite(x) & np.isfinite(y)) | ((x == 0) & (y == 0))
        batch[
            is_missing if low_visibility is None else is_missing | low_visibility[frame_slice]
        ] = np.nan
    return points


def _find_low_visibility(visibility: NDArray[Any], joints: orders.Order) -> NDArray[np.bool_]:
    """Return a (frames, joints) mask of where `visibility` is below `MIN_CONFIDENCE`.

    MediaPipe leaves the hands' visibility at zero, so a part with no positive value is not masked.
    """
    is_low: NDArray[np.bool_] = ~(visibility >= MIN_CONFIDENCE)
    is_hand_joint = np.array(["_hand_" in name for name in joints], bool)
    for part_mask in (is_hand_joint, ~is_hand_joint):
        if not (visibility[:, part_mask] > 0).any():
            is_low[:, part_mask] = False
    return is_low


def _resolve_joint_names(joint_count: int, joints: Sequence[str] | str | None) -> orders.Order:
    if joints is None:
        joints = orders.DEFAULT_ORDERS.get(joint_count, ())
    elif isinstance(joints, str):
        joints = orders.ORDERS_BY_LAYOUT.get(joint_count, {}).get(
            orders.NAMED_LAYOUTS.get(joints, ""), ()
        )
    elif not isinstance(joints, Sized) or not all(isinstance(name, str) for name in joints):
        raise ClipError(f"joints is {joints!r}, not names. Give size= and fps= by keyword.")
    if len(joints) == joint_count and joint_count:
        return tuple(joints)
    if joint_count in orders.ORDERS_BY_LAYOUT and joint_count not in orders.DEFAULT_ORDERS:
        raise ClipError(
            f"{joint_count} points come in several orders. Name one, as in Keypoints(points, "
            f"'holistic'), from {', '.join(orders.NAMED_LAYOUTS)}. Or give the model the bare "
            "array, whose order it infers."
        )
    raise ClipError(
        f"it has {joint_count} joints and {len(joints)} names for them. Use 75, 543 or 553 "
        "(MediaPipe), 42 or 21 (hands), 133 (COCO-WholeBody), 67, 135 or 137 (OpenPose) or 136 "
        "(AlphaPose), or name each with slr_keypoints.Keypoints."
    )


def select_model_inputs(arrays: Arrays) -> Arrays:
    """Return the pose model inputs of `arrays`: (frames, 55, xyz) `points` and `aspect`."""
    keypoints = Keypoints.from_arrays(arrays)
    points = np.ascontiguousarray(keypoints.select(JOINTS))
    return {"points": points, "aspect": np.array(keypoints.aspect, np.float32)}
