import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import slr_core
from helpers import (
    QUICK_VIDEO_OVERRIDES,
    generate_take,
    have_same_weights,
    make_quick_pose_recipe,
    predict_probabilities,
    run_slr,
)
from slr_core import Clip, Dataset, ModelError, Recipe, Recognizer
from slr_core.datasets.discovery import load_dataset
from slr_core.plugin_tools import is_video
from slr_core.training.selection import fit_weights
from slr_keypoints.reader import PoseReader


@pytest.fixture(scope="module")
def other_run(pose_data, tmp_path_factory):
    recipe = make_quick_pose_recipe(input__frames=8, train__epochs=10)
    return slr_core.train(pose_data, recipe, out=tmp_path_factory.mktemp("other"), seed=1)


def test_fit_weights_recovers_the_generating_weights():
    torch.manual_seed(0)
    logits = 2 * torch.randn(4000, 3, 5)
    true_weights = torch.tensor([1.0, 0.4, 0.0])
    labels = torch.distributions.Categorical(logits=true_weights @ logits).sample()
    assert torch.allclose(fit_weights(logits, labels), true_weights, atol=0.07)


def test_fuse_counts_a_duplicate_validation_clip_once(pose_run, other_run, pose_data, tmp_path):
    data = shutil.copytree(pose_data, tmp_path / "data")
    validation_ids = [
        record.id for record in pose_run.recognizer.card.clips if record.part == "val"
    ]
    (first,) = data.glob(f"{validation_ids[0]}.*")
    shutil.copy(first, first.with_stem("again"))
    fused = slr_core.fuse([pose_run.folder, other_run.folder], data, out=tmp_path / "fused")
    assert fused.card.metrics["val"]["clips"] == len(validation_ids)


@pytest.mark.slow
def test_fused_probabilities_are_the_weighted_product_of_the_models(
    pose_run, other_run, pose_data, tmp_path
):
    completed = run_slr(
        "fuse", pose_run.folder, other_run.folder, "--data", pose_data, "--out", tmp_path
    )
    assert completed.exit_code == 0
    fused = Recognizer.load(tmp_path)
    product = np.prod(
        [
            predict_probabilities(run.recognizer, generate_take()) ** member.weight
            for run, member in zip((pose_run, other_run), fused.members, strict=True)
        ],
        axis=0,
    )
    actual = predict_probabilities(fused, generate_take())
    assert np.allclose(actual / actual.sum(), product / product.sum(), atol=1e-5)
    assert 0.9 < actual.sum() < 1
    scores = slr_core.evaluate(fused, pose_data, split="val")
    assert scores.top(1) == fused.card.metrics["val"]["top1"]
    assert slr_core.evaluate(fused, pose_data).already_seen == 0


def test_ensemble_members_read_each_clip_once(pose_run, other_run, pose_data, monkeypatch):
    members = [*pose_run.recognizer.members, *other_run.recognizer.members] * 2
    reads, read = [], PoseReader.read
    monkeypatch.setattr(PoseReader, "read", lambda *args: reads.append(1) or read(*args))
    Recognizer(pose_run.recognizer.labels, members).predict(sorted(pose_data.rglob("*.npz"))[:3])
    assert len(reads) == 3


@pytest.mark.slow
def test_fuse_combines_pose_and_video_from_separate_data_sets(video_data, tmp_path):
    videos = load_dataset(video_data, is_video)
    sign_parameters = [
        (path, shape) for path in ("wave", "drop", "circle") for shape in ("flat", "point")
    ]
    for seed, clip in enumerate(videos.clips):
        generate_take(*sign_parameters[videos.labels.index(clip.label)], seed).save(
            tmp_path / f"points/{clip.id}.npz"
        )
    sources = [tmp_path / "points", video_data]
    recipes = (
        make_quick_pose_recipe(train__epochs=15),
        Recipe.resolve("video", overrides={**QUICK_VIDEO_OVERRIDES, "train.epochs": 2}),
    )
    runs = [
        slr_core.train(data, recipe, out=tmp_path / f"run-{index}").folder
        for index, (data, recipe) in enumerate(zip(sources, recipes, strict=True))
    ]
    fused = slr_core.fuse(runs, sources, out=tmp_path / "fused")
    completed = run_slr(
        "evaluate", tmp_path / "fused", video_data, sources[0], "--split", "val", "--json"
    )
    assert json.loads(completed.stdout)["top1"] == fused.card.metrics["val"]["top1"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [{"split_by": "random"}, {"refit": True}])
