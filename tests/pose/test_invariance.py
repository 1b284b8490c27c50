"""Invariances of the default model's preprocessing and predictions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import slr_core
from helpers import generate_take, make_quick_pose_recipe, predict_probabilities
from slr_keypoints.skeleton import (
    BODY_SLICE,
    HAND_ROOTS,
    HAND_SLICE,
    MIRROR_INDICES,
    NOSE,
    SHOULDERS,
    WRISTS,
)
from slr_pose import JOINTS, Keypoints, PoseOptions
from slr_pose.transforms.features import compute_hand_features, compute_movement_features
from slr_pose.transforms.normalization import interpolate_joints
from slr_pose.transforms.sequence import WholeSign

POINTS = generate_take("circle", "point").points


def preprocess_clip(points, size=(1, 1), **options):
    return WholeSign(PoseOptions(**options)).prepare(
        Keypoints(points, JOINTS, size=size).to_arrays()
    )


def predict_points(run, points):
    return predict_probabilities(run.recognizer, Keypoints(points, JOINTS))


def mask_joints(points, joints, frames=slice(None)):
    points = points.copy()
    points[frames, joints] = np.nan
    return points


@pytest.mark.slow
@pytest.mark.parametrize("anchor", ["shoulders", "hands"])
@given(st.floats(0.2, 500), st.floats(-2, 2), st.floats(-2, 2), st.floats(0.4, 2.5))
def test_preprocessing_is_invariant_to_translation_scale_and_aspect(
    anchor, scale, x_offset, y_offset, aspect
):
    transformed = (POINTS + np.array([x_offset, y_offset, 0])) * scale / (aspect, 1, aspect)
    expected = preprocess_clip(POINTS, anchor=anchor)
    assert torch.allclose(
        preprocess_clip(transformed, (aspect, 1), anchor=anchor), expected, atol=1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "frame_slice", [slice(None), slice(12, -12)], ids=["hands down", "hands up"]
)
@given(st.integers(1, 60), st.integers(1, 60), st.integers(0, 9))
def test_preprocessing_is_invariant_to_leading_and_trailing_rest(
    frame_slice, leading_count, trailing_count, empty_count
):
    """Up to three frames of a static pose belong to the sign. Further frames are rest."""
    sign = np.pad(POINTS[frame_slice], ((3, 3), (0, 0), (0, 0)), "edge")
    with_holds = np.pad(sign, ((leading_count, trailing_count), (0, 0), (0, 0)), "edge")
    padded = np.pad(
        with_holds, ((empty_count, empty_count), (0, 0), (0, 0)), constant_values=np.nan
    )
    assert torch.allclose(preprocess_clip(padded), preprocess_clip(sign), atol=1e-5)


def test_prediction_is_invariant_to_handedness(pose_run):
    left_handed = POINTS[:, MIRROR_INDICES] * (-1, 1, 1)
    assert np.allclose(
        predict_points(pose_run, left_handed),
        predict_points(pose_run, POINTS),
        atol=1e-5,
    )


@pytest.mark.parametrize("factor", [0.5, 1.2, 4])
def test_prediction_is_invariant_to_frame_rate(pose_run, factor):
    times = torch.arange(0, len(POINTS) - 1, 1 / factor)
    points = mask_joints(
        interpolate_joints(torch.from_numpy(POINTS), times)[..., :3].numpy(), slice(13, 34)
    )
    assert np.allclose(
        predict_points(pose_run, points), predict_points(pose_run, POINTS), atol=0.03
    )


def test_interpolate_joints_fills_gaps_and_reports_visibility():
    track = torch.tensor([torch.nan, 10, torch.nan, torch.nan, 40, torch.nan])
    points = torch.stack([track, torch.full_like(track, torch.nan)], 1)[..., None]
    result = interpolate_joints(points, torch.tensor([0, 1, 1.5, 3, 5]))
    assert result[:, 0].tolist() == [[10, 0], [10, 1], [15, 0.5], [30, 0], [40, 0]]
    assert not result[:, 1].any()


def test_missing_hand_follows_body_wrist():
    result = preprocess_clip(mask_joints(POINTS, HAND_SLICE, slice(14, 22)))
    is_missing = result[:, HAND_ROOTS[1], 3] == 0
    assert is_missing.sum() > 5
    assert (
        result[is_missing, HAND_ROOTS[1], :2] - result[is_missing, WRISTS[1], :2]
    ).abs().max() < 0.03


def test_features_ignore_coordinates_of_invisible_joints():
    clips = preprocess_clip(mask_joints(POINTS, NOSE))[None]
    perturbed = torch.where(clips[..., 3:] == 0, torch.rand_like(clips), clips)
    perturbed[..., 3] = clips[..., 3]
    assert not torch.equal(clips, perturbed)
    assert torch.equal(compute_movement_features(clips), compute_movement_features(perturbed))
    assert all(
        map(
            torch.equal, compute_hand_features(clips), compute_hand_features(perturbed), strict=True
        )
    )


def test_prediction_accepts_zero_filled_and_2d_keypoints(pose_run):
    assert np.allclose(
        predict_points(pose_run, np.nan_to_num(POINTS)),
        predict_points(pose_run, POINTS),
    )
    assert pose_run.recognizer.predict(Keypoints(POINTS[..., :2], JOINTS)).label == "point-circle"


def test_preprocessing_accepts_single_frame():
    assert preprocess_clip(POINTS[18:19]).isfinite().all()


def test_preprocessing_is_invariant_to_alternating_hand_labels():
    alternating = POINTS.copy()
    alternating[::3] = alternating[::3][:, MIRROR_INDICES]
    results = (
        preprocess_clip(mask_joints(clip, BODY_SLICE), anchor="hands")
        for clip in (alternating, POINTS)
    )
    assert torch.equal(*results)


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.full_like(POINTS, np.nan), "no signer"),
        (mask_joints(POINTS, HAND_SLICE), "no hands"),
        (mask_joints(POINTS, SHOULDERS), "shoulders were not found"),
        (np.full_like(POINTS, 0.5), "has no size"),
    ],
)
def test_unusable_clip_raises_no_sign_error(pose_run, points, message):
    with pytest.raises(slr_core.NoSignError, match=message):
        predict_points(pose_run, points)


@pytest.mark.slow
@pytest.mark.parametrize(("anchor", "origin", "unit"), [("hands", 0, 1), ("origin", "neck", 0.26)])
def test_model_trained_on_hands_only_accepts_full_body(tmp_path, anchor, origin, unit):
    for label in ("wave", "drop"):
        (tmp_path / "data" / label).mkdir(parents=True)
        for seed in range(8):
            clip = generate_take(label, seed=seed)
            hands = (clip.points[:, HAND_SLICE] - (origin and clip.select([origin]))) / unit
            np.save(
                tmp_path / f"data/{label}/{seed}.npy", np.nan_to_num(hands).reshape(-1, 2, 21, 3)
            )
    run = slr_core.train(
        tmp_path / "data", make_quick_pose_recipe(train__epochs=30), out=tmp_path / "run"
    )
    assert run.recognizer.members[0].recipe.input.anchor == anchor
    predictions = run.recognizer.predict(
        [generate_take("wave", seed=50), generate_take("drop", seed=50)]
    )
    assert [prediction.label for prediction in predictions] == ["wave", "drop"]


def test_body_model_error_names_missing_joints(pose_run):
    with pytest.raises(
        slr_core.ClipError, match="lacks the joints left_shoulder and right_shoulder"
    ):
        pose_run.recognizer.predict(POINTS[:, HAND_SLICE])
