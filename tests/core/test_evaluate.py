import codecs
import csv
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import slr_core
from helpers import NoteRecorder, generate_take, make_quick_pose_recipe, run_slr, write_takes
from slr_core import Clip, ClipError, NoSignError, Scores, evaluate
from slr_core.datasets.signers import Signer
from slr_core.evaluation.metrics import Outcome, compute_wilson_interval
from slr_core.media.identity import Identity
from slr_core.model_store.leakage_index import ClipRecord
from slr_core.model_store.metadata import ModelMetadata


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),  # from Newcombe (1998), table 1
    [(81, 263, (0.2553, 0.3662)), (15, 148, (0.0624, 0.1605)), (0, 20, (0, 0.1611))],
)
def test_wilson_interval_matches_published_values(successes, trials, interval):
    assert compute_wilson_interval(successes, trials) == pytest.approx(interval, abs=1e-4)


def test_scores_match_hand_computed_values():
    predicts_a, labels = torch.tensor([0.5, 0.3, 0.2]), ["a", "b", "c"]
    results = [
        *[("a", predicts_a)] * 3,
        *[("b", predicts_a)] * 2,
        ("a", NoSignError("x")),
        ("c", ClipError("y")),
    ]
    model = slr_core.Recognizer(labels, [])
    outcomes = [
        Outcome.from_prediction(Clip("", Path(), label, "ana"), result, model)
        for label, result in results
    ]
    scores = Scores("test", outcomes, labels, training_signers={Signer("ivo")})
    assert (scores.top(1), scores.top(2)) == (3 / 6, 5 / 6)
    assert (scores.sure, scores.sure_and_right) == (5, 3)
    assert scores.mean_per_class == (3 / 4 + 0) / 2
    assert scores.confusions == [("b", "a", 2)]
    assert "Covers 6 of 7 listed clips." in scores.caveats()
    assert [row["counted_as_miss"] for row in scores.to_json()["skipped"]] == [True, False]
    familiarities = [
        replace(scores, training_signers={Signer(name)}).signers for name in ("ivo", "Ana", None)
    ]
    assert familiarities == ["new", "shared", "unknown"]


@pytest.fixture
def data(pose_data, tmp_path):
    return shutil.copytree(pose_data, tmp_path / "copy")


def get_clip_ids(pose_run, split_name):
    return [clip.id for clip in pose_run.recognizer.card.clips if clip.part == split_name]


@pytest.mark.slow
def test_evaluate_uses_recorded_split(pose_run, data):
    scores = evaluate(pose_run.folder, data)
    assert [outcome.clip.id for outcome in scores.outcomes] == get_clip_ids(pose_run, "test")
    assert (scores.signers, scores.already_seen) == ("new", 0)
    assert scores.top(1) > 0.9
    assert (
        evaluate(pose_run.folder, data, split="val").top(1)
        == pose_run.recognizer.card.metrics["val"]["top1"]
    )
    assert "validated on 60 " in " ".join(evaluate(pose_run.folder, data, split="all").caveats())


def test_evaluate_excludes_renamed_training_clips(pose_run, data, tmp_path):
    training_id = get_clip_ids(pose_run, "train")[0]
    for relative_path in ("test/flat-circle/new-name.npz", "train/flat-wave/other-name.npz"):
        (copy := tmp_path / "renamed" / relative_path).parent.mkdir(parents=True)
        shutil.copy(data / f"{training_id}.npz", copy)
    with pytest.raises(slr_core.DataError, match="no test clips"):
        evaluate(pose_run.folder, tmp_path / "renamed")


def test_coverage_counts_empty_corrupt_and_removed_clips(pose_run, data):
    empty, corrupt, removed = (data / f"{name}.npz" for name in get_clip_ids(pose_run, "test")[:3])
    np.savez(empty, np.full((9, 75, 3), np.nan))
    corrupt.write_bytes(b"PK")
    removed.unlink()
    summary = evaluate(pose_run.folder, data).summary()
    assert (summary["clips"], summary["listed"]) == (10, 12)
    assert summary["top10"] == 0.9


def test_evaluate_treats_new_data_as_test_and_skips_unknown_labels(pose_run, tmp_path):
    generate_take("wave", "flat", 7).save(tmp_path / "Flat-Wave/a.npz")
    generate_take("drop", "flat", 7).save(tmp_path / "novel/a.npz")
    result = evaluate(pose_run.folder, tmp_path).to_json()
    assert (result["clips"], result["top1"], result["signers"]) == (1, 1, "unknown")
    assert "does not know the sign novel" in result["skipped"][0]["reason"]


def test_report_is_self_contained_and_escapes_user_text(pose_run, tmp_path):
    generate_take("wave", "flat").save(tmp_path / "<b>.npz")
    (tmp_path / "list.csv").write_text("path,label,signer\n<b>.npz,point-drop,<script>x</script>\n")
    scores = evaluate(pose_run.recognizer, tmp_path)
    slr_core.write_report(pose_run.recognizer, scores, tmp_path / "report.html", names=True)
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<b>point-drop</b> classified as <b>flat-wave</b>" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"]
    assert page.count("<polyline") == 2


