"""A modality that defines only the required methods of `Reader` and `Transforms`."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

import slr_core
from slr_core import ArchitectureSpec, InputOptions, ModalitySpec, Reader, Transforms, hookimpl
from slr_core.plugins.registry import registered

pytestmark = pytest.mark.slow

LABELS = ("high", "low")
FEATURE_COUNT = 4


class VectorReader(Reader):
    cache_key = "vector 1"

    def accepts(self, path):
        return path.suffix == ".vector"

    def read(self, clip):
        return {"values": np.loadtxt(clip.path, np.float32)}


class VectorTransforms(Transforms):
    input_shape = (FEATURE_COUNT,)

    def prepare(self, arrays):
        return torch.tensor(arrays["values"])

    def augment(self, batch):
        return batch + 0.01 * torch.randn_like(batch)

    def views(self, batch):
        return [batch]

    def mirror(self, batch):
        return batch.flip(1)


class LinearNetwork(nn.Module):
    def __init__(self, num_labels, input_shape, options):
        super().__init__()
        self.embed = nn.Linear(input_shape[0], 8)
        self.head = nn.Linear(8, num_labels)

    def forward(self, clips):
        return self.head(self.embed(clips))


def write_clip(path, label, seed):
    path.parent.mkdir(parents=True, exist_ok=True)
    mean = 1 if label == "high" else -1
    np.savetxt(path, np.random.default_rng(seed).normal(mean, 0.1, FEATURE_COUNT))
    return path


@pytest.fixture(scope="module", autouse=True)
def _register_plugin():
    modality = ModalitySpec("vector", InputOptions, VectorReader, VectorTransforms)
    architecture = ArchitectureSpec("linear", "vector", LinearNetwork)
    plugin = SimpleNamespace(
        slr_modalities=hookimpl(lambda: [modality]),
        slr_architectures=hookimpl(lambda: [architecture]),
    )
    with registered("vector", plugin):
        yield


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data_directory = tmp_path_factory.mktemp("vectors")
    for label in LABELS:
        for seed in range(10):
            write_clip(data_directory / label / f"{seed}.vector", label, seed)
    overrides = {"train.epochs": 10, "train.learning_rate": 0.05}
    recipe = slr_core.Recipe.resolve("vector", overrides=overrides)
    return slr_core.train(data_directory, recipe, out=tmp_path_factory.mktemp("run"), device="cpu")


@pytest.mark.parametrize("label", LABELS)
def test_minimal_modality_trains_and_predicts(run, tmp_path, label):
    clip = write_clip(tmp_path / "query.vector", label, seed=99)
    assert slr_core.Recognizer.load(run.folder).predict(clip).signs[0].label == label


def test_minimal_modality_writes_a_report_without_images(run, tmp_path):
    write_clip(tmp_path / "data/high/mislabelled.vector", "low", seed=98)
    write_clip(tmp_path / "data/low/correct.vector", "low", seed=99)
    scores = slr_core.evaluate(run.recognizer, tmp_path / "data")
    slr_core.write_report(run.recognizer, scores, tmp_path / "report.html")
    assert scores.top(1) == 0.5
    assert "data:image" not in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("suffix", [".png", ".gif"])
def test_show_names_the_missing_animate_method(tmp_path, suffix):
    clip = write_clip(tmp_path / "query.vector", "high", seed=0)
    with pytest.raises(slr_core.PluginError, match="VectorReader does not define `animate`"):
        slr_core.show(clip, "vector", tmp_path / f"preview{suffix}")


def test_train_without_data_names_the_missing_write_demo_method(tmp_path):
    with pytest.raises(slr_core.PluginError, match="VectorReader does not define `write_demo`"):
        slr_core.train(None, "vector", out=tmp_path / "run")


def test_spot_rejects_a_modality_without_a_watcher(run, tmp_path):
    clip = write_clip(tmp_path / "query.vector", "high", seed=0)
    with pytest.raises(slr_core.ModelError, match="cannot follow a signer"):
        list(slr_core.spot(clip, run.recognizer))


def test_export_rejects_a_modality_without_an_export_form(run, tmp_path):
    with pytest.raises(slr_core.ModelError, match="cannot be exported"):
        slr_core.export(run.recognizer, tmp_path / "model.onnx")
