"""`prepare` reads and fingerprints each video in one decoding pass."""

from collections import Counter

import numpy as np
import pytest

import slr_core
from helpers import VIDEO_ENCODINGS, encode_video
from slr_core import Clip
from slr_core.clips.loader import ClipLoader
from slr_core.clips.video_fingerprints import compute_video_identity, read_and_fingerprint
from slr_core.datasets import extraction
from slr_core.datasets.extracted_files import read_source_identity
from slr_core.media import seeking
from slr_core.media.video import Video
from slr_core.utils.worker_pool import WorkerPool

FRAME_COUNT = 20


def make_frames(speed=4):
    frames = np.zeros((FRAME_COUNT, 96, 128, 3), np.uint8)
    for index, frame in enumerate(frames):
        frame[8 + index : 40 + index, speed * index : speed * index + 32] = 255
    return frames


def read_every_third_frame(clip):
    return {"images": np.stack(list(Video.open(clip).pictures(range(0, 12, 3), 64)))}


@pytest.mark.parametrize("name", VIDEO_ENCODINGS)
def test_single_pass_equals_separate_passes(tmp_path, name):
    clip = Clip.at(encode_video(tmp_path / name, make_frames(), **VIDEO_ENCODINGS[name]))
    arrays, identity = read_and_fingerprint(read_every_third_frame, clip)
    assert identity == compute_video_identity(clip)
    np.testing.assert_equal(arrays, read_every_third_frame(clip))


def test_single_pass_ignores_frames_of_other_video(tmp_path):
    clip, other = (
        Clip.at(encode_video(tmp_path / f"{speed}.mp4", make_frames(speed))) for speed in (2, 4)
    )
    assert read_and_fingerprint(lambda _: read_every_third_frame(other), clip)[1] is None


@pytest.mark.slow
def test_prepare_decodes_once_and_stores_fingerprints(tmp_path, monkeypatch, empty_cache):
    paths = [tmp_path / "data" / label / "a.mp4" for label in ("slow", "fast")]
    for path, speed in zip(paths, (2, 4), strict=True):
        path.parent.mkdir(parents=True)
        encode_video(path, make_frames(speed))
    expected = compute_video_identity(Clip.at(paths[0]))
    decode, counts = seeking.decode_packets, Counter()

    def count_passes(*arguments):
        counts["passes"] += 1
        return decode(*arguments)

    monkeypatch.setattr(seeking, "decode_packets", count_passes)
    monkeypatch.setattr(WorkerPool, "run_task", lambda _, function, *args, **__: function(*args))
    monkeypatch.setattr(extraction, "ClipLoader", lambda: ClipLoader(WorkerPool(1)))
    for name in ("cold", "cached"):
        slr_core.prepare(tmp_path / "data", "pose", out=tmp_path / name)
        actual = read_source_identity(tmp_path / name / "slow/a.npz")
        assert actual.precise_fingerprints == expected.precise_fingerprints != ()
        assert counts["passes"] == len(paths)
