import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import VIDEO_ENCODINGS, encode_video
from slr_core import Clip
from slr_core.plugin_tools import Video
from slr_video import Frames, VideoOptions
from slr_video.io.decoding import _decode_with_decord, decode_video_frames, is_decord_compatible
from slr_video.io.keyframes import (
    compute_difference_curve,
    find_local_maxima,
    normalize_grayscale,
    select_keyframes,
)
from slr_video.readers import demo
from slr_video.readers.frames import MAX_FRAMES, KeyframeReader
from slr_video.transforms.frames import MAX_CROP, KeyframeTransforms

READER = KeyframeReader(VideoOptions())
SIGN = np.stack(list(demo.generate_take("circle", 0, random.Random(5))))


def make_two_peak_clip(frames=60):
    """Return a bar that moves fastest after frames 14 and 44, and is nearly static between."""
    speed = sum(4 * np.exp(-(((np.arange(frames) - peak) / 4) ** 2)) for peak in (15, 45))
    cover = np.clip(np.cumsum(speed)[:, None] + 2 - np.arange(64), 0, 1)
    bar = np.clip(cover - np.clip(np.cumsum(speed)[:, None] - 6 - np.arange(64), 0, 1), 0, 1)
    return np.broadcast_to((60 + 100 * bar)[:, None, :, None], (frames, 64, 64, 3)).astype(
        np.uint8
    )[5:]


def compute_curve(images, fps=25):
    return compute_difference_curve(normalize_grayscale(images), fps)


def test_difference_curve_is_the_mean_absolute_difference():
    images = np.full((9, 8, 8, 3), 100, np.uint8)
    images[::2, :4] = images[1::2, 4:] = 130
    assert compute_curve(images) == pytest.approx([30] * 8)


def test_select_keyframes_fills_in_near_motion():
    curve = compute_curve(make_two_peak_clip())
    assert sorted(find_local_maxima(curve)) == [9, 39]
    chosen = select_keyframes(curve, 16)
    assert {9, 39} <= set(chosen)
    assert all(min(abs(frame - 9), abs(frame - 39)) <= 7 for frame in chosen)


def test_select_keyframes_keeps_the_highest_maxima_in_time_order():
    assert select_keyframes(np.array([0, 5, 0, 9, 0, 4, 0, 8, 0, 7, 0.0]), 3).tolist() == [3, 7, 9]


def test_select_keyframes_samples_a_static_clip_uniformly():
    assert select_keyframes(compute_curve(np.full((8, 8, 8, 3), 9, np.uint8)), 4).tolist() == [
        1,
        3,
        5,
        7,
    ]
    assert READER.adopt(SIGN[:1])["chosen"].tolist() == [0] * 24


@pytest.mark.parametrize("repeats", [2, 3, 4])
def test_difference_curve_ignores_duplicate_frames(repeats):
    repeated = np.repeat(make_two_peak_clip()[::repeats], repeats, axis=0)
    assert sorted(find_local_maxima(compute_curve(repeated))) == pytest.approx(
        [9, 39], abs=repeats + 1
    )


def test_difference_curve_ignores_flicker():
    light = np.random.default_rng(0).uniform(0.8, 1.2, (55, 1, 1, 1))
    flickering = (make_two_peak_clip() * light).astype(np.uint8)
    assert sorted(find_local_maxima(compute_curve(flickering))) == pytest.approx([9, 39], abs=1)


@given(st.lists(st.floats(0, 255), max_size=80), st.integers(1, 40))
def test_select_keyframes_returns_sorted_indices_that_include_the_maxima(values, count):
    chosen = select_keyframes(np.array(values), count).tolist()
    assert len(chosen) == count
    assert chosen == sorted(chosen)
    assert 0 <= chosen[0] <= chosen[-1] <= len(values)
    assert set(find_local_maxima(np.array(values))[:count]) <= set(chosen)


