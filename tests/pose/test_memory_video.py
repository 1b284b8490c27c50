"""`PoseReader.adopt` on RGB frames in memory."""

from types import SimpleNamespace

import numpy as np
import pytest

from helpers import encode_video, generate_take
from slr_core import Clip, ClipError
from slr_core.plugin_tools import Video
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.reader import PoseReader
from slr_pose import PoseOptions
from slr_video import Frames

READER = PoseReader(PoseOptions())
BLANK_FRAMES = np.zeros((6, 48, 75, 3), np.uint8)  # 75 is also a joint count


@pytest.mark.slow
def test_frame_array_matches_video_file(real_data, tmp_path):
    source = Video.open(Clip.at(real_data / "wlasl100-videos/videos/00623.mp4"))
    clip = Clip.at(encode_video(tmp_path / "a.mp4", source.pictures(range(24, 48), 256)))
    frames = np.stack(list(Video.open(clip).pictures(range(24), 256)))
    expected, actual = READER.read(clip), READER.adopt(frames)
    assert np.isfinite(expected["points"][:, 33:]).any()
    np.testing.assert_allclose(actual["points"], expected["points"], atol=0.01)
    np.testing.assert_array_equal(actual["size"], expected["size"])
    assert actual["fps"] == pytest.approx(expected["fps"])


@pytest.mark.parametrize(
    ("source", "option_fps", "expected_fps", "expected_count"),
    [
        (BLANK_FRAMES, None, Frames(BLANK_FRAMES).fps / 2, 3),
        (BLANK_FRAMES, 10, 10, 6),
        (Frames(BLANK_FRAMES, 45), 10, 15, 2),
    ],
)
def test_frames_are_sampled_at_their_frame_rate(source, option_fps, expected_fps, expected_count):
    arrays = PoseReader(PoseOptions(fps=option_fps)).adopt(source)
    assert arrays["fps"] == pytest.approx(expected_fps)
    assert arrays["points"].shape == (expected_count, 75, 3)
    assert tuple(arrays["size"]) == (75, 48)


def test_uint8_keypoints_with_four_axes_are_not_tracked():
    pixels = np.nan_to_num(250 * generate_take().select(MEDIAPIPE) * (1, 1, 0)).astype(np.uint8)
    hands = pixels[:, 33:]
    for points, nested in [(pixels, pixels[None]), (hands, hands.reshape(-1, 2, 21, 3))]:
        np.testing.assert_equal(READER.adopt(nested), READER.adopt(points))


@pytest.mark.parametrize(
    ("frames", "fps", "message"),
    [
        (BLANK_FRAMES / 255, 25, "uint8 array"),
        (BLANK_FRAMES[:0], 25, "non-empty"),
        (BLANK_FRAMES, 0, "fps is 0"),
        (BLANK_FRAMES, None, "fps is None"),
        (BLANK_FRAMES, 0.001, "limit"),
    ],
)
def test_invalid_frames_are_rejected(frames, fps, message):
    with pytest.raises(ClipError, match=message):
        READER.adopt(SimpleNamespace(pictures=frames, fps=fps))
