import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import encode_video, generate_take, predict_probabilities, write_takes
from slr_core import Classroom, Clip, DataError, Prediction, Sign, Tally
from slr_core.datasets.discovery import load_dataset
from slr_core.datasets.take_names import (
    decode_directory_name,
    encode_directory_name,
    normalize_visible_name,
)
from slr_core.few_shot import classroom as classroom_module
from slr_core.few_shot.review import review_takes
from slr_core.media.clip import compute_content_digest
from slr_keypoints.skeleton import JOINTS
from slr_pose import Keypoints

THAI = "ขอบคุณมากสำหรับความช่วยเหลือของคุณในวันนี้และขอให้เดินทางโดยสวัสดิภาพ"
SPECIAL_NAMES = ["con", "NUL.txt", "Dr.", THAI, "what?", "he/she", "../up", ".", "..", "a\\b", "C:"]
SPECIAL_NAMES += [
    "<b>",
    "50%50",
    "a%2Fb",
    "clip.npz",
    "node_modules",
    "~$a",
    "train",
    "slr-takes.md",
]
SIGNS = {"hello": ("wave",), "rain": ("drop",), "round": ("circle",)}


@pytest.fixture
def classroom(tmp_path, pose_run):
    with closing(Classroom(tmp_path / "signs", pose_run.recognizer)) as classroom:
        yield classroom


@pytest.fixture
def clip(tmp_path):
    generate_take().save(path := tmp_path / "clip.npz")
    return path


def read_take_files(classroom):
    paths = (path for path in classroom.folder.rglob("*.*") if path.suffix in (".npz", ".webm"))
    return {
        path.relative_to(classroom.folder).as_posix(): path.read_bytes()
        for path in paths
        if path.is_file()
    }


def get_signer_label_pairs(clips):
    return sorted((clip.signer or "", clip.label) for clip in clips)


@pytest.mark.slow
def test_concurrent_add_overwrites_no_take(classroom, clip):
    generate_take("drop").save(existing := classroom.folder / "Hello/take-2.npz")
    content = existing.read_bytes()
    with ThreadPoolExecutor(4) as executor:
        takes = set(executor.map(classroom.add, ["hello", " HELLO "] * 3, [clip] * 6))
    assert (len(takes), {path.parent.name for path in takes}) == (6, {"Hello"})
    assert existing.read_bytes() == content
    assert classroom.teach().labels == ["Hello"]


def test_takes_match_load_dataset_with_and_without_signers(classroom, clip):
    write_takes(classroom.folder, {"hello": ("wave",), "50%50": ("drop",)}, seeds=(1, 2))
    assert classroom.add("HELLO", clip, "Ana") == classroom.folder / "Ana/hello/take-1.npz"
    classroom.add("Dr.", clip, "ana")
    classroom.add("con", clip, "hello")
    ana = [("Ana", "Dr."), ("Ana", "hello")]
    expected = [("", "50%50")] * 2 + [("", "hello")] * 2 + [*ana, ("hello", "con")]

    def load_pairs_as_data_set(directory):
        return get_signer_label_pairs(
            load_dataset(directory, lambda path: path.suffix == ".npz").clips
        )

    assert (
        get_signer_label_pairs(classroom.takes())
        == load_pairs_as_data_set(classroom.folder)
        == expected
    )
    assert load_pairs_as_data_set(classroom.folder / "Ana") == ana


def test_top_level_file_is_labelled_by_its_stem(classroom):
    generate_take().save(classroom.folder / "good morning.npz")
    (link := classroom.folder / "moved.npz").symlink_to("nowhere.npz")
    assert classroom.teach().labels == ["good morning"]
    assert list(classroom.review().unusable) == [link]
    classroom.rename("good morning", "hi")
    assert list(read_take_files(classroom)) == ["hi/good morning.npz"]


@pytest.mark.slow
def test_classroom_teach_matches_teach_and_embeds_each_take_once(
    classroom, clip, pose_run, monkeypatch
):
    write_takes(classroom.folder / "Ana", SIGNS, seeds=(2, 3))
    (classroom.folder / "slr-takes.md").touch()
    classroom.teach()
    embedded, embed = [], classroom_module.embed_examples

    def record_embed_calls(base, clips, variants):
        embedded.extend(item.path for item in clips)
        return embed(base, clips, variants)

    monkeypatch.setattr(classroom_module, "embed_examples", record_embed_calls)
    added = classroom.add("hello", clip, "Ivo")
    taught = classroom.teach()
    classroom.review()
    assert embedded == [added]
    expected = slr_core.teach(classroom.folder, pose_run.recognizer)
    assert taught.card == expected.card
    assert predict_probabilities(taught, clip) == pytest.approx(
        predict_probabilities(expected, clip), abs=0.01
    )


