import csv
import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import (
    QUICK_POSE_OVERRIDES,
    NoteRecorder,
    have_same_weights,
    make_quick_pose_recipe,
    run_slr,
)
from slr_core import Clip, DataError, Dataset, crossvalidate
from slr_core.datasets.splits import split_into_folds
from slr_core.media.identity import Identity
from slr_keypoints.reader import PoseReader

FLAGS = [
    "--plugin=pose",
    "--device=cpu",
    *(f"--set={key}={value}" for key, value in QUICK_POSE_OVERRIDES.items()),
]


def build_dataset(rows):
    """Return a data set with one clip for each (label, signer, content key) row."""
    clips = (
        Clip(str(index), Path(), str(sign), signer, digest=str(key), identity=Identity((str(key),)))
        for index, (sign, signer, key) in enumerate(rows)
    )
    return Dataset(tuple(clips), held_out=0.2)


def build_grid_dataset(label_count, signers, take_count):
    return build_dataset(
        (*row[:2], row) for row in product(range(label_count), signers, range(take_count))
    )


def test_split_into_folds_divides_ten_signers_six_two_two():
    splits = split_into_folds(build_grid_dataset(4, "abcdefghij", 5), None)
    signers = [
        [{clip.signer for clip in item} for item in split.clips_by_split.values()]
        for split in splits
    ]
    assert [[*map(len, parts)] for parts in signers] == [[6, 2, 2]] * 5
    assert all(len(set().union(*parts)) == 10 for parts in signers)
    assert sorted(signer for *_, test in signers for signer in test) == list("abcdefghij")


@pytest.mark.parametrize(("signers", "split_by"), [([None], None), ("a", None), ("ab", "random")])
def test_random_folds_are_stratified_by_label(signers, split_by):
    splits = split_into_folds(build_grid_dataset(7, signers, 6), 3, split_by)
    tested = [Counter(clip.label for clip in split.clips_by_split["test"]) for split in splits]
    assert tested == [dict.fromkeys("0123456", 2 * len(signers))] * 3


def test_signer_folds_are_balanced_by_clip_count():
    sizes = {"a": 6, "b": 3, "c": 2, "d": 1}
    dataset = build_dataset(
        (0, name, (name, index)) for name in sizes for index in range(sizes[name])
    )
    assert [len(split.clips_by_split["test"]) for split in split_into_folds(dataset, 2)] == [6, 6]
    assert len(split_into_folds(dataset, None)) == 4


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abcde"), st.integers(0, 30))),
    st.sampled_from(["signer", "random"]),
)
def test_folds_test_each_clip_once_without_duplicate_leakage(rows, split_by):
    dataset = build_dataset([(0, "a", -1), (0, "b", -2), *rows])
    splits = split_into_folds(dataset, 2, split_by)
    tested = Counter(
        (clip.label, clip.digest) for item in splits for clip in item.clips_by_split["test"]
    )
    assert tested == Counter({(clip.label, clip.digest) for clip in dataset.clips})
    for split in splits:
        train, val, test = (
            {clip.digest for clip in item} for item in split.clips_by_split.values()
        )
        assert len(train | val | test) == len(train) + len(val) + len(test)
    shuffled = split_into_folds(replace(dataset, clips=dataset.clips[::-1]), 2, split_by)
    assert [set(item.clips_by_split["test"]) for item in shuffled] == [
        set(item.clips_by_split["test"]) for item in splits
    ]


@pytest.mark.parametrize(
    ("signers", "fold_count", "message"),
    [("abc", 4, "4 folds need as many signers, and the data has 3"), (["a", None], 2, "a signer")],
)
def test_split_into_folds_rejects_too_few_signers(signers, fold_count, message):
    with pytest.raises(DataError, match=message):
        split_into_folds(build_grid_dataset(2, signers, 2), fold_count, "signer")


@pytest.fixture(scope="module")
def data(pose_data, tmp_path_factory):
    directory = shutil.copytree(pose_data, tmp_path_factory.mktemp("folds") / "data")
    np.savez(directory / "signer-1/flat-wave/0.npz", np.full((9, 75, 3), np.nan))
    return directory


