import numpy as np
import pytest
from PIL import Image

from slr_core import Clip, ClipError
from slr_core.plugin_tools import Video, is_video

FRAMES = [Image.new("RGB", (64, 48), (40 * index,) * 3) for index in range(5)]


def write_animation(path, durations=(40, 80, 40, 200, 40)):
    FRAMES[0].save(path, save_all=True, append_images=FRAMES[1:], duration=list(durations), loop=0)
    return path


def read_frame_indices(video):
    return [round(frame.mean() / 40) for frame in video.pictures(range(len(video.times)), 64)]


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.apng", "A.WEBP"])
def test_video_open_reads_animation_frame_times(tmp_path, name):
    path = write_animation(tmp_path / name)
    video = Video.open(Clip.at(path))
    assert is_video(path)
    np.testing.assert_allclose(video.times, [0, 0.04, 0.12, 0.16, 0.36])
    assert (video.size, read_frame_indices(video)) == ((64, 48), [0, 1, 2, 3, 4])
    assert read_frame_indices(Video.open(Clip("", path, start=0.1, end=0.3))) == [2, 3]


@pytest.mark.parametrize("suffix", [".webp", ".png"])
def test_video_open_rejects_an_animation_over_the_duration_limit(tmp_path, suffix):
    path = write_animation(tmp_path / f"a{suffix}", [50_000] * 5)
    with pytest.raises(ClipError, match="longer than the limit"):
        Video.open(Clip.at(path))


@pytest.mark.parametrize("suffix", [".webp", ".png"])
def test_is_video_rejects_still_truncated_and_missing_images(tmp_path, suffix):
    FRAMES[0].save(tmp_path / f"still{suffix}")
    (tmp_path / f"truncated{suffix}").write_bytes((tmp_path / f"still{suffix}").read_bytes()[:14])
    assert not any(
        is_video(tmp_path / f"{name}{suffix}") for name in ("still", "truncated", "missing")
    )


@pytest.mark.parametrize("suffix", [".webp", ".png"])
def test_image_sequence_accepts_still_images_and_rejects_animations(tmp_path, suffix):
    paths = [tmp_path / f"{index}{suffix}" for index in range(3)]
    for frame, path in zip(FRAMES, paths, strict=False):
        frame.save(path)
    assert read_frame_indices(Video.open(Clip.at(tmp_path))) == [0, 1, 2]
    write_animation(paths[1])
    with pytest.raises(ClipError, match="is an animation"):
        read_frame_indices(Video.open(Clip.at(tmp_path)))
    write_animation(paths[0])
    assert not is_video(tmp_path)
