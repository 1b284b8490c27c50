"""A long video is read once, in chunks, and its ranges are sliced from those."""

import errno
import io
import re
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from threading import Barrier

import av
import numpy as np
import pytest

import slr_core
from helpers import NoteRecorder, generate_take, list_dataset
from slr_core import Clip, ClipError, ModelError
from slr_core.clips.chunks import concatenate_chunks, read_chunk
from slr_core.clips.disk_cache import Cache
from slr_core.clips.hamming import decode_bipolar_bits
from slr_core.clips.loader import ClipLoader
from slr_core.clips.recordings import open_recording
from slr_core.clips.video_fingerprints import compute_video_identity
from slr_core.datasets import extraction
from slr_core.datasets.duplicates import MAX_PRECISE_BITS, group_duplicates
from slr_core.errors import TransientClipError
from slr_core.media import seeking
from slr_core.plugin_tools import Memo, Video
from slr_core.utils import atomic_write
from slr_core.utils.worker_pool import WorkerPool
from slr_keypoints import reader as pose_reader
from slr_keypoints.extraction import TrackedSigner
from slr_keypoints.reader import PoseReader
from slr_pose import PoseOptions
from slr_video import VideoOptions
from slr_video.readers.frames import KeyframeReader

COUNTER_BITS = 12
READER = PoseReader(PoseOptions(max_fps=15))


def write_counter_video(
    path, frame_count, codec="libx264", fps=25, start_frame=0, noisy=False, **options
):
    """Write a video in which each frame encodes its index in binary, as black and white bars."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, fps, {"g": "12", "bf": "2", "b": "1M", **options})
        stream.codec_context.width, stream.codec_context.height = 16 * COUNTER_BITS, 64
        rng = np.random.default_rng(0)
        for number in range(frame_count):
            intensities = np.repeat(255 * (number >> np.arange(COUNTER_BITS) & 1), 16).astype(
                np.uint8
            )
            image = np.tile(intensities[:, None], (64, 1, 3))
            if noisy:  # so that packets are as large as a camera's
                image[32:] = rng.integers(0, 60, (32, 16 * COUNTER_BITS, 1))
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts, frame.time_base = start_frame + number, Fraction(1, fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def decode_frame_numbers(video, frames):
    images = video.pictures(frames, 16 * COUNTER_BITS)
    return [int((image[16, 8::16, 0] > 127) @ 2 ** np.arange(COUNTER_BITS)) for image in images]


def get_frame_numbers(arrays):
    return np.nan_to_num(arrays["points"][:, 0, 2], nan=-1).round().astype(int).tolist()


class InProcessWorkerPool(WorkerPool):
    """A pool that runs tasks in this process, and counts scans and chunk reads."""

    def __init__(self, count=2):
        super().__init__(count)
        self.scan_count, self.chunk_reads = 0, Counter()

    def run_task(self, function, *arguments, **_):
        if arguments[0] is read_chunk and arguments[1].rows == "points":
            self.chunk_reads[arguments[2].first_frame] += 1
        self.scan_count += arguments[0].__name__.startswith("_scan")
        return function(*arguments)


def patch_tracker(monkeypatch, track):
    def track_signer(video, frames, _position):
        return TrackedSigner(track(video, frames))

    monkeypatch.setattr(pose_reader, "track_signer", track_signer)


@pytest.fixture(autouse=True)
def counting_tracker(monkeypatch):
    """Patch in a tracker that returns a fixed pose, with the frame number as the nose's depth."""
    pose = generate_take().select(pose_reader.MEDIAPIPE)[20]

    def track(video, frames):
        points = np.repeat(pose[None], len(frames), axis=0)
        points[:, 0, 2] = decode_frame_numbers(video, frames)
        return points

    patch_tracker(monkeypatch, track)
    monkeypatch.setattr(extraction, "ClipLoader", lambda: ClipLoader(InProcessWorkerPool()))
    return track


@pytest.fixture(scope="module")
def minute_video(tmp_path_factory):
    return write_counter_video(
        tmp_path_factory.mktemp("minute_video") / "talk.mp4", 1500, preset="ultrafast"
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "encoder_options"),
    [
        ("a.mp4", {}),
        ("open-gop.mp4", {"x264-params": "open-gop=1:b-adapt=0", "bf": "3", "g": "10"}),
        ("a.mkv", {}),
        ("a.ts", {}),
        ("mpeg2.ts", {"codec": "mpeg2video"}),
        ("a.mpg", {"codec": "mpeg2video"}),
        ("mpeg1.mpg", {"codec": "mpeg1video", "bf": "0"}),
        ("xvid.avi", {"codec": "mpeg4"}),
        ("h264.avi", {}),
    ],
)
def test_video_range_has_the_expected_frames_and_decodes_few_others(
    tmp_path, monkeypatch, name, encoder_options
):
    path = write_counter_video(tmp_path / name, 400, noisy=True, **encoder_options)
    decode, count = seeking.decode_packets, Counter()

    def decode_and_count(*arguments):
        for frame in decode(*arguments):
            count["frames"] += 1
            yield frame

    monkeypatch.setattr(seeking, "decode_packets", decode_and_count)
    for first in (0, 30, *range(299, 312, 2), 394):
        count.clear()
        video = Video.open(Clip("", path, start=first, end=first + 6, in_frames=True))
        assert decode_frame_numbers(video, [0, 1, 3, 5]) == [first, first + 1, first + 3, first + 5]
        assert count["frames"] < 100


