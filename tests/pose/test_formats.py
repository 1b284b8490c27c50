"""Parsing of each supported keypoint format, and errors for unsupported files."""

import contextlib
import io
import json
import pickle
import zipfile
from dataclasses import replace

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pose_format import Pose
from pose_format.numpy import NumPyPoseBody
from pose_format.pose_header import PoseHeader, PoseHeaderComponent, PoseHeaderDimensions

from helpers import corrupt_bytes, generate_take
from slr_core import Clip, ClipError
from slr_core.clips.loader import ClipLoader
from slr_keypoints import limits
from slr_keypoints.io import loading
from slr_keypoints.reader import PoseReader
from slr_keypoints.skeleton import LEFT_HAND, RIGHT_HAND, get_paired_names
from slr_pose import Keypoints, PoseOptions

# Transcribed from each format's documentation, independently of the tables under test.
ARM_NAMES = ("nose", *get_paired_names("shoulder", "elbow", "wrist"))
MEDIAPIPE_INDICES = [0, 11, 12, 13, 14, 15, 16]
COCO_INDICES = [0, 5, 6, 7, 8, 9, 10]
OPENPOSE_INDICES = [0, 5, 2, 6, 3, 7, 4]

RNG = np.random.default_rng(0)
ARM_POSITIONS = [(50, 25), (65, 42), (35, 42), (70, 66), (30, 66), (66, 50), (40, 55)]
ARMS = np.pad(ARM_POSITIONS, ((0, 0), (0, 1))) / 100 + RNG.normal(0, 0.005, (6, 7, 3))
FINGERS = np.linspace(0, 1, 21)[:, None] * (0.02, -0.15, -0.03)
LEFT, RIGHT = (ARMS[:, [wrist]] + FINGERS + RNG.normal(0, 0.005, (6, 21, 3)) for wrist in (5, 6))
FACE = ARMS[:, :1] + RNG.normal(0, 0.03, (6, 478, 3))
IRISES, FACE = FACE[:, :10], FACE[:, 10:]
LEFT[2] = 0


def build_body(joint_count, indices):
    points = np.zeros((6, joint_count, 3))
    points[:, indices] = ARMS
    return points


def concatenate_parts(*parts):
    return np.concatenate(parts, 1)


def to_pixels_with_confidence(points):
    return np.concatenate([500 * points[..., :2], 0.9 * points.any(-1, keepdims=True)], -1)


BODY = build_body(33, MEDIAPIPE_INDICES)
FLAT_BODY = np.pad(BODY, ((0, 0), (0, 0), (0, 1)), constant_values=1).reshape(6, -1)


def read_keypoints(path, clip_range=None, **options):
    clip = Clip("", path, **(clip_range or {}))
    return Keypoints.from_arrays(ClipLoader().read(PoseReader(PoseOptions(**options)), clip))


def assert_matches_reference(keypoints, unit=1):
    actual = (
        keypoints.select((*ARM_NAMES, *LEFT_HAND, *RIGHT_HAND))[..., :2] * keypoints.size / unit
    )
    expected = concatenate_parts(ARMS, LEFT, RIGHT)[..., :2]
    assert np.allclose(actual, np.where(expected == 0, np.nan, expected), atol=1e-3, equal_nan=True)