@pytest.mark.slow
def test_special_names_round_trip_inside_the_directory(classroom, clip):
    for name in SPECIAL_NAMES:
        assert classroom.add(name, clip, name).resolve().parents[2] == classroom.folder
    assert get_signer_label_pairs(classroom.takes()) == sorted(
        zip(SPECIAL_NAMES, SPECIAL_NAMES, strict=True)
    )
    assert slr_core.teach(classroom.folder, classroom.teach()).labels == sorted(SPECIAL_NAMES)


@pytest.mark.slow
@given(st.text("conul1 .%2F/\\:~é", min_size=1, max_size=8) | st.text(min_size=1))
def test_directory_name_is_valid_on_windows_and_round_trips(text):
    directory = encode_directory_name(name := normalize_visible_name(text))
    assert decode_directory_name(directory) == name
    assert not re.search(r'[<>:"/\\|?*\x00-\x1f]|^\.|[. ]$|^(con|nul) *(\.|$)', directory)


@pytest.mark.parametrize(
    ("name", "reason"), [("", "blank"), (" \u200b\u200d\u3164", "blank"), (THAI * 2, "too long")]
)
def test_invalid_name_is_rejected_before_any_write(classroom, clip, name, reason):
    with pytest.raises(DataError, match=f"sign's name is {reason}"):
        classroom.names(name)
    with pytest.raises(DataError, match=f"signer's name is {reason}"):
        classroom.add("hello", clip, name)
    assert not classroom.folder.exists()


def test_invisible_characters_do_not_create_a_second_label(classroom, clip):
    persian = "\u200c".join(["می", "خواهم"])
    write_takes(classroom.folder, {"café": (), "ca\u200bfé": ()})
    for name in ("\ufeffcafe\u0301", "ca\xadfé\u200f", "café\ufe0f", persian, "میخواهم"):
        classroom.add(name, clip)
    assert sorted(take.label for take in classroom.takes()) == ["café"] * 5 + [persian] * 2


def test_add_rejects_a_clip_without_signing(classroom, tmp_path):
    Keypoints(np.full((9, 55, 3), np.nan), JOINTS).save(tmp_path / "empty.npz")
    with pytest.raises(slr_core.NoSignError):
        classroom.add("hello", tmp_path / "empty.npz")
    with pytest.raises(DataError, match="no takes yet"):
        classroom.teach()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("times", "reason"),
    [
        (np.arange(0, 1.05, 0.1), "short, at 1.0 of 3 seconds"),
        (np.r_[0:1.05:0.1, 2.5:3.05:0.1], "short"),
        (np.arange(0, 3.05, 0.5), "short"),
        (np.arange(0, 3.05, 0.125), "no signer was found"),
    ],
    ids=["truncated", "stalled", "low frame rate", "complete"],
)
def test_add_rejects_a_recording_with_dropped_frames(classroom, tmp_path, times, reason):
    blank_frames = [np.full((48, 64, 3), 128, np.uint8)] * len(times)
    recording = encode_video(tmp_path / "take.webm", blank_frames, "libvpx", times=times, live="1")
    with pytest.raises(slr_core.ClipError, match=reason):
        classroom.add("hello", recording, seconds=3)


def test_remove_and_undo_move_a_take_with_its_video(classroom):
    write_takes(classroom.folder / "Ana", {"rain": ("drop",)})
    (classroom.folder / "Ana/rain/1.webm").write_bytes(b"its video")
    before = read_take_files(classroom)
    change = classroom.remove(classroom.takes())
    assert [path.name for path in classroom.folder.iterdir()] == [".slr-trash"]
    classroom.undo(change)
    assert read_take_files(classroom) == before


def test_undo_overwrites_no_newer_take(classroom, clip, tmp_path):
    classroom.add("hello", clip)
    change = classroom.remove(classroom.takes())
    generate_take("drop").save(newer := tmp_path / "newer.npz")
    classroom.add("hello", newer)
    classroom.undo(change)
    assert read_take_files(classroom) == {
        "hello/take-1.npz": newer.read_bytes(),
        "hello/take-2.npz": clip.read_bytes(),
    }


def test_rename_applies_to_every_signer_and_merge_is_undoable(classroom):
    for directory, seed in ((".", 1), ("Ana", 2), ("Ivo", 2)):
        write_takes(classroom.folder / directory, {"hi": ("wave",), "rain": ("drop",)}, [seed])
    (classroom.folder / "slr-takes.md").touch()
    classroom.rename("hi", "Hi?")
    classroom.rename("HI?", "hi?")
    before = read_take_files(classroom)
    assert {"hi%3F/1.npz", "Ana/hi%3F/2.npz", "Ivo/hi%3F/2.npz"} < before.keys()

    merge = classroom.rename("rain", "HI?")
    assert {take.label for take in classroom.takes()} == {"hi?"}
    assert sorted(read_take_files(classroom).values()) == sorted(before.values())
    classroom.undo(merge)
    snapshots = [
        {(Path(name).parent, content) for name, content in snapshot.items()}
        for snapshot in (before, read_take_files(classroom))
    ]
    assert snapshots[0] == snapshots[1]


