"""A ready-made pose model of 2,000 signs of American Sign Language, for non-commercial use."""

from collections.abc import Iterator
from pathlib import Path

from slr_core import ModelSpec, hookimpl


@hookimpl
def slr_models() -> Iterator[ModelSpec]:
    yield ModelSpec("asl2000", Path(__file__).with_name("model"))