@pytest.fixture(scope="module")
def completed_run(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("completed")
    return out, crossvalidate(data, make_quick_pose_recipe(), folds=2, out=out, device="cpu")


@pytest.mark.slow
def test_fold_scores_match_evaluate(data, completed_run):
    out, scores = completed_run
    fold_scores = [slr_core.evaluate(out / f"fold-{index}", data) for index in (1, 2)]
    result = scores.to_json()
    assert result["folds"] == [item.to_json() for item in fold_scores]
    assert result.keys() == fold_scores[0].to_json().keys() | {"folds"}
    assert (result["clips"], result["signers"], len(result["skipped"])) == (72, "new", 1)
    assert result["top1"] == pytest.approx((fold_scores[0].top(1) + fold_scores[1].top(1)) / 2)

    with (out / "predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert Counter(row["fold"] for row in rows) == {"1": 36, "2": 36}
    for signer, item in result["by_signer"].items():
        is_correct = [row["predicted"] == row["label"] for row in rows if row["signer"] == signer]
        assert item == {"clips": 12, "top1": sum(is_correct) / 12}


@pytest.mark.slow
def test_crossvalidate_resumes_identically_and_reads_are_independent_of_fold_count(
    data, completed_run, tmp_path, monkeypatch
):
    class InterruptInSecondFold(NoteRecorder):
        def record(self, task, epoch, values):
            if (task, epoch) == ("Fold 2 of 2: training", 3):
                raise KeyboardInterrupt

    reads, read = [], PoseReader.read
    monkeypatch.setattr(PoseReader, "read", lambda *args: reads.append(args[1].id) or read(*args))

    def run_crossvalidation(out, progress, folds=2):
        reads.clear()
        return crossvalidate(
            data, make_quick_pose_recipe(), folds=folds, out=out, progress=progress
        )

    with pytest.raises(KeyboardInterrupt):
        run_crossvalidation(tmp_path / "two", InterruptInSecondFold())
    resumed = run_crossvalidation(tmp_path / "two", notes := NoteRecorder())
    assert "Fold 1 of 2 is already trained" in notes.text
    assert "Resuming after epoch 2" in notes.text
    assert have_same_weights(tmp_path / "two/fold-2", completed_run[0] / "fold-2")
    assert resumed.to_json() == completed_run[1].to_json()

    two_fold_reads = sorted(reads)
    run_crossvalidation(tmp_path / "three", NoteRecorder(), folds=3)
    assert sorted(reads) == two_fold_reads


@pytest.mark.slow
def test_crossvalidate_command_is_idempotent(data, completed_run):
    out, scores = completed_run
    command = ["crossvalidate", data, *FLAGS, "--out", out]
    modification_times = {path: path.stat().st_mtime_ns for path in out.rglob("*.csv")}
    assert json.loads(run_slr(*command, "--folds=2", "--json").stdout) == scores.to_json()
    assert all(f"signer-{index} " in run_slr(*command, "--folds=2").stdout for index in (0, 5))
    assert "folds was 2 and is now 3" in run_slr(*command, "--folds=3").stderr
    assert "already exists" in run_slr(*command, "--folds=2", "--no-resume").stderr
    assert "Give one of them" in run_slr("evaluate", out, data).stderr
    assert "Give fewer --folds" in run_slr(*command, "--folds=7").stderr
    assert modification_times == {path: path.stat().st_mtime_ns for path in out.rglob("*.csv")}


def test_crossvalidate_excludes_clips_seen_by_the_base_model(pose_run, pose_data, tmp_path):
    with pytest.raises(DataError, match="no clip that can be tested"):
        crossvalidate(pose_data, start_from=pose_run.folder, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_compare_treats_a_directory_of_folds_as_one_model(data, completed_run, pose_run):
    out, scores = completed_run
    self_comparison = slr_core.compare([out, out], data)
    assert self_comparison.models[0].scores.summary() == scores.summary()
    one_fold = slr_core.compare([out, out / "fold-2"], data)
    assert one_fold.models[0].scores.summary() == scores.folds[1].summary()
    with pytest.raises(DataError, match="Several folds"):
        slr_core.compare([out, out], pose_run.data)
