import sys

import numpy as np
import pytest
from PIL import Image

import slr_core
import slr_tracker
from helpers import encode_video
from slr_core import Clip
from slr_core.clips.loader import ClipLoader
from slr_core.plugin_tools import Video
from slr_core.recipes.factories import build_reader
from slr_core.utils.worker_pool import WorkerPool
from slr_keypoints import extraction
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.reader import PoseReader
from slr_pose import JOINTS, Keypoints, PoseOptions


@pytest.fixture(scope="module")
def extract():
    loader = ClipLoader(WorkerPool(1))

    def extract_keypoints(path, **options):
        return Keypoints.from_arrays(
            loader.read(PoseReader(PoseOptions(**options)), Clip("", path))
        )

    return extract_keypoints


@pytest.fixture
def video_directory(real_data):
    return real_data / "wlasl100-videos/videos"


def test_extracted_keypoints_match_holistic(real_data, video_directory, extract):
    actual = extract(video_directory / "00623.mp4", max_fps=30)
    expected = np.load(real_data / "wlasl100-keypoints/keypoints/00623.npy")
    assert (actual.size, actual.fps) == ((256, 256), pytest.approx(25))
    assert np.nanmedian(np.abs(actual.points - expected)[..., :2]) < 0.01
    assert (np.isnan(actual.points) == np.isnan(expected)).mean() > 0.9


def test_extraction_is_independent_of_previous_clip(video_directory, extract, tmp_path):
    video = Video.open(Clip("", video_directory / "00623.mp4"))
    mid_sign = encode_video(tmp_path / "cut.mp4", video.pictures(range(30, 50), 256))
    first = Keypoints.from_arrays(ClipLoader().read(PoseReader(PoseOptions()), Clip("", mid_sign)))
    extract(mid_sign)  # ends with the hands up and tracked
    assert np.array_equal(extract(mid_sign).points, first.points, equal_nan=True)
    assert np.isfinite(first.points[-1, 33:]).any()


def test_extraction_preserves_aspect_ratio(video_directory, extract, tmp_path):
    frames = list(Video.open(Clip("", video_directory / "00623.mp4")).pictures(range(30, 40), 256))
    square = extract(encode_video(tmp_path / "square.mp4", frames))
    wide = extract(
        encode_video(
            tmp_path / "wide.mov",
            [np.pad(frame, ((0, 0), (0, 200), (0, 0))) for frame in frames],
            turn=90,
        )
    )
    pixel_points = [clip.select(JOINTS)[..., :2] * clip.size for clip in (square, wide)]
    assert wide.size == (456, 256)
    assert np.nanmedian(np.abs(pixel_points[0] - pixel_points[1])) < 3


def test_predict_raises_for_video_without_person(pose_run, tmp_path):
    path = encode_video(tmp_path / "wall.mp4", np.full((8, 96, 96, 3), 120, np.uint8))
    with pytest.raises(slr_core.NoSignError, match=r"wall\.mp4: no signer was found"):
        pose_run.recognizer.predict(path)


def test_show_draws_skeleton_over_video(video_directory, tmp_path):
    slr_core.show(video_directory / "00623.mp4", "pose", tmp_path / "a.png")
    colours = {colour for _, colour in Image.open(tmp_path / "a.png").getcolors(2**24)}
    assert (0xE6, 0x9F, 0) in colours
    assert len(colours) > 1000


def test_missing_tracker_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "slr_tracker", None)
    with pytest.raises(slr_core.PluginError, match=r"pip install \./packages/slr-tracker"):
        extraction.create_tracker()
    assert extraction.get_tracker_version() == "no tracker"


def test_missing_model_file_raises_plugin_error(monkeypatch, tmp_path):
    monkeypatch.setenv("SLR_TRACKER_MODELS", str(tmp_path))
    with pytest.raises(slr_core.PluginError, match=r"pose_detection\.tflite cannot be read"):
        extraction.create_tracker()


def test_tracker_names_equal_mediapipe_order():
    assert slr_tracker.NAMES == MEDIAPIPE


@pytest.mark.parametrize("plugin", ["pose", "video"])
def test_cache_key_is_unchanged_by_recipe_round_trip(plugin):
    recipe = slr_core.Recipe.resolve(plugin)
    assert build_reader(recipe).cache_key == build_reader(recipe.with_values({})).cache_key