@pytest.mark.parametrize("shape", [(60, 240), (240, 60)])
def test_reader_preserves_aspect_ratio(shape):
    images = np.zeros((4, *shape, 3), np.uint8)
    images[:, 10:50, 10:50] = 255
    options = VideoOptions(crop=False, jitter=False, size=120)
    white = KeyframeReader(options).adopt(images)["keyframes"][0, ..., 0] > 127
    assert white.sum(0).max() == white.sum(1).max() == 20


@pytest.mark.slow
def test_reader_bounds_the_frame_count_of_a_long_clip(tmp_path):
    path = encode_video(tmp_path / "long.mp4", np.tile(SIGN[:25, ::4, ::4], (60, 1, 1, 1)))
    arrays = READER.read(Clip("", path))
    assert len(arrays["curve"]) <= 1.06 * MAX_FRAMES
    assert "lasts 60 seconds" in READER.caution(arrays)


def test_decord_and_pyav_decode_equal_frames(tmp_path):
    video, frames = (
        Video.open(Clip("", encode_video(tmp_path / "a.mp4", SIGN))),
        np.array([0, 0, 9, 10, 17, 29]),
    )
    assert is_decord_compatible(video)
    decord_frames, pyav_frames = (
        np.stack(list(_decode_with_decord(video, frames, 128))),
        np.stack(list(video.pictures(frames, 128))),
    )
    assert np.abs(decord_frames.astype(int) - pyav_frames).mean((1, 2, 3)).max() < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("name", VIDEO_ENCODINGS)
def test_reader_selects_equal_keyframes_in_every_video_format(video_run, tmp_path, name):
    path = encode_video(tmp_path / name, SIGN, **VIDEO_ENCODINGS[name])
    actual, expected = READER.read(Clip("", path)), READER.adopt(Frames(SIGN, 25))
    assert np.abs(actual["chosen"] - expected["chosen"]).mean() < 1.5
    assert (
        video_run.recognizer.predict(path).label
        == video_run.recognizer.predict(SIGN).label
        == "circle"
    )


def test_predict_rejects_a_static_clip(video_run):
    with pytest.raises(slr_core.NoSignError, match="nothing moves"):
        video_run.recognizer.predict(SIGN[[0] * 9])


def test_augment_without_noise_equals_the_first_view(monkeypatch):
    transforms = KeyframeTransforms(VideoOptions(frames=None, disguise=False))
    batch = transforms.prepare(READER.adopt(SIGN))[None]

    def fill_with_mean(tensor, low, high):
        """Select each segment's centre, the mean crop, and the identity warp."""
        return tensor.fill_(0.5 if high == 1 else MAX_CROP / 2 * (tensor.shape[1:] == (2, 1)))

    monkeypatch.setattr(torch.Tensor, "uniform_", fill_with_mean)
    assert (transforms.augment(batch) - transforms.views(batch)[0]).abs().max() < 0.01


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_reader_imports_neither_torch_nor_cuda(tmp_path):
    code = (
        "import pathlib, sys, slr_core, slr_video.readers.frames as it;"
        "it.KeyframeReader(it.VideoOptions()).read(slr_core.Clip('', pathlib.Path(sys.argv[1])));"
        "print(open('/proc/self/maps').read())"
    )
    path = encode_video(tmp_path / "a.mp4", SIGN)
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert "libdecord" in loaded
    assert "libtorch" not in loaded
    assert "libcublas" not in loaded


def test_decode_returns_rgb_at_every_width(tmp_path):
    colour = (200, 100, 30)
    path = encode_video(tmp_path / "a.mp4", np.full((2, 256, 256, 3), colour, np.uint8))
    video = Video.open(Clip.at(path))
    for side in range(8, 257, 8):
        images = decode_video_frames(video, np.arange(2), side)
        assert images.shape == (2, side, side, 3)
        assert np.abs(images - np.array(colour)).max() < 8