def test_video_range_has_the_expected_frames_after_a_timestamp_reset(tmp_path):
    parts = [
        write_counter_video(
            tmp_path / f"{frame_count}.mpg", frame_count, "mpeg2video", noisy=True
        ).read_bytes()
        for frame_count in (100, 150)
    ]
    (tmp_path / "joined.mpg").write_bytes(b"".join(parts))
    for first, expected_number in ((80, 80), (180, 80), (230, 130)):
        video = Video.open(Clip("", tmp_path / "joined.mpg", start=first, in_frames=True))
        assert decode_frame_numbers(video, [0, 1]) == [expected_number, expected_number + 1]


def test_chunks_start_at_playback_time_zero(tmp_path):
    path = write_counter_video(
        tmp_path / "start_frame.mp4", 300, start_frame=50
    )  # the stream starts at 2 s
    recording = open_recording(READER, Clip.at(path), ClipLoader(InProcessWorkerPool(), None))
    assert (recording.fps, recording.duration) == pytest.approx((12.5, 14))
    assert get_frame_numbers(concatenate_chunks(list(recording.chunks), "points")) == [0] * 25 + [
        *range(0, 300, 2)
    ]


@pytest.mark.slow
def test_recording_reuses_the_chunks_cached_by_its_ranges(minute_video, tmp_path):
    first, second = InProcessWorkerPool(), InProcessWorkerPool()
    directory = tmp_path / "data"
    directory.mkdir()
    rows = "".join(f"{minute_video},a,{start / 2.5},{start / 2.5 + 0.8}\n" for start in range(50))
    (directory / "list.csv").write_text(f"path,label,start,end\n{rows}")
    clips = list_dataset(directory).clips

    ranges = ClipLoader(first, Cache(tmp_path)).read_clips(READER, clips)
    for start, arrays in enumerate(ranges):
        assert get_frame_numbers(arrays) == list(range(10 * start, 10 * start + 20, 2))
    recording = open_recording(READER, Clip.at(minute_video), ClipLoader(second, Cache(tmp_path)))
    assert get_frame_numbers(concatenate_chunks(list(recording.chunks), "points")) == list(
        range(0, 1500, 2)
    )
    assert (first.scan_count, second.scan_count) == (1, 0)
    assert (len(first.chunk_reads), sum((first.chunk_reads + second.chunk_reads).values())) == (
        5,
        12,
    )
    assert Cache(tmp_path).usage()[0] == 1


def test_overlapping_ranges_are_read_on_all_workers(minute_video, monkeypatch, counting_tracker):
    barrier = Barrier(2, timeout=60)

    def track(video, frames):
        barrier.wait()
        return counting_tracker(video, frames)

    patch_tracker(monkeypatch, track)
    clips = [Clip("", minute_video, start=tenth / 10, end=tenth / 10 + 0.5) for tenth in range(90)]
    loader = ClipLoader(workers := InProcessWorkerPool(), None)
    assert all(map(get_frame_numbers, loader.read_clips(READER, clips)))
    assert list(workers.chunk_reads.values()) == [1, 1]


def test_loader_validates_a_range_and_returns_at_least_one_frame(minute_video):
    loader = ClipLoader(InProcessWorkerPool(), None)
    assert get_frame_numbers(loader.read(READER, Clip("", minute_video, start=8, end=8.02))) == [
        200
    ]
    in_frames = Clip("", minute_video, start=120, end=130, in_frames=True)
    assert get_frame_numbers(loader.read(READER, in_frames)) == [120, 122, 124, 126, 128]
    assert get_frame_numbers(loader.read(READER, Clip("", minute_video, start=59.8))) == [
        1496,
        1498,
    ]
    with pytest.raises(ClipError, match=r"talk.mp4: it ends at 60.0 s"):
        loader.read(READER, Clip("", minute_video, start=61, end=62))


