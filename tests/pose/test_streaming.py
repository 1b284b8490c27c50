"""`PoseWatcher` on keypoints that arrive one frame at a time."""

import numpy as np
import pytest

from helpers import generate_take, predict_probabilities
from slr_core import ClipError
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.streaming import PoseWatcher
from slr_pose import JOINTS, Keypoints, PoseOptions

DEMO_CLIP = generate_take("circle", "point")
POINTS = DEMO_CLIP.select(MEDIAPIPE)
FACE = POINTS[:, :1] + np.random.default_rng(0).normal(0, 0.02, (1, 468, 3))


def stream_frames(frames):
    watcher = PoseWatcher(PoseOptions())
    moments = [watcher.see_data(index / 25, frame) for index, frame in enumerate(frames)]
    return moments, watcher.clip(moments)


def split_frames(keypoints):
    return [keypoints[index : index + 1] for index in range(len(keypoints))]


@pytest.mark.slow
@pytest.mark.parametrize(
    "frames",
    [
        split_frames(DEMO_CLIP),
        split_frames(Keypoints(POINTS * (640, 480, 640), size=(640, 480))),
        POINTS,
        POINTS[..., :2],
        np.nan_to_num(POINTS, nan=-1),
        np.hstack([POINTS[:, 33:], POINTS[:, :33]]),
        np.hstack([FACE, POINTS[:, 33:54], POINTS[:, :33], POINTS[:, 54:]]),
    ],
    ids=["named", "pixels", "xyz", "xy", "sentinel", "body last", "kaggle"],
)
def test_see_data_reconstructs_the_clip(frames):
    moments, clip = stream_frames(frames)
    np.testing.assert_allclose(clip.points[:, 3:, :2], DEMO_CLIP.points[:, 3:, :2], atol=1e-5)
    assert clip.fps == pytest.approx(25)
    assert all(moment.lines and moment.trouble is None for moment in moments)
    assert (moments[0].signing, moments[len(moments) // 2].signing) == (False, True)


def test_see_data_scales_bare_pixels_by_one_factor():
    ratios = stream_frames(500 * POINTS)[1].points[:, 3:, :2] / DEMO_CLIP.points[:, 3:, :2]
    assert np.nanmax(ratios) == pytest.approx(np.nanmin(ratios), rel=1e-4)


@pytest.mark.parametrize("joint_count", [75, 133, 543])
@pytest.mark.parametrize("fill_value", [np.nan, 0, -1])
def test_see_data_accepts_empty_frames(joint_count, fill_value):
    moments, _ = stream_frames(np.full((20, joint_count, 3), fill_value))
    assert not any(moment.signing or moment.lines for moment in moments)
    assert moments[-1].trouble == "No head and shoulders seen"


def test_see_data_tolerates_a_glitch_but_rejects_a_wrong_convention():
    detached = np.hstack([POINTS[:, :33], 1 + POINTS[:, 33:]])
    assert stream_frames([detached[0], *POINTS, *detached[:12]])[0][1].trouble is None
    with pytest.raises(ClipError, match="never near its wrists"):
        stream_frames(detached)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DEMO_CLIP[:2], "have 2 frames"),
        (POINTS[:2], r"shape \(2, 75, 3\)"),
        (POINTS[0, :17], "17 joints"),
        (np.full((75, 3), "a"), "<U1"),
        (None, "not a NoneType"),
    ],
)
def test_see_data_rejects_invalid_input(data, message):
    with pytest.raises(ClipError, match=message):
        stream_frames([data])


def test_clip_frame_rate_does_not_change_the_prediction(pose_run):
    _, clip = stream_frames(POINTS)
    without_fps = Keypoints(clip.points, JOINTS, size=clip.size, checked=True)
    np.testing.assert_array_equal(
        predict_probabilities(pose_run.recognizer, clip),
        predict_probabilities(pose_run.recognizer, without_fps),
    )
