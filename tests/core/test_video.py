import contextlib
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from helpers import VIDEO_ENCODINGS, corrupt_bytes, encode_video
from slr_core import Clip, ClipError
from slr_core.media import containers
from slr_core.plugin_tools import Video, is_video
from slr_video.io.decoding import decode_video_frames


def make_sliding_square(frame_count=20):
    """Return frames that differ from each other, and from every rotation or flip of themselves."""
    images = np.zeros((frame_count, 96, 128, 3), np.uint8)
    images[:, 64:, :32, 0] = 255
    for index, image in enumerate(images):
        image[8:40, 4 * index : 4 * index + 32] = 255
    return images


def read_frames(path, max_fps=30, **clip_range):
    video = Video.open(Clip("", path, **clip_range))
    indices, fps = video.sample(max_fps)
    return np.stack(list(video.pictures(indices, 128))), fps


def identify_frames(images):
    originals = make_sliding_square().astype(float)
    errors = np.array([np.abs(originals - image).mean((1, 2, 3)) for image in images])
    assert errors.min(1).max() < 6
    return errors.argmin(1).tolist()


@pytest.mark.parametrize("name", VIDEO_ENCODINGS)
def test_video_decodes_every_format_to_same_upright_frames(tmp_path, name):
    images, fps = read_frames(
        encode_video(tmp_path / name, make_sliding_square(), **VIDEO_ENCODINGS[name])
    )
    assert identify_frames(images) == list(range(20))
    assert fps == pytest.approx(25)


def test_sample_converts_variable_rate_to_constant(tmp_path):
    frame_indices = [0, 1, 2, 3, 6, 7, 8, 10, 11]
    path = encode_video(
        tmp_path / "uneven.mp4",
        make_sliding_square()[frame_indices],
        times=[index / 25 for index in frame_indices],
    )
    assert identify_frames(read_frames(path)[0]) == [0, 1, 2, 3, 3, 3, 6, 7, 8, 8, 10, 11]


def test_sample_uses_constant_stride_for_lower_rate(tmp_path):
    images, fps = read_frames(encode_video(tmp_path / "a.mp4", make_sliding_square()), max_fps=15)
    assert (identify_frames(images), fps) == (list(range(0, 20, 2)), pytest.approx(12.5))


@pytest.mark.parametrize(
    "name", ["hevc.mp4", "browser.webm", "xvid.avi", "h264.avi", "animation.gif"]
)
def test_open_selects_range_by_time(tmp_path, name):
    path = encode_video(tmp_path / name, make_sliding_square(), **VIDEO_ENCODINGS[name])
    assert identify_frames(read_frames(path, start=0.4, end=0.6)[0]) == [10, 11, 12, 13, 14]
    with pytest.raises(ClipError, match="already cut"):
        read_frames(path, start=200)


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_truncated_file_yields_its_decodable_frames(tmp_path, codec):
    path = encode_video(
        tmp_path / "a.mp4", make_sliding_square(), codec=codec, movflags="faststart"
    )
    path.write_bytes(path.read_bytes()[:-150])
    video, indices = Video.open(Clip("", path)), identify_frames(read_frames(path)[0][:-4])
    assert video.claimed_frames == 20 > len(video.times) > 5
    assert indices == list(range(len(indices)))


def test_open_enforces_duration_and_size_limits(tmp_path, monkeypatch):
    path = encode_video(tmp_path / "slow.mp4", make_sliding_square(4), times=[0, 50, 100, 150])
    with pytest.raises(ClipError, match="limit of 120 seconds"):
        read_frames(path)
    monkeypatch.setattr(containers, "MAX_PIXELS", 1000)
    with pytest.raises(ClipError, match="128x96, over the limit"):
        read_frames(path)


def test_open_rejects_playlist(tmp_path):
    encode_video(tmp_path / "other.mp4", make_sliding_square())
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(ClipError, match="not a readable video"):
        read_frames(tmp_path / "list.mp4")


@given(st.data())
def test_corrupt_video_decodes_or_raises_clip_error(tmp_path, data):
    if not (valid_path := tmp_path / "valid.mp4").exists():
        encode_video(valid_path, make_sliding_square(6))
    (tmp_path / "bad.mp4").write_bytes(data.draw(corrupt_bytes(valid_path.read_bytes())))
    with contextlib.suppress(ClipError):
        assert read_frames(tmp_path / "bad.mp4")[0].shape[3] == 3


