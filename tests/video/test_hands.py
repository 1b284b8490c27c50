"""Tests of the networks that take hand crops.

Most clips show a bar in place of the right hand, with a mock tracker. The signs differ only in the
bar's rotation, so only a crop can distinguish them.
"""

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from torch.nn.functional import affine_grid, grid_sample

import slr_core
from helpers import NoteRecorder, predict_probabilities
from slr_core import Clip, Recipe, Recognizer
from slr_core.plugin_tools import write_video
from slr_core.recipes.factories import build_reader, build_transforms
from slr_core.torch_backend.encoder import build_untrained_member
from slr_tracker import NAMES, RIGHT_HAND
from slr_video import Frames, HandCrops, arms
from slr_video.readers import frames
from slr_video.transforms.warping import (
    build_affine_matrices,
    compute_sampling_grid,
    negate_left_x,
    transform_points,
)

SIDE, SHOULDERS = 96, 32
TURNS = {"flat": 0, "upright": np.pi / 2}
BODY = {"nose": (0, -0.6), "mouth": (0.1, -0.4), "shoulder": (0.5, 0), "elbow": (0.7, 0.7)}
HAND = ("wrist", "pinky", "index", "thumb")
SMALL = {
    "input.keyframes": 8,
    "input.frames": 4,
    "input.crop": False,
    "model.widths": (16, 24, 32),
    "model.tcn_width": 32,
    "model.grid": 2,
}


