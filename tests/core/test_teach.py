from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import slr_core
from helpers import (
    NoteRecorder,
    create_distinct_files,
    generate_take,
    predict_probabilities,
    run_slr,
    write_takes,
)
from slr_core import Clip, Recognizer
from slr_core.few_shot.examples import build_recognizer_from_examples, embed_examples
from slr_keypoints.reader import PoseReader
from slr_keypoints.skeleton import HAND_SLICE
from slr_pose import JOINTS, Keypoints

SIGNS = {"hello": ("wave", "flat"), "rain": ("drop", "point"), "ещё": ("circle", "point")}
UNKNOWN = "wave", "horns"
STORED = Path(__file__).with_name("stored_models")


@pytest.mark.slow
def test_teach_learns_unseen_signs_from_one_example(tmp_path, asl100):
    completed = run_slr("teach", write_takes(tmp_path / "signs", SIGNS), "--out", tmp_path / "mine")
    assert completed.exit_code == 0
    assert "non-commercial" in completed.stderr
    taught = Recognizer.load(tmp_path / "mine")
    assert taught.card.terms == asl100.card.terms
    for label, sign in SIGNS.items():
        predictions = taught.predict([generate_take(*sign, seed=seed) for seed in (7, 8)])
        assert [(prediction.label, prediction.unsure) for prediction in predictions] == [
            (label, False)
        ] * 2


@pytest.mark.slow
def test_single_sign_model_rejects_an_untaught_sign(tmp_path, asl100):
    taught = slr_core.teach(write_takes(tmp_path, {"hello": SIGNS["hello"]}), asl100)
    assert not taught.predict(generate_take(*SIGNS["hello"], seed=5)).unsure
    assert taught.predict(generate_take(*SIGNS["rain"])).unsure


@pytest.mark.slow
def test_teach_is_deterministic_and_preserves_base_and_global_rng(tmp_path, pose_run):
    base, data = pose_run.recognizer, write_takes(tmp_path / "signs", SIGNS, seeds=(1, 2))
    before, state = predict_probabilities(base, generate_take()), torch.get_rng_state()
    first = slr_core.teach(data, base, out=tmp_path / "mine")
    assert torch.equal(state, torch.get_rng_state())
    assert np.array_equal(before, predict_probabilities(base, generate_take()))
    for other_model in (slr_core.teach(data, first), Recognizer.load(tmp_path / "mine")):
        assert np.allclose(
            predict_probabilities(first, generate_take()),
            predict_probabilities(other_model, generate_take()),
            atol=1e-5,
        )


@pytest.mark.slow
def test_teach_keeps_examples_and_held_out_clips_separate(tmp_path, pose_run):
    write_takes(tmp_path / "train", SIGNS)
    write_takes(tmp_path / "test", SIGNS, seeds=(2, 3))
    taught = slr_core.teach(tmp_path, pose_run.recognizer)
    assert len(taught.members[0].prototype_head.prototypes) == 3
    assert len(slr_core.evaluate(taught, tmp_path).outcomes) == 6
    assert slr_core.evaluate(taught, tmp_path, split="all").already_seen == 3


def test_teach_reports_unusable_examples_and_similar_signs(tmp_path, pose_run):
    write_takes(tmp_path, {**SIGNS, "hi": SIGNS["hello"]})
    Keypoints(np.full((9, 55, 3), np.nan), JOINTS).save(tmp_path / "nobody/1.npz")
    taught = slr_core.teach(tmp_path, pose_run.recognizer, progress=(notes := NoteRecorder()))
    assert "nobody" not in taught.labels
    assert "not taught: nobody" in notes.text
    assert "may confuse these signs: hello and hi. " in notes.text


@pytest.mark.slow
def test_teach_supports_a_video_model(video_run, video_data, tmp_path):
    taught = slr_core.teach(video_data, video_run.recognizer, out=tmp_path)
    assert slr_core.evaluate(tmp_path, video_data, split="all").top(1) > 0.8
    assert taught.is_taught


@pytest.mark.slow
def test_fine_tuning_inherits_weights_and_terms(pose_data, tmp_path, asl100):
    learning_rate_flag = "--set=train.learning_rate=1e-6"
    completed = run_slr(
        "train", pose_data, "--from", "asl100", "--epochs", 1, learning_rate_flag, "--out", tmp_path
    )
    assert completed.exit_code == 0
    tuned = Recognizer.load(tmp_path)
    actual, expected = (model.members[0].network.encoder.hand.weight for model in (tuned, asl100))
    assert torch.allclose(actual, expected, atol=1e-3)
    assert (len(tuned.labels), tuned.card.terms) == (6, asl100.card.terms)