@pytest.mark.parametrize("corrupt_start_frames", [{0}, {250}, {1376}, {126, 500}])
def test_recording_blanks_one_corrupt_chunk_and_rejects_more(
    minute_video, monkeypatch, counting_tracker, corrupt_start_frames
):
    def track(video, frames):
        if video.first_frame in corrupt_start_frames:
            raise ClipError("it is damaged.")
        return counting_tracker(video, frames)

    patch_tracker(monkeypatch, track)
    recording = open_recording(
        READER, Clip.at(minute_video), ClipLoader(InProcessWorkerPool(), None)
    )
    if len(corrupt_start_frames) > 1:
        with pytest.raises(ClipError, match=r"talk.mp4: it is damaged"):
            list(recording.chunks)
        return
    actual = get_frame_numbers(concatenate_chunks(list(recording.chunks), "points"))
    blank_frames = range(min(corrupt_start_frames), min(corrupt_start_frames) + 125)
    assert actual == [-1 if number in blank_frames else number for number in range(0, 1500, 2)]
    assert "cannot be decoded for about 5 seconds" in recording.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["spot", "find", "prepare"])
def test_corrupt_chunk_is_reported_on_every_run(
    command, minute_video, asl100, tmp_path, empty_cache, monkeypatch, counting_tracker
):
    def track(video, frames):
        if video.first_frame == 250:
            raise ClipError("it is damaged.")
        return counting_tracker(video, frames)

    patch_tracker(monkeypatch, track)
    model = replace(asl100, loader=ClipLoader(InProcessWorkerPool()))
    generate_take().save(example := tmp_path / "example.npz")
    operations = {
        "spot": lambda notes: list(slr_core.spot(minute_video, model, progress=notes)),
        "find": lambda notes: slr_core.find(example, minute_video, model, progress=notes),
        "prepare": lambda notes: slr_core.prepare(minute_video, "pose", progress=notes),
    }
    for _ in range(2):  # the second run reads from the cache
        operations[command](notes := NoteRecorder())
        assert re.search(r"talk.* cannot be decoded .* from 0:00:10\.", notes.text)


@pytest.mark.slow
@pytest.mark.parametrize("replace_at_frame", [0, 250])
def test_cache_rejects_chunks_of_a_replaced_video(
    minute_video, tmp_path, monkeypatch, counting_tracker, replace_at_frame
):
    path = Path(shutil.copy(minute_video, tmp_path / "talk.mp4"))
    other = write_counter_video(
        tmp_path / "other.mp4", 1500, preset="ultrafast", start_frame=0, crf="30"
    )

    def track(video, frames):
        if video.first_frame == replace_at_frame and other.exists():
            other.replace(path)
        points = counting_tracker(video, frames)
        if video.path == path and not other.exists():
            points[:, 0, 2] = -5  # marks frames that were read from the replacement
        return points

    def read_frame_numbers(video_path):
        loader = ClipLoader(InProcessWorkerPool(1), Cache(tmp_path / "cache"))
        chunks = open_recording(READER, Clip.at(video_path), loader).chunks
        return get_frame_numbers(concatenate_chunks(list(chunks), "points"))

    patch_tracker(monkeypatch, track)
    with pytest.raises(ClipError, match=r"talk.mp4: the file changed while"):
        read_frame_numbers(path)
    assert read_frame_numbers(minute_video) == list(range(0, 1500, 2))


@pytest.mark.slow
def test_find_retries_a_chunk_that_failed_in_an_earlier_search(
    minute_video, asl100, tmp_path, empty_cache, monkeypatch, counting_tracker
):
    errors = {250: TransientClipError("the worker was killed.")}

    def track(video, frames):
        if error := errors.pop(video.first_frame, None):
            raise error
        return counting_tracker(video, frames)

    patch_tracker(monkeypatch, track)
    model = replace(asl100, loader=ClipLoader(InProcessWorkerPool()))
    generate_take().save(example := tmp_path / "example.npz")
    slr_core.find(example, minute_video, model, progress=(first := NoteRecorder()))
    slr_core.find(example, minute_video, model, progress=(second := NoteRecorder()))
    assert ("0:00:10" in first.text, second.text) == (True, "")


def test_open_recording_requires_a_frame_rate_for_keypoints():
    points = np.tile(generate_take().select(pose_reader.MEDIAPIPE), (9, 1, 1))
    with pytest.raises(ClipError, match=r"input.fps=25"):
        open_recording(READER, points, ClipLoader())
    reader_with_fps = PoseReader(PoseOptions(fps=25))
    recording = open_recording(reader_with_fps, np.nan_to_num(points, nan=-1), ClipLoader())
    assert "a constant marks" in recording.notes[0]
    np.testing.assert_array_equal(
        concatenate_chunks(list(recording.chunks), "points")["points"], points
    )
    with pytest.raises(ModelError, match="Use a pose model"):
        open_recording(KeyframeReader(VideoOptions()), points, ClipLoader())