@pytest.mark.parametrize(
    ("array", "unit"),
    [
        (concatenate_parts(BODY, LEFT, RIGHT).astype(np.float16), 1),
        (concatenate_parts(BODY, LEFT, RIGHT).reshape(6, 225), 1),
        (concatenate_parts(BODY, LEFT, RIGHT)[..., :2].reshape(6, 150), 1),
        (concatenate_parts(BODY, LEFT, RIGHT)[None], 1),
        (concatenate_parts(BODY, LEFT, RIGHT).transpose(2, 0, 1)[..., None], 1),
        (concatenate_parts(BODY, LEFT, RIGHT).transpose(1, 0, 2), 1),
        (concatenate_parts(BODY, LEFT, RIGHT).transpose(0, 2, 1), 1),
        (concatenate_parts(BODY, FACE, LEFT, RIGHT), 1),
        (concatenate_parts(BODY, FACE, IRISES, LEFT, RIGHT), 1),
        (concatenate_parts(FACE, LEFT, BODY, RIGHT), 1),
        (concatenate_parts(BODY, RIGHT, LEFT, FACE)[..., :2], 1),
        (concatenate_parts(BODY, LEFT, RIGHT, FACE).reshape(6, -1), 1),
        (concatenate_parts(FACE, IRISES, BODY, LEFT, RIGHT), 1),
        (concatenate_parts(0 * FACE, 0 * IRISES, BODY, LEFT, RIGHT), 1),
        (concatenate_parts(FLAT_BODY, concatenate_parts(LEFT, RIGHT).reshape(6, -1)), 1),
        (to_pixels_with_confidence(concatenate_parts(BODY, LEFT, RIGHT)), 500),
        (
            to_pixels_with_confidence(concatenate_parts(build_body(91, COCO_INDICES), LEFT, RIGHT)),
            500,
        ),
        (
            to_pixels_with_confidence(concatenate_parts(build_body(94, COCO_INDICES), LEFT, RIGHT)),
            500,
        ),
        (
            to_pixels_with_confidence(
                concatenate_parts(build_body(25, OPENPOSE_INDICES), LEFT, RIGHT)
            ),
            500,
        ),
        (
            to_pixels_with_confidence(
                concatenate_parts(build_body(25, OPENPOSE_INDICES), FACE[:, :70], LEFT, RIGHT)
            ),
            500,
        ),
        (
            to_pixels_with_confidence(
                concatenate_parts(build_body(25, OPENPOSE_INDICES), LEFT, RIGHT, FACE[:, :70])
            ),
            500,
        ),
    ],
    ids=lambda value: str(np.shape(value)),
)
def test_bare_array_layouts_are_parsed(tmp_path, array, unit):
    np.save(tmp_path / "a.npy", array)
    np.savez(tmp_path / "a.npz", keypoints=array, label=3)
    for name in ("a.npy", "a.npz"):
        assert_matches_reference(read_keypoints(tmp_path / name), unit)


def test_stored_metadata_takes_precedence_over_aspect_option(tmp_path):
    Keypoints(concatenate_parts(BODY, LEFT, RIGHT), size=(1920, 1080), fps=10).save(
        tmp_path / "named.npz"
    )
    keypoints = read_keypoints(
        tmp_path / "named.npz", aspect=0.5, clip_range={"start": 0.2, "end": 0.5}
    )
    assert (keypoints.size, keypoints.fps, len(keypoints), keypoints.joints[11]) == (
        (1920, 1080),
        10,
        3,
        "left_shoulder",
    )
    np.save(tmp_path / "bare.npy", concatenate_parts(BODY, LEFT, RIGHT))
    assert read_keypoints(tmp_path / "bare.npy", aspect=0.5).aspect == 0.5


def test_npz_without_joint_names_keeps_size_and_fps(tmp_path):
    np.savez(
        tmp_path / "a.npz", points=concatenate_parts(BODY, LEFT, RIGHT), size=(1280, 720), fps=30
    )
    np.savez(
        tmp_path / "b.npz", xy=concatenate_parts(BODY, LEFT, RIGHT), width=1280, height=720, fps=30
    )
    for name in ("a.npz", "b.npz"):
        keypoints = read_keypoints(tmp_path / name)
        assert (keypoints.size, keypoints.fps) == ((1280, 720), 30)


def test_order_option_is_required_without_visible_body(tmp_path):
    np.save(tmp_path / "a.npy", concatenate_parts(0 * FACE, LEFT, 0 * BODY, RIGHT))
    with pytest.raises(ClipError, match=r"input.order='holistic'"):
        read_keypoints(tmp_path / "a.npy")
    assert np.allclose(read_keypoints(tmp_path / "a.npy", order="kaggle").select(RIGHT_HAND), RIGHT)