@pytest.mark.slow
def test_fine_tuning_does_not_hold_out_clips_seen_by_the_base(pose_run, pose_data, tmp_path):
    recipe = pose_run.recognizer.members[0].recipe.retrained(overrides={"train.epochs": 1})
    tuned = slr_core.train(
        pose_data, recipe, start_from=pose_run.folder, out=tmp_path, split_by="random"
    )
    base_splits = {record.id: record.part for record in pose_run.recognizer.card.clips}
    transitions = {(base_splits[record.id], record.part) for record in tuned.recognizer.card.clips}
    assert transitions & {("test", "test"), ("test", "val")}
    assert not transitions & {("train", "val"), ("train", "test"), ("val", "test")}


def test_signer_seen_by_the_base_is_not_reported_as_new(pose_run, tmp_path):
    signer_id = next(iter(pose_run.recognizer.card.training_signers)).id
    write_takes(tmp_path / "train/someone", SIGNS)
    write_takes(tmp_path / "test" / signer_id, SIGNS, seeds=(2,))
    taught = slr_core.teach(tmp_path, pose_run.recognizer)
    assert slr_core.evaluate(taught, tmp_path).signers == "unknown"


@pytest.mark.slow
def test_add_retains_trained_labels_and_reads_only_new_clips(
    tmp_path, pose_run, pose_data, monkeypatch
):
    base, read = pose_run.recognizer, []
    original = PoseReader.read
    monkeypatch.setattr(
        PoseReader, "read", lambda self, clip: read.append(clip.path) or original(self, clip)
    )
    new_data = write_takes(tmp_path / "new", {"new": UNKNOWN})
    extended = slr_core.teach(
        new_data, base, add=True, out=tmp_path / "grown", progress=(notes := NoteRecorder())
    )
    assert set(read) == {new_data / "new/1.npz"}
    assert extended.labels == sorted([*base.labels, "new"])
    assert "Left behind" not in notes.text
    assert (
        Recognizer.load(tmp_path / "grown").predict(generate_take(*UNKNOWN, seed=4)).label == "new"
    )
    assert slr_core.evaluate(extended, pose_data).top(1) > 0.9
    assert set(extended.sign_seconds) == set(extended.labels)


def test_teach_without_add_reports_dropped_labels(tmp_path, pose_run):
    completed = run_slr(
        "teach",
        write_takes(tmp_path / "signs", SIGNS),
        "--from",
        pose_run.folder,
        "--out",
        tmp_path / "out",
    )
    assert (
        f"Left behind 6 of the base model's signs: {pose_run.recognizer.labels[0]}"
        in completed.stderr
    )
    assert "--add keeps them" in completed.stderr


@pytest.mark.slow
def test_add_extends_and_forget_replaces_a_label(tmp_path, pose_run):
    first = slr_core.teach(write_takes(tmp_path / "first", SIGNS), pose_run.recognizer)
    extra_data = write_takes(tmp_path / "more", {"HELLO": UNKNOWN})
    merged = slr_core.teach(extra_data, first, add=True)
    assert merged.labels == first.labels
    for sign in (SIGNS["hello"], UNKNOWN):
        assert merged.predict(generate_take(*sign, seed=3)).label == "hello"
    replaced = slr_core.teach(extra_data, first, forget=["hello"])
    assert replaced.predict(generate_take(*UNKNOWN, seed=3)).label == "HELLO"
    assert [len(model.members[0].prototype_head.prototypes) for model in (merged, replaced)] == [
        4,
        3,
    ]


def count_prototypes(model):
    return len(model.members[0].prototype_head.prototypes)


@pytest.mark.slow
def test_adding_the_same_clips_again_adds_no_prototype(tmp_path, pose_run, monkeypatch):
    data = write_takes(tmp_path / "data", SIGNS)
    slr_core.teach(data, pose_run.recognizer, out=tmp_path / "first")
    write_takes(data, {"hello": SIGNS["hello"]}, seeds=(2,))
    monkeypatch.setattr("slr_core.few_shot.examples.TOTAL_AUGMENTATIONS", 16)
    second = slr_core.teach(data, tmp_path / "first", add=True, progress=(notes := NoteRecorder()))
    assert "Left out 3 clips that repeat an example" in notes.text
    third = slr_core.teach(data, second, add=True)
    assert (count_prototypes(second), count_prototypes(third)) == (4, 4)


