"""The schema of `config.json`: everything that predictions depend on, except the weights."""

from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, model_validator

from slr_core.datasets.synonyms import restrict_synonyms
from slr_core.model_store.metadata import ModelMetadata
from slr_core.recipes.options import MAX_MEMBERS
from slr_core.utils.records import Record

FORMAT_VERSION = 4
# The fields that a `Recognizer` and its `ModelConfig` have in common.
MODEL_FIELDS = ("labels", "card", "thresholds", "synonyms", "sign_seconds")

MAX_DIMENSION = 2**24
Size = Annotated[int, Field(ge=1, le=MAX_DIMENSION)]
Count = Annotated[int, Field(ge=0, le=MAX_DIMENSION)]


class Thresholds(Record):
    """The minimum probabilities of a confident prediction."""

    clip: float = Field(default=0.5, ge=0, le=1)
    spot: float = Field(default=0.7, ge=0, le=1)
    """For a window of a recording, which was selected from many for its high probability."""


# A few-shot model gives its labels lower probabilities, so spotting uses the clip threshold.
TAUGHT_THRESHOLDS = Thresholds(spot=0.5)


class SimilarityOptions(Record):
    """The parameters with which a `PrototypeHead` converts cosine similarities to logits."""

    inverse_temperature: float = Field(default=10, gt=0, le=40)
    """How much a label's nearest prototype outweighs its others."""
    rejection_threshold: float = 0
    """The similarity at which a label is as probable as the unknown class. It is fitted."""
    scale: float = Field(default=16, gt=0)
    """Logits for each unit of similarity."""
    negative_weight: float = Field(default=0.4, ge=0)
    """The fraction of a clip's cosine to its nearest negatives that counts against every label."""
    negative_neighbors: Size = 5
    """The maximum number of negatives over which that cosine is averaged."""


class HeadSizes(Record):
    """The dimensions of a `PrototypeHead`."""

    features: Size
    width: Size
    prototypes: Size
    negatives: Count
    cohort: Count

    def get_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each of the head's arrays, by name."""
        return {
            "center": (self.features,),
            "projection": (self.features, self.width),
            "whitening": (self.width, self.width),
            "prototypes": (self.prototypes, self.width),
            "label_indices": (self.prototypes,),
            "hubness_penalty": (self.prototypes,),
            "min_motion": (self.prototypes,),
            "negatives": (self.negatives, self.width),
            "cohort_embeddings": (self.cohort, self.width),
        }


class HeadConfig(Record):
    """A `PrototypeHead`, without its arrays."""

    sizes: HeadSizes
    similarity: SimilarityOptions


class MemberConfig(Record):
    """An `EnsembleMember`, without its weights."""

    architecture: str
    modality: str | None = None
    """Stored so that the graphs can run without the architecture's plugin. None before format 4."""
    input: dict[str, Any]
    model: dict[str, Any]
    training: dict[str, Any]
    mirror_pairs: list[str]
    temperature: float = Field(gt=0)
    weight: float = Field(ge=0)
    prototype_head: HeadConfig | None
    taught: bool

    @model_validator(mode="after")
    def _check_taught_has_prototypes(self) -> Self:
        if self.taught and self.prototype_head is None:
            raise ValueError("a taught member has no prototypes")
        return self


class ModelConfig(Record):
    """The top-level object of `config.json`."""

    format: int
    labels: list[str] = Field(min_length=1)
    members: list[MemberConfig] = Field(min_length=1, max_length=MAX_MEMBERS)
    thresholds: Thresholds
    synonyms: list[list[str]] = Field(default=[])
    sign_seconds: dict[str, PositiveFloat] = Field(default={})
    weights_sha256: str
    index_sha256: str | None
    """The leakage index's digest. None in formats 1 to 3, whose config holds the records."""
    graphs_sha256: str | None = None
    """The graphs file's digest, or None if the model has no graphs."""
    card: ModelMetadata

    @model_validator(mode="after")
    def _check_label_references(self) -> Self:
        mirrored_labels = {label for member in self.members for label in member.mirror_pairs}
        if mirrored_labels - set(self.labels):
            raise ValueError("mirror_pairs contains a label that is not in labels")
        if restrict_synonyms(self.synonyms, self.labels) != self.synonyms:
            raise ValueError("the synonyms are not groups of distinct labels")
        return self
