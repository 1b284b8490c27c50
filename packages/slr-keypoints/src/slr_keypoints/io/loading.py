"""Dispatch of keypoint files and directories to the parser for their format.

Parsers do not infer conventions: `conventions` does that afterwards.
"""

from pathlib import Path

from slr_core import ClipError
from slr_core.plugin_tools import PICKLE_ERROR
from slr_keypoints.io.formats import arrays, include, kaggle, openpose, pose_format
from slr_keypoints.limits import SizeLimit
from slr_keypoints.options import PoseOptions
from slr_keypoints.sequence import Keypoints

PICKLE_SUFFIXES = (".pkl", ".pickle")
KEYPOINT_SUFFIXES = (".npy", ".npz", ".pose", ".parquet")
HEADER_BYTES = 8192  # enough to identify the format of a text file


def is_keypoint_path(path: Path) -> bool:
    """Return whether `path` is a keypoint file, or a directory of per-frame keypoint files.

    `PICKLE_SUFFIXES` also match, so that `read` rejects them with `PICKLE_ERROR`.
    """
    if path.is_dir():
        return bool(openpose.list_frame_files(path) or arrays.list_frame_files(path))
    if path.suffix.lower() == ".json":
        return include.is_clip_header(_read_header(path))
    return path.suffix.lower() in (*KEYPOINT_SUFFIXES, *PICKLE_SUFFIXES)


def read(path: Path, options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Parse `path`, a keypoint file or a directory with one file per frame.

    Args:
        path: The file or directory.
        options: Defaults for metadata that the file does not store.
        limit: The maximum size.

    Raises:
        ClipError: `path` exceeds `limit`, or is not in a supported keypoint format.
        PluginError: The format needs a package that is not installed.
    """
    if path.is_dir():
        if files_by_number := openpose.list_frame_files(path):
            return openpose.read_clip(files_by_number, options, limit)
        if files := arrays.list_frame_files(path):
            return arrays.read_frame_files(files, options, limit)
        raise ClipError(
            "it is a directory, but not of one keypoint file per frame. Give the clips in it."
        )
    if not (byte_count := path.stat().st_size):
        raise ClipError("the file is empty. Copy or save it again.")
    limit.check_byte_count(byte_count)
    match path.suffix.lower():
        case ".npy" | ".npz":
            return arrays.read_clip(path, options, limit)
        case ".pose":
            return pose_format.read_clip(path, options, limit)
        case ".parquet":
            return kaggle.read_clip(path, options, limit)
        case ".json" if include.is_clip_header(_read_header(path)):
            return include.read_clip(path, options, limit)
        case suffix if suffix in PICKLE_SUFFIXES:
            raise ClipError(PICKLE_ERROR)
    raise ClipError(_describe_unsupported_file(path))


def _describe_unsupported_file(path: Path) -> str:
    header = _read_header(path)
    remedy = "as an array of (frames, joints, 2 or 3), with slr_keypoints.Keypoints(...).save."
    match path.suffix.lower():
        case ".json" if b'"people"' in header:
            return "an OpenPose file is one frame. Give the directory of the clip's frames."
        case ".json" if b'"pose_x"' in header:
            return "it lists many of INCLUDE's clips. Save each entry as a separate .json file."
        case ".json":
            return f"it is JSON, but neither OpenPose's nor INCLUDE's. Save its points {remedy}"
        case ".csv" if b"indexDIP_" in header:
            return f"it is SPOTER's table, with a whole clip in each row. Save each row {remedy}"
        case ".csv" | ".tsv":
            return f"it is a table, not a clip. If it holds keypoints, save them {remedy}"
    return "it is not a video, nor keypoints in .npy, .npz, .pose or .parquet form."


def _read_header(path: Path) -> bytes:
    if not path.is_file():  # opening a pipe would block
        return b""
    try:
        with path.open("rb") as file:
            return file.read(HEADER_BYTES)
    except OSError:
        return b""
