"""A pose model's stored graphs agree with torch, and are ignored when stale or unsafe."""

import hashlib
import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper

import slr_core
from helpers import (
    NoteRecorder,
    generate_take,
    make_quick_pose_recipe,
    predict_probabilities,
    write_takes,
)
from slr_core import ModelError, NoSignError, Recognizer
from slr_core.inference.onnx_backend import OnnxEncoder
from slr_core.inference.onnx_session import GraphSession
from slr_core.model_store.graphs import GRAPHS_FILE_NAME, check_graph
from slr_core.torch_backend import graph_export as graph_export_module
from slr_keypoints.skeleton import HAND_SLICE
from slr_pose import JOINTS, Keypoints

CLIPS = [generate_take(), generate_take("circle", "point", 2), generate_take("drop", "flat", 3)]


def uses_onnx(model):
    return all(isinstance(member.encoder, OnnxEncoder) for member in model.members)


def load_on_torch(directory, tmp_path):
    ignore = shutil.ignore_patterns(GRAPHS_FILE_NAME)
    model = Recognizer.load(shutil.copytree(directory, tmp_path / "without-graphs", ignore=ignore))
    assert not uses_onnx(model)
    return model


def assert_backends_agree(directory, tmp_path):
    with_graphs, on_torch = Recognizer.load(directory), load_on_torch(directory, tmp_path)
    assert uses_onnx(with_graphs)
    actual, expected = (np.stack([*m.probabilities(CLIPS)]) for m in (with_graphs, on_torch))
    np.testing.assert_allclose(actual, expected, atol=1e-4)
    np.testing.assert_allclose(with_graphs.embed(CLIPS), on_torch.embed(CLIPS), atol=1e-4)


def make_graph(node, initializers=()):
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "graph", [], [output], initializers)
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
    return model.SerializeToString()


@pytest.fixture
def asl100_directory(asl100, tmp_path):
    asl100.save(tmp_path / "asl100")
    return tmp_path / "asl100"


def test_ready_made_model_agrees_on_both_backends(asl100_directory, tmp_path):
    assert_backends_agree(asl100_directory, tmp_path)


@pytest.mark.slow
@pytest.mark.usefixtures("graph_export")
def test_trained_and_fused_models_agree_on_both_backends(pose_data, tmp_path):
    runs = [
        slr_core.train(pose_data, make_quick_pose_recipe(), out=tmp_path / str(n), seed=n)
        for n in (0, 1)
    ]
    assert_backends_agree(runs[0].folder, tmp_path / "trained")
    slr_core.fuse([run.folder for run in runs], pose_data, out=tmp_path / "fused")
    assert_backends_agree(tmp_path / "fused", tmp_path)


def test_taught_model_reuses_the_graphs_of_its_base(asl100, tmp_path):
    # Exporting is turned off here, so these graphs can only be the base's.
    takes = write_takes(tmp_path / "takes", {"hi": ("wave", "flat"), "no": ("drop", "flat")})
    slr_core.teach(takes, asl100, out=tmp_path / "taught")
    assert_backends_agree(tmp_path / "taught", tmp_path)


def test_preprocessors_agree_on_windows_durations_and_errors(asl100, asl100_directory, tmp_path):
    actual, expected = asl100.preprocessor, load_on_torch(asl100_directory, tmp_path).preprocessor
    arrays, spans = generate_take().to_arrays(), np.array([[0, 3], [5, 29]])
    windows = [each.extract_windows(arrays, spans) for each in (actual, expected)]
    np.testing.assert_allclose(*windows, atol=1e-4)
    assert actual.measure_sign_seconds(arrays) == expected.measure_sign_seconds(arrays) > 0.5
    points = generate_take().select(JOINTS)
    points[:, HAND_SLICE] = np.nan
    with pytest.raises(NoSignError, match="no hands were found"):
        actual.preprocess(Keypoints(points, JOINTS).to_arrays())


def test_graphs_are_ignored_after_an_option_changes(asl100_directory):
    config = json.loads((path := asl100_directory / "config.json").read_text())
    for member in config["members"]:
        member["input"]["view_crops"] = [0.45]
    path.write_text(json.dumps(config))
    assert not uses_onnx(Recognizer.load(asl100_directory))


