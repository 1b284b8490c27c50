"""`Keypoints.load` and slicing."""

import numpy as np
import pytest

from helpers import generate_take
from slr_core import ClipError, OptionError
from slr_core.plugin_tools import write_video
from slr_keypoints.orders import MEDIAPIPE
from slr_pose import JOINTS, Keypoints


def test_save_and_load_round_trip(tmp_path):
    (saved := generate_take()).save(tmp_path / "a.npz")
    np.testing.assert_equal(Keypoints.load(str(tmp_path / "a.npz")).to_arrays(), saved.to_arrays())


def test_load_applies_overrides_and_converts_convention(tmp_path):
    points = generate_take().select(MEDIAPIPE)
    np.save(tmp_path / "a.npy", points * [1, -1, 1])
    loaded = Keypoints.load(tmp_path / "a.npy", {"input.aspect": 1.5, "input.fps": 30})
    assert (loaded.aspect, loaded.fps, loaded.notes) == (1.5, 30, ("y points up",))
    np.testing.assert_allclose(loaded.select(JOINTS), Keypoints(points).select(JOINTS))


def test_load_tracks_video(tmp_path):
    write_video(tmp_path / "a.mp4", np.zeros((5, 64, 128, 3), np.uint8))
    loaded = Keypoints.load(tmp_path / "a.mp4")
    assert loaded.aspect == 2
    assert np.isnan(loaded.points).all()


def test_load_error_names_file_or_option(tmp_path):
    (tmp_path / "truncated.npz").write_bytes(b"PK\x03\x04")
    for name, reason in {
        "truncated.npz": "it is damaged",
        "missing.npy": "the file is missing",
    }.items():
        with pytest.raises(ClipError, match=f"{name}: {reason}"):
            Keypoints.load(tmp_path / name)
    with pytest.raises(OptionError, match=r"Did you mean input\.aspect"):
        Keypoints.load(tmp_path / "truncated.npz", {"aspect": 2})


def test_slice_selects_frames_and_scales_fps():
    keypoints = generate_take()
    sliced = keypoints[2:10:2]
    np.testing.assert_array_equal(sliced.points, keypoints.points[2:10:2])
    assert (sliced.joints, sliced.size, sliced.fps) == (JOINTS, (480, 480), 12.5)
    with pytest.raises(TypeError, match="slice of frames"):
        keypoints[0]


def test_load_replace_and_slice_return_the_exported_class(tmp_path):
    generate_take().save(tmp_path / "a.npz")
    loaded = Keypoints.load(tmp_path / "a.npz")
    assert type(loaded) is type(loaded.replace(fps=10)) is type(loaded[:1]) is Keypoints
