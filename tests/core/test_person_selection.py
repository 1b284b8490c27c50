import numpy as np
import pytest

from slr_core.clips.chunks import concatenate_chunks, make_blank_chunk, slice_frames
from slr_core.clips.person_selection import (
    POSITIONS,
    describe_ambiguity,
    describe_selection,
    select_person,
)

TWO_POSITIONS = [(100, 50), (300, 60)]


def make_activity(*totals, frame_count=10):
    return np.repeat(np.array(totals)[:, None] / frame_count, frame_count, axis=1)


def test_select_person_returns_no_selection_for_one_person():
    assert select_person([(1, 1)], make_activity(3), "right") == (0, None)
    assert describe_selection(None) is None


def test_select_person_defaults_to_the_most_active():
    index, selection = select_person(TWO_POSITIONS, make_activity(0, 3), None)
    assert index == 1
    assert "2 people, and the person at the right was followed." in describe_selection(selection)
    assert "input.person='left'" in describe_selection(selection)
    assert describe_ambiguity(selection) is None


def test_describe_ambiguity_warns_of_two_active_people_unless_one_is_requested():
    assert "wrong one" in describe_ambiguity(
        select_person(TWO_POSITIONS, make_activity(9, 1), None)[1]
    )
    index, selection = select_person(TWO_POSITIONS, make_activity(9, 1), "right")
    assert (index, describe_ambiguity(selection)) == (1, None)


@pytest.mark.parametrize(("column_count", "row_count"), [(2, 1), (1, 2), (3, 1), (2, 2)])
def test_reported_position_selects_the_same_person(column_count, row_count):
    grid = [(x, y) for x in range(column_count) for y in range(row_count)]
    positions = np.array(grid) + np.random.default_rng(0).uniform(-0.03, 0.03, (len(grid), 2))
    for expected, totals in enumerate(np.eye(len(grid))):
        _, selection = select_person(positions, make_activity(*totals), None)
        name = POSITIONS[int(selection[0, 1])]
        assert select_person(positions, make_activity(*totals * 0), name)[0] == expected


def test_describe_selection_uses_only_the_frames_of_a_slice():
    single_person = {"points": np.zeros((10, 2))}
    left, right = (
        single_person
        | {"points.selection": select_person(TWO_POSITIONS, make_activity(*totals), None)[1]}
        for totals in ((3, 0), (0, 3))
    )
    joined = concatenate_chunks(
        [single_person, make_blank_chunk(left, "points", 5), left, right], "points"
    )

    def get_selection(first, last):
        return slice_frames(joined, "points", first, last)["points.selection"]

    assert describe_selection(get_selection(0, 15)) is None
    assert "the person at the left" in describe_selection(get_selection(15, 25))
    assert "the person at the right" in describe_selection(get_selection(25, 35))
    assert describe_ambiguity(get_selection(10, 25)) is None
    assert "wrong one" in describe_ambiguity(get_selection(20, 30))