@pytest.mark.parametrize(
    ("name", "is_portrait"),
    [
        ("chrome57.webm", False),
        ("data-streams.mp4", False),
        ("ios9.mov", True),
        ("sideways movie.mov", True),
        ("widescreen.mov", False),
    ],
)
def test_unusual_real_videos_have_expected_orientation(real_data, name, is_portrait):
    _, height, width, _ = read_frames(real_data / "odd-videos" / name, max_fps=2)[0].shape
    assert (height > width) == is_portrait


def test_sample_keeps_rate_of_one_fps(tmp_path):
    images, fps = read_frames(
        encode_video(tmp_path / "a.mp4", make_sliding_square(3), times=[0, 1, 2])
    )
    assert (identify_frames(images), fps) == ([0, 1, 2], 1)


def test_stream_starting_between_keyframes_keeps_frame_times(tmp_path):
    with av.open(str(path := tmp_path / "cut.mts"), "w", format="mpegts") as container:
        stream = container.add_stream("libx264", 25, {"g": "20", "bf": "0", "sc_threshold": "0"})
        stream.codec_context.width = stream.codec_context.height = 64
        images = (np.full((64, 64, 3), index, np.uint8) for index in range(200))
        packets = [
            packet
            for image in images
            for packet in stream.encode(av.VideoFrame.from_ndarray(image))
        ]
        container.mux([*packets, *stream.encode()][9:])
    video = Video.open(Clip("", path))
    mean_levels = [image.mean() for image in video.pictures([0, 50, 190], 64)]
    assert mean_levels == pytest.approx([20, 59, 199], abs=3)


def write_delayed_video(path, codec, audio_start, video_start):
    """Write a recording whose audio and video streams start at these times, in seconds."""
    with av.open(str(path), "w") as container:
        video = container.add_stream(codec, 25, {"g": "5", "b": "4M", "bf": "2"})
        video.codec_context.width, video.codec_context.height = 128, 96
        audio = container.add_stream("aac" if path.suffix == ".mp4" else "mp2", 48000)
        if audio_start is not None:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 4 * 48000), np.int16), layout="mono")
            silence.sample_rate, silence.pts = 48000, audio_start * 48000
            container.mux([*audio.encode(silence), *audio.encode()])
        for index, pixels in enumerate(make_sliding_square()):
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = 25 * video_start + index, Fraction(1, 25)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec", "audio_start", "video_start"),
    [
        ("late.mp4", "libx264", 0, 3),
        ("silent.mp4", "libx264", None, 3),
        ("late.mkv", "libx264", 0, 3),
        ("broadcast.ts", "libx264", 500, 503),
        ("camcorder.m2ts", "libx264", 10, 13),
        ("disc.mpg", "mpeg2video", 10, 13),
    ],
)
def test_frame_times_match_player_timeline(tmp_path, name, codec, audio_start, video_start):
    path = write_delayed_video(tmp_path / name, codec, audio_start, video_start)
    assert is_video(path)
    assert Video.open(Clip("", path)).start == pytest.approx(3, abs=0.02)
    assert identify_frames(read_frames(path)[0]) == list(range(20))
    assert identify_frames(read_frames(path, start=3.39, end=3.59)[0]) == [10, 11, 12, 13, 14]
    assert identify_frames(read_frames(path, start=10, end=13, in_frames=True)[0]) == [10, 11, 12]
    with pytest.raises(ClipError, match=r"next frame is at 3\.0 s"):
        read_frames(path, start=0.4, end=0.6)


def test_start_delay_does_not_count_towards_duration_limit(tmp_path):
    path = write_delayed_video(tmp_path / "a.mp4", "libx264", None, 300)
    assert len(Video.open(Clip("", path)).times) == 20


def test_range_in_frames_is_independent_of_frame_rate(tmp_path):
    path = encode_video(tmp_path / "a.mp4", make_sliding_square(6), times=[0, 2, 2.04, 2.08, 9, 12])
    assert identify_frames(read_frames(path, start=1, end=4, in_frames=True)[0]) == [1, 2, 3]
    with pytest.raises(ClipError, match="ends at frame 5"):
        read_frames(path, start=6, in_frames=True)


