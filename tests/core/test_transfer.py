"""`start_from` initialises any architecture from a base's matching tensors."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch import nn

import slr_core
from helpers import NoteRecorder, make_quick_pose_recipe, run_slr
from slr_core import ArchitectureSpec, DataError, Recipe, Recognizer, hookimpl
from slr_core.plugins.registry import registered
from slr_core.torch_backend.encoder import build_untrained_member
from slr_core.training.transfer import match_tensors
from slr_pose.models.gcn_bert import GcnBert
from slr_pose.options import GcnBertOptions


class WrapperOptions(GcnBertOptions):
    adapter_width: int = 8


class Wrapper(nn.Module):
    def __init__(self, num_labels, input_shape, options):
        super().__init__()
        self.backbone = GcnBert(num_labels, input_shape, options)
        del self.backbone.head
        width = self.backbone.encoder.width * (1 + 2 * options.motion) + options.width
        self.adapter = nn.Linear(width, options.adapter_width)
        self.head = nn.Linear(options.adapter_width, num_labels)

    def embed(self, clips):
        return self.adapter(self.backbone.embed(clips))

    def forward(self, clips):
        return self.head(self.embed(clips))


def fill_with_ones(network):
    for parameter in network.parameters():
        nn.init.ones_(parameter)


@pytest.fixture
def wrapper_plugin():
    @hookimpl
    def slr_architectures():
        yield ArchitectureSpec(
            "wrapper", "pose", Wrapper, WrapperOptions, initialise=fill_with_ones
        )

    with registered("wrapper", SimpleNamespace(slr_architectures=slr_architectures)):
        yield


@pytest.mark.slow
@pytest.mark.usefixtures("wrapper_plugin")
def test_another_architecture_inherits_tensors_terms_and_seen_clips(pose_run, tmp_path):
    base = replace(pose_run.recognizer, card=pose_run.recognizer.card.with_fields("No resale."))
    overrides = {"train.epochs": 1, "train.learning_rate": 1e-9}
    recipe = Recipe.resolve("wrapper", overrides=overrides, start_from=base.members[0].recipe)
    data = slr_core.inspect(pose_run.data).dataset
    base_test_ids = {outcome.clip.id for outcome in slr_core.evaluate(base, data).outcomes}
    new_clips = tuple(clip for clip in data.clips if clip.id in base_test_ids)
    notes = NoteRecorder()
    run = slr_core.train(
        replace(data, clips=new_clips), recipe, start_from=base, out=tmp_path, progress=notes
    )

    model = Recognizer.load(run.folder)
    actual = dict(model.members[0].network.named_parameters())
    for name, expected in base.members[0].network.named_parameters():
        if not name.startswith("head."):
            assert torch.allclose(actual[f"backbone.{name}"], expected, atol=1e-5)
    assert torch.allclose(actual["adapter.bias"], torch.ones(8), atol=1e-5)
    assert "from the base model: backbone. Newly initialised: head, adapter." in notes.text
    assert "No resale." in model.card.terms

    seen_clips = tuple(clip for clip in data.clips if clip.id not in base_test_ids)
    with pytest.raises(DataError, match="base trained"):
        slr_core.evaluate(model, replace(data, clips=seen_clips))


def test_only_members_with_the_most_matching_parameters_are_used():
    recipes = (
        make_quick_pose_recipe(model__width=64),
        make_quick_pose_recipe(),
        make_quick_pose_recipe(),
    )
    base = Recognizer(["a", "b"], [build_untrained_member(recipe, 2) for recipe in recipes])
    network = build_untrained_member(make_quick_pose_recipe(), 3).network
    for member_index, source_index in enumerate([1, 2, 1]):
        match = match_tensors(base, network, member_index)
        expected = base.members[source_index].network.state_dict()
        assert not match.unmatched_names
        assert all(torch.equal(tensor, expected[name]) for name, tensor in match.tensors.items())


def test_tensors_of_another_shape_are_not_matched():
    base = Recognizer(["a", "b"], [build_untrained_member(make_quick_pose_recipe(), 2)])
    match = match_tensors(
        base, build_untrained_member(make_quick_pose_recipe(model__width=64), 2).network
    )
    assert "encoder.gcn.widen.adjacency" in match.tensors
    assert "encoder.hand.weight" in match.unmatched_names


@pytest.mark.slow
def test_a_network_without_matching_parameters_is_refused(pose_data, tmp_path):
    result = run_slr(
        "train", pose_data, "--from", "asl100", "--plugin=video", "--out", tmp_path / "m"
    )
    assert (result.exit_code, "No parameter of the base model" in result.stderr) == (2, True)
    assert not (tmp_path / "m").exists()