@pytest.mark.parametrize("has_hand_visibility", [True, False])
def test_low_visibility_point_is_masked(tmp_path, has_hand_visibility):
    points = concatenate_parts(
        BODY, np.where(LEFT == 0, 0.5, LEFT) if has_hand_visibility else LEFT, RIGHT
    )
    visibility = np.ones((6, 75))
    visibility[2, 33:54] = visibility[4, 13] = 0.05
    visibility[:, 33:] *= has_hand_visibility  # MediaPipe leaves them at zero
    np.save(tmp_path / "a.npy", np.dstack([points, visibility]))
    np.savez(tmp_path / "a.npz", keypoints=points, confidences=visibility)
    for name in ("a.npy", "a.npz"):
        is_visible = np.isfinite(
            read_keypoints(tmp_path / name).select(["left_elbow", *get_paired_names("hand_root")])[
                ..., 0
            ]
        )
        assert np.argwhere(~is_visible).tolist() == [[2, 1], [4, 0]]


def test_frame_directory_is_read_in_numeric_order(tmp_path):
    frames = concatenate_parts(FLAT_BODY, concatenate_parts(FACE, LEFT, RIGHT).reshape(6, -1))
    for number, frame in enumerate(frames, 7):
        np.save(tmp_path / f"{number}.npy", frame)
    assert PoseReader(PoseOptions()).accepts(tmp_path)
    assert_matches_reference(read_keypoints(tmp_path))
    (clip_directory := tmp_path / "clips").mkdir()
    np.save(clip_directory / "0.npy", frames)
    assert not PoseReader(PoseOptions()).accepts(clip_directory)


@pytest.mark.parametrize("name", ["frame-{:02}.npy", "take2_{}_keypoints.NPY", "{}f.npy"])
@pytest.mark.parametrize("frame_shape", [(225,), (75, 3)])
def test_frame_files_may_have_a_prefix_or_a_suffix(tmp_path, name, frame_shape):
    for number, frame in enumerate(concatenate_parts(BODY, LEFT, RIGHT), 7):
        with (tmp_path / name.format(number)).open("wb") as file:
            np.save(file, frame.reshape(frame_shape))
    assert PoseReader(PoseOptions()).accepts(tmp_path)
    assert_matches_reference(read_keypoints(tmp_path))


@pytest.mark.parametrize("names", ["a_0 a_1 b_0 b_1", "t1_0 t1_1 t2_1", "1 01 2", "a_0 a_1_x"])
def test_frames_of_several_series_are_not_joined(tmp_path, names):
    for name in names.split():
        np.save(tmp_path / f"{name}.npy", np.ones(225))
    with pytest.raises(ClipError, match="not one numbered series"):
        read_keypoints(tmp_path)


def test_label_arrays_do_not_make_a_directory_of_clips_one_clip(tmp_path):
    (tmp_path / "book").mkdir()
    for number in range(3):
        np.save(tmp_path / f"labels_{number}.npy", np.ones(225))
    assert not PoseReader(PoseOptions()).accepts(tmp_path)


def write_openpose(directory):
    keys = ("pose_keypoints_2d", "hand_left_keypoints_2d", "hand_right_keypoints_2d")
    parts = [
        to_pixels_with_confidence(part) for part in (build_body(25, OPENPOSE_INDICES), LEFT, RIGHT)
    ]
    parts[1][2] = (100, 100, 0.02)  # occluded, with an extrapolated position
    for frame_index in range(6):
        people = [
            {key: part[frame_index].ravel().tolist() for key, part in zip(keys, parts, strict=True)}
        ]
        (directory / f"image_{frame_index + 98:05}_keypoints.json").write_text(
            json.dumps({"people": people})
        )
    return directory / "image_00099_keypoints.json"


def test_openpose_directory_must_contain_one_clip(tmp_path):
    frame = write_openpose(tmp_path)
    assert_matches_reference(read_keypoints(tmp_path), 500)
    frame.rename(frame.with_name("other_00099_keypoints.json"))
    with pytest.raises(ClipError, match="several clips"):
        read_keypoints(tmp_path)