def test_failed_remove_is_rolled_back(classroom, monkeypatch):
    write_takes(classroom.folder, {"hello": ()}, seeds=(1, 2, 3))
    before, move = read_take_files(classroom), Path.rename

    def fail_on_third_take(source, target):
        if source.stem == "3":
            raise OSError("No space left")
        return move(source, target)

    monkeypatch.setattr(Path, "rename", fail_on_third_take)
    with pytest.raises(OSError, match="No space"):
        classroom.remove(classroom.takes())
    assert read_take_files(classroom) == before


@pytest.mark.slow
def test_review_reports_mislabelled_and_corrupt_takes_and_signs_with_few_takes(classroom):
    write_takes(classroom.folder / "Ana", SIGNS, seeds=(1, 2))
    write_takes(classroom.folder / "Ivo", {"hello": ("wave",), "rain": ("drop",)}, seeds=(3, 4))
    generate_take("drop", seed=9).save(mislabelled := classroom.folder / "Ivo/hello/9.npz")
    (corrupt := classroom.folder / "Ivo/rain/9.npz").write_bytes(b"nonsense")
    result = classroom.review()
    assert (result.look_alikes, list(result.unusable)) == ({mislabelled: "rain"}, [corrupt])
    assert (result.new_take, result.signs["hello"]) == (Tally(10, 11), Tally(4, 5))
    assert result.new_signer.tried == 9  # only Ana signs "round", so it is not scorable
    assert result.needs_takes == ["round"]


@pytest.mark.slow
def test_duplicate_take_is_reported_and_counted_once(classroom):
    write_takes(classroom.folder, SIGNS, seeds=(1, 2))
    generate_take("wave").save(duplicate := classroom.folder / "hello/3.npz")
    result = classroom.review()
    assert (list(result.warnings), result.new_take.tried) == ([duplicate], 6)


def test_emptying_the_trash_removes_its_cache_entries(classroom, clip, pose_run):
    cache, digest = (
        pose_run.recognizer.loader.cache,
        compute_content_digest(classroom.add("hello", clip)),
    )
    cache.put("reader", digest, {"frames": np.zeros(1)})
    classroom.remove(classroom.takes())
    assert cache.get("reader", digest) is not None
    classroom.empty_trash()
    assert cache.get("reader", digest) is None


def test_review_does_not_flag_a_correct_take_near_a_mislabelled_one():
    positions = {"a": (0, 1, 3), "b": (20, 21, 3.5)}  # 1-D; the last b is a mislabelled a
    takes = [
        Clip("", Path(str(position)), label, digest=str(position))
        for label, label_positions in positions.items()
        for position in label_positions
    ]
    takes[1], takes[2] = takes[2], takes[1]  # so that 3 and 3.5 are in different folds

    def predict_nearest(training_takes, held_out_takes):
        for query in held_out_takes:
            neighbor = min(
                training_takes, key=lambda other: abs(float(other.digest) - float(query.digest))
            )
            yield Prediction([Sign(neighbor.label, 1)])

    result = review_takes(takes, predict_nearest)
    assert (result.new_take, result.look_alikes) == (Tally(4, 6), {Path("3.5"): "a"})


def test_review_folds_do_not_leak_duplicates_or_signers():
    rows = ["a Ana 1", "a Ana 1", "a Ana 2", "a Ivo 3", "a - 4", "b Ana 5", "b Ivo 6", "c Ivo 7"]
    takes = [
        Clip(row, Path(str(index)), label, signer.strip("-") or None, digest=digest)
        for index, row in enumerate(rows)
        for label, signer, digest in [row.split()]
    ]
    training_signers = []

    def predict_constant(training_takes, held_out_takes):
        assert not {take.digest for take in training_takes} & {
            take.digest for take in held_out_takes
        }
        training_signers.append({take.signer for take in training_takes})
        return [Prediction([Sign("a", 1)])] * len(held_out_takes)

    result = review_takes(takes, predict_constant)
    assert training_signers[-3:-1] == [{"Ivo"}, {"Ana"}]
    assert (result.new_take, result.new_signer) == (Tally(4, 6), Tally(3, 5))
    # With a single label, no prediction is scorable.
    assert review_takes(takes[:5], predict_constant).new_take == Tally(0, 0)
