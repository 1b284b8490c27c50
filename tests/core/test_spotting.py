import csv
import json
import shutil
from dataclasses import asdict, replace
from itertools import combinations, groupby, pairwise, product
from pathlib import Path

import numpy as np
import pympi
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import NoteRecorder, encode_video, generate_take, run_slr
from slr_core import Clip, Spot
from slr_core.annotations.annotation import Annotation
from slr_core.model_store.config import Thresholds
from slr_core.plugin_tools import Video
from slr_core.spotting.metrics import SpotScores, score_spots
from slr_core.spotting.search_index import Indexer
from slr_core.spotting.segmenter import Segmenter, select_intervals
from slr_keypoints.orders import MEDIAPIPE
from slr_keypoints.reader import PoseReader
from slr_pose import JOINTS, Keypoints

SIGNS = [("wave", "flat"), ("drop", "point"), ("circle", "flat"), ("wave", "point")]
LABELS = [f"{shape}-{path}" for path, shape in SIGNS]


def make_centered_take(sign, seed):
    """Return a generated take, with the body at a fixed position and scale."""
    points = generate_take(*sign, seed=seed).points
    left, right = points[:, [JOINTS.index(f"{side}_shoulder") for side in ("left", "right")]].mean(
        0
    )
    return (points - (left + right) / 2) / np.linalg.norm(left - right) / 4 + (0.5, 0.4, 0)


def make_recording(parts, fps=25):
    return Keypoints(np.concatenate(parts), JOINTS, fps=fps)


def hold_frame(frame, seconds):
    return frame + np.random.default_rng(0).normal(0, 0.001, (round(25 * seconds), 55, 3))


def test_spot_returns_labels_in_order_with_their_times(pose_run):
    takes = [make_centered_take(sign, seed) for seed, sign in enumerate(SIGNS)]
    parts = [part for points in takes for part in (hold_frame(points[0], 1), points)]
    edges = np.cumsum([len(part) for part in parts]).reshape(-1, 2) / 25
    spots = list(slr_core.spot(make_recording(parts), pose_run.recognizer))
    assert [spot.label for spot in spots] == LABELS
    for spot, (start, end) in zip(spots, edges, strict=True):
        assert start <= spot.start < start + 0.4
        assert abs(spot.end - end) < 0.5