def test_openpose_selects_signer_over_larger_stationary_person(tmp_path):
    signer = np.nan_to_num(generate_take().select(ARM_NAMES))
    for frame_index, joints in enumerate(signer):
        people = np.zeros((2, 25, 3))
        people[frame_index % 2, OPENPOSE_INDICES] = to_pixels_with_confidence(joints)
        people[1 - frame_index % 2, OPENPOSE_INDICES] = to_pixels_with_confidence(
            1.5 * signer[0] + (0.6 + frame_index / 200, 0, 0)
        )
        detections = [{"pose_keypoints_2d": person.ravel().tolist()} for person in people]
        (tmp_path / f"{frame_index}_keypoints.json").write_text(json.dumps({"people": detections}))
    actual = read_keypoints(tmp_path)
    assert np.allclose(
        actual.select(ARM_NAMES)[..., :2] * actual.size, 500 * signer[..., :2], atol=0.01
    )


def write_parquet(directory):
    parts = {"face": FACE, "left_hand": LEFT, "pose": BODY, "right_hand": RIGHT}
    rows = [
        {"frame": 20 + frame_index, "type": name, "landmark_index": index}
        | dict(zip("xyz", point if point.any() else [None] * 3, strict=True))
        for name, part in parts.items()
        for frame_index, frame in enumerate(part[:, :33])
        for index, point in enumerate(frame)
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows[::-1]), directory / "a.parquet")
    return directory / "a.parquet"


def test_parquet_with_two_clips_is_rejected(tmp_path):
    table = pyarrow.parquet.read_table(path := write_parquet(tmp_path))
    pyarrow.parquet.write_table(pyarrow.concat_tables([table, table]), path)
    with pytest.raises(ClipError, match="several clips or people"):
        read_keypoints(path)


def save_pose(path, parts, points, size=(10, 10), axes="XYZC"):
    components = [PoseHeaderComponent(name, joints, [], [], axes) for name, joints in parts.items()]
    header = PoseHeader(0.2, PoseHeaderDimensions(*size, 0), components)
    points = points[:, None, :, : len(axes) - 1]
    with path.open("wb") as file:
        Pose(header, NumPyPoseBody(30, points, points.any(-1).astype(float))).write(file)
    return path


def write_pose(directory, scale=500, shift=0, size=(10, 10)):
    names = [name.upper() for name in ARM_NAMES]
    parts = {"POSE_WORLD_LANDMARKS": names, "RIGHT_HAND_LANDMARKS": RIGHT_HAND}
    parts |= {"POSE_LANDMARKS": names, "LEFT_HAND_LANDMARKS": LEFT_HAND}
    points = scale * concatenate_parts(ARMS + 1, RIGHT, ARMS, LEFT) + shift
    return save_pose(directory / "a.pose", parts, points, size)


def write_alphapose(directory):
    parts = {"BODY_136": ARM_NAMES, "LEFT_HAND_136": LEFT_HAND, "RIGHT_HAND_136": RIGHT_HAND}
    return save_pose(
        directory / "a.pose", parts, 500 * concatenate_parts(ARMS, LEFT, RIGHT), axes="XYC"
    )


def write_include(directory):
    first, second = LEFT.copy(), RIGHT.copy()
    first[1:4], second[1:4] = RIGHT[1:4], LEFT[1:4]
    parts = {"pose": BODY[:, :25], "hand1": first, "hand2": second}
    lists = {
        f"{name}_{axis}": np.where(part == 0, np.nan, part)[..., column].tolist()
        for name, part in parts.items()
        for column, axis in enumerate("xy")
    }
    (directory / "a.json").write_text(json.dumps({"uid": "a", "label": "bank", **lists}))
    return directory / "a.json"


def write_npz(directory):
    Keypoints(concatenate_parts(BODY, LEFT, RIGHT)).save(directory / "a.npz")
    return directory / "a.npz"


def write_npy(directory):
    np.save(directory / "a.npy", concatenate_parts(BODY, LEFT, RIGHT).astype(np.float16))
    return directory / "a.npy"


