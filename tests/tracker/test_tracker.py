from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from slr_tracker import BODY, LEFT_HAND, NAMES, RIGHT_HAND, ModelError, Tracker, model_files
from slr_tracker.frames import Frame
from slr_tracker.networks import Network
from slr_tracker.regions import Region

FRAME_INDICES = range(0, 12, 2)  # the signer moves two clearly visible hands
HANDS = slice(LEFT_HAND.start, None)
ARMS = range(NAMES.index("left_shoulder"), NAMES.index("left_pinky"))
ARMS_AND_HANDS = [*ARMS, *range(33, 75)]
BLANK_FRAME = np.full((90, 120, 3), 120, np.uint8)


def count_times():
    return count(step=0.08)


@pytest.fixture(scope="module")
def frames(decode_video):
    return decode_video("wlasl100-videos/videos/14669.mp4", FRAME_INDICES)


@pytest.fixture(scope="module")
def tracked(tracker, frames):
    return tracker.track_clip(frames, count_times())


def paste_on_canvas(frames, side, left, top):
    """Return `frames` resized to `side` and pasted at (`left`, `top`) on a 960x540 canvas."""
    canvases = [Image.new("RGB", (960, 540), (90, 90, 90)) for _ in frames]
    for canvas, frame in zip(canvases, frames, strict=True):
        canvas.paste(Image.fromarray(frame).resize((side, side)), (left, top))
    return np.stack(canvases)


def assert_points_close(points, expected):
    """Assert that 90% of the arm and hand points are within 3% of the frame of `expected`."""
    distances = np.linalg.norm(points[..., :2] - expected[..., :2], axis=-1)[:, ARMS_AND_HANDS]
    assert (distances < 0.03).mean() > 0.9


def test_points_match_mediapipe_holistic(tracked, get_data_path):
    holistic = np.load(get_data_path("wlasl100-keypoints/keypoints/14669.npy"))[FRAME_INDICES]
    assert_points_close(tracked.points, holistic)
    assert (np.nanmedian(np.abs(tracked.points - holistic)[:, HANDS], (0, 1)) < 0.008).all()


def test_points_have_names_and_confidence(tracked):
    assert (tracked["left_shoulder"][:, 0] > tracked["right_shoulder"][:, 0]).all()
    assert np.abs(tracked["left_hand_root"] - tracked["left_wrist"])[:, :2].mean() < 0.03
    assert tracked.confidence[:, NAMES.index("nose")].min() > 0.9
    assert tracked.confidence[:, NAMES.index("left_ankle")].max() < 0.1  # below the frame
    assert tracked.confidence[:, HANDS].min() >= 0.5
    with pytest.raises(KeyError, match="NAMES"):
        tracked["tail"]


def test_horizontal_flip_swaps_hands(tracker, frames, tracked):
    mirrored = tracker.track_clip(frames[:, :, ::-1], count_times()).points[:, LEFT_HAND, :2]
    assert np.median(np.abs((1, 0) + mirrored * (-1, 1) - tracked.points[:, RIGHT_HAND, :2])) < 0.01


def test_concurrent_streams_equal_track_clip(frames, tracked):
    def track_stream(frames):
        tracker = Tracker()
        return [tracker.track(*pair).points for pair in zip(frames, count_times(), strict=False)]

    with ThreadPoolExecutor(2) as threads:
        live, _ = threads.map(track_stream, [frames, frames[::-1, :, ::-1]])
    assert np.array_equal(live, tracked.points, equal_nan=True)


def test_track_resets_on_earlier_time_or_size_change(tracker, frames, tracked):
    for previous_frame, seconds in ((frames[-1], 5), (frames[-1, :240], 0)):
        tracker.track(previous_frame, seconds)
        assert np.array_equal(tracker.track(frames[0], 0).points, tracked.points[0], True)


def test_body_only_tracker_matches_full_tracker(frames, tracked):
    body_only = Tracker(hands=False).track_clip(frames, count_times())
    assert np.array_equal(body_only.points[:, BODY], tracked.points[:, BODY])
    assert np.isnan(body_only.points[:, HANDS]).all()
    assert not body_only.confidence[:, HANDS].any()


@pytest.mark.parametrize(
    "placement",
    [(135, 800, 390), (540, 560, 0), (760, 100, -60)],
    ids=["small in a corner", "at the edge", "close"],
)
def test_signer_is_detected_at_any_position_and_scale(tracker, frames, tracked, placement):
    points = tracker.track_clip(paste_on_canvas(frames, *placement), count_times()).points[..., :2]
    assert_points_close((points * (960, 540) - placement[1:]) / placement[0], tracked.points)