@pytest.mark.slow
def test_a_forgotten_clip_can_be_added_again(tmp_path, pose_run):
    data = write_takes(tmp_path / "data", SIGNS)
    replacement = write_takes(tmp_path / "replacement", {"hello": UNKNOWN})
    replaced = slr_core.teach(
        replacement, slr_core.teach(data, pose_run.recognizer), forget="hello"
    )
    assert count_prototypes(slr_core.teach(data, replaced, add=True)) == 4


def test_a_duplicate_counts_once_per_label(tmp_path, pose_run):
    write_takes(tmp_path, {**SIGNS, "hi": SIGNS["hello"]})
    generate_take(*SIGNS["rain"]).save(tmp_path / "rain/1 copy.npz")
    taught = slr_core.teach(tmp_path, pose_run.recognizer)
    assert (count_prototypes(taught), taught.synonyms) == (4, [["hello", "hi"]])


@pytest.mark.parametrize("file_name", ["1.npz", "1.xyz"])
def test_forget_refuses_to_replace_a_sign_with_unusable_clips(tmp_path, pose_run, file_name):
    label = pose_run.recognizer.labels[0]
    data = write_takes(tmp_path / "data", {"new": UNKNOWN})
    create_distinct_files(data, f"{label}/{file_name}")
    with pytest.raises(slr_core.DataError, match=f"No new clip of {label} is usable"):
        slr_core.teach(data, pose_run.recognizer, forget=[label], out=tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_forget_works_without_data_and_rejects_invalid_labels(tmp_path, pose_run):
    forgotten_label, *others = pose_run.recognizer.labels
    command = "teach", "--from", pose_run.folder, "--out", tmp_path / "less"
    for flags, message in {
        (): "Give examples",
        ("--forget", forgotten_label + "x"): f"Did you mean {forgotten_label}?",
        tuple(f"--forget={sign}" for sign in (forgotten_label, *others)): "No sign would be left",
    }.items():
        completed = run_slr(*command, *flags)
        assert (completed.exit_code, message in completed.stderr) == (2, True)
    assert run_slr(*command, "--forget", forgotten_label.upper()).exit_code == 0
    assert Recognizer.load(tmp_path / "less").labels == others


def test_old_formats_can_be_taught_but_add_requires_prototypes(tmp_path):
    new_data = write_takes(tmp_path, {"new": UNKNOWN})
    taught = Recognizer.load(STORED / "format-2-taught")
    assert slr_core.teach(new_data, taught, add=True).labels == sorted([*taught.labels, "new"])
    assert (
        slr_core.teach(new_data, STORED / "format-1-pose").predict(generate_take(*UNKNOWN)).label
        == "new"
    )
    with pytest.raises(slr_core.ModelError, match="stores no prototypes"):
        slr_core.teach(new_data, STORED / "format-1-pose", add=True)


def test_model_size_is_not_padded_to_the_largest_label(tmp_path, pose_run):
    generate_take().save(path := tmp_path / "take.npz")
    (example,) = embed_examples(pose_run.recognizer, [Clip.at(path)], augmentation_count=1)
    labels = [*map(str, range(1000)), *["many"] * 300]
    examples = [replace(example, clip=replace(example.clip, label=label)) for label in labels]
    build_recognizer_from_examples(pose_run.recognizer, examples).save(tmp_path / "big")
    assert (tmp_path / "big/model.safetensors").stat().st_size < 1e6


def test_example_is_independent_of_its_batch_and_matches_predict(tmp_path, pose_run):
    base, clips = pose_run.recognizer, write_takes(tmp_path, SIGNS).glob("*/*")
    clips = [Clip(str(path), path, path.parent.name) for path in clips]
    batched, (single,) = list(embed_examples(base, clips)), embed_examples(base, clips[1:2])
    np.testing.assert_allclose(
        batched[1].encodings[0].augmentations, single.encodings[0].augmentations, atol=1e-4
    )
    model = build_recognizer_from_examples(base, batched[::2])
    stored, read = single.predict_with(model), model.predict(clips[1])
    assert (stored.label, stored.unsure) == (read.label, read.unsure)
    assert stored.probability == pytest.approx(read.probability, abs=1e-4)


@pytest.mark.slow
def test_teach_supports_hands_only_clips(tmp_path, asl100):
    def make_hands_only_clip(sign, seed):
        clip, joints = generate_take(*sign, seed=seed), JOINTS[HAND_SLICE]
        return Keypoints(clip.select(joints), joints, size=clip.size)

    for label, sign in SIGNS.items():
        make_hands_only_clip(sign, 1).save(tmp_path / label / "1.npz")
    taught = slr_core.teach(tmp_path, asl100)
    assert [taught.predict(make_hands_only_clip(sign, 2)).label for sign in SIGNS.values()] == list(
        SIGNS
    )
