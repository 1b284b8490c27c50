import json
import math
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import run_slr
from slr_core import compare
from slr_core.evaluation.significance import apply_holm_correction, compute_mcnemar_p_value
from slr_keypoints.io import loading


@pytest.mark.parametrize(
    ("counts", "p_value"),
    [
        ((1, 7), 0.0703),  # Fagerland, Lydersen and Laake (2013), the airway data
        ((6, 0), 2 / 64),
        ((0, 0), 1),
        ((9, 9), 1),
        ((49_690, 50_310), 0.0503),  # by the normal approximation, z = 619 / 316.2
    ],
)
def test_mcnemar_matches_published_values(counts, p_value):
    assert compute_mcnemar_p_value(*counts) == pytest.approx(p_value, abs=1e-4)


@given(st.integers(0, 60), st.integers(0, 60))
def test_mcnemar_equals_binomial_tail_probability(only_first, only_second):
    trial_count = only_first + only_second
    tail_counts = (
        count
        for count in range(trial_count + 1)
        if abs(2 * count - trial_count) >= abs(only_first - only_second)
    )
    assert compute_mcnemar_p_value(only_first, only_second) == pytest.approx(
        sum(math.comb(trial_count, k) for k in tail_counts) / 2**trial_count
    )


def test_holm_correction_matches_known_values():
    assert apply_holm_correction([0.01, 0.04, 0.03, 0.005]) == pytest.approx(
        [0.03, 0.06, 0.06, 0.02]
    )
    assert apply_holm_correction([0.7, 0.6]) == [1, 1]


def rotate_labels(model, indices):
    """Return `model` with the labels at `indices` rotated, so that it misclassifies them."""
    labels = list(model.labels)
    for index, label in zip(
        indices, [labels[index] for index in (*indices[1:], indices[0])], strict=True
    ):
        labels[index] = label
    return replace(model, labels=labels)


@pytest.mark.slow
def test_compare_reports_differences_size_and_latency(pose_run, pose_data):
    model = pose_run.recognizer
    ensemble = replace(model, members=[replace(model.members[0], weight=0.5)] * 2)
    result = compare(
        [ensemble, rotate_labels(model, [0, 1]), rotate_labels(model, range(6))], pose_data
    )
    assert [item.scores.top(1) for item in result.models] == [1, 8 / 12, 0]
    assert [
        (pair.first, pair.second, pair.only_first, pair.only_second, pair.significant)
        for pair in result.differences
    ] == [
        ("model 1", "model 2", 4, 0, False),
        ("model 1", "model 3", 12, 0, True),
        ("model 2", "model 3", 8, 0, True),
    ]
    p_values = [2 / 2**4, 3 * 2 / 2**12, 2 * 2 / 2**8]
    assert [pair.p_value for pair in result.differences] == pytest.approx(p_values)
    double, single, _ = result.models
    assert double.parameters == 2 * single.parameters
    file_size = (pose_run.folder / "model.safetensors").stat().st_size
    assert single.megabytes == pytest.approx(file_size / 1e6, rel=0.05)
    assert single.milliseconds > 0


def reassign_splits(model, get_split):
    records = [item.model_copy(update={"part": get_split(item)}) for item in model.card.clips]
    return replace(model, card=model.card.with_fields(clips=records))


@pytest.mark.slow
def test_compare_excludes_clips_that_any_model_trained_on(pose_run, pose_data):
    model = pose_run.recognizer
    other = reassign_splits(model, lambda clip: "train" if clip.id.endswith("0") else "test")
    result = compare([model, other], pose_data).to_json()
    assert (result["clips"], result["left_out"]) == (6, 6 + 30)
    assert [item["clips"] for item in result["models"]] == [6, 6]
    disjoint_model = reassign_splits(model, lambda clip: "train" if clip.part == "test" else "test")
    with pytest.raises(slr_core.DataError, match="No clip is a test clip for every model"):
        compare([model, disjoint_model], pose_data)


@pytest.mark.slow
def test_compare_command_reports_significance(pose_run, pose_data, tmp_path):
    rotate_labels(pose_run.recognizer, range(6)).save(worse := tmp_path / "worse")
    command = ["compare", worse, pose_run.folder, "--data", pose_data]
    output = run_slr(*command).stdout
    assert f"{pose_run.folder} leads {worse} by 100.0 points, which is more than chance" in output
    (pair,) = json.loads(run_slr(*command, "--json").stdout)["differences"]
    assert (pair["top1"], pair["only_second"], pair["significant"]) == (-1, 12, True)
    assert run_slr("compare", worse, "--data", pose_data).exit_code == 2


def test_compare_reads_training_clips_once(pose_run, pose_data, monkeypatch):
    read, paths = loading.read, []
    monkeypatch.setattr(
        loading, "read", lambda path, *rest: paths.append(path) or read(path, *rest)
    )
    slr_core.compare([pose_run.folder] * 3, pose_data)
    training_ids = {clip.id for clip in pose_run.recognizer.card.clips if clip.part == "train"}
    ids = [path.relative_to(pose_data).with_suffix("").as_posix() for path in paths]
    assert sorted(name for name in ids if name in training_ids) == sorted(training_ids)
