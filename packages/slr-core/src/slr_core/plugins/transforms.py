"""The second stage of a modality: transforms, which convert a reader's arrays into tensors."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, runtime_checkable

from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.options import InputOptions

if TYPE_CHECKING:
    from torch import Tensor


class ExportForm(ABC):
    """The inputs of an exported model, and their traceable preprocessing."""

    any_length: ClassVar[frozenset[str]] = frozenset()
    """The inputs whose first axis may have any size."""

    @abstractmethod
    def inputs(self, arrays: Arrays) -> dict[str, Tensor]:
        """Convert a clip's `arrays` into the named inputs."""

    @abstractmethod
    def prepare(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the preprocessed `inputs` and a validity flag, without data-dependent branches."""

    @abstractmethod
    def examples(self) -> Iterator[object]:
        """Yield in-memory clips to verify an export. The first is the input for tracing."""

    def metadata(self) -> dict[str, Any]:
        """Return a description of the inputs for applications, as JSON values."""
        return {}


class Transforms[OptionsT: InputOptions](ABC):
    """A converter of arrays into network inputs. Only `prepare` works on a single clip.

    In its methods, `arrays` is the reader's result for one clip, and `batch` is results of
    `prepare` stacked on a first axis, on the training device.

    Args:
        options: The recipe's `input` section.
    """

    effort: ClassVar[float] = 1
    """The multiplier of `train.effort`, below 1 for inputs that converge in fewer epochs."""

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @property
    @abstractmethod
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one clip in the results of `augment` and `views`."""

    def settle(self, examples: Iterable[Arrays]) -> dict[str, Any]:
        """Resolve the options that are set to `auto` from the training clips in `examples`.

        Args:
            examples: The arrays of a sample of the training clips.

        Returns:
            Values by the option's name, without `input.`.
        """
        return {}

    @abstractmethod
    def prepare(self, arrays: Arrays) -> Tensor:
        """Convert `arrays` to a fixed-shape tensor, deterministically. It may run every epoch.

        Args:
            arrays: The reader's result for the clip.

        Returns:
            A tensor of the same shape and type for every clip.

        Raises:
            NoSignError: There is nothing to recognise.
        """

    @abstractmethod
    def augment(self, batch: Tensor) -> Tensor:
        """Randomly augment each clip in `batch`, using torch's global generator."""

    @abstractmethod
    def views(self, batch: Tensor) -> list[Tensor]:
        """Return deterministic test-time augmentations of `batch`, whose outputs are averaged."""

    @abstractmethod
    def mirror(self, batch: Tensor) -> Tensor:
        """Return `batch` flipped horizontally, as if signed with the other dominant hand."""

    def augment_with_hints(self, batch: Tensor, hints: Tensor) -> tuple[Tensor, Tensor]:
        """Apply `augment` to `batch`, and the matching transform to its targets, `hints`.

        Args:
            batch: Preprocessed clips.
            hints: One row of auxiliary targets per clip.

        Returns:
            The network's inputs, and the targets as the architecture's loss takes them.
        """
        return self.augment(batch), hints

    def mirror_hints(self, hints: Tensor) -> Tensor:
        """Return the auxiliary targets `hints`, transformed to match the result of `mirror`."""
        return hints

    def outline(self, batch: Tensor) -> Tensor:
        """Return one feature vector per clip in `batch`, for detecting mirror-image signs.

        A vector should have at most a few thousand values.
        """
        return self.views(batch)[0].flatten(1).float()

    def sign_seconds(self, arrays: Arrays) -> float | None:
        """Return the sign's duration in `arrays` in seconds, excluding rest. None if unknown."""
        return None

    def windows(self, arrays: Arrays, spans: Tensor) -> Tensor | None:
        """Preprocess the `spans` of `arrays` as one batch, or return None if unsupported.

        Args:
            arrays: An active segment, which is not trimmed.
            spans: (windows, 2): the first and the last frame of each window.
        """
        return None

    def movement(self, batch: Tensor) -> Tensor:
        """Return the motion of each clip in `batch`, in multiples of a static pose's noise.

        A static clip is then penalised as a match for a moving sign. Zeros disable the penalty.
        """
        return batch.new_zeros(batch.shape[0])

    def adapt(self, examples: Iterable[Arrays]) -> dict[str, Any]:
        """Return the option overrides with which `teach` applies a network to `examples`."""
        return {}


@runtime_checkable
class GraphTransforms(Protocol):
    """Transforms that can be stored as ONNX graphs. See `GraphReader`.

    `inputs` are the tensors of `GraphReader.get_graph_inputs`, whose first axis counts frames
    unless they are scalars. The methods, `views`, `mirror` and `movement` must not branch on values
    or read an option in `about_files`. `export_form().examples()` supplies the clips to check with.
    """

    def preprocess_inputs(self, inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """Preprocess the `inputs` of one clip.

        Returns:
            The result of `Transforms.prepare`, a failure code or 0, and the sign's frame count
            or 0.
        """

    def extract_input_windows(self, inputs: Mapping[str, Tensor], spans: Tensor) -> Tensor | None:
        """Preprocess the `spans` of `inputs` as one batch, as `Transforms.windows` does."""
