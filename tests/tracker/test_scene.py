import numpy as np
import pytest
from PIL import Image

from slr_tracker import LiveTracker, SceneTracker
from slr_tracker.networks import Network

pytestmark = pytest.mark.slow

TIMES = np.arange(10) * 0.16
CANVAS_SIZE = (960, 540)


@pytest.fixture(scope="module")
def scene_tracker():
    return SceneTracker(hands=False)


@pytest.fixture(scope="module")
def signer(decode_video):
    return decode_video("wlasl100-videos/videos/00623.mp4", range(16, 56, 4))


@pytest.fixture(scope="module")
def listener(decode_video):
    return decode_video("wlasl100-videos/videos/69241.mp4", [0]).repeat(len(TIMES), 0)


def compose_frames(*layers):
    """Paste each layer's (frames, side, left, top) on a canvas."""
    canvases = [Image.new("RGB", CANVAS_SIZE, (90, 90, 90)) for _ in TIMES]
    for frames, side, left, top in layers:
        for canvas, frame in zip(canvases, frames, strict=True):
            canvas.paste(Image.fromarray(frame).resize((side, side)), (left, top))
    return np.stack(canvases)


def test_scene_with_one_person_equals_track_clip_with_one_detector_run(
    scene_tracker, signer, monkeypatch
):
    expected = scene_tracker.track_clip(signer, TIMES)
    networks, run = [], Network.__call__
    monkeypatch.setattr(Network, "__call__", lambda *args: networks.append(args[0]) or run(*args))
    scene = scene_tracker.track_scene(lambda: signer, TIMES)
    assert (len(scene.people), scene.turns) == (1, 0)
    np.testing.assert_array_equal(scene.people[0].tracked.points, expected.points)
    assert networks.count(networks[0]) == 1


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_scene_corrects_rotation(scene_tracker, signer, turns):
    upright = signer[:, :, 20:-20]
    scene = scene_tracker.track_scene(lambda: np.rot90(upright, -turns, (1, 2)), TIMES)
    assert scene.turns == turns
    expected = scene_tracker.track_clip(upright, TIMES)
    np.testing.assert_array_equal(scene.people[0].tracked.points, expected.points)


@pytest.mark.parametrize("box", [(400, 550, 100), (170, 760, 340)], ids=["beside", "inset"])
def test_scene_ranks_smaller_signer_as_most_active(scene_tracker, signer, listener, box):
    frames = compose_frames((listener, 540, 0, 0), (signer, *box))
    largest, other = scene_tracker.track_scene(lambda: frames, TIMES).people
    assert largest.position[0] < 540 < box[1] < other.position[0] < box[1] + box[0]
    assert largest.activity.sum() < 0.05 < 0.5 < other.activity.sum()


def test_exhaustive_search_detects_small_static_person(scene_tracker, signer, listener):
    frames = compose_frames((signer, 540, 0, 0), (listener, 150, 780, 360))
    people = scene_tracker.track_scene(lambda: frames, TIMES, exhaustive=True).people
    assert [person.position[0] > 780 for person in people] == [False, True]


def test_scene_of_empty_clip_has_no_people(scene_tracker):
    assert scene_tracker.track_scene(lambda: np.zeros((2, 9, 9, 3), np.uint8), [0, 1]).people == []
    assert scene_tracker.track_scene(list, []).people == []


def test_live_tracker_switches_to_signer_unless_select_is_set(signer, listener):
    frames = compose_frames((listener, 540, 0, 0), (signer, 300, 620, 200))
    assert LiveTracker(hands=False).track_clip(frames, TIMES)["nose"][-1, 0] > 0.6
    leftmost = LiveTracker(hands=False, select=lambda positions: positions[:, 0].argmin())
    assert (leftmost.track_clip(frames, TIMES)["nose"][:, 0] < 0.6).all()
    rightmost = LiveTracker(hands=False, select=lambda positions: positions[:, 0].argmax())
    assert (rightmost.track_clip(frames, TIMES)["nose"][:, 0] > 0.6).all()
