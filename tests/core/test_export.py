import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import slr_core
from helpers import (
    generate_take,
    make_quick_pose_recipe,
    predict_probabilities,
    run_slr,
    write_takes,
)
from slr_core import Clip, Recipe, Recognizer
from slr_core.recipes.factories import build_reader, build_transforms
from slr_core.torch_backend.encoder import TorchPreprocessor, build_untrained_member
from slr_keypoints.orders import MEDIAPIPE
from slr_pose import Keypoints
from slr_pose.transforms.export import PoseExport


def run_export(path, keypoints, aspect=1.0):
    inputs = {"keypoints": keypoints.astype(np.float32), "aspect": np.array(aspect, np.float32)}
    return onnxruntime.InferenceSession(path).run(["probabilities", "usable"], inputs)


def make_untrained_model(recipe, mirror_pairs=()):
    member = build_untrained_member(recipe, 3)
    member.network.eval()
    return Recognizer(list("abc"), [replace(member, mirror_pairs=list(mirror_pairs))])


@pytest.fixture(scope="module")
def exported(pose_run, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    assert run_slr("export", pose_run.folder, "--out", path).exit_code == 0
    return path


@pytest.mark.parametrize("missing", [np.nan, 0])
@pytest.mark.parametrize("aspect", [9 / 16, 1, 16 / 9])
def test_export_reproduces_probabilities_from_raw_keypoints(pose_run, exported, aspect, missing):
    points = np.repeat(generate_take("circle").select(MEDIAPIPE), 3, axis=0) / (aspect, 1, aspect)
    points[40:55, 33:] = np.nan
    actual, usable = run_export(exported, np.where(np.isnan(points), missing, points), aspect)
    assert usable
    expected = predict_probabilities(pose_run.recognizer, Keypoints(points, size=(aspect, 1)))
    assert np.allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("missing_joints", [slice(None), slice(33, None), slice(0, 33)])
def test_export_marks_a_clip_with_no_signer_unusable(exported, missing_joints):
    points = generate_take().select(MEDIAPIPE)
    points[:, missing_joints] = np.nan
    actual, usable = run_export(exported, points)
    assert (usable, actual.any()) == (False, False)


def test_export_outputs_confidence_and_embedding(pose_run, exported):
    session, points = onnxruntime.InferenceSession(exported), generate_take().select(MEDIAPIPE)
    for clip, expected in ((points, True), (points[[20] * 30], False)):
        inputs = {"keypoints": clip, "aspect": np.ones((), np.float32)}
        sure, embedding = session.run(["sure", "embedding"], inputs)
        assert sure == expected
        assert np.allclose(embedding, pose_run.recognizer.embed(Keypoints(clip)), atol=1e-4)


def test_export_metadata_has_labels_and_no_local_path(pose_run, exported):
    metadata = onnxruntime.InferenceSession(exported).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["labels"]) == pose_run.recognizer.labels
    assert json.loads(metadata["joints"])[33] == "left_hand_root"
    assert str(Path(slr_core.__file__).parent).encode() not in exported.read_bytes()


@pytest.mark.slow
def test_export_of_a_taught_model_keeps_rejection_and_terms(pose_run, tmp_path):
    base = pose_run.recognizer
    base = Recognizer(base.labels, base.members, base.card.with_fields("No selling."))
    taught = slr_core.teach(
        write_takes(tmp_path, dict.fromkeys(("hi", "hello"), ("wave", "flat"))), base
    )
    slr_core.export(taught, path := tmp_path / "taught.onnx")
    assert run_export(path, generate_take("drop", "point").select(MEDIAPIPE))[0].sum() < 0.5
    assert json.loads(path.with_suffix(".json").read_text())["synonyms"] == [["hello", "hi"]]
    assert taught.predict(generate_take()).signs[0].words == "hello / hi"
    assert b"No selling." in path.read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"input__anchor": "hands"}, {"input__normalise": False}])
def test_export_supports_other_preprocessing_options(options, tmp_path):
    model = make_untrained_model(make_quick_pose_recipe(**options), mirror_pairs=[1])
    slr_core.export(model, tmp_path / "a.onnx")
    points = generate_take("drop", seed=9).select(MEDIAPIPE)
    expected = predict_probabilities(model, Keypoints(points))
    assert np.allclose(run_export(tmp_path / "a.onnx", points)[0], expected, atol=1e-4)


@pytest.mark.slow
def test_export_of_a_video_model_takes_keyframes(video_data, tmp_path):
    overrides = {"input.size": 40, "model.widths": (8, 16), "model.shift": True}
    model, clip = (
        make_untrained_model(Recipe.resolve("video", overrides=overrides)),
        next(video_data.rglob("*.mp4")),
    )
    slr_core.export(model, tmp_path / "a.onnx")
    keyframes = model.members[0].preprocessor.reader.read(Clip("", clip))["keyframes"]
    actual, *_ = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(
        None, {"keyframes": keyframes}
    )
    assert np.allclose(actual, predict_probabilities(model, clip), atol=1e-4)


@pytest.mark.slow
def test_export_that_fails_verification_is_not_written(pose_run, tmp_path, monkeypatch):
    prepare = PoseExport.prepare
    monkeypatch.setattr(
        PoseExport,
        "prepare",
        lambda form, inputs: prepare(form, {**inputs, "aspect": 3 * inputs["aspect"]}),
    )
    with pytest.raises(slr_core.ModelError, match="differ from the model's"):
        slr_core.export(pose_run.recognizer, tmp_path / "a.onnx")
    assert not list(tmp_path.iterdir())


def test_export_writes_labels_and_terms_to_json(pose_run, exported):
    metadata = json.loads(exported.with_suffix(".json").read_text())
    assert (metadata["labels"], metadata["terms"]) == (pose_run.recognizer.labels, [])


def test_export_never_passes_nan_to_top_k(exported):
    """Runtimes disagree on where `TopK` puts NaN, so every `TopK` input is checked."""
    model = onnx.load(exported)
    sorted_names = [node.input[0] for node in model.graph.node if node.op_type == "TopK"]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted_names)
    points = generate_take().select(MEDIAPIPE)
    points[5:9] = points[20:, 33:] = np.nan
    inputs = {"keypoints": points, "aspect": np.array(1, np.float32)}
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(sorted_names, inputs)
    assert values
    assert not any(np.isnan(value).any() for value in values)


def test_export_and_library_both_reject_flicker_as_motion():
    transforms = build_transforms(recipe := Recipe.resolve("video"))
    for side, has_motion in ((3, False), (30, True)):
        frames = np.full((30, 96, 96, 3), 120, np.uint8)
        frames[::2, :side, :side] += 10
        arrays = build_reader(recipe).adopt(frames)
        form = transforms.export_form()
        assert form.prepare(form.inputs(arrays))[1] == has_motion
        assert (
            isinstance(
                TorchPreprocessor.from_recipe(recipe).try_preprocess(frames, arrays),
                slr_core.NoSignError,
            )
            != has_motion
        )