def test_fuse_rejects_a_model_trained_on_held_out_clips(pose_run, pose_data, tmp_path, arguments):
    leaky = slr_core.train(
        pose_data, make_quick_pose_recipe(train__epochs=1), out=tmp_path / "leaky", **arguments
    )
    with pytest.raises(ModelError, match=r"trained on \d+ validation or test clips"):
        slr_core.fuse([pose_run.folder, leaky.folder], pose_data, out=tmp_path / "fused")
    assert not (tmp_path / "fused").exists()


def test_fuse_rejects_invalid_arguments(pose_run, video_run, other_run, pose_data, tmp_path):
    pair = [pose_run.folder, other_run.folder]
    with pytest.raises(ModelError, match="knows signs that"):
        slr_core.fuse([pose_run.folder, video_run.folder], pose_data, out=tmp_path)
    with pytest.raises(ModelError, match="already holds"):
        slr_core.fuse(pair, pose_data, out=other_run.folder)
    with pytest.raises(slr_core.OptionError, match="once for each"):
        slr_core.fuse(pair, [pose_data] * 3, out=tmp_path)
    generate_take().save(path := tmp_path / "new.npz")
    with pytest.raises(slr_core.DataError, match="no clip on which every model validated"):
        slr_core.fuse(pair, Dataset((Clip("new", path, "flat-wave"),)), out=tmp_path / "fused")


def test_evaluate_rejects_two_data_sets_for_one_modality(pose_run, pose_data):
    with pytest.raises(slr_core.OptionError, match="Give one data set"):
        slr_core.evaluate(pose_run.recognizer, [pose_data, pose_data])


@pytest.mark.slow
def test_fused_model_inherits_terms_from_every_model(pose_run, other_run, pose_data, tmp_path):
    models = [
        replace(run.recognizer, card=run.recognizer.card.with_fields(terms))
        for run, terms in ((pose_run, "Ask first."), (other_run, "No selling."))
    ]
    assert slr_core.fuse(models, pose_data, out=tmp_path).card.terms == [
        "Ask first.",
        "No selling.",
    ]


@pytest.mark.slow
def test_ensemble_run_resumes_to_identical_weights(pose_data, tmp_path):
    class InterruptInSecondMember(slr_core.Progress):
        def advance(self, task, completed, total, detail=""):
            if task == "Training 2 of 3" and completed > total / 2:
                raise KeyboardInterrupt

    recipe = make_quick_pose_recipe(train__members=3)
    uninterrupted = slr_core.train(pose_data, recipe, out=tmp_path / "uninterrupted").recognizer
    with pytest.raises(KeyboardInterrupt):
        slr_core.train(
            pose_data, recipe, out=tmp_path / "interrupted", progress=InterruptInSecondMember()
        )
    slr_core.train(pose_data, recipe, out=tmp_path / "interrupted", resume=True)
    assert have_same_weights(tmp_path / "uninterrupted", tmp_path / "interrupted")
    assert (
        len({member.network.bert.class_token.sum().item() for member in uninterrupted.members}) == 3
    )
    assert (
        slr_core.evaluate(uninterrupted, pose_data, split="val").top(1)
        == uninterrupted.card.metrics["val"]["top1"]
    )
    assert not list((tmp_path / "interrupted").glob("checkpoint*"))
