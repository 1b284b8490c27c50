"""The result of classifying one clip."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sign:
    """One candidate label for a clip."""

    label: str
    probability: float
    synonyms: tuple[str, ...] = ()
    """Other labels that share this sign. `probability` is the sum over all of them."""

    @property
    def words(self) -> str:
        """The label and its synonyms as one string for display, such as "hurry / rush"."""
        return " / ".join((self.label, *self.synonyms))


@dataclass(frozen=True)
class Prediction:
    """The most probable signs for a clip, in descending order of probability."""

    signs: list[Sign]
    caution: str | None = None
    """A warning about the clip, such as that hands were detected in few of its frames."""
    unsure: bool = False
    """Whether the top-1 probability is below the model's threshold."""
    note: str | None = None
    """How the clip was interpreted, if it did not follow the usual convention."""

    @property
    def label(self) -> str:
        """The top-1 label."""
        return self.signs[0].label

    @property
    def probability(self) -> float:
        """The top-1 probability."""
        return self.signs[0].probability
