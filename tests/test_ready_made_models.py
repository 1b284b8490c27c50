"""The ready-made models' predictions on generated clips, which need no real data."""

import pytest

from helpers import generate_take
from slr_core import Recognizer


@pytest.mark.parametrize(
    ("model_name", "path", "handshape", "expected"),
    [
        ("asl100", "wave", "flat", {"computer": 0.334039, "cousin": 0.057314}),
        ("asl100", "circle", "point", {"deaf": 0.68303, "africa": 0.009246}),
        ("asl100", "drop", "flat", {"drink": 0.10819, "woman": 0.051767}),
        ("asl2000", "wave", "flat", {"computer": 0.144504, "fingerspell": 0.132542}),
        ("asl2000", "circle", "point", {"deaf": 0.158645, "spray": 0.117155}),
        ("asl2000", "drop", "flat", {"elephant": 0.071094, "your": 0.05966}),
    ],
)
def test_ready_made_model_keeps_its_released_probabilities(model_name, path, handshape, expected):
    signs = Recognizer.load(model_name).predict(generate_take(path, handshape), top=2).signs
    assert {sign.label: sign.probability for sign in signs} == pytest.approx(expected, abs=1e-4)
