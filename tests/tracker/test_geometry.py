import math

import numpy as np
import pytest

from slr_tracker.body import refine_with_heatmaps
from slr_tracker.frames import Frame, Snapshot
from slr_tracker.people import ANCHORS, compute_tiles
from slr_tracker.regions import Region, Tolerance


def test_region_rotated_right_maps_corners_to_known_coordinates():
    region = Region.from_points(np.array([50, 30]), np.array([60, 30]))
    assert (region.side, region.angle) == (20, math.pi / 2)
    corners = region.to_frame_coordinates(np.array([[0, 0, 0.5], [1, 0, 0], [0, 1, 0]]))
    assert corners == pytest.approx(np.array([[60, 20, 10], [60, 40, 0], [40, 20, 0]]))
    assert (region.shift_up(0.1).x, region.shift_up(0.1).y) == pytest.approx((52, 30))


@pytest.mark.parametrize("seed", range(30))
def test_cropped_marker_maps_back_to_frame_position(seed):
    random = np.random.default_rng(seed)
    side, marker = random.uniform(40, 900), random.integers(8, 192, 2)
    region = Region(*marker + random.uniform(-0.2, 0.2, 2) * side, side, random.uniform(-4, 4))
    pixels = np.zeros((200, 300, 3), np.uint8)
    pixels[marker[1] - 6 : marker[1] + 6, marker[0] - 6 : marker[0] + 6] = 255
    intensity = region.crop_frame(Frame(pixels, 0), 224)[..., 0]
    centre = [
        np.average(coordinates + 0.5, weights=intensity) / 224
        for coordinates in np.indices(intensity.shape)
    ]
    actual = region.to_frame_coordinates(np.array([centre[::-1]]))[0]
    assert actual == pytest.approx(marker, abs=max(0.3, side / 300))


@pytest.mark.parametrize("region", [Region(-90, 5, 20), Region(5, 500, 20, 1), Region(5, 5, 0)])
def test_crop_outside_frame_is_black(region):
    assert not region.crop_frame(Frame(np.full((10, 10, 3), 255, np.uint8), 0), 8).any()


def test_is_close_wraps_angles():
    tolerance = Tolerance(shift=0, angle=0.3)
    assert Region(0, 0, 1, 3.1).is_close(Region(0, 0, 1, -3.1), tolerance)
    assert not Region(0, 0, 1, 2.8).is_close(Region(0, 0, 1, -3.1), tolerance)


def test_refine_with_heatmaps_moves_points_to_nearby_peaks():
    heatmaps = np.full((64, 64, 4), -50.0)
    heatmaps[20, [10, 12], 0] = 50
    heatmaps[20, 10, 1] = -1  # below MIN_PEAK
    heatmaps[20, 63, 2] = 50  # at the other edge
    points = np.array([[9.5, 21.5, 7], [9.5, 21.5, 7], [0.5, 20.5, 7], [90, -9, 7]]) / 64
    assert refine_with_heatmaps(points, heatmaps) * 64 == pytest.approx(
        np.array([[11, 20, 7], *points[1:] * 64])
    )


def test_anchors_match_detector_output_rows():
    assert ANCHORS.shape == (2254, 2)
    assert ANCHORS[[1, 2, -1]] == pytest.approx(np.array([[1, 1], [3, 1], [52, 52]]) / 56)


@pytest.mark.parametrize("size", [(960, 540), (540, 960), (700, 700), (1900, 200)])
def test_tiles_cover_frame(size):
    frame, covered = Frame(np.zeros((*size[::-1], 3), np.uint8), 0), np.zeros(size, bool)
    for left, top, right, bottom in (tile.compute_box(frame) for tile in compute_tiles(*size)):
        covered[left:right, top:bottom] = True
    assert covered.all()


def test_snapshot_detects_motion_and_expiry_but_ignores_noise():
    pixels = np.full((100, 100, 3), 100, np.uint8)
    snapshot = Snapshot(Frame(pixels, 0), (0, 0, 50, 50), 0.01)
    outside, inside = pixels.copy(), pixels.copy()
    outside[50:], inside[:6, :6] = 0, 0
    assert snapshot.matches(Frame(outside + 5, 0.1))
    assert not snapshot.matches(Frame(inside, 0.1))
    assert not snapshot.matches(Frame(pixels, 1))