def make_trimmed_take(sign, seed, frames=None):
    points = make_centered_take(sign, seed)
    points = points[len(points) // 5 : -len(points) // 5]
    return points[np.linspace(0, len(points) - 1, frames or len(points)).round().astype(int)]


def spot_labels(parts, model, **options):
    return [sign.label for sign in slr_core.spot(make_recording(parts), model, **options)]


@pytest.fixture(scope="module")
def taught(asl100, tmp_path_factory):
    directory = tmp_path_factory.mktemp("signs")
    for (label, sign), seed in product(zip(LABELS, SIGNS, strict=True), (31, 32, 33)):
        make_recording([make_trimmed_take(sign, seed)]).save(directory / label / f"{seed}.npz")
    return slr_core.teach(directory, asl100)


@pytest.mark.slow
def test_spot_separates_twenty_signs_without_rest(taught):
    parts = [make_trimmed_take(sign, seed) for seed, sign in enumerate(SIGNS * 5)]
    spots = list(slr_core.spot(make_recording(parts), taught))
    assert [sign.label for sign in spots] == LABELS * 5
    assert all(one.end <= other.start for one, other in pairwise(spots))


@pytest.mark.slow
def test_segmenter_bounds_its_buffer_during_continuous_signing(taught):
    clip = make_recording([make_trimmed_take(sign, seed) for seed, sign in enumerate(SIGNS * 5)])
    watcher = taught.members[0].preprocessor.reader.watcher()
    segmenter, parts, max_buffer_length = Segmenter(taught, watcher, buffer_length_factor=2), [], 0
    for moment in watcher.follow(0, clip.to_arrays()):
        parts += segmenter.add_moment(moment)
        max_buffer_length = max(max_buffer_length, len(segmenter.buffer))
    assert max_buffer_length <= 25 * segmenter.max_buffer_seconds + 2 < len(clip) / 2
    assert len(parts + segmenter.flush_buffer()) == 20


def test_spot_separates_repetitions_of_one_sign(taught):
    assert (
        spot_labels([make_trimmed_take(SIGNS[1], seed) for seed in range(4)], taught)
        == [LABELS[1]] * 4
    )


@pytest.mark.slow
def test_spot_detects_signs_under_half_a_second(asl100, tmp_path):
    def make_short_take(sign, seed):
        rest = hold_frame(make_centered_take(sign, seed)[0], 0.8)
        return np.concatenate([rest, make_trimmed_take(sign, seed, frames=10), rest])

    for label, sign in zip(LABELS, SIGNS, strict=True):
        for seed in (11, 12):
            make_recording([make_short_take(sign, seed)]).save(tmp_path / label / f"{seed}.npz")
    model = slr_core.teach(tmp_path, asl100)
    assert (
        spot_labels([make_short_take(sign, seed) for seed, sign in enumerate(SIGNS * 2)], model)
        == LABELS * 2
    )


def test_spot_omits_signs_under_the_threshold(taught):
    parts = [make_trimmed_take(SIGNS[0], 1)]
    (sign,) = slr_core.spot(make_recording(parts), taught)
    assert sign.alternatives[0] == slr_core.Sign(sign.label, sign.probability)
    assert spot_labels(parts, taught, threshold=1, progress=(notes := NoteRecorder())) == []
    assert "Held back 1 movement of" in notes.text


def test_spot_threshold_overrides_the_clip_threshold(taught):
    strict_model = replace(taught, thresholds=Thresholds(clip=1, spot=1))
    parts = [make_trimmed_take(SIGNS[0], 1)]
    assert strict_model.predict(make_recording(parts)).unsure
    assert spot_labels(parts, strict_model) == []
    assert spot_labels(parts, strict_model, threshold=0.1) == LABELS[:1]


def test_spot_rejects_a_reader_that_is_not_frame_wise(taught, monkeypatch):
    monkeypatch.setattr(PoseReader, "frame_wise", lambda _: None)
    with pytest.raises(slr_core.ModelError, match="cannot follow a signer"):
        list(slr_core.spot(generate_take(), taught))


def test_watcher_gives_equal_moments_for_chunks_and_single_frames(taught):
    clip = make_recording(
        [
            make_centered_take(SIGNS[0], 1),
            hold_frame(make_centered_take(SIGNS[0], 1)[20], 1),
            make_centered_take(SIGNS[1], 2),
        ]
    )
    whole, stepwise = (taught.members[0].preprocessor.reader.watcher() for _ in range(2))
    frames = (make_recording([frame[None]]).to_arrays() for frame in clip.points)
    single_frame_moments = [
        next(stepwise.follow(index / 25, frame)) for index, frame in enumerate(frames)
    ]
    signing = [moment.signing for moment in whole.follow(0, clip.to_arrays())]
    assert signing == [moment.signing for moment in single_frame_moments]
    assert len(list(groupby(signing))) >= 4


@pytest.mark.parametrize("frame", [0, 20], ids=["hands down", "a hand raised"])
def test_spot_returns_nothing_during_rest(pose_run, frame):
    rest = make_recording([hold_frame(make_centered_take(SIGNS[0], 1)[frame], 60)])
    assert list(slr_core.spot(rest, pose_run.recognizer, progress=(notes := NoteRecorder()))) == []
    assert notes.text == ""


def test_spot_reports_a_recording_with_no_person(pose_run):
    empty_recording = make_recording([np.full((50, 55, 3), np.nan)])
    assert (
        list(
            slr_core.spot(empty_recording, pose_run.recognizer, progress=(notes := NoteRecorder()))
        )
        == []
    )
    assert "No head and shoulders seen, from start to end" in notes.text


@given(st.lists(st.floats(-1, 1), min_size=10, max_size=10))
def test_select_intervals_matches_brute_force(scores):
    windows = list(combinations(range(5), 2))
    selections = (
        selected
        for count in range(5)
        for selected in combinations(range(10), count)
        if all(windows[one][1] <= windows[other][0] for one, other in pairwise(selected))
    )
    best = max(sum(scores[index] for index in selected) for selected in selections)
    assert sum(scores[index] for index in select_intervals(windows, scores)) == pytest.approx(best)


SPOTS_WITH_MARKUP = [
    Spot(0.5, 59.9996, "<b>a & b</b> --> c", 0.9),
    Spot(3661.25, 3662, "ещё\x01\n\n1", 0.8),
]


def test_write_spots_escapes_webvtt_markup(tmp_path):
    slr_core.write_spots(SPOTS_WITH_MARKUP, tmp_path / "a.VTT")
    assert [(cue.start, cue.end, cue.raw_text) for cue in webvtt.read(tmp_path / "a.VTT")] == [
        ("00:00:00.500", "00:01:00.000", "&lt;b&gt;a &amp; b&lt;/b&gt; --&gt; c"),
        ("01:01:01.250", "01:01:02.000", "ещё   1"),
    ]


def test_write_spots_produces_an_elan_file_that_pympi_reads(tmp_path):
    slr_core.write_spots(SPOTS_WITH_MARKUP, tmp_path / "notes/a.eaf", tmp_path / "my talk.mp4")
    document = pympi.Elan.Eaf(str(tmp_path / "notes/a.eaf"))
    assert document.get_annotation_data_for_tier("Signs") == [
        (500, 60000, "<b>a & b</b> --> c"),
        (3661250, 3662000, "ещё   1"),
    ]
    (media,) = document.media_descriptors
    assert (media["RELATIVE_MEDIA_URL"], media["MIME_TYPE"]) == ("../my talk.mp4", "video/mp4")


def test_write_spots_escapes_subrip_and_csv_text(tmp_path):
    slr_core.write_spots(SPOTS_WITH_MARKUP, tmp_path / "a.srt")
    first, second = webvtt.from_srt(tmp_path / "a.srt")
    assert (first.end, second.start, "<" in first.raw_text) == (
        "00:01:00.000",
        "01:01:01.250",
        False,
    )
    slr_core.write_spots([Spot(1, 2, "=1+1", 0.5)], tmp_path / "a.csv")
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (row["label"], row["end"], row["probability"]) == ("'=1+1", "2.000", "0.500")


def write_elan_file(path, glosses, origin=0):
    document = pympi.Elan.Eaf(author="Ana")
    document.add_linked_file(
        f"file:///C:/{path.stem}.mp4", f"./{path.stem}.mp4", "video/mp4", str(origin)
    )
    document.add_tier("Signs", part="ana")
    for gloss in glosses:
        document.add_annotation("Signs", *gloss)
    document.to_file(str(path))
    return path


def test_write_spots_adds_tiers_to_a_copy_of_an_elan_file(tmp_path):
    original = write_elan_file(tmp_path / "talk.eaf", [(100, 900, "mine")], origin=2000)
    content = original.read_bytes()
    signs = slr_core.Sign("go", 0.9), slr_core.Sign("come", 0.05)
    out = tmp_path / "copies/talk.eaf"
    slr_core.write_spots(
        [Spot(2.5, 3, "go", 0.9, alternatives=signs)], out, "talk.mp4", add_to=original
    )
    copy = pympi.Elan.Eaf(str(out))
    tiers = ("Signs", "Signs 2", "Signs 2 probability", "Signs 2 alternatives")
    assert [[gloss[:3] for gloss in copy.get_annotation_data_for_tier(tier)] for tier in tiers] == [
        [(100, 900, "mine")],
        *([(500, 1000, value)] for value in ("go", "0.900", "come 0.050")),
    ]
    assert copy.media_descriptors[0]["RELATIVE_MEDIA_URL"] == "../talk.mp4"
    assert (copy.adocument["AUTHOR"], original.read_bytes()) == ("Ana", content)


def test_score_spots_matches_known_counts():
    glosses = [(0, 1, "Go"), (2, 3, "go"), (4, 4.2, "come"), (6, 7, "rare")]
    truth = [Annotation(*gloss, None, ("Signs",)) for gloss in glosses]
    spots = [(0, 0.5, "go"), (0.5, 1, "go"), (2, 3, "come"), (3.9, 5, "come")]
    scores = score_spots([Spot(*sign, 1) for sign in spots], truth, ["go", "come"])
    assert (scores.annotations, scores.found, scores.wrong) == (4, 2 / 3, 2 / 4)
    either = Spot(4, 4.2, "arrive", 1, alternatives=(slr_core.Sign("arrive", 1, ("come",)),))
    assert score_spots([either], truth, ["arrive", "come"]).right == 1


@pytest.fixture
def corpus(tmp_path):
    """A directory of two recordings, each with four signs at 2 s intervals and an ELAN file."""
    (directory := tmp_path / "corpus").mkdir()
    for name, order in (("a", [0, 1, 2, 3]), ("b", [3, 1, 0, 1])):
        takes = [
            make_centered_take(SIGNS[sign], 20 * ord(name) + index)
            for index, sign in enumerate(order)
        ]
        parts = [np.concatenate([points, hold_frame(points[-1], 2)])[:50] for points in takes]
        make_recording(parts).save(directory / f"{name}.npz")
        glosses = [
            (2000 * index, 2000 * index + 1900, LABELS[sign]) for index, sign in enumerate(order)
        ]
        write_elan_file(directory / f"{name}.eaf", glosses)
    return directory


@pytest.mark.slow
def test_spot_command_writes_and_scores_a_directory(pose_run, corpus, tmp_path):
    (corpus / "c.npz").write_bytes(b"PK")
    write_elan_file(corpus / "c.eaf", [(0, 900, "go")])
    command = ("spot", corpus, "--model", pose_run.folder, "--truth", corpus)
    assert "Signs (4): " in run_slr(*command).stderr
    assert "{name}" in run_slr(*command, "--tier=signs", "--out", tmp_path / "all.srt").stderr
    completed = run_slr(*command, "--tier=signs", "--json", "--out", tmp_path / "{name}.srt")
    result = json.loads(completed.stdout)
    assert (completed.exit_code, "c.npz" in completed.stderr, result["found"], result["wrong"]) == (
        1,
        True,
        1,
        0,
    )
    assert [cue.text for cue in webvtt.from_srt(tmp_path / "b.srt")] == [
        LABELS[index] for index in (3, 1, 0, 1)
    ]


def test_spot_all_matches_elan_files_by_media_link(pose_run, corpus):
    def compute_scores():
        return slr_core.spot_all([corpus], pose_run.recognizer, truth=corpus, tiers="Signs").scores

    (corpus / "notes").mkdir()
    final = (corpus / "a.eaf").rename(corpus / "notes/checked by Ana.eaf")
    assert compute_scores() == SpotScores(annotations=8, known=8, spots=8, right=8)
    shutil.copy(final, corpus / "notes/draft.eaf")
    with pytest.raises(slr_core.DataError, match=r"has 2 ELAN files .* as a\.eaf"):
        compute_scores()
    with pytest.raises(slr_core.DataError, match="Give the video or keypoints that it annotates"):
        slr_core.spot_all([final], pose_run.recognizer)


def test_write_matches_writes_an_elan_file_per_recording(tmp_path):
    matches = [
        slr_core.Match(name, index, index + 1, 0.5)
        for index, name in enumerate(["a.mp4", "b.mp4"] * 2)
    ]
    with pytest.raises(slr_core.OptionError, match=r"\{name\}\.eaf"):
        slr_core.write_matches(matches, tmp_path / "all.eaf")
    first, second = slr_core.write_matches(matches, tmp_path / "{name}.eaf")
    assert (first.name, second.name) == ("a.eaf", "b.eaf")
    assert pympi.Elan.Eaf(str(second)).get_annotation_data_for_tier("Signs") == [
        (1000, 2000, "match 2"),
        (3000, 4000, "match 4"),
    ]


@pytest.mark.slow
def test_find_accepts_a_clip_or_a_range_as_the_query(asl100, corpus, tmp_path, monkeypatch):
    def list_match_positions(matches):
        return sorted(
            (Path(match.recording).stem, (match.start + match.end) // 4) for match in matches
        )

    generate_take(*SIGNS[1], seed=99).save(tmp_path / "example.npz")
    matches = slr_core.find(tmp_path / "example.npz", corpus, asl100, top=3)
    assert list_match_positions(matches) == [("a", 1), ("b", 1), ("b", 3)]
    assert [match.score for match in matches] == sorted(
        (match.score for match in matches), reverse=True
    )

    monkeypatch.setattr(Indexer, "_build_index", lambda *_: pytest.fail("cache miss"))
    command = (
        "find",
        f"{shutil.copy(corpus / 'a.npz', tmp_path / 'copy.npz')}@2.2-0:03.4",
        "--in",
        corpus,
        "--model=asl100",
        "--top=2",
    )
    completed = run_slr(*command, "--json", "--out", tmp_path / "found.csv")
    assert list_match_positions(slr_core.Match(**row) for row in json.loads(completed.stdout)) == [
        ("b", 1),
        ("b", 3),
    ]
    assert len((tmp_path / "found.csv").read_text().splitlines()) == 3


def test_find_rejects_an_example_that_is_too_long(asl100, tmp_path):
    make_recording([make_centered_take(SIGNS[index % 4], index) for index in range(20)]).save(
        tmp_path / "talk.npz"
    )
    with pytest.raises(slr_core.ClipError, match="lasts 16 seconds, which is too long"):
        slr_core.find(f"{tmp_path}/talk.npz@0-16", tmp_path / "talk.npz", asl100)


@pytest.mark.slow
def test_find_command_fails_if_a_recording_is_not_searched(corpus):
    (corpus / "c.npz").write_bytes(b"PK")
    completed = run_slr(
        "find", f"{corpus}/a.npz@2.2-3.4", "--in", corpus, "--model=asl100", "--json"
    )
    assert (completed.exit_code, len(json.loads(completed.stdout))) == (1, 10)
    assert f"Not searched: {corpus / 'c.npz'}" in completed.stderr


@pytest.mark.slow
def test_spot_command_writes_output_and_reports_errors(pose_run, video_run, tmp_path):
    points = np.concatenate(
        [make_centered_take(SIGNS[0], 1), hold_frame(make_centered_take(SIGNS[0], 1)[0], 1)]
    )
    make_recording([points], fps=None).save(path := tmp_path / "talk.npz")
    command = ("spot", path, "--model", pose_run.folder, "--out", tmp_path / "a.vtt", "--json")
    assert "--set input.fps=25" in run_slr(*command).stderr
    (spot_json,) = json.loads(run_slr(*command, "--set", "input.fps=25").stdout)
    assert {"start", "end", "probability", "alternatives"} < set(spot_json)
    assert (spot_json["label"], spot_json["recording"]) == (LABELS[0], str(path))
    assert "already exists" in run_slr(*command, "--set", "input.fps=25").stderr
    assert LABELS[0] in (tmp_path / "a.vtt").read_text()
    assert "Use a pose model" in run_slr("spot", path, "--model", video_run.folder).stderr
    (tmp_path / "bad.mp4").write_bytes(b"not a video")
    for name, reason in (("bad.mp4", "not a readable video"), ("none.mp4", "missing")):
        completed = run_slr("spot", tmp_path / name, "--model", pose_run.folder)
        assert (completed.exit_code, name in completed.stderr, reason in completed.stderr) == (
            1,
            True,
            True,
        )


@pytest.mark.slow
def test_spot_labels_a_real_video(real_data, asl100, tmp_path):
    frames = []
    for name in ("69241", "69302", "69345"):
        video = Video.open(Clip("", real_data / f"wlasl100-videos/videos/{name}.mp4"))
        frames += video.pictures(range(len(video.times)), 256)
    spots = slr_core.spot(encode_video(tmp_path / "three.mp4", frames), asl100)
    assert [spot.label for spot in spots] == ["book", "drink", "go"]


@pytest.mark.slow
@pytest.mark.parametrize("is_array", [False, True], ids=["Keypoints", "array"])
def test_live_spots_a_stream_of_keypoints(pose_run, is_array):
    model = pose_run.recognizer
    takes = [make_centered_take(sign, seed) for seed, sign in enumerate(SIGNS)]
    recording = make_recording([part for take in takes for part in (hold_frame(take[0], 1), take)])
    spots = []
    with slr_core.Live(model) as live:
        for index, points in enumerate(recording.select(MEDIAPIPE)):
            spots += live.see(index / 25, points if is_array else Keypoints(points[None]))[1]
        spots += live.finish()
    assert [spot.label for spot in spots] == LABELS
    for spot in spots:
        assert isinstance(spot.keypoints, Keypoints)
        assert len(spot.keypoints) >= round(25 * (spot.end - spot.start))
        assert model.predict(spot.keypoints).probability == pytest.approx(spot.probability)
        assert json.loads(json.dumps(asdict(spot)))["label"] == spot.label


@pytest.mark.parametrize("frame", [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8), "a.jpg", None])
def test_live_rejects_an_invalid_frame(asl100, frame):
    with slr_core.Live(asl100) as live, pytest.raises(slr_core.ClipError):
        live.see(0, frame)
