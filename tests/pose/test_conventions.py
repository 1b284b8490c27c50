"""Keypoints in another project's convention are converted to slr's, or rejected."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import generate_take, run_slr
from slr_core import Clip, ClipError
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.reader import PoseReader
from slr_keypoints.skeleton import MIRROR_INDICES
from slr_pose import JOINTS, Keypoints, PoseOptions

BODY, LEFT, RIGHT = slice(0, 33), slice(33, 54), slice(54, 75)
ONE_HANDED = generate_take("circle", "point").select(MEDIAPIPE)  # the left hand is never visible
TWO_HANDED = ONE_HANDED.copy()
TWO_HANDED[:, LEFT] = ONE_HANDED[:, RIGHT] - ONE_HANDED[:, 16:17] + ONE_HANDED[:, 15:16]
TWO_HANDED[5:9, LEFT] = np.nan


def concatenate_parts(points, *parts):
    return np.hstack([points[:, part] for part in parts])


def read_keypoints(clip, **options):
    reader = PoseReader(PoseOptions(**options))
    arrays = reader.adopt(clip)
    return Keypoints.from_arrays(arrays), reader.note(arrays)


def assert_points_close(keypoints, points, joints=MEDIAPIPE):
    np.testing.assert_allclose(keypoints.select(joints), points, atol=1e-5)


def swap_hands_in_odd_frames(points):
    is_odd_frame = np.arange(len(points))[:, None, None] % 2
    return np.where(is_odd_frame, concatenate_parts(points, BODY, RIGHT, LEFT), points)


CONVENTIONS = {
    "-1": (lambda points: np.nan_to_num(points, nan=-1), "a constant marks"),
    "-999": (lambda points: np.nan_to_num(points, nan=-999), "a constant marks"),
    "9999": (lambda points: np.nan_to_num(points, nan=9999), "a constant marks"),
    "0.5": (lambda points: np.nan_to_num(points, nan=0.5), "a constant marks"),
    "right first": (
        lambda points: concatenate_parts(points, BODY, RIGHT, LEFT),
        "hands are exchanged",
    ),
    "any order": (swap_hands_in_odd_frames, "hand order varies"),
    "body last": (lambda points: concatenate_parts(points, LEFT, RIGHT, BODY), "right hand, body"),
    "body between": (
        lambda points: concatenate_parts(points, RIGHT, BODY, LEFT),
        "hand, body, right",
    ),
    "x flipped": (lambda points: points * (-1, 1, 1) + (1, 0, 0), "x is flipped"),
    "y up": (lambda points: points * (1, -1, 1) + (0, 1, 0), "y points up"),
    "y negated": (lambda points: points * (1, -1, 1), "y points up"),
    "zeros, y up": (lambda points: np.nan_to_num(points) * (1, -1, 1) + (0, 1, 0), "marks.*up"),
    "both negated": (lambda points: points * (-1, -1, 1), "upside down"),
    "y first": (lambda points: points[..., [1, 0, 2]], "y comes before x"),
}


@pytest.mark.parametrize("points", [ONE_HANDED, TWO_HANDED], ids=["one hand", "two hands"])
@pytest.mark.parametrize("name", CONVENTIONS)
def test_convention_is_converted_and_noted(name, points):
    convert, expected_note = CONVENTIONS[name]
    converted = convert(points)
    for clip in (converted, Keypoints(converted)):
        keypoints, note = read_keypoints(clip)
        assert_points_close(keypoints, points)
        assert all(phrase in note for phrase in expected_note.split(".*"))
    np.testing.assert_array_equal(converted, convert(points))
    np.testing.assert_array_equal(clip.points, Keypoints(converted).points)


@given(
    st.sampled_from(["right first", "any order", "body last", "body between"]),
    st.sampled_from(["x flipped", "y up", "both negated", "y first"]),
    st.sampled_from(["-1", "-999"]),
)
def test_combined_conventions_are_converted(order, axes, sentinel):
    converted = TWO_HANDED
    for name in (order, axes, sentinel):
        converted = CONVENTIONS[name][0](converted)
    assert_points_close(read_keypoints(converted)[0], TWO_HANDED)


@given(st.integers(0, 99), st.floats(0.5, 2), st.floats(-0.6, 0.6), st.booleans())
def test_standard_clip_is_unchanged_at_any_aspect_and_rotation(seed, aspect, rotation, mirrored):
    points = generate_take("wave", seed=seed).points
    if mirrored:  # a mirrored video gives a left-handed signer
        points = points[:, MIRROR_INDICES] * (-1, 1, 1) + (1, 0, 0)
    positions = (points[..., 0] + 1j * points[..., 1]) * np.exp(1j * rotation)
    points = np.dstack([positions.real / aspect, positions.imag, points[..., 2]]).astype(np.float32)
    keypoints, note = read_keypoints(Keypoints(points, JOINTS))
    np.testing.assert_array_equal(keypoints.points, points)
    assert note is None


def test_rotated_clip_is_made_upright_and_size_is_swapped():
    rotated = ONE_HANDED[..., [1, 0, 2]] * (-1, 1, 1) + (1, 0, 0)
    keypoints, _ = read_keypoints(Keypoints(rotated, size=(480, 640)))
    assert_points_close(keypoints, ONE_HANDED)
    assert keypoints.size == (640, 480)


def test_pixel_coordinates_ignore_frame_size():
    pixels = np.nan_to_num(500 * ONE_HANDED, nan=-1)
    keypoints, _ = read_keypoints(Keypoints(pixels, size=(1920, 1080)))
    assert keypoints.aspect == 1
    assert_points_close(keypoints, 500 * ONE_HANDED / keypoints.size[0])


def test_confidence_channel_is_not_read_as_depth():
    extrapolated = (
        np.nan_to_num(ONE_HANDED[..., :2], nan=0.3)
        + np.isnan(ONE_HANDED[..., :2]) * ONE_HANDED[:, :1, :2]
    )
    keypoints, note = read_keypoints(
        np.dstack([extrapolated, np.where(np.isnan(ONE_HANDED[..., 0]), 0.02, 0.9)])
    )
    assert_points_close(keypoints, ONE_HANDED * (1, 1, 0))
    assert "confidence" in note


def test_wrist_relative_hands_require_option():
    relative = np.nan_to_num(
        np.hstack([ONE_HANDED[:, :54], ONE_HANDED[:, RIGHT] - ONE_HANDED[:, 54:55]])
    )
    for clip in (relative, relative[:, 33:]):
        with pytest.raises(
            ClipError, match=r"relative to its wrist.*input.hands_about_wrists=True"
        ):
            read_keypoints(clip)
    actual = read_keypoints(relative, hands_about_wrists=True)[0].select(MEDIAPIPE)
    np.testing.assert_allclose(actual, ONE_HANDED, atol=0.01)
    assert read_keypoints(relative[:, 33:], hands_about_wrists=True)[0].points[0, 21, 0] == 0.5
    assert_points_close(read_keypoints(ONE_HANDED, hands_about_wrists=True)[0], ONE_HANDED)


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (np.random.default_rng(0).random((20, 75, 2)) - 0.1, "too large"),
        (np.hstack([500 * ONE_HANDED[:, BODY], 30 + ONE_HANDED[:, 33:]]), "too small"),
        (np.hstack([ONE_HANDED[:, BODY], 1 + ONE_HANDED[:, 33:]]), "never near its wrists"),
    ],
    ids=["noise", "two units", "two origins"],
)
def test_implausible_body_is_rejected_unless_check_is_disabled(points, cause):
    with pytest.raises(ClipError, match=f"{cause}.*input.check_anatomy=False"):
        read_keypoints(points)
    assert read_keypoints(points, check_anatomy=False)[1] is None
    assert_points_close(
        read_keypoints(Keypoints(points, checked=True))[0], Keypoints(points).points
    )


def test_hands_without_body_are_unchanged():
    hands = TWO_HANDED.copy()
    hands[:, BODY] = np.nan
    keypoints, note = read_keypoints(hands)
    assert_points_close(keypoints, hands)
    assert note is None


def test_predict_command_prints_convention_note_once(pose_run, tmp_path):
    for name in ("a", "b"):
        np.save(tmp_path / f"{name}.npy", np.nan_to_num(ONE_HANDED, nan=-1))
    result = run_slr("predict", tmp_path / "a.npy", tmp_path / "b.npy", "--model", pose_run.folder)
    assert result.stdout.count("point-circle") == 2
    assert result.stderr.count("a constant marks missing points") == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["wlasl100-keypoints", "wlasl2000-keypoints", "lsa64-hands", "not-signing/everyday"]
)
def test_real_clips_are_unchanged(real_data, name):
    checked_reader, unchecked_reader = (
        PoseReader(PoseOptions(check_anatomy=check)) for check in (True, False)
    )
    paths = sorted((real_data / name).rglob("*.np[yz]"))
    assert paths
    for path in paths[:: 1 + len(paths) // 200]:
        actual, expected = (
            reader.read(Clip.at(path)) for reader in (checked_reader, unchecked_reader)
        )
        assert np.array_equal(actual["points"], expected["points"], equal_nan=True), path
