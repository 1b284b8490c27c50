"""The pose and video readers on clips with two people, a rotation or tight framing."""

import numpy as np
import pytest
from PIL import Image

from helpers import encode_video
from slr_core import Clip, NoSignError
from slr_core.plugin_tools import Video
from slr_keypoints.people import select_signer
from slr_keypoints.reader import PoseReader
from slr_pose import Keypoints, PoseOptions
from slr_video import Frames, VideoOptions
from slr_video.readers.hands import build_video_reader

READER = PoseReader(PoseOptions())


@pytest.fixture
def signer_frames(real_data):
    video = Video.open(Clip.at(real_data / "wlasl100-videos/videos/00623.mp4"))
    return np.stack(list(video.pictures(range(16, 56, 3), 256)))[:, :, 16:-16]


@pytest.fixture
def two_person_frames(real_data, signer_frames):
    """Return frames with a listener in the left 256 columns, and the signer in the right 224."""
    video = Video.open(Clip.at(real_data / "wlasl100-videos/videos/69241.mp4"))
    listener = Image.fromarray(next(video.pictures([0], 256))).crop((28, 0, 228, 200))
    return np.stack(
        [np.hstack([np.asarray(listener.resize((256, 256))), frame]) for frame in signer_frames]
    )


def get_nose_x(arrays):
    return np.nanmedian(Keypoints.from_arrays(arrays).select(["nose"])[..., 0])


@pytest.mark.slow
def test_reader_selects_signer_unless_person_is_set(two_person_frames, tmp_path):
    clip = Clip.at(encode_video(tmp_path / "pair.mp4", two_person_frames))
    arrays = READER.read(clip)
    assert get_nose_x(arrays) > 0.6
    assert "2 people, and the person at the right was followed." in READER.note(arrays)
    left_reader = READER.for_files({"input.person": "left"})
    assert get_nose_x(left_reader.read(clip)) < 0.4
    assert left_reader.frame_wise().cache_key != READER.frame_wise().cache_key


@pytest.mark.slow
def test_rotated_video_is_read_and_drawn_upright(signer_frames, tmp_path):
    upright, sideways = (
        Clip.at(
            encode_video(tmp_path / f"{turns}.mp4", np.rot90(signer_frames, turns, (1, 2)).copy())
        )
        for turns in (0, 1)
    )
    expected, arrays = READER.read(upright), READER.read(sideways)
    assert tuple(arrays["size"]) == (224, 256)
    assert np.nanmedian(np.abs(arrays["points"] - expected["points"])[..., :2]) < 0.01
    assert "turned upright" in READER.note(arrays)
    assert READER.note(expected) is None

    video = Video.open(sideways)
    chunk = READER.frame_wise().read(video, *video.sample(15))
    assert tuple(chunk["size"]) == (256, 224)  # as in chunks of the recording that show nobody
    expected_image = np.asarray(READER.animate(upright, expected)[3], float)
    for clip_arrays in (arrays, chunk):
        assert np.abs(READER.animate(sideways, clip_arrays)[3] - expected_image).mean() < 8


@pytest.mark.slow
def test_hand_crops_are_upright_and_of_the_signer(signer_frames, two_person_frames):
    reader = build_video_reader(VideoOptions(hands="tracked", keyframes=8, sampling="even"))
    expected = reader.adopt(Frames(signer_frames))
    sideways = reader.adopt(Frames(np.rot90(signer_frames, 1, (1, 2))))
    np.testing.assert_array_equal(sideways["crops"], expected["crops"])
    assert "turned upright" in reader.note(sideways)
    with_listener = reader.adopt(Frames(two_person_frames))
    assert np.median(np.abs(with_listener["arms"] - expected["arms"])) < 0.05
    assert "the person at the right" in reader.note(with_listener)


@pytest.mark.slow
def test_whole_frames_are_cropped_to_the_requested_person(two_person_frames):
    left, right = (
        build_video_reader(VideoOptions(person=position, keyframes=8)).adopt(
            Frames(two_person_frames)
        )["keyframes"]
        for position in ("left", "right")
    )
    assert np.ptp(left, axis=0).mean() < 0.1 * np.ptp(right, axis=0).mean()


@pytest.mark.slow
def test_missing_hands_message_reports_tight_framing(signer_frames, tmp_path, pose_run):
    arrays = READER.read(Clip.at(encode_video(tmp_path / "wide.mp4", signer_frames[:2])))
    arrays["points"][:, 33:] = np.nan
    assert "Gloves" in READER.caution(arrays)
    shoulder_height = arrays["points"][:, 11, 1].mean()
    arrays["points"][..., 1] /= shoulder_height + 0.05
    arrays["size"][1] *= shoulder_height + 0.05
    assert "framing is too tight" in READER.caution(arrays)
    with pytest.raises(NoSignError, match=r"no hands were found\. The framing is too tight"):
        pose_run.recognizer.predict(Keypoints.from_arrays(arrays).replace(checked=True))


def test_select_signer_prefers_wrist_motion_over_jitter():
    joints = ("left_shoulder", "right_shoulder", "right_wrist")
    pose = np.array([(1, 0), (0, 0), (0, 1)], np.float32)
    listener = 2 * pose + np.random.default_rng(0).normal(0, 0.03, (200, 3, 2))
    signer_frames = np.tile(pose + np.array([5, 0]), (200, 1, 1))
    signer_frames[100:110, 2, 1] -= np.linspace(0, 1, 10)
    signer_frames[110:, 2, 1] -= 1
    frames = list(zip(listener, signer_frames, strict=True))
    np.testing.assert_allclose(select_signer(frames, joints, None)[0], signer_frames, atol=1e-6)
    np.testing.assert_allclose(select_signer(frames, joints, "left")[0], listener, atol=1e-6)