def test_graphs_are_ignored_if_their_file_is_corrupt(asl100_directory):
    path = asl100_directory / GRAPHS_FILE_NAME
    path.write_bytes(content := path.read_bytes()[:-9])
    assert not uses_onnx(Recognizer.load(asl100_directory))
    config = json.loads((asl100_directory / "config.json").read_text())
    config["graphs_sha256"] = hashlib.sha256(content).hexdigest()
    (asl100_directory / "config.json").write_text(json.dumps(config))
    assert not uses_onnx(Recognizer.load(asl100_directory))


def test_modified_network_weights_take_effect_and_are_saved(tmp_path):
    model = Recognizer.load("asl100")
    label_before = model.predict(generate_take()).label
    with torch.no_grad():
        model.members[0].network.head.spatial.bias[0] += 1000
    model.save(tmp_path)
    assert model.predict(generate_take()).label == model.labels[0] != label_before
    assert predict_probabilities(Recognizer.load(tmp_path), generate_take()) == pytest.approx(
        predict_probabilities(model, generate_take()), abs=1e-5
    )


@pytest.mark.slow
def test_failed_graph_export_does_not_fail_training(pose_data, tmp_path, monkeypatch):
    monkeypatch.setattr(graph_export_module, "export_graphs", lambda *_: 1 / 0)
    slr_core.train(
        pose_data,
        make_quick_pose_recipe(train__epochs=1),
        out=tmp_path,
        progress=(notes := NoteRecorder()),
    )
    assert "needs torch to predict" in notes.text
    assert len(Recognizer.load(tmp_path).predict(generate_take()).signs) == 5


@pytest.mark.slow
def test_inference_calls_do_not_import_torch(tmp_path):
    write_takes(tmp_path, {"book": ("wave", "flat"), "drink": ("drop", "flat")})
    script = """if True:
        import sys, slr_core
        model = slr_core.Recognizer.load("asl100", device="auto")
        model.predict("book/1.npz"), slr_core.embed("."), slr_core.evaluate(model, ".")
        list(slr_core.spot("book/1.npz", model)), slr_core.find("book/1.npz", "drink")
        slr_core.Live(model).close()
        from fastapi.testclient import TestClient
        from pathlib import Path
        from slr_cli.web.server import create_app
        app = create_app(model, Path("signs"), token="test")
        with TestClient(app, "http://127.0.0.1") as client:
            body = Path("book/1.npz").read_bytes()
            response = client.post("/api/predict?name=a.npz", content=body)
        assert response.status_code == 200
        assert "torch" not in sys.modules
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def make_external_tensor():
    tensor = helper.make_tensor("x", TensorProto.FLOAT, [1], b"\0" * 4, raw=True)
    onnx.external_data_helper.set_external_data(tensor, "weights.bin")
    return tensor


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            make_graph(helper.make_node("Gelu", ["x"], ["y"], domain="com.microsoft")),
            "not standard",
        ),
        (make_graph(helper.make_node("Abs", ["x"], ["y"]), [make_external_tensor()]), "external"),
        (
            make_graph(helper.make_node("Constant", [], ["y"], value=make_external_tensor())),
            "external",
        ),
        (
            make_graph(helper.make_node("Loop", [], ["y"], body=onnx.GraphProto(name="b"))),
            "control flow",
        ),
        (make_graph(helper.make_node("Abs", ["x"], ["y"]))[:-1], "truncated|malformed"),
    ],
    ids=["custom operator", "external initializer", "external constant", "loop", "truncated"],
)
def test_check_graph_rejects_an_unsafe_graph(graph, message):
    with pytest.raises(ValueError, match=message):
        check_graph(graph)


def test_graph_session_stops_at_the_memory_limit():
    def run_graph(value_count):
        shape = helper.make_tensor("shape", TensorProto.INT64, [1], [value_count])
        check_graph(
            graph := make_graph(helper.make_node("ConstantOfShape", ["shape"], ["y"]), [shape])
        )
        return GraphSession(graph).run({})["y"]

    assert run_graph(3).tolist() == [0, 0, 0]
    with pytest.raises(ModelError, match="A graph of the model failed"):
        run_graph(2**30)  # 4 GB