def make_clip(sign, seed=0, side=SIDE):
    random = np.random.default_rng(seed)
    reach = 0.25 * SHOULDERS * np.array([np.cos(TURNS[sign]), np.sin(TURNS[sign])])
    images = []
    for centre in np.linspace(*random.uniform(24, 66, (2, 2)), 12):
        image = Image.new("RGB", (side, side), (40, 60, 80))
        ends = np.array([centre - reach, centre + reach]) * side / SIDE
        arm = np.array([(64, 38), (32, 38), (12, 70), centre]) * side / SIDE  # tells which hand
        ImageDraw.Draw(image).line(arm.ravel().tolist(), (40, 200, 80), 6 * side // SIDE)
        ImageDraw.Draw(image).line(ends.ravel().tolist(), "white", 4 * side // SIDE)
        images.append(np.asarray(image))
    return np.stack(images)


def track_bars(images, times=None, *, hands=True):
    """Mock slr-tracker. The left hand is at rest, and a blank frame has no person."""
    points = np.full((len(images), len(NAMES), 3), np.nan, np.float32)
    for image, values in zip(images, points, strict=True):
        bar = (np.argwhere(image[..., 0] > 150)[:, ::-1] + 0.5) / len(image)
        if not len(bar):
            continue
        values[:33] = 0
        for side, direction in (("left", 1), ("right", -1)):
            for part, (x, y) in (BODY | dict.fromkeys(HAND, (0.6, 1.6))).items():
                name = part if part == "nose" else f"{side}_{part}"
                values[NAMES.index(name), :2] = 0.5 + direction * x / 3, 0.4 + y / 3
        values[[NAMES.index(f"right_{part}") for part in HAND], :2] = bar.mean(0)
        if hands:
            values[RIGHT_HAND, 2] = 0
            extent = np.ptp(bar, axis=0)
            along = np.linspace(-0.4, 0.4, 21)[:, None] * extent * (extent == extent.max())
            values[RIGHT_HAND, :2] = bar.mean(0) + along
    return points


def mock_tracker(patch):
    def track_signer(images, times, _position, *, hands, rotate=True):
        return arms.TrackedSigner(track_bars(images, times, hands=hands))

    patch.setattr(arms, "track_signer", track_signer)
    patch.setattr(
        frames.VideoReader, "is_slow", lambda *_: False
    )  # workers would not have the mock


@pytest.fixture
def mocked_tracker(monkeypatch):
    mock_tracker(monkeypatch)


@pytest.fixture(scope="module")
def bars(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bars")
    for index, sign in enumerate([*TURNS] * 18):
        (directory / sign).mkdir(exist_ok=True)
        write_video(directory / sign / f"{index}.mp4", make_clip(sign, index))
    return directory


def make_recipe(preset, **overrides):
    size = {"hands": 16, "default": 46}[preset]
    return Recipe.resolve(
        "video", preset=preset, overrides=SMALL | {"input.size": size} | overrides
    )


@pytest.fixture(scope="module", params=["hands", "default"])
def run(request, bars, tmp_path_factory):
    recipe = make_recipe(
        request.param, **{"train.epochs": 70, "train.mixup": 0, "model.point_loss": 3}
    )
    out, notes = tmp_path_factory.mktemp("run"), NoteRecorder()
    with pytest.MonkeyPatch.context() as patch:
        mock_tracker(patch)
        return slr_core.train(bars, recipe, out=out, progress=notes), notes


@pytest.mark.usefixtures("mocked_tracker")
class TestWithMockTracker:
    def test_network_classifies_handshape_for_either_hand(self, run):
        model, signs = Recognizer.load(run[0].folder), [*TURNS] * 4
        predictions = model.predict(
            [make_clip(sign, 100 + index) for index, sign in enumerate(signs)]
        )
        assert [prediction.label for prediction in predictions] == signs
        member = model.members[0]
        clip = member.preprocessor.transforms.prepare(
            member.preprocessor.reader.adopt(make_clip("flat"))
        )[None]
        mirrored = member.preprocessor.transforms.mirror(clip)
        assert np.allclose(
            *(member.score_batch(each.numpy()) for each in (clip, mirrored)), atol=1e-4
        )

    def test_only_learned_hands_predict_without_the_tracker(self, run, monkeypatch):
        is_default = run[0].recognizer.members[0].recipe.input.hands == "learned"
        assert ("preset='hands'" in run[1].text) == is_default
        monkeypatch.undo()
        monkeypatch.setattr(arms, "has_tracker", lambda: False)
        model = Recognizer.load(run[0].folder)
        if is_default:
            assert model.predict(make_clip("flat", 100)).label == "flat"
        else:
            with pytest.raises(slr_core.PluginError, match=r"slr-video\[hands\]"):
                model.predict(make_clip("flat", 100))

    @pytest.mark.slow
    def test_taught_model_exports_with_documented_inputs(self, run, bars, tmp_path):
        taught = slr_core.teach(bars, run[0].recognizer)
        images = make_clip("upright", 101)
        assert taught.predict(images).label == "upright"
        slr_core.export(taught, tmp_path / "model.onnx")
        arrays = taught.members[0].preprocessor.reader.adopt(images)
        session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
        if "crops" in arrays:
            keyframes = images[arrays["chosen"]]
            inputs = vars(HandCrops.cut(keyframes, track_bars(keyframes), side=20))
            undetected = inputs | {"arms": inputs["arms"] * np.nan}
            assert not session.run(["usable"], undetected)[0]
        else:
            inputs = {"keyframes": arrays["keyframes"]}
        (values,) = session.run(["probabilities"], inputs)
        assert values == pytest.approx(predict_probabilities(taught, images), abs=1e-3)

    def test_hand_crops_match_the_documented_layout(self):
        images = make_clip("upright")
        points = track_bars(images)
        points[0] = points[..., 2] = np.nan
        cut = HandCrops.cut(images, points, side=2 * SHOULDERS)
        rows, columns = np.nonzero(cut.crops[5, 1, ..., 0] > 150)
        assert (rows.mean(), columns.mean()) == pytest.approx((31.5, 31.5), abs=1.5)
        assert np.ptp(rows) == pytest.approx(SHOULDERS, abs=3)  # half a shoulder width, twice over
        expected = np.array([[*BODY.values()]] * 2) * (-1, 1)
        assert cut.arms[5, :, :4] == pytest.approx(expected, abs=1e-5)
        assert np.array_equal(cut.arms[0], cut.arms[1])

    @pytest.mark.parametrize("preset", ["hands", "default"])
    @pytest.mark.parametrize("mirrored", [False, True])
    def test_auxiliary_targets_follow_augmentation(self, preset, mirrored):
        recipe = make_recipe(preset, **{"input.hands": "learned"} if preset == "default" else {})
        reader, transforms = build_reader(recipe), build_transforms(recipe)
        clip = make_clip("flat", 3)
        batch = torch.stack([transforms.prepare(reader.adopt(clip))] * 8)
        hints = torch.from_numpy(np.stack([reader.hint_reader().adopt(clip)["hints"]] * 8))
        if mirrored:
            batch, hints = transforms.mirror(batch), transforms.mirror_hints(hints)
        torch.manual_seed(0)
        inputs, hints = transforms.augment_with_hints(batch, hints)
        side = int(not mirrored)
        if preset == "hands":
            images, points = inputs[:, :, side, :-16].view(8, 4, 16, 16, 3), hints[:, :, side]
        else:
            images, points = inputs, negate_left_x(hints)[:, :, side, 8:]
        red, positions = images.flatten(0, 1)[:, None, ..., 0], points.flatten(0, 1)[:, None, :, :2]
        sampled = grid_sample(red, positions, padding_mode="border", align_corners=False)
        assert (sampled > 0.45).float().mean() > 0.9  # the bar is white, and the wall under 0.21

    def test_crop_reader_decodes_a_small_signer_at_full_resolution(self, monkeypatch):
        monkeypatch.setattr(frames, "TRACKING_MAX_SIDE", SIDE)
        images = make_clip("flat", side=4 * SIDE)
        images[:, :, ::2, 2] = 255  # stripes that a smaller frame would blur
        crops = build_reader(make_recipe("hands", **{"input.size": 104})).adopt(images)["crops"]
        assert np.abs(np.diff(crops[:, 1, ..., 2].astype(int), axis=2)).mean() > 50

    @pytest.mark.slow
    def test_resume_rejects_a_different_hands_option(self, bars, tmp_path, monkeypatch):
        recipe = make_recipe("default", **{"train.steps": 1})
        with monkeypatch.context() as without_tracker:
            without_tracker.setattr(arms, "has_tracker", lambda: False)
            slr_core.train(bars, recipe, out=tmp_path)
        with pytest.raises(slr_core.ModelError, match=r"input\.hands"):
            slr_core.train(bars, recipe, out=tmp_path, resume=True)

    def test_crop_reader_rejects_a_clip_with_no_person(self):
        with pytest.raises(slr_core.NoSignError, match="nobody was found"):
            build_reader(make_recipe("hands")).adopt(Frames(np.zeros((5, SIDE, SIDE, 3), np.uint8)))


@pytest.mark.slow
def test_hands_auto_resolves_to_off_without_detections(video_data, tmp_path):
    recipe = make_recipe("default", **{"train.steps": 1})
    model = slr_core.train(
        video_data, recipe, out=tmp_path, progress=(notes := NoteRecorder())
    ).recognizer
    assert model.members[0].recipe.input.hands == "off"
    assert "takes whole frames" in notes.text


def test_hands_auto_names_the_extra_without_the_tracker(monkeypatch):
    monkeypatch.setattr(arms, "has_tracker", lambda: False)
    reader, notes = build_reader(Recipe.resolve("video")), NoteRecorder()
    assert reader.hint_reader() is None
    assert reader.settle([], notes) == {"hands": "off"}
    assert "'hands' extra" in notes.text


def test_arm_detector_has_finite_gradients_for_blank_frames():
    member = build_untrained_member(make_recipe("default", **{"input.hands": "learned"}), 2)
    member.network(
        torch.zeros(2, *member.preprocessor.transforms.input_shape)
    ).square().sum().backward()
    gradients = [weights.grad for weights in member.network.finder.parameters()]
    assert all(gradient.isfinite().all() for gradient in gradients)


@given(st.integers(0, 1000))
def test_sampling_grid_matches_affine_grid_and_transform_points_inverts_it(seed):
    angle, scale_x, scale_y, *shift = torch.rand(
        5, 3, generator=torch.Generator().manual_seed(seed)
    )
    matrices = build_affine_matrices(
        6 * angle, scale_x + 0.3, -scale_y - 0.3, torch.stack(shift, 1)
    )
    grid = compute_sampling_grid(matrices, 4)
    assert torch.allclose(grid, affine_grid(matrices, [3, 1, 4, 4], False), atol=1e-5)
    restored = transform_points(torch.cat([grid, grid], 3).flatten(1, 2)[..., :3], matrices)[
        ..., :2
    ]
    assert torch.allclose(
        restored, compute_sampling_grid(torch.eye(2, 3), 4).flatten(0, 1), atol=1e-4
    )


@pytest.mark.slow
def test_hand_crops_contain_the_hand_in_real_video(real_data, tmp_path):
    """LSA64's signers wear a pink glove on the right hand."""
    path = min((real_data / "lsa64-videos").rglob("*.mp4"))
    crops = build_reader(Recipe.resolve("video", preset="hands")).read(Clip.at(path))["crops"]
    red, green, _ = np.moveaxis(crops[:, 1].astype(int), -1, 0)
    assert ((red > 1.8 * green) & (red > 120))[:, 15:45, 15:45].mean((1, 2)).min() > 0.2
    slr_core.show(path, Recipe.resolve("video", preset="hands"), tmp_path / "crops.png")
    assert Image.open(tmp_path / "crops.png").width == 4 * 256