@pytest.mark.parametrize("flip", [1, -1])
def test_tracker_selects_larger_of_two_people(tracker, frames, tracked, flip):
    canvases = paste_on_canvas(frames, 500, 440, 40)
    canvases[:, :, :400] = paste_on_canvas(frames[::-1], 340, 30, 200)[:, :, :400]
    noses = tracker.track_clip(canvases[:, :, ::flip], count_times())["nose"][:, 0]
    assert ((noses - 0.5) * flip > 0.1).all()


def test_tracker_recovers_after_blank_frame_and_scene_cut(tracker, frames, tracked):
    left_frames, right_frames = (
        paste_on_canvas(frames, 400, 50, 140),
        paste_on_canvas(frames, 400, 500, 140),
    )
    points = tracker.track_clip(
        [left_frames[0], left_frames[0] * 0, left_frames[1], *right_frames], count_times()
    ).points
    assert np.isnan(points[:3, 0, 0]).tolist() == [False, True, False]
    assert_points_close((points[3:, :, :2] * (960, 540) - (500, 140)) / 400, tracked.points)


def test_gloved_hand_is_detected(tracker, decode_video):
    gloved = decode_video("lsa64-videos/002_001_002.mp4", range(32, 64, 4), width=960, height=540)
    assert tracker.track_clip(gloved, count_times()).confidence[:, RIGHT_HAND].all()


def test_hand_in_front_of_face_is_detected(tracker, decode_video):
    tracked = tracker.track_clip(
        decode_video("wlasl100-videos/videos/06476.mp4", range(0, 8, 2)), count_times()
    )
    assert np.abs(tracked["right_hand_root"] - tracked["right_wrist"])[-1, :2].max() < 0.05


def test_duplicate_hand_is_suppressed(tracker, decode_video):
    touching_hands = decode_video("wlasl100-videos/videos/06362.mp4", range(0, 24, 2))
    points = tracker.track_clip(touching_hands, count_times()).points
    distances = np.abs(points[:, LEFT_HAND] - points[:, RIGHT_HAND])[..., :2].mean((1, 2))
    assert not (distances < 0.01).any()
    assert np.isfinite(points[-1, HANDS]).any()


def test_static_frame_triggers_inference_only_on_snapshot_expiry(tracker, frames, monkeypatch):
    inference_times, run = set(), Network.__call__
    monkeypatch.setattr(
        Network, "__call__", lambda *args: inference_times.add(args[1].seconds) or run(*args)
    )
    tracker.track_clip([frames[0]] * 9, count(step=0.2))
    assert sorted(inference_times) == pytest.approx([0, 0.6, 1.2])


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 2), (540, 960)])
def test_noise_of_any_shape_has_no_points(tracker, shape):
    noise = np.random.default_rng(0).integers(0, 256, (2, *shape, 3), np.uint8)
    tracked = tracker.track_clip(noise, count_times())
    assert np.isnan(tracked.points).all()
    assert not tracked.confidence.any()


def test_track_clip_accepts_empty_input(tracker):
    assert tracker.track_clip([], []).points.shape == (0, 75, 3)


@pytest.mark.parametrize(
    "frame", [BLANK_FRAME / 255, BLANK_FRAME[..., 0], BLANK_FRAME.T, BLANK_FRAME[:0], None]
)
def test_track_rejects_invalid_frame(tracker, frame):
    with pytest.raises(ValueError, match=r"Give \(height, width, 3\) of uint8"):
        tracker.track(frame, 0)


def test_track_clip_rejects_too_few_times(tracker):
    with pytest.raises(ValueError, match="Give each frame a time"):
        tracker.track_clip([BLANK_FRAME, BLANK_FRAME], [0])


def test_pruned_network_matches_full_model():
    frame = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    full_model = Interpreter(model_content=model_files.BODY.read(model_files.get_model_directory()))
    full_model.allocate_tensors()
    full_model.set_tensor(full_model.get_input_details()[0]["index"], frame[None] / np.float32(255))
    full_model.invoke()
    pruned = Network(model_files.BODY, (0, 3))(Frame(frame, 0), Region(128, 128, 256))
    for index, output in zip((0, 3), pruned, strict=True):
        expected = full_model.get_tensor(full_model.get_output_details()[index]["index"])[0]
        assert np.allclose(output, expected, atol=0.01)


def test_model_file_with_wrong_checksum_is_rejected(tmp_path, monkeypatch):
    (tmp_path / model_files.PERSON.name).write_bytes(b"TFL3")
    monkeypatch.setenv("SLR_TRACKER_MODELS", str(tmp_path))
    with pytest.raises(ModelError, match=r"pose_detection\.tflite is corrupt"):
        Tracker()
