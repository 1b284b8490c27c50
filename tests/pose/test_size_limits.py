"""Small keypoint files that declare huge contents are refused before allocation."""

import io
import struct
import tracemalloc
import zipfile

import numpy as np
import pose_format  # noqa: F401  # imported here, so that tracemalloc does not count it
import pyarrow
import pyarrow.parquet
import pytest

from slr_core import ClipError
from slr_core.utils.array_files import read_small_array
from slr_keypoints.io import loading
from slr_keypoints.limits import SizeLimit
from slr_pose import PoseOptions

LIMIT = SizeLimit("one clip", max_frames=100, max_megabytes=1, remedy="Cut it.")
MAX_ALLOCATED_BYTES = 8 * 2**20
OVERSIZED_HEADERS = [("<f4", (10**7, 0)), ("<f8", (10**7,)), ("|V99999999", ())]


def assert_rejected(path, message="over"):
    tracemalloc.start()
    try:
        with pytest.raises(ClipError, match=message):
            loading.read(path, PoseOptions(), LIMIT)
        assert tracemalloc.get_traced_memory()[1] < MAX_ALLOCATED_BYTES
    finally:
        tracemalloc.stop()


def make_npy_header(dtype, shape):
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    return content.getvalue()


@pytest.mark.parametrize(("dtype", "shape"), OVERSIZED_HEADERS)
@pytest.mark.parametrize("member", ["joints", "size", "unused"])
def test_oversized_npz_member_is_rejected(tmp_path, member, dtype, shape):
    np.savez(path := tmp_path / "a.npz", points=np.ones((3, 75, 3)), fps=25)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(f"{member}.npy", make_npy_header(dtype, shape))
    assert_rejected(path, "over the limit of 1 MB")
    assert (read_small_array(path, member), read_small_array(path, "fps")) == (None, 25)


@pytest.mark.parametrize(("dtype", "shape"), OVERSIZED_HEADERS)
def test_oversized_npy_and_frame_files_are_rejected(tmp_path, dtype, shape):
    np.save(tmp_path / "0.npy", np.ones(225))
    (tmp_path / "1.npy").write_bytes(make_npy_header(dtype, shape))
    assert_rejected(tmp_path / "1.npy", "over the limit of 1 MB")
    assert_rejected(tmp_path, r"1\.npy: it is over the limit")


def test_npz_with_zero_width_dtype_is_rejected(tmp_path):
    np.savez(path := tmp_path / "a.npz", points=np.ones((3, 75, 3)))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("joints.npy", make_npy_header("<U0", (10**7,)))
    assert_rejected(path, "zero-width type")
    assert read_small_array(path, "joints") is None


def test_truncated_npy_is_rejected(tmp_path):
    (tmp_path / "a.npy").write_bytes(make_npy_header("<f4", (30, 75, 3)))
    assert_rejected(tmp_path / "a.npy", r"damaged: a header declares the shape \(30, 75, 3\)")


def test_npz_with_too_many_joint_names_is_rejected(tmp_path):
    np.savez(tmp_path / "a.npz", points=np.ones((3, 75, 3)), joints=np.full(20_000, "a"))
    assert_rejected(tmp_path / "a.npz", "'joints' is over the limit")


def test_npz_with_unbounded_compression_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("points.npy", make_npy_header("<f4", (0,)))
    assert_rejected(tmp_path / "a.npz", "not compressed as NumPy does")


@pytest.mark.parametrize(("row_count", "name_length"), [(50_000, 4), (2, 2**21)])
def test_oversized_parquet_is_rejected(tmp_path, row_count, name_length):
    columns = {name: np.zeros(row_count) for name in ("frame", "landmark_index", *"xyz")}
    table = pyarrow.table(columns | {"type": ["x" * name_length] * row_count})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    assert_rejected(tmp_path / "a.parquet", "over the limit of 1 MB")


def make_pose_header(version, point_count):
    def pack_text(text):
        return struct.pack("<H", len(text)) + text

    component = pack_text(b"BODY") + pack_text(b"XYC") + struct.pack("<3H", point_count, 0, 0)
    return struct.pack("<f4H", version, 1, 1, 0, 1) + component + pack_text(b"nose") * point_count


@pytest.mark.parametrize(
    ("version", "point_count", "body", "message"),
    [
        (0.0, 5000, struct.pack("<2H", 25, 100) + bytes(200), "over the limit of 1 MB"),
        (0.2, 1, struct.pack("<fIH", 25, 2**32 - 1, 0), "over 100 frames"),
        (0.2, 1, struct.pack("<fIH", 25, 2**32 - 1, 1), "but holds 0"),
        (0.1, 1, struct.pack("<3H", 25, 9, 1) + bytes(60), "declares 9 frames, but holds 5"),
        (0.0, 1, struct.pack("<3H", 25, 1, 2) + bytes(28), "several people"),
    ],
    ids=["empty frames", "no people", "no data", "truncated", "only the first person"],
)
def test_invalid_pose_header_is_rejected(tmp_path, version, point_count, body, message):
    (tmp_path / "a.pose").write_bytes(make_pose_header(version, point_count) + body)
    assert_rejected(tmp_path / "a.pose", message)


def test_oversized_json_is_rejected(tmp_path):
    (tmp_path / "a.json").write_text('{"pose_x": [' + "[]," * 300_000 + "[]]}")
    assert_rejected(tmp_path / "a.json", "over the limit of 1 MB")