@pytest.mark.slow
def test_untrained_label_counts_as_error_before_and_after_prepare(pose_data, tmp_path):
    files = sorted(pose_data.glob("*/flat-*/*.npz"))
    rows = [f"{path},{path.parent.name},train" for path in files[1:]]
    rows += [f"{files[0]},unlearnt,test"]
    (tmp_path / "list.csv").write_text("\n".join(["path,label,split", *rows]))
    run = slr_core.train(tmp_path / "list.csv", make_quick_pose_recipe(), out=tmp_path / "run")
    slr_core.prepare(tmp_path / "list.csv", "pose", out=tmp_path / "copy")
    for data in ("list.csv", "copy"):
        scores = evaluate(run.folder, tmp_path / data)
        assert (len(scores.listed), scores.top(10)) == (1, 0)


def test_recorded_file_options_apply_by_content_not_directory_name(pose_run, tmp_path):
    signs = {"hello": ("wave", "flat"), "rain": ("drop", "point")}
    widescreen_source = slr_core.DataSource(
        write_takes(tmp_path / "ana/clips", signs), overrides={"input.aspect": 1.78}
    )
    model = slr_core.teach(widescreen_source, pose_run.recognizer)
    for directory, expected in ((widescreen_source.path, True), (tmp_path / "ivo/clips", False)):
        write_takes(directory, signs, seeds=(2,))
        scores = slr_core.evaluate(model, directory, progress=(notes := NoteRecorder()))
        assert bool(scores.outcomes[0].clip.file_options) == expected
        assert ("as in training" in notes.text) == expected


def test_by_name_record_matches_in_joined_datasets():
    record = ClipRecord(
        id="69241", part="train", signer=None, origin=None, identity=Identity(), by_name=True
    )
    joined, unjoined = (
        Clip("A/69241", Path(), digest="new", id_prefix=prefix) for prefix in ("A/", "")
    )
    assert ModelMetadata().with_fields(inherited=[record]).find_splits([joined, unjoined]) == [
        "train",
        None,
    ]


def test_predictions_csv_lists_each_clip_and_escapes_formulas(pose_run, tmp_path):
    generate_take("wave", "flat").save(tmp_path / "a.npz")
    generate_take("drop", "point", seed=2).save(tmp_path / "b.npz")
    np.savez(tmp_path / "c.npz", np.full((9, 75, 3), np.nan))
    listing = "a.npz,flat-wave,=1+1\nb.npz,flat-wave,Zoë\nc.npz,flat-wave,\nb.npz,@new,"
    (tmp_path / "list.csv").write_text(f"path,label,signer\n{listing}", encoding="utf-8")
    output_path = tmp_path / "out.csv"
    command = ("evaluate", pose_run.folder, tmp_path / "list.csv", "--predictions", output_path)
    assert run_slr(*command).exit_code == 0

    assert output_path.read_bytes().startswith(codecs.BOM_UTF8)
    with output_path.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [[row[key] for key in ("signer", "label", "predicted", "right")] for row in rows] == [
        ["'=1+1", "flat-wave", "flat-wave", "1"],
        ["Zoë", "flat-wave", "point-drop", "0"],
        ["", "flat-wave", "", "0"],
        ["", "'@new", "", ""],
    ]
    expected = pose_run.recognizer.predict(tmp_path / "a.npz")
    assert float(rows[0]["probability"]) == pytest.approx(expected.probability, abs=1e-4)
    assert "already exists" in run_slr(*command).stderr


def test_evaluate_reports_clips_excluded_by_base_model(pose_run, pose_data, tmp_path):
    training_ids = [name for name in get_clip_ids(pose_run, "train") if "flat-wave" in name][:3]
    (test_directory := tmp_path / "data/test/flat-wave").mkdir(parents=True)
    for number, name in enumerate(training_ids):
        shutil.copy(pose_data / f"{name}.npz", test_directory / f"{number}.npz")
    generate_take(seed=70).save(test_directory / "new.npz")
    write_takes(tmp_path / "data/train", {"flat-wave": ("wave", "flat")}, seeds=[71])
    slr_core.teach(tmp_path / "data", pose_run.folder, out=tmp_path / "taught")
    caveats = " ".join(evaluate(tmp_path / "taught", tmp_path / "data").caveats())
    assert "Covers 1 of 4 listed clips." in caveats
    assert "Left out 3: the model's base trained or validated on" in caveats
    (test_directory / "new.npz").unlink()
    with pytest.raises(slr_core.DataError, match="base trained or validated on 3 of them"):
        evaluate(tmp_path / "taught", tmp_path / "data")


def test_predictions_never_overwrite_input_table(pose_run, tmp_path):
    generate_take().save(tmp_path / "a.npz")
    (table := tmp_path / "list.csv").write_text(content := "path,label\na.npz,flat-wave\n")
    result = run_slr("evaluate", pose_run.folder, table, "--predictions", table, "--overwrite")
    assert "is an input" in result.stderr
    with pytest.raises(slr_core.OptionError, match="is an input"):
        slr_core.write_predictions(evaluate(pose_run.folder, table), table, overwrite=True)
    assert table.read_text() == content
