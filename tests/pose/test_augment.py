"""Augmentation of normalised pose clips."""

import pytest
import torch

from slr_keypoints.skeleton import BODY_SLICE, HAND_ROOTS, HAND_SLICE
from slr_pose.transforms import augmentation


def make_visible_clips(frame_count):
    torch.manual_seed(0)
    return torch.cat(
        [torch.randn(200, frame_count, 55, 3), torch.ones(200, frame_count, 55, 1)], -1
    )


def test_drop_hands_clears_visibility_and_keeps_root_position():
    clips = make_visible_clips(16)
    dropped = augmentation.drop_hands(clips)
    is_visible = dropped[..., 3] == 1
    assert torch.equal(dropped[is_visible], clips[is_visible])
    assert is_visible[:, :, BODY_SLICE].all()
    assert is_visible[:, [0, -1]].all()
    assert (~is_visible[:, :, HAND_ROOTS]).any(1).float().mean() == pytest.approx(0.4, abs=0.08)
    assert torch.equal(dropped[:, :, HAND_ROOTS, :3], clips[:, :, HAND_ROOTS, :3])
    assert (dropped[:, :, HAND_SLICE, :3] != clips[:, :, HAND_SLICE, :3]).any()


@pytest.mark.parametrize("frame_count", [2, 3, 16])
def test_drop_hands_interpolates_linear_handshape_change_exactly(frame_count):
    clips = augmentation.resample_clips(
        make_visible_clips(2), torch.linspace(0, 1, frame_count).expand(200, -1)
    )
    assert torch.allclose(augmentation.drop_hands(clips)[..., :3], clips[..., :3], atol=1e-5)


def test_add_jitter_is_bounded_and_leaves_body_depth_unchanged():
    clips = make_visible_clips(4)
    displacements = (augmentation.add_jitter(clips) - clips).abs().amax((0, 1))
    assert displacements[BODY_SLICE].amax(0).tolist() == pytest.approx(
        [0.04, 0.04, 0, 0], abs=0.003
    )
    assert displacements[HAND_SLICE].amax(0).tolist() == pytest.approx(
        [0.025, 0.025, 0.025, 0], abs=0.003
    )
