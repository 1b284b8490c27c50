import json
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest

import slr_core
from helpers import NoteRecorder, generate_take, make_quick_pose_recipe, run_slr, write_takes
from slr_core import Clip, Recognizer
from slr_core.datasets.synonyms import find_synonyms
from slr_core.inference.member import ModelOutput
from slr_core.inference.prototype_head import PrototypeHead
from slr_core.media.identity import Identity
from slr_core.model_store.config import SimilarityOptions
from slr_core.training.calibration import fit_rejection_threshold
from slr_keypoints.skeleton import HAND_SLICE
from slr_pose import JOINTS, Keypoints


def make_static_clip(clip, seed=0):
    """Return the middle frame of `clip`, repeated with simulated tracker noise."""
    points = np.repeat(clip.select(JOINTS)[len(clip) // 2][None], 30, axis=0)
    points += np.random.default_rng(seed).normal(0, 0.001, points.shape)
    return Keypoints(points, JOINTS, size=clip.size)


def make_noise_clip(seed):
    """Return a clip whose hands have a random position and shape in each frame."""
    points, rng = (clip := generate_take()).select(JOINTS), np.random.default_rng(seed)
    shapes = rng.normal(0, 0.02, points[:, HAND_SLICE].shape)
    points[:, HAND_SLICE] = rng.uniform(0.3, 0.7, (len(points), 1, 3)) + shapes
    return Keypoints(points, JOINTS, size=clip.size)


def test_prototype_head_matches_the_similarity_formula():
    head = PrototypeHead(
        SimilarityOptions(rejection_threshold=0.3, scale=20),
        center=np.zeros(2),
        projection=np.eye(2),
        whitening=np.eye(2),
        prototypes=np.array([[1.0, 0], [0.6, 0.8], [0, 1]]),
        label_indices=np.array([0, 1, 0]),
        hubness_penalty=np.zeros(3),
        min_motion=np.zeros(3),
        negatives=np.zeros((0, 2)),
        cohort_embeddings=np.zeros((0, 2)),
    )

    def compute_similarity(**changes):
        changed = replace(head, **{name: np.array(value) for name, value in changes.items()})
        return changed.compute_logits(np.array([[[1.0, 0]]]), np.array([3.0]))[0, 0] / 20 + 0.3

    first = math.log((math.exp(10) + 1) / 2) / 10
    assert compute_similarity() == pytest.approx([first, 0.6])
    assert compute_similarity(hubness_penalty=[0, 0.1, 0]) == pytest.approx([first, 0.5])
    assert compute_similarity(min_motion=[3.0, 4, 0]) == pytest.approx([first, 0.1])
    assert compute_similarity(negatives=[[0.5, 0]]) == pytest.approx([first - 0.2, 0.4])


def test_unknown_class_has_the_top1_labels_odds(pose_run):
    # The labels are 3 to 1, and the first is 1 to 2 against the unknown class: 3 to 1 to 6.
    output = ModelOutput(np.log([3, 1]), np.log([0.5, 99]))
    assert pose_run.recognizer.ensemble.compute_probabilities(output) == pytest.approx([0.3, 0.1])


def test_fit_rejection_threshold_retains_90_percent_unless_all_clips_are_easy(pose_run):
    model, targets = pose_run.recognizer, np.zeros(100, int)
    output = ModelOutput(*np.zeros((2, 100, 6)))
    output.logits[:, 0], output.similarity_logits[:, 0] = 30, np.arange(100.0)
    fitted, shifted = fit_rejection_threshold(model, output, targets)
    assert fitted.ensemble.is_confident(fitted.ensemble.compute_probabilities(shifted)).sum() == 90
    before, after = (recognizer.members[0].prototype_head.options for recognizer in (model, fitted))
    shift = (after.rejection_threshold - before.rejection_threshold) * before.scale
    assert shift == pytest.approx(10, abs=0.01)
    output.similarity_logits[:, 0] = 10
    _, shifted = fit_rejection_threshold(model, output, targets)
    assert shifted.similarity_logits[0, 0] == pytest.approx(4, abs=0.01)


def test_trained_model_accepts_its_signs_and_rejects_noise_and_static_poses(pose_run):
    model, seeds = pose_run.recognizer, range(100, 110)
    signs = [generate_take(seed=seed) for seed in seeds]
    assert sum(prediction.unsure for prediction in model.predict(signs)) <= 1
    for prediction in model.predict([*map(make_static_clip, signs), *map(make_noise_clip, seeds)]):
        assert prediction.unsure
        assert prediction.probability < 0.5


def test_teach_distinguishes_a_static_handshape_from_a_moving_one(tmp_path, asl100):
    write_takes(tmp_path, {"wave": ("wave", "flat")})
    make_static_clip(generate_take("wave", "flat")).save(tmp_path / "hold/1.npz")
    taught, query = slr_core.teach(tmp_path, asl100), generate_take("wave", "flat", seed=1)
    predictions = taught.predict([make_static_clip(query, seed=2), query])
    assert [(prediction.label, prediction.unsure) for prediction in predictions] == [
        ("hold", False),
        ("wave", False),
    ]


@pytest.mark.slow
def test_train_stores_and_scores_unlabelled_negatives(tmp_path, pose_data):
    for seed in range(10):
        generate_take("wave", "horns", seed=seed).save(tmp_path / "not" / f"{seed}.npz")
    shutil.copy(next(pose_data.glob("**/*.npz")), tmp_path / "not/a-sign.npz")
    recipe, notes = make_quick_pose_recipe(train__epochs=10), NoteRecorder()
    baseline = slr_core.train(pose_data, recipe, out=tmp_path / "plain").recognizer
    slr_core.train(
        pose_data,
        recipe,
        not_signs=tmp_path / "not",
        out=tmp_path / "with-negatives",
        progress=notes,
    )
    with_negatives = Recognizer.load(tmp_path / "with-negatives")
    assert (with_negatives.card.not_signs.kept, with_negatives.card.not_signs.held_out) == (8, 2)
    assert "Left out 1 not-signs" in notes.text
    others = [generate_take("wave", "horns", seed=seed) for seed in range(20, 30)]
    before, after = (
        sum(prediction.probability for prediction in model.predict(others))
        for model in (baseline, with_negatives)
    )
    assert after < 0.7 * before


def test_teach_stores_and_scores_negatives(tmp_path, pose_run):
    write_takes(tmp_path / "not", {"talk": ("circle", "horns")}, seeds=range(5))
    signs = write_takes(tmp_path / "signs", {"hello": ("wave", "flat")})
    flags = "--from", pose_run.folder, "--not-signs", tmp_path / "not", "--out", tmp_path / "out"
    assert "stores 4 not-signs. False accepts: 0 of 1" in run_slr("teach", signs, *flags).stderr
    assert not Recognizer.load(tmp_path / "out").predict(generate_take(seed=3)).unsure


def test_evaluate_counts_confident_and_correct_predictions(tmp_path, pose_run):
    model = pose_run.recognizer
    correct_label = model.predict(generate_take()).label
    incorrect_label = next(label for label in model.labels if label != correct_label)
    for name, clip in {
        f"{correct_label}/1": generate_take(),
        f"{incorrect_label}/2": generate_take(seed=2),
        f"{correct_label}/3": make_static_clip(generate_take()),
    }.items():
        clip.save(tmp_path / f"{name}.npz")
    result = json.loads(run_slr("evaluate", pose_run.folder, tmp_path, "--json").stdout)
    assert (result["clips"], result["sure"], result["sure_and_right"]) == (3, 2, 1)
    assert "Sure answers: 2, with 1 right" in run_slr("evaluate", pose_run.folder, tmp_path).stdout


def find_synonym_groups(**keys_by_label):
    """Call `find_synonyms` on clips in which each key stands for one video."""
    return find_synonyms(
        [
            replace(Clip.at(key), label=label, identity=Identity((key,)))
            for label, keys in keys_by_label.items()
            for key in keys
        ]
    )


def test_find_synonyms_is_not_transitive():
    assert find_synonym_groups(hurry="abc", rush="abde", fast="defgh", pear="z") == [
        ["hurry", "rush"]
    ]


def test_find_synonyms_ignores_mislabelled_and_placeholder_clips():
    assert find_synonym_groups(yes="abcde", no="afghij") == []
    assert find_synonym_groups(**{f"word{index}": "a" for index in range(200)}) == []


def test_find_synonyms_accepts_one_shared_clip_when_sharing_is_common():
    keys_by_label = {
        f"{side}{index}": [f"{index}", f"{side}{index}"] for index in range(20) for side in "ab"
    }
    assert len(find_synonym_groups(**keys_by_label)) == 20


def test_train_rejects_unusable_negatives_before_training(tmp_path, pose_data):
    Keypoints(np.full((9, 55, 3), np.nan), JOINTS).save(tmp_path / "not/nobody.npz")
    with pytest.raises(slr_core.DataError, match="All 1 not-signs failed"):
        slr_core.train(
            pose_data, make_quick_pose_recipe(), not_signs=tmp_path / "not", out=tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_synonyms_are_merged_in_predictions_and_scored_separately(tmp_path, pose_run):
    signs = {"hurry": ("wave", "flat"), "rush": ("wave", "flat"), "rain": ("drop", "point")}
    write_takes(tmp_path / "data/train", signs)
    write_takes(tmp_path / "data/test", {"hurry": signs["hurry"]}, seeds=(2,))
    write_takes(tmp_path / "data/test", {"rush": signs["rush"]}, seeds=(3,))
    slr_core.teach(tmp_path / "data", pose_run.recognizer, out=(model := tmp_path / "model"))
    prediction = Recognizer.load(model).predict(clip := tmp_path / "data/test/rush/3.npz")
    # The two synonyms tie up to rounding, so their order is arbitrary.
    groups = [{sign.label, *sign.synonyms} for sign in prediction.signs]
    assert groups == [{"hurry", "rush"}, {"rain"}]
    assert (prediction.unsure, prediction.probability > 0.8) == (False, True)
    assert prediction.signs[0].words in run_slr("predict", clip, "--model", model).stdout
    scores = slr_core.evaluate(model, tmp_path / "data")
    assert (scores.top_with_synonyms(1), scores.sure_and_right) == (1, 2)
    # Without merging, the synonyms occupy the first two ranks.
    assert scores.top(2) == 1
    assert slr_core.teach(None, model, forget=["rush"]).synonyms == []