@pytest.mark.slow
@pytest.mark.parametrize("source", ["videos", "videos/day1/talk.mp4", "videos/day1"])
def test_prepare_writes_a_recording_with_the_identity_of_its_video(tmp_path, empty_cache, source):
    (tmp_path / "videos/day1").mkdir(parents=True)
    video = write_counter_video(tmp_path / "videos/day1/talk.mp4", 650, fps=5)  # 130 seconds
    for _ in range(2):
        result = slr_core.prepare(tmp_path / source, "pose", out=tmp_path / "out")
        assert (result.clips, result.skipped) == (1, {})
    assert result.rates["frames with a hand"] == pytest.approx(1)
    (written,) = (tmp_path / "out").rglob("talk.npz")
    assert get_frame_numbers(np.load(written)) == list(range(650))

    rows = f"path,label,start,end\n{video},a,125,127\n{written},a,125.5,127\n{written},b,3,4\n"
    (tmp_path / "list.csv").write_text(rows)
    clips = slr_core.inspect(tmp_path / "list.csv").dataset.clips
    identities = [replace(clip.identity, precise_fingerprints=()) for clip in clips]
    video_group, overlapping_group, disjoint_group = group_duplicates(identities)
    assert video_group == overlapping_group != disjoint_group


@pytest.mark.slow
def test_prepared_recording_and_video_yield_the_same_range(minute_video, tmp_path, empty_cache):
    slr_core.prepare(minute_video, "pose", out=tmp_path)
    loader = ClipLoader(InProcessWorkerPool(), None)
    for bounds in ({"start": 4.31, "end": 5.77}, {"start": 1000, "end": 1031, "in_frames": True}):
        clips = (Clip("", path, **bounds) for path in (minute_video, tmp_path / "talk.npz"))
        from_video, from_file = (get_frame_numbers(loader.read(READER, clip)) for clip in clips)
        assert from_video == from_file


def test_prepare_keeps_unrelated_files_and_rejects_an_invalid_table(
    minute_video, tmp_path, empty_cache
):
    generate_take().save(tmp_path / "talk.npz")
    original = (tmp_path / "talk.npz").read_bytes()
    assert (
        "holds something else"
        in slr_core.prepare(minute_video, "pose", out=tmp_path).skipped["talk"]
    )
    assert slr_core.prepare(tmp_path / "talk.npz", "pose", out=tmp_path).skipped == {}
    assert (tmp_path / "talk.npz").read_bytes() == original
    (tmp_path / "list.csv").write_text("path,meaning of it\ntalk.npz,hello\n")
    with pytest.raises(slr_core.DataError, match=r"list.csv"):
        slr_core.prepare(tmp_path, "pose")


@pytest.mark.filterwarnings("error")
def test_prepare_on_a_full_disk_raises_without_warnings(
    minute_video, tmp_path, empty_cache, monkeypatch
):
    class FullDiskFile(io.BytesIO):
        def write(self, content):
            if self.tell() + len(content) > 100_000:
                self.seek(100_000)
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(content)

    @contextmanager
    def open_on_full_disk(path, **_):
        with FullDiskFile() as file:
            yield file

    monkeypatch.setattr(atomic_write, "replacing", open_on_full_disk)
    with pytest.raises(OSError, match="No space"):
        slr_core.prepare(minute_video, "pose", out=tmp_path)


@pytest.mark.slow
def test_range_fingerprint_matches_one_computed_in_isolation(minute_video, tmp_path):
    (tmp_path / "list.csv").write_text(
        f"path,label,start,end\n{minute_video},a,4,6\n{minute_video},b,40,42\n"
    )
    first, second = slr_core.inspect(tmp_path).dataset.clips
    identities = compute_video_identity(first), first.identity, second.identity
    uncached, *ranges = decode_bipolar_bits(
        [identity.precise_fingerprints[0] for identity in identities]
    )
    assert (ranges[0] != uncached).sum() < 10 < MAX_PRECISE_BITS < (ranges[1] != uncached).sum()


def test_memo_computes_once_across_threads_and_evicts_the_least_recently_used():
    memo, computed = Memo(250_000), Counter()

    def get_value(key):
        return memo.get(key, lambda: computed.update([key]) or key.upper(), lambda _: 100_000)

    with ThreadPoolExecutor(8) as executor:
        assert set(executor.map(get_value, "a" * 50)) == {"A"}
    assert "".join(map(get_value, "bacab")) == "BACAB"
    assert computed == {"a": 1, "b": 2, "c": 1}
