import sys
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import slr_core
from slr_core import ArchitectureSpec, Recipe, hookimpl
from slr_core.plugins.registry import registered
from slr_core.plugins.specs import resolve_code
from slr_core.testing import check_architecture


class FlatNetwork(nn.Module):
    def __init__(self, num_labels, input_shape, options):
        super().__init__()
        self.embed = nn.Sequential(nn.Flatten(), nn.Linear(input_shape[0] * 55 * 4, 32), nn.ReLU())
        self.head = nn.Linear(32, num_labels)

    def forward(self, clips):
        return self.head(self.embed(clips))


class BatchDependentNetwork(FlatNetwork):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.embed.register_forward_hook(lambda _, __, features: features + 0.1 * features.mean(0))


class IncompleteEmbedNetwork(FlatNetwork):
    """A network whose `embed` omits a layer of `forward`."""

    def forward(self, clips):
        return self.head(self.embed(clips).tanh())


class PerFrameNetwork(FlatNetwork):
    def forward(self, clips):
        return super().forward(clips)[:, None].expand(-1, clips.shape[1], -1)


class TupleOutputNetwork(FlatNetwork):
    def forward(self, clips):
        return super().forward(clips), None


def make_plugin(*specs):
    return SimpleNamespace(slr_architectures=hookimpl(lambda: specs))


def get_plugin_errors():
    return {plugin.name: plugin.error for plugin in slr_core.list_plugins()}


@pytest.mark.slow
def test_external_architecture_trains_with_the_pose_modality_and_a_custom_loss():
    target_sums = []

    def loss(network, inputs, targets):
        target_sums.append(targets.sum(1))
        return cross_entropy(network(inputs), targets)

    with registered(
        "custom", make_plugin(ArchitectureSpec("flat", "pose", FlatNetwork, loss=loss))
    ):
        check_architecture("custom")
    assert target_sums[0].tolist() == pytest.approx([1] * len(target_sums[0]))
    assert "custom" not in get_plugin_errors()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "overrides", "message"),
    [
        (BatchDependentNetwork, {"train.epochs": 40}, "others in its batch"),
        (FlatNetwork, {"train.learning_rate": 1e-9}, "of its training clips"),
        (lambda label_count, *args: FlatNetwork(label_count + 1, *args), {}, "give logits of"),
    ],
)
def test_check_architecture_rejects_an_invalid_network(network, overrides, message):
    with (
        registered("custom", make_plugin(ArchitectureSpec("invalid", "pose", network))),
        pytest.raises(AssertionError, match=message),
    ):
        check_architecture("custom", overrides={"train.epochs": 10, **overrides}, min_accuracy=0.5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "message"),
    [
        (IncompleteEmbedNetwork, r"is not head\(embed"),
        (PerFrameNetwork, r"give logits of \(2, 16, 6\)"),
        (TupleOutputNetwork, "give logits of type tuple"),
    ],
)
def test_train_rejects_a_network_that_violates_the_contract(network, message, tmp_path):
    with (
        registered("custom", make_plugin(ArchitectureSpec("invalid", "pose", network))),
        pytest.raises(slr_core.PluginError, match=message),
    ):
        slr_core.train(None, "custom", out=tmp_path / "run")


@pytest.mark.slow
def test_auxiliary_targets_do_not_affect_mixup_without_a_custom_loss(tmp_path, monkeypatch):
    def train_head_weights(name):
        recipe = Recipe.resolve("custom", overrides={"train.steps": 3, "train.mixup": 1})
        run = slr_core.train(None, recipe, out=tmp_path / name, device="cpu")
        return run.recognizer.members[0].network.head.weight

    with registered("custom", make_plugin(ArchitectureSpec("flat", "pose", FlatNetwork))):
        baseline_weights = train_head_weights("baseline")
        monkeypatch.setattr(
            "slr_core.training.data.read_auxiliary_targets",
            lambda _, clips, *args: torch.zeros(len(clips), 1).numpy(),
        )
        assert torch.equal(train_head_weights("with_targets"), baseline_weights)


@pytest.mark.parametrize(
    ("module", "error"),
    [
        (SimpleNamespace(slr_architectures=hookimpl(lambda: 1 / 0)), "ZeroDivisionError"),
        (SimpleNamespace(slr_architecture=hookimpl(lambda: None)), "unknown hook"),
        (make_plugin("flat"), "expected ArchitectureSpec"),
    ],
)
def test_registry_lists_a_broken_plugin_and_loads_the_others(module, error):
    with registered("broken", module):
        assert error in get_plugin_errors()["broken"]
        assert Recipe.resolve("pose").architecture.name == "gcn-bert"
        with pytest.raises(slr_core.PluginError, match=error):
            Recipe.resolve("broken")


def test_registry_conflict_error_names_both_plugins():
    with registered("duplicate", make_plugin(ArchitectureSpec("gcn-bert", "pose", FlatNetwork))):
        assert get_plugin_errors()["video"] is None
        assert get_plugin_errors()["duplicate"] == get_plugin_errors()["pose"]
        with pytest.raises(slr_core.PluginError, match=r"pose \(slr-pose\) and duplicate"):
            Recipe.resolve("pose")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("slr_pose.absent:name", r"slr-pose is not installed.* pip install \./packages/slr-pose$"),
        ("no_such_package.module:name", "the module no_such_package is not installed"),
        ("slr_core.absent:name", "Reinstall its plugin"),
    ],
)
def test_resolve_code_names_the_package_to_install(monkeypatch, code, message):
    monkeypatch.setitem(sys.modules, "slr_pose", None)
    with pytest.raises(slr_core.PluginError, match=message):
        resolve_code(code)
