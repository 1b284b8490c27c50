import re
import shutil
from collections import Counter

import numpy as np
import pytest

import slr_core
from helpers import create_distinct_files, generate_take, list_dataset, make_quick_pose_recipe
from slr_keypoints.skeleton import HAND_SLICE
from slr_pose import JOINTS, Keypoints


def test_inspect_lists_clips_for_each_problem_kind(tmp_path):
    for name, seed in (("a", 1), ("copy", 1), ("b", 2), ("spare", 3)):
        generate_take(seed=seed).save(tmp_path / f"{name}.npz")
    create_distinct_files(tmp_path, "broken.mp4")
    (tmp_path / "list.csv").write_text(
        "path,label,signer,split\n"
        "a.npz,yes,ana,train\ncopy.npz,no,ivo,test\nb.npz,yes,ana,val\n"
        "gone.npz,no,ivo,test\nbroken.mp4,no,eva,train\n"
    )
    audit = slr_core.inspect(tmp_path)
    problems = {problem.kind: problem for problem in audit.problems}
    assert {kind: problem.clips for kind, problem in problems.items()} == {
        "missing": ["gone"],
        "unlisted": [str(tmp_path / "spare.npz")],
        "unreadable": ["broken"],
        "identical": ["a", "copy"],
        "shared-signers": ["b"],
        "few-clips": ["a", "copy", "b", "gone", "broken"],
    }
    assert "across splits (test, train) under different labels" in problems["identical"].message
    assert audit.count_by("signer") == {"ana": 2, "eva": 1, "ivo": 2}


@pytest.mark.slow
def test_inspect_finds_18_identical_pairs_in_wlasl100(real_data):
    audit = slr_core.inspect(real_data / "wlasl100-keypoints")
    summary = audit.to_json()
    assert [summary[key] for key in ("clips", "labels", "signers")] == [2038, 100, 97]
    assert Counter(problem.kind for problem in audit.problems) == {
        "doubtful": 1,
        "identical": 18,
        "shared-signers": 2,
    }
    messages = " ".join(problem.message for problem in audit.problems)
    assert (messages.count("across splits"), messages.count("different labels")) == (8, 6)
    assert "in test who are also in train: 52 of 56" in messages


def test_inspect_applies_file_overrides(tmp_path):
    (tmp_path / "yes").mkdir()
    np.save(tmp_path / "yes/1.npy", np.ones((5, 543, 3)))
    for overrides, unreadable in (({}, True), ({"input.order": "kaggle"}, False)):
        kinds = {
            problem.kind for problem in slr_core.inspect(tmp_path, overrides=overrides).problems
        }
        assert ("unreadable" in kinds) == unreadable


def test_unsupported_files_exclude_documentation_and_sidecars(tmp_path):
    create_distinct_files(
        tmp_path, "yes/1.mp4", "yes/1.jpg", "yes/1.mp4.json", "yes/Thumbs.db", "yes/notes.txt"
    )
    create_distinct_files(
        tmp_path, "README.md", "LICENSE", "metadata.json", "no/1.swf", "no/2.csv", "more.zip"
    )
    (tmp_path / "linked").symlink_to(tmp_path / "unmounted")
    names = {path.relative_to(tmp_path).as_posix() for path in list_dataset(tmp_path).unsupported}
    assert names == {"no/1.swf", "no/2.csv", "more.zip", "linked"}


@pytest.mark.slow
@pytest.mark.parametrize("command", ["inspect", "train", "torch_datasets", "teach", "embed"])
def test_api_reports_every_unused_file(tmp_path, pose_data, pose_run, caplog, command):
    data = shutil.copytree(pose_data, tmp_path / "data")
    create_distinct_files(data, "README.md", "unlabelled.npz")
    signer_directories = [path for path in data.iterdir() if path.is_dir()]
    for seed, directory in enumerate(signer_directories):
        create_distinct_files(
            data, *(f"{directory.name}/flat-wave/{name}" for name in ("8.swf", "corrupt.npz"))
        )
        points = (clip := generate_take(seed=seed + 900)).select(JOINTS)
        points[np.arange(len(points)) % 15 != 7, HAND_SLICE] = np.nan
        Keypoints(points, JOINTS, size=clip.size).save(directory / "flat-wave/untracked.npz")
    problems = []
    match command:
        case "inspect":
            problems = slr_core.inspect(data).problems
        case "train":
            slr_core.train(data, make_quick_pose_recipe(train__epochs=1), out=tmp_path / "run")
        case "torch_datasets":
            slr_core.torch_datasets(data, make_quick_pose_recipe())
        case _:
            getattr(slr_core, command)(data, pose_run.recognizer)
    report = caplog.text + "\n".join(problem.format_note() for problem in problems)
    assert re.search(r"1 file with no label.*unlabelled\.npz", report)
    assert f"format that is not read ({len(signer_directories)} .swf)" in report
    assert re.search(r"may be misread.*untracked", report)
    unusable_counts = map(int, re.findall(r"Cannot use (\d+) clip", report))
    assert sum(unusable_counts) == len(signer_directories)
    assert "README" not in report
