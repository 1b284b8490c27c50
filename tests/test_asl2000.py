from pathlib import Path

import pytest

import slr_asl2000
import slr_core
from slr_core import Recognizer


@pytest.fixture(scope="module")
def asl2000():
    return Recognizer.load("asl2000")


def test_asl2000_is_small_states_its_terms_and_is_the_default_base(asl2000):
    files = Path(slr_asl2000.__file__).parent.rglob("*")
    assert sum(file.stat().st_size for file in files if file.is_file()) < 20_000_000
    assert "non-commercial" in asl2000.card.terms[0]
    assert slr_core.default_base() == "asl2000"


def test_asl2000_has_no_mirror_pairs_and_groups_synonyms(asl2000):
    assert not any(member.mirror_pairs for member in asl2000.members)
    assert any({"hurry", "rush"} <= set(group) for group in asl2000.synonyms)


def test_asl2000_classifies_a_real_clip(real_data, asl2000):
    assert asl2000.predict(real_data / "wlasl100-keypoints/keypoints/69241.npy").label == "book"
