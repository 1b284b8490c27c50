import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import SelectiveKernel
from torch.nn.functional import adaptive_avg_pool2d, adaptive_max_pool2d

import slr_core
from helpers import QUICK_VIDEO_OVERRIDES, NoteRecorder
from slr_cli.arguments import parse_assignments
from slr_core import Recipe
from slr_core.testing import check_architecture
from slr_core.torch_backend.encoder import build_untrained_member
from slr_video import SkResNetTcn, SkResNetTcnOptions
from slr_video.dilation import check_hybrid_rates, compute_max_gap
from slr_video.models.pretrained import load_pretrained_weights
from slr_video.models.sknet import FrameShift, GridPool, TwoBranchSelectiveKernel
from slr_video.models.tcn import Tcn


@pytest.mark.slow
def test_video_plugin_passes_check_architecture():
    check_architecture("video", overrides=QUICK_VIDEO_OVERRIDES)


def test_selective_kernel_matches_timm():
    layer, maps = (
        TwoBranchSelectiveKernel(8, 16, stride=2, groups=2, split_input=False),
        torch.randn(4, 8, 9, 9),
    )
    assert torch.allclose(layer(maps), SelectiveKernel.forward(layer, maps), atol=1e-5)


def compute_receptive_field(rates, frame, length):
    """Return the indices of the input frames that have a gradient from output `frame`."""
    torch.manual_seed(0)
    tcn = Tcn(4, rates, torch.nn.Mish, dropout=0).double()
    inputs = torch.randn(1, 4, length, dtype=torch.float64, requires_grad=True)
    tcn(inputs)[..., frame].sum().backward()
    return inputs.grad[0].any(0).nonzero().flatten().tolist()


def test_hybrid_rates_cover_every_past_frame_and_no_future_frame():
    assert compute_receptive_field((1, 2, 5), 40, 50) == list(range(40 - 4 * (1 + 2 + 5), 41))


def test_plain_rates_skip_frames():
    rates = SkResNetTcnOptions(dilation="plain").dilations
    assert compute_receptive_field(rates, 40, 50) == list(range(16, 41, 2))


def test_max_gap_matches_the_published_values():
    assert (compute_max_gap([1, 2, 5]), compute_max_gap([1, 2, 9])) == (2, 5)


@pytest.mark.parametrize(
    ("rates", "rule"),
    [("2,4,8", "share 2"), ("5,2,1", "sawtooth"), ("2,3", "sawtooth"), ("1,2,9", "gaps of 5")],
)
def test_options_reject_rates_that_violate_a_hybrid_rule(rates, rule):
    with pytest.raises(slr_core.OptionError, match=rule):
        Recipe.resolve("video", overrides=parse_assignments([f"model.rates={rates}"]))


@pytest.mark.slow
@given(st.sets(st.integers(2, 16), min_size=1, max_size=3), st.integers(1, 2))
def test_valid_hybrid_rates_have_a_dense_receptive_field(rest, groups):
    rates = [1, *sorted(rest)] * groups
    try:
        check_hybrid_rates(rates)
    except ValueError:
        assert compute_max_gap([1, *sorted(rest)]) > 3
    else:
        reach = 4 * sum(rates)
        assert compute_receptive_field(rates, reach, reach + 2) == list(range(reach + 1))


def test_paper_preset_builds_the_published_layers():
    member = build_untrained_member(Recipe.resolve("video", preset="paper"), 3)
    small, large = (path.conv for path in member.network.spatial.stages[0][0].select.paths)
    assert (small.kernel_size, large.kernel_size, large.groups) == ((3, 3), (5, 5), 32)
    assert member.preprocessor.transforms.input_shape == (32, 3, 224, 224)
    kinds = {type(module).__name__ for module in member.network.modules()}
    assert {"Mish", "_WeightNorm", "Dropout"} <= kinds


def test_relu_option_replaces_every_mish():
    network = SkResNetTcn(3, options=SkResNetTcnOptions(activation="relu"))
    assert "Mish" not in {type(module).__name__ for module in network.modules()}


@pytest.mark.parametrize(("side", "grid"), [(5, 2), (7, 3), (4, 2), (1, 2), (7, 1)])
@pytest.mark.parametrize(
    ("pooling", "reference"), [("max", adaptive_max_pool2d), ("average", adaptive_avg_pool2d)]
)
def test_grid_pool_matches_adaptive_pooling(pooling, reference, side, grid):
    maps = torch.rand(2, 3, side, side)
    pool = GridPool(SkResNetTcnOptions(pooling=pooling, grid=grid))
    assert torch.allclose(pool(maps), reference(maps, grid), atol=1e-6)


def test_frame_shift_initially_shifts_a_quarter_of_the_channels():
    clips = torch.rand(2, 4, 8, 3, 3)
    shifted = FrameShift(8)(clips.flatten(0, 1), frames=4).view_as(clips)
    assert torch.allclose(shifted[:, 1:, 0], clips[:, :-1, 0])
    assert torch.allclose(shifted[:, :-1, 1], clips[:, 1:, 1])
    assert torch.allclose(shifted[:, :, 2:], clips[:, :, 2:])
    assert not shifted[:, 0, 0].any()


@pytest.mark.parametrize("stem", ["patch", "resnet"])
@pytest.mark.parametrize("size", [16, 49, 50, 51])
def test_network_accepts_any_frame_size(stem, size):
    network = SkResNetTcn(3, (4, 3, size, size), SkResNetTcnOptions(stem=stem))
    assert network(torch.rand(2, 7, 3, size, size)).shape == (2, 3)


@pytest.fixture
def resnet(monkeypatch):
    """A mock of the downloaded ResNet, with no weight or statistic at its default value."""
    torch.manual_seed(0)
    network = timm.create_model("resnet18", zero_init_last=False)
    network(torch.randn(8, 3, 64, 64))
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained: network)
    return network.eval()


@pytest.mark.slow
def test_large_preset_initially_computes_resnet_features(resnet):
    network = build_untrained_member(Recipe.resolve("video", preset="large"), 3).network.eval()
    load_pretrained_weights(network)
    pictures = torch.randn(2, 3, 224, 224)
    expected = resnet.forward_features(pictures)
    assert torch.allclose(
        network.spatial.compute_feature_maps(pictures), expected, rtol=1e-3, atol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "large"])
def test_large_presets_train_and_load_offline(resnet, video_data, tmp_path, monkeypatch, preset):
    small = {"input.size": 64, "input.keyframes": 2, "train.steps": 2}
    recipe = Recipe.resolve("video", preset=preset, overrides=small)
    slr_core.train(video_data, recipe, out=tmp_path, progress=(notes := NoteRecorder()))
    assert "M parameters" in notes.text
    assert "GFLOPs a clip" in notes.text
    monkeypatch.delattr(timm, "create_model")
    stem = slr_core.Recognizer.load(tmp_path).members[0].network.spatial.stem[0].conv.weight
    assert ((stem - resnet.conv1.weight).abs().max() < 0.01) == (preset == "large")
    assert not torch.equal(stem, resnet.conv1.weight)
