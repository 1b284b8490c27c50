"""The GCN-BERT network, its layers and its input transforms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.functional import cross_entropy

from helpers import QUICK_POSE_OVERRIDES, generate_take
from slr_core import Recipe
from slr_core.testing import check_architecture
from slr_core.torch_backend.encoder import build_untrained_member
from slr_pose import JOINTS, GcnBert, GcnBertOptions, Keypoints, PoseOptions
from slr_pose.models.bert import BertLayer, SelfAttention
from slr_pose.models.gcn import GraphLayer
from slr_pose.transforms import normalization
from slr_pose.transforms.sequence import RawWindows, WholeSign


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "epochs", "accuracy"), [("default", 20, 0.9), ("paper", 40, 0.4)]
)
def test_plugin_passes_check_architecture(preset, epochs, accuracy):
    overrides = {**QUICK_POSE_OVERRIDES, "model.graph_channels": 4, "train.epochs": epochs}
    check_architecture("pose", preset=preset, overrides=overrides, min_accuracy=accuracy)


def test_graph_layer_matches_formula():
    layer, nodes = GraphLayer(5, 2, 3), torch.randn(4, 5, 2)
    torch.nn.init.normal_(layer.adjacency)
    expected = torch.tanh(layer.adjacency @ nodes @ layer.convolution.nn.weight.T)
    assert torch.allclose(layer(nodes), expected, atol=1e-6)
    assert len(list(layer.parameters())) == 2


def test_self_attention_averages_heads():
    attention, tokens = SelfAttention(8, 2, average=True), torch.randn(3, 5, 8)
    q1, q2, k1, k2, v1, v2 = attention.project(tokens).split([4, 4, 4, 4, 8, 8], -1)
    attend = torch.nn.functional.scaled_dot_product_attention
    assert torch.allclose(
        attention(tokens), (attend(q1, k1, v1) + attend(q2, k2, v2)) / 2, atol=1e-6
    )


def test_paper_network_bounds_logits_and_only_bert_depends_on_order():
    network = build_untrained_member(Recipe.resolve("pose", preset="paper"), 3).network.eval()
    clips = torch.randn(2, 50, 55, 2)
    original, time_reversed = (network.embed(batch) for batch in (clips, clips.flip(1)))
    assert torch.allclose(original[:, :-128], time_reversed[:, :-128], atol=1e-5)
    assert not torch.allclose(original[:, -128:], time_reversed[:, -128:], atol=1e-5)
    assert network.head(1e6 * original).abs().max() == 2


def test_network_accepts_any_input_shape():
    assert GcnBert(7)(torch.rand(2, 16, 55, 4)).shape == (2, 7)
    assert GcnBert(7, (30, 17, 3))(torch.rand(2, 30, 17, 3)).shape == (2, 7)


@pytest.mark.parametrize(("frame_count", "expected_starts"), [(20, [0] * 4), (89, [5, 15, 25, 35])])
def test_raw_windows_are_consecutive_and_deterministic_at_inference(frame_count, expected_starts):
    points = np.ones((frame_count, 55, 2)) * (1 + np.arange(frame_count)[:, None, None]) / 100
    transforms = RawWindows(PoseOptions(frames=50))
    batch = transforms.prepare(Keypoints(points, JOINTS).to_arrays())[None]

    def decode_frame_indices(windows):
        return ((windows[:, :, 0, 0] + 1) * 50 - 1).round()

    assert (
        decode_frame_indices(torch.cat(transforms.views(batch)))[:, 0].tolist() == expected_starts
    )
    torch.manual_seed(0)
    sampled_indices = decode_frame_indices(transforms.augment(batch.expand(500, -1, -1, -1)))
    assert set(sampled_indices[:, 0].tolist()) == set(range(max(1, frame_count - 49)))
    assert torch.equal(
        sampled_indices, (sampled_indices[:, :1] + torch.arange(50)).clamp(max=frame_count - 1)
    )


def test_frame_loss_is_mean_cross_entropy_of_spatial_head():
    network = GcnBert(3, options=GcnBertOptions(frame_loss=0.5)).eval()
    clips, targets = torch.rand(2, 16, 55, 4), torch.eye(3)[:2]
    frame_logits = network.head.spatial(network.encoder(clips))
    frame_losses = [cross_entropy(frame_logits[:, index], targets) for index in range(16)]
    expected = cross_entropy(network(clips), targets) + 0.5 * sum(frame_losses) / 16
    assert torch.isclose(network.loss(clips, targets), expected)


@pytest.mark.parametrize(("trim", "keeps_whole_sign"), [("arms", True), ("hands", False)])
def test_arm_trimming_keeps_frames_with_missing_hand(trim, keeps_whole_sign):
    clip = generate_take("drop")
    points = clip.points.copy()
    points[len(clip) // 2 : -1, 13:] = np.nan
    points[-1, 13:] = clip.points[-1, 13:] + np.array([0, 0.1, 0])  # detected again at rest
    transforms, wrist_index = WholeSign(PoseOptions(trim=trim)), JOINTS.index("right_wrist")
    final_height = transforms.prepare(Keypoints(points, JOINTS).to_arrays())[-1, wrist_index, 1]
    assert (final_height > 0.5) == keeps_whole_sign


def test_network_defaults_match_default_preset():
    preset = build_untrained_member(Recipe.resolve("pose"), 3).network
    assert GcnBert(3).options == preset.options


@given(arrays(np.float32, (7, 2), elements=st.floats(-9, 9, width=32) | st.just(np.nan)))
def test_compute_nanmedian_matches_numpy(values):
    expected = np.ma.median(np.ma.masked_invalid(values), 0).filled(np.nan)
    assert np.allclose(
        normalization._compute_nanmedian(torch.from_numpy(values)), expected, equal_nan=True
    )


@pytest.mark.parametrize("average", [False, True])
def test_bert_layer_query_subset_matches_full_output(average):
    torch.manual_seed(0)
    layer = BertLayer(GcnBertOptions(width=16, heads=2, average_heads=average)).eval()
    tokens = torch.randn(3, 5, 16)
    assert torch.allclose(layer(tokens, 1), layer(tokens)[:, :1], atol=1e-6)
