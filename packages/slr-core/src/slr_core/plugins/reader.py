"""The first stage of a modality: a reader, which converts a clip into numpy arrays."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self, runtime_checkable

from numpy.typing import NDArray
from pydantic import ValidationError

from slr_core.errors import ClipError, OptionError, format_validation_error
from slr_core.media.clip import Clip
from slr_core.media.identity import Identity
from slr_core.media.video import is_video
from slr_core.plugins.capabilities import require_animation
from slr_core.plugins.frame_wise import Arrays
from slr_core.plugins.options import InputOptions
from slr_core.progress import Progress

if TYPE_CHECKING:
    from PIL import Image


class Reader[OptionsT: InputOptions](ABC):
    """A converter of clips into arrays. Worker processes import its module, so avoid torch there.

    A subclass must define `cache_key`, `accepts` and `read`. The other methods have defaults, and
    the optional protocols are in `slr_core.plugin_tools`.

    In its methods, `arrays` is always the result of `read` or `adopt` for one clip.

    Args:
        options: The recipe's `input` section.
    """

    def __init__(self, options: OptionsT) -> None:
        self.options = options

    @property
    @abstractmethod
    def cache_key(self) -> str:
        """The reader's name and version, and only those options that `read` uses."""

    @abstractmethod
    def accepts(self, path: Path) -> bool:
        """Return whether the file or directory at `path` has a format that `read` supports."""

    @abstractmethod
    def read(self, clip: Clip) -> Arrays:
        """Read the file of `clip` into named arrays.

        Args:
            clip: An existing file, optionally with a time range.

        Returns:
            Numpy arrays by name, which are cached under `cache_key` if the file `is_slow`.

        Raises:
            ClipError: It cannot be read. The message gives the reason and the remedy.
        """

    def is_slow(self, path: Path) -> bool:
        """Return whether `path` requires a worker process and the disk cache. True for videos."""
        return is_video(path)

    def best_form[ClipT](self, clip: ClipT) -> ClipT | Clip:
        """Select the file to read from `clip` and its alternative files, `clip.forms`.

        Prefer a path for which `accepts` is true, then one for which `is_slow` is false. Return
        `clip` unchanged if it is not a `Clip` or has no `forms`.
        """
        if not (isinstance(clip, Clip) and clip.forms):
            return clip
        forms: tuple[Clip, ...] = (clip, *clip.forms)
        return min(forms, key=lambda form: (not self.accepts(form.path), self.is_slow(form.path)))

    def adopt(self, clip: object) -> Arrays:
        """Convert the in-memory `clip` into named arrays.

        Args:
            clip: Any argument of `predict` that is not a path.

        Returns:
            The same arrays as `read`.

        Raises:
            ClipError: The reader does not support the type or shape of `clip`.
        """
        raise ClipError(f"this model cannot read a {type(clip).__name__}. Pass a file path.")

    def settle(self, hints: Iterable[NDArray[Any]], progress: Progress) -> dict[str, Any]:
        """Resolve the reader's options that are set to `auto`, from the targets in `hints`.

        Args:
            hints: The auxiliary targets of a sample of the training clips, read lazily.
            progress: Receives notes about the choice.

        Returns:
            Values by the option's name, without `input.`.
        """
        return {}

    def rates(self, arrays: Arrays) -> dict[str, float]:
        """Return named fractions between 0 and 1 that measure the quality of `arrays`."""
        return {}

    def caution(self, arrays: Arrays) -> str | None:
        """Return a warning if `arrays` may yield an unreliable prediction, or else None."""
        return None

    def fingerprints(self, arrays: Arrays) -> tuple[str, ...]:
        """Return `fingerprint` hashes of `arrays`, for duplicate detection of non-video clips."""
        return ()

    def compute_identity(self, arrays: Arrays) -> Identity:
        """Return the `Identity` that holds the fingerprints of a non-video clip's `arrays`.

        The default holds `fingerprints` alone. Override it to add `invariant_fingerprints`, which
        keep augmented copies on one side of a split.
        """
        return Identity(fingerprints=self.fingerprints(arrays))

    def for_files(self, options: Mapping[str, Any]) -> Self:
        """Return a reader with those `options`, by dotted key, that are in `about_files`."""
        overrides = {
            key: options[f"input.{key}"]
            for key in self.options.about_files
            if f"input.{key}" in options
        }
        if not overrides:
            return self
        reader = copy(self)
        try:
            reader.options = type(self.options)(**self.options.model_dump() | overrides)
        except ValidationError as error:
            raise OptionError(f"Bad option {format_validation_error(error, 'input')}.") from None
        return reader

    def note(self, arrays: Arrays) -> str | None:
        """Return a message on any conversion applied to `arrays`, or None. It is reported once."""
        return None

    def poster(self, clip: Clip, arrays: Arrays) -> Image.Image:
        """Render the `arrays` of `clip` as one image: by default, 8 frames from `animate`."""
        images = require_animation(self).animate(clip, arrays)
        return contact_sheet([images[index * len(images) // 8] for index in range(8)], columns=4)


def contact_sheet(pictures: Sequence[Image.Image], columns: int) -> Image.Image:
    """Arrange `pictures`, all of one size, in a grid with `columns` columns."""
    from PIL import Image  # slow to import, and prediction does not need it

    width, height = pictures[0].size
    sheet = Image.new("RGB", (columns * width, -(-len(pictures) // columns) * height), "white")
    for index, image in enumerate(pictures):
        sheet.paste(image, (index % columns * width, index // columns * height))
    return sheet


@runtime_checkable
class AuxiliaryTargetReader(Protocol):
    """A reader that supplies auxiliary targets for training."""

    def hint_reader(self) -> Reader[Any] | None:
        """Return a reader of the targets, in an array named `hints`, or None to disable them.

        They are small float arrays of one shape, such as hand positions, NaN if unknown. They are
        read for training clips only, and pass through `Transforms.augment_with_hints` to the loss.
        """


@runtime_checkable
class GraphReader(Protocol):
    """A reader whose models can predict without torch. Its transforms are `GraphTransforms`."""

    def get_graph_inputs(self, arrays: Arrays) -> Arrays:
        """Return the arguments of `GraphTransforms.preprocess_inputs` for one clip, by name."""

    def explain_failure(self, failure_code: int, arrays: Arrays) -> ClipError:
        """Return the error for a clip for which `preprocess_inputs` returned `failure_code`."""
