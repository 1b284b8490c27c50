"""The Parquet files of Kaggle's asl-signs: one row for each point of each frame."""

from pathlib import Path
from typing import Any

import numpy as np

from slr_core import ClipError
from slr_core.plugin_tools import missing_extra
from slr_keypoints.limits import SizeLimit
from slr_keypoints.options import PoseOptions
from slr_keypoints.orders import MEDIAPIPE, MEDIAPIPE_BODY
from slr_keypoints.sequence import Keypoints
from slr_keypoints.skeleton import LEFT_HAND, RIGHT_HAND

COLUMNS = ["frame", "type", "landmark_index", "x", "y", "z"]
ROWS_PER_FRAME = 543
MEAN_BYTES_PER_VALUE = 6  # float64 coordinates, with narrower frame numbers and indices
JOINTS_BY_PART = {"pose": MEDIAPIPE_BODY, "left_hand": LEFT_HAND, "right_hand": RIGHT_HAND}


def read_clip(path: Path, options: PoseOptions, limit: SizeLimit) -> Keypoints:
    """Read the Parquet file `path`, mapping rows to joints by `type` and `landmark_index`."""
    try:
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("Reading Parquet files", "slr-keypoints", "formats") from None
    metadata = pyarrow.parquet.read_metadata(path)
    _check_metadata(metadata, limit)
    # As a dictionary, a long string in `type` is not copied for each row.
    with pyarrow.parquet.ParquetFile(path, metadata=metadata, read_dictionary=["type"]) as file:
        table = file.read(COLUMNS, use_threads=False)
    part_column = table["type"].combine_chunks()
    part_names = part_column.dictionary.to_pylist()
    part_codes = part_column.indices.fill_null(-1).to_numpy()
    frame_numbers, landmark_indices, *coordinates = (
        table[name].to_numpy() for name in COLUMNS if name != "type"
    )
    if not (
        len(frame_numbers) and np.isfinite(frame_numbers).all() and (landmark_indices >= 0).all()
    ):
        raise ClipError(
            "it has no rows, or a row lacks a frame or a landmark_index. Save it again from its "
            "source."
        )
    limit.check_frame_count(int(frame_numbers.max()) - int(frame_numbers.min()) + 1)
    frame_numbers = (frame_numbers - frame_numbers.min()).astype(np.int64)

    points = np.full((frame_numbers.max() + 1, len(MEDIAPIPE), 3), np.nan, np.float32)
    for name, joints in JOINTS_BY_PART.items():
        if name not in part_names:
            continue
        row_mask = part_codes == part_names.index(name)
        part_indices = np.array([MEDIAPIPE.index(joint) for joint in joints])
        frame_indices = frame_numbers[row_mask]
        joint_indices = part_indices[landmark_indices[row_mask].astype(np.int64)]
        if len(np.unique(frame_indices * len(MEDIAPIPE) + joint_indices)) < len(frame_indices):
            raise ClipError(
                f"it has several rows for one {name} point of a frame, so it holds several clips "
                "or people. Save each as a separate file."
            )
        points[frame_indices, joint_indices] = np.stack([axis[row_mask] for axis in coordinates], 1)
    return Keypoints(points, size=(options.aspect, 1))


def _check_metadata(metadata: Any, limit: SizeLimit) -> None:
    """Raise `ClipError` if Parquet `metadata` lacks valid `COLUMNS` or exceeds `limit`."""
    indices = {metadata.schema.column(index).path: index for index in range(metadata.num_columns)}
    if missing := [name for name in COLUMNS if name not in indices]:
        raise ClipError(f"it lacks the columns {missing}. Only asl-signs' Parquet is supported.")
    for name in COLUMNS:
        if name != "type" and "BYTE_ARRAY" in metadata.schema.column(indices[name]).physical_type:
            raise ClipError(f"its column {name} is not numeric. Save it as integers or floats.")
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(indices[name]) for group in groups for name in COLUMNS]
    value_count = sum(chunk.num_values for chunk in chunks)
    limit.check_frame_count(value_count // (len(COLUMNS) * ROWS_PER_FRAME))
    # Run-length encoding stores any number of values in a few bytes.
    limit.check_byte_count(value_count * MEAN_BYTES_PER_VALUE)
    limit.check_byte_count(sum(chunk.total_uncompressed_size for chunk in chunks))
