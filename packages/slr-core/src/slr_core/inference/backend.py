"""What a back end implements: a preprocessor for each modality, and an encoder for each network."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from slr_core.clips.loader import attach_clip_name
from slr_core.errors import ClipError
from slr_core.inference.array_ops import Array
from slr_core.model_store.graphs import Graphs
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.options import InputOptions
from slr_core.plugins.reader import Reader
from slr_core.plugins.specs import ModalitySpec, resolve_code
from slr_core.plugins.transforms import Transforms
from slr_core.recipes.recipe import Recipe

if TYPE_CHECKING:
    from torch import nn

    from slr_core.torch_backend.encoder import TorchEncoder

type SharedResults = dict[object, Any]

MAX_BATCH_VALUES = 2**21
MAX_BATCH_SIZE = 64


def get_batch_size(input_shape: Sequence[int]) -> int:
    """Return `MAX_BATCH_VALUES` // the size of `input_shape`, clamped to [1, `MAX_BATCH_SIZE`]."""
    return max(1, min(MAX_BATCH_SIZE, MAX_BATCH_VALUES // math.prod(input_shape)))


class Preprocessor(ABC):
    """Converts clips to fixed-shape samples. Members with equal `options` share one instance."""

    def __init__(self, modality: ModalitySpec, options: InputOptions) -> None:
        self.modality, self.options = modality, options
        self.graphs: Graphs = {}
        """The stored ONNX graphs that it runs, if any."""

    @cached_property
    def reader(self) -> Reader[Any]:
        """The modality's reader."""
        reader: Reader[Any] = resolve_code(self.modality.reader)(self.options)
        return reader

    @cached_property
    def transforms(self) -> Transforms[Any]:
        """The modality's transforms, which import torch."""
        transforms: Transforms[Any] = resolve_code(self.modality.transforms)(self.options)
        return transforms

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one view of a clip, as a network takes it."""
        return self.transforms.input_shape

    @property
    def batch_size(self) -> int:
        """The number of clips to classify at once."""
        return get_batch_size(self.input_shape)

    @abstractmethod
    def preprocess(self, arrays: Arrays) -> Array:
        """Convert a clip's `arrays` to a fixed-shape sample, or raise `ClipError` if unusable."""

    @abstractmethod
    def extract_windows(self, arrays: Arrays, spans: Array) -> Array | None:
        """Return a sample for each frame range in `spans` of `arrays`, or None if unsupported."""

    @abstractmethod
    def measure_sign_seconds(self, arrays: Arrays) -> float | None:
        """Return the duration in seconds of the sign in `arrays`, or None if it is unknown."""

    def try_preprocess(self, clip: object, arrays: Arrays | ClipError) -> Array | ClipError:
        """Return `preprocess(arrays)`, or the error that names `clip` if it is unusable."""
        try:
            return arrays if isinstance(arrays, ClipError) else self.preprocess(arrays)
        except ClipError as error:
            return attach_clip_name(error, clip)

    def split_batches(self, samples: Array) -> list[Array]:
        """Split preprocessed `samples` into batches of at most `batch_size`."""
        return np.split(samples, range(self.batch_size, len(samples), self.batch_size))


@dataclass(frozen=True)
class Encoding:
    """One network's embeddings of some clips. A flip is a clip or its mirror image."""

    views: Array
    """(clips, flips, views, features): the views of test-time augmentation."""
    augmentations: Array
    """(clips, flips, augmentations, features): random variants, which few-shot learning uses."""
    motion: Array
    """(clips,), as `Transforms.movement` returns it."""

    @classmethod
    def from_views(cls, views: Array, motion: Array) -> Self:
        """Build an encoding from `views` and `motion`, with no augmentations."""
        return cls(views, views[:, :, :0], motion)

    @classmethod
    def concatenate(cls, parts: Sequence[Encoding]) -> Self:
        """Concatenate `parts` along the clip axis, in order."""
        columns = zip(*((p.views, p.augmentations, p.motion) for p in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __iter__(self) -> Iterator[Encoding]:
        """Yield an encoding of each single clip."""
        columns = self.views, self.augmentations, self.motion
        return map(Encoding, *(column[:, None] for column in columns), strict=True)


class Encoder(ABC):
    """Runs one network on batches from its preprocessor.

    Attributes:
        architecture: The name of the network's architecture.
        model_options: The recipe's `model` section, as JSON values.
        supports_embedding: Whether the network has `embed` and `head`. If not, its logits take the
            role of embeddings, and `classify` returns them unchanged.
        graphs: The stored ONNX graphs that it runs, if any.
    """

    architecture: str
    model_options: dict[str, Any]
    supports_embedding: bool
    graphs: Graphs

    @property
    @abstractmethod
    def recipe(self) -> Recipe:
        """The network's recipe, which needs the architecture's plugin."""

    @property
    @abstractmethod
    def network(self) -> nn.Module:
        """The torch module. Changes to its weights take effect."""

    @abstractmethod
    def encode(
        self, batch: Array, *, use_tta: bool = True, shared: SharedResults | None = None
    ) -> Encoding:
        """Embed a preprocessed `batch`.

        Args:
            batch: (clips, ...), from the member's preprocessor.
            use_tta: Embed every view and flip. If false, embed only the first of each.
            shared: Holds intermediate results that do not depend on weights, for the other members
                that are called with the same `batch` and `use_tta`.
        """

    @abstractmethod
    def classify(self, embeddings: Array) -> Array:
        """Apply the network's head to (rows, features) `embeddings`, giving (rows, labels)."""

    @abstractmethod
    def get_weights(self) -> dict[str, Array]:
        """Return the network's state dict as arrays."""

    @abstractmethod
    def as_torch(self) -> TorchEncoder:
        """Return this encoder on the torch back end."""
