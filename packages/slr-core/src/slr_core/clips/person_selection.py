"""Selection of one of several people in a clip, and its description, for any modality."""

from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slr_core.errors import option

PersonPosition = Literal[
    "left",
    "right",
    "top",
    "bottom",
    "middle",
    "top-left",
    "top-right",
    "bottom-left",
    "bottom-right",
]
"""Where a person is in the upright frame, relative to the other people, as the viewer sees it."""

Selection = NDArray[np.float32]
"""(frames, 4): the person count, the `POSITIONS` index of the selected person and of the most
active other person, and the latter's activity. NaN in frames that show fewer than two people."""

POSITIONS: tuple[PersonPosition, ...] = get_args(PersonPosition)
MIN_POSITION_MARGIN = 0.25  # of the distance between two people, for a position to separate them


def select_person(
    positions: ArrayLike, activity: ArrayLike, requested: PersonPosition | None
) -> tuple[int, Selection | None]:
    """Select the person at the `requested` position, or else the most active one.

    Args:
        positions: (people, xy) of one or more people, with y downwards and one unit for both axes.
        activity: (people, frames): the motion of each person's raised hands. It is 0 at rest.
        requested: The value of `input.person`.

    Returns:
        The person's index, and the record that `describe_selection` takes, which is None for one
        person. If nobody is active and nothing is requested, the index is 0.
    """
    positions, activity = np.asarray(positions, float), np.asarray(activity)
    if len(positions) == 1:
        return 0, None
    total_activity = activity.sum(1)
    index = int(
        _score_positions(positions, requested).argmax() if requested else total_activity.argmax()
    )
    other_index = int(
        np.where(np.arange(len(total_activity)) == index, -1, total_activity).argmax()
    )
    selection = np.empty((activity.shape[1], 4), np.float32)
    selection[:, :3] = (
        len(total_activity),
        *(_find_position_index(positions, person) for person in (index, other_index)),
    )
    selection[:, 3] = 0 if requested else activity[other_index]  # a request leaves no ambiguity
    return index, selection


def describe_selection(selection: Selection | None, *, is_turned: bool = False) -> str | None:
    """Return a message naming the tracked person in `selection`, and any rotation (`is_turned`)."""
    rotation_note = "the signer is sideways or upside down in it, so it was turned upright."
    if selection is None or not len(rows := selection[np.isfinite(selection[:, 0])]):
        return rotation_note if is_turned else None
    person_count, selected, other = rows[len(rows) // 2, :3].astype(int)
    activity_clause = (
        ", although another has a hand up too" if _has_other_active_person(rows) else ""
    )
    note = (
        f"it shows {person_count} people, and the person at the {POSITIONS[selected]} was followed"
        f"{activity_clause}. To follow another, give their position, as in "
        f"{option('input.person', POSITIONS[other])}."
    )
    return f"{rotation_note} Upright, {note}" if is_turned else note


def describe_ambiguity(selection: Selection | None) -> str | None:
    """Return a warning if `selection` shows that an untracked person may be the signer."""
    if selection is None or not len(rows := selection[np.isfinite(selection[:, 0])]):
        return None
    # A range of a recording can span two chunks, with different selections.
    has_switched = (rows[:, 1] == rows[0, 2]).any() and rows[0, 1] != rows[0, 2]
    if not (_has_other_active_person(rows) or has_switched):
        return None
    selected, other = (option("input.person", POSITIONS[int(index)]) for index in rows[0, 1:3])
    return (
        "more than one person in it may be signing, so the wrong one may have been followed. "
        f"Choose with {selected} or {other}."
    )


def _has_other_active_person(rows: Selection) -> bool:
    """Return whether any of `rows` records nonzero activity for an unselected person."""
    return bool(rows[:, 3].any())


def _score_positions(positions: NDArray[Any], name: PersonPosition) -> NDArray[Any]:
    """Score `positions` by their projection on the direction `name`, or centrality for "middle"."""
    if name == "middle":
        return np.asarray(-np.linalg.norm(positions - positions.mean(0), axis=1))
    direction = ("right" in name) - ("left" in name), ("bottom" in name) - ("top" in name)
    return np.asarray(positions @ np.array(direction))


def _find_position_index(positions: NDArray[Any], index: int) -> int:
    """Return the `POSITIONS` index that selects `positions[index]`, or else that of "middle"."""
    distances = np.linalg.norm(positions - positions[index], axis=1)
    for name_index, name in enumerate(POSITIONS):
        scores = _score_positions(positions, name)
        if (scores[index] - scores >= MIN_POSITION_MARGIN * distances).all():
            return name_index
    return POSITIONS.index("middle")
