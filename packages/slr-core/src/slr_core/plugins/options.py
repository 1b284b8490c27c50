"""The base classes with which a plugin declares its options."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict


class Options(BaseModel):
    """The base class of every recipe section. A field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    earlier_values: ClassVar[Mapping[str, Any]] = {}
    """For each option that a release added, the value that models saved before it relied on."""

    def for_input(self, input_shape: tuple[int, ...]) -> Self:
        """Return these options with every value that depends on `input_shape` resolved.

        Args:
            input_shape: The shape of the network's input for one clip.
        """
        return self


class InputOptions(Options):
    """The base class of a modality's options."""

    about_files: ClassVar[frozenset[str]] = frozenset()
    """Fields that describe the user's files, not the model, and so may change after training."""

    mirror: bool = True
    """Train on mirror images too, and predict from both, so that handedness does not matter."""