@pytest.mark.parametrize(
    ("write", "unit"),
    [(write_parquet, 1), (write_pose, 500), (write_alphapose, 500), (write_include, (1920, 1080))],
)
def test_points_are_mapped_by_name(tmp_path, write, unit):
    path = write(tmp_path)
    assert PoseReader(PoseOptions()).accepts(path)
    assert_matches_reference(read_keypoints(path), unit)


@pytest.mark.parametrize(
    ("pose_options", "aspect"),
    [
        ({"scale": 1, "size": (1280, 720)}, 16 / 9),
        ({"scale": 1, "size": (0, 0)}, 0.5),
        ({"scale": 500, "size": (1280, 720)}, 1),
        ({"scale": 3, "shift": -1.5, "size": (1280, 720)}, 1),
    ],
    ids=["fractions", "no size", "pixels", "normalised"],
)
def test_pose_file_aspect_applies_only_to_fractional_coordinates(tmp_path, pose_options, aspect):
    assert read_keypoints(write_pose(tmp_path, **pose_options), aspect=0.5).aspect == aspect


def test_body_135_uses_wrist_as_hand_root(tmp_path):
    points = 500 * concatenate_parts(
        build_body(25, COCO_INDICES), LEFT[:, 1:], RIGHT[:, 1:], FACE[:, :70]
    )
    path = save_pose(tmp_path / "a.pose", {"BODY_135": ["point"] * 135}, points, axes="XYC")
    keypoints = read_keypoints(path)
    actual = keypoints.select(RIGHT_HAND)[..., :2] * keypoints.size
    assert np.allclose(
        actual, 500 * concatenate_parts(ARMS[:, 6:], RIGHT[:, 1:])[..., :2], atol=0.01
    )