def set_display_matrix(path, a, b, c, d):
    """Set the track's display matrix, which maps (x, y) to (ax + cy, bx + dy)."""
    content = bytearray(path.read_bytes())
    offset = content.index(b"tkhd") + 44
    content[offset : offset + 20] = struct.pack(">5i", *(round(65536 * x) for x in (a, b, 0, c, d)))
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("x_sign", [1, -1])
@pytest.mark.parametrize("y_sign", [1, -1])
@pytest.mark.parametrize("transposed", [False, True])
def test_display_matrix_applies_quarter_turns_and_flips(tmp_path, x_sign, y_sign, transposed):
    stored = make_sliding_square(4)[:, ::y_sign, ::x_sign]
    path = encode_video(tmp_path / "a.mp4", stored.swapaxes(1, 2) if transposed else stored)
    set_display_matrix(path, *((0, y_sign, x_sign, 0) if transposed else (x_sign, 0, 0, y_sign)))
    assert identify_frames(read_frames(path)[0]) == [0, 1, 2, 3]
    assert identify_frames(decode_video_frames(Video.open(Clip("", path)), np.arange(4), 128)) == [
        0,
        1,
        2,
        3,
    ]


def test_display_matrix_applies_arbitrary_rotation(tmp_path):
    images = np.zeros((2, 96, 128, 3), np.uint8)
    images[:, 44:52, 100:108] = 255  # 40 pixels to the right of the centre
    path = set_display_matrix(encode_video(tmp_path / "a.mp4", images), 0.8, 0.6, -0.6, 0.8)
    rows, columns = np.nonzero(read_frames(path)[0][0, ..., 0] > 128)
    assert (columns.mean(), rows.mean()) == pytest.approx((64 + 32, 48 + 24), abs=1.5)


def test_dv_file_decodes_from_start_time(tmp_path):
    with av.open(str(path := tmp_path / "tape.dv"), "w") as container:
        stream = container.add_stream("dvvideo", 25)
        stream.codec_context.width, stream.codec_context.height = 720, 576
        for gray_level in range(0, 200, 40):
            frame = av.VideoFrame.from_ndarray(np.full((576, 720, 3), gray_level, np.uint8))
            container.mux(stream.encode(frame))
    assert is_video(path)
    assert read_frames(path, start=0.08)[0].mean((1, 2, 3)) == pytest.approx([80, 120, 160], abs=3)


def test_open_reports_empty_file(tmp_path):
    (tmp_path / "a.mp4").touch()
    with pytest.raises(ClipError, match="is empty"):
        read_frames(tmp_path / "a.mp4")


def write_image_sequence(directory, name="frame{}.jpg"):
    for number, image in enumerate(make_sliding_square(), 1):
        Image.fromarray(image).save(directory / name.format(number))


@pytest.mark.parametrize("name", ["{}.JPG", "take2_{:05}-0.png"])
def test_image_sequence_decodes_as_video(tmp_path, name):
    write_image_sequence(tmp_path, name)
    (tmp_path / "Thumbs.db").touch()
    assert is_video(tmp_path)
    assert identify_frames(read_frames(tmp_path)[0]) == list(range(20))
    assert identify_frames(read_frames(tmp_path, start=8, end=11, in_frames=True)[0]) == [8, 9, 10]
    with pytest.raises(ClipError, match="no frame rate"):
        read_frames(tmp_path, start=0.2)


@pytest.mark.parametrize("clip_name", ["1.mp4", "1.npy"])
def test_is_video_rejects_directory_of_clips_with_thumbnails(tmp_path, clip_name):
    write_image_sequence(tmp_path)
    (tmp_path / clip_name).touch()
    assert not is_video(tmp_path)


@pytest.mark.parametrize(
    ("name", "size", "message"),
    [
        ("take2_1.jpg", (128, 96), "not one numbered series"),
        ("depth1_1.jpg", (128, 96), "not one numbered series"),
        ("take1_21.jpg", (64, 64), "differ in size"),
    ],
)
def test_image_sequence_rejects_inconsistent_files(tmp_path, name, size, message):
    write_image_sequence(tmp_path, "take1_{}.jpg")
    Image.new("RGB", size).save(tmp_path / name)
    with pytest.raises(ClipError, match=message):
        read_frames(tmp_path)