class FailsOnUnpickle:
    def __reduce__(self):
        return pytest.fail, ("a user's file was unpickled",)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.npy", np.ones((6, 543, 3)), "input.order='holistic'"),
        ("a.npy", np.ones((6, 17, 3)), "17 joints"),
        ("a.npy", np.ones((0, 75, 3)), "shape is"),
        ("a.npy", np.ones(1662), "one frame"),
        ("a.npy", np.ones((21, 3)), "one frame"),
        ("a.npy", np.ones((10, 100)), "rows of 100 values are not a known layout"),
        ("a.npy", np.ones((30_001, 21, 2), np.uint8), "30,000 frames"),
        ("a.npy", np.array([FailsOnUnpickle()]), "is a pickle"),
        ("a.pkl", pickle.dumps(FailsOnUnpickle()), "is a pickle"),
        ("a.npy", pickle.dumps(FailsOnUnpickle()), "not a NumPy file"),
        ("a.csv", b",labels,indexDIP_left_X\n0,1,[0.5]", "SPOTER's table"),
        ("a.json", b'{"version": 1.3, "people": []}', "an OpenPose file is one frame"),
        ("a.json", b'[{"uid": "a", "pose_x": []}]', "many of INCLUDE's clips"),
        ("a.json", b"[[0.5, 0.5]]", "neither OpenPose's nor INCLUDE's"),
        ("a.npy", b"", "the file is empty"),
        ("a.txt", b"hello", "not a video, nor keypoints"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_error_names_cause(tmp_path, name, content, message):
    path = tmp_path / name
    path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    with pytest.raises(ClipError, match=f"{name}: .*{message}"):
        read_keypoints(path)


def test_npz_over_uncompressed_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CLIP_LIMIT", replace(limits.CLIP_LIMIT, max_megabytes=1))
    np.save(content := io.BytesIO(), np.zeros((1000, 75, 3)))
    with zipfile.ZipFile(tmp_path / "a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("points.npy", content.getvalue())
    with pytest.raises(ClipError, match="over the limit"):
        read_keypoints(tmp_path / "a.npz")


@pytest.fixture
def recording(tmp_path):
    """Write a mostly empty recording that exceeds the clip limit and has swapped hands."""
    points = np.full((40_000, 75, 2), np.nan, np.float16)
    points[35_000:35_006] = concatenate_parts(BODY, RIGHT, LEFT)[..., :2]
    np.savez(tmp_path / "long.npz", points=points, fps=25)
    return tmp_path / "long.npz"


@pytest.mark.slow
def test_recording_is_parsed_once_for_all_ranges(recording, monkeypatch):
    calls, parse = [], loading.read
    monkeypatch.setattr(loading, "read", lambda *args: calls.append(args) or parse(*args))
    reader = PoseReader(PoseOptions())
    in_seconds = Clip("", recording, start=1400, end=1400.24)
    for clip in (in_seconds, Clip("", recording, start=35_000, end=35_006, in_frames=True)):
        arrays = reader.read(clip)
        assert_matches_reference(Keypoints.from_arrays(arrays))
        assert "exchanged" in reader.note(arrays)
        arrays["points"][:] = 0
    assert len(calls) == 1
    assert len(pickle.dumps(reader)) < 10_000

    np.savez(recording, points=concatenate_parts(BODY, LEFT, RIGHT), fps=25)
    with pytest.raises(ClipError, match="no frame in its range"):
        reader.read(in_seconds)


@pytest.mark.slow
def test_recording_may_exceed_clip_limit(recording):
    reader = PoseReader(PoseOptions())
    assert len(reader.read_recording(Clip.at(recording))["points"]) == 40_000
    for clip in (Clip.at(recording), Clip("", recording, start=1)):
        with pytest.raises(ClipError, match="30,000 frames, the limit for one clip"):
            reader.read(clip)
    with pytest.raises(ClipError, match="over 12 hours"):
        reader.read_recording(Keypoints(np.ones((44_000, 21, 2)), fps=1))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "write", [write_npy, write_npz, write_openpose, write_parquet, write_pose, write_include]
)
@given(st.data())
def test_corrupt_file_gives_clip_error_or_prediction(pose_run, tmp_path, write, data):
    path = write(tmp_path)
    path.write_bytes(data.draw(corrupt_bytes(path.read_bytes())))
    with contextlib.suppress(ClipError):
        clip = tmp_path if write is write_openpose else path
        assert 0 < pose_run.recognizer.predict(clip).probability <= 1


@pytest.mark.parametrize(
    ("name", "frame_count"),
    [
        ("pose/v00_openpose137.pose", 93),
        ("pose/v01_openpose137.pose", 66),
        ("pose/v01_holistic_reduced178.pose", 170),
        ("pose/v02_holistic576.pose", 97),
        ("pose/v01_autsl_xyzkc543.pose", 43),
        ("kaggle_islr/train_landmark_files/26734/1000035562.parquet", 23),
        ("include/bank_MVI_3335.json", 74),
        ("tutorial_npy/MP_Data/hello/0", 30),
        ("wlasl/pose_per_individual_videos/15144", 9),
    ],
)
def test_real_files_have_correct_orientation(real_data, pose_run, name, frame_count):
    keypoints = read_keypoints(real_data / "formats" / name)
    assert len(keypoints) == frame_count
    points = keypoints.select(get_paired_names("shoulder", "wrist", "hand_root"))[..., :2]
    left, right = np.nanmedian(points[:, :2], 0)
    assert left[0] > right[0]
    wrist_distances = np.linalg.norm(points[:, 2:4] - points[:, 4:], axis=-1)
    assert np.nanmedian(wrist_distances) < 0.3 * (left[0] - right[0])
    assert pose_run.recognizer.predict(keypoints).probability > 0


@pytest.mark.parametrize(
    ("name", "message"),
    [("empty_people", "no signer"), ("no_hands", "no hands"), ("two_people", "no hands")],
)
def test_real_openpose_without_sign_raises_clip_error(real_data, pose_run, name, message):
    with pytest.raises(ClipError, match=message):
        pose_run.recognizer.predict(real_data / "formats/openpose" / name)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"size": 256}, "positive width and height"),
        ({"size": ("256", "256")}, "positive width and height"),
        ({"fps": "25"}, "number of frames per second"),
        ({"joints": (256, 256)}, "by keyword"),
        ({"joints": 25}, "by keyword"),
    ],
)
def test_keypoints_error_names_invalid_argument(arguments, message):
    with pytest.raises(ClipError, match=message):
        Keypoints(np.ones((5, 75, 3)), **arguments)
