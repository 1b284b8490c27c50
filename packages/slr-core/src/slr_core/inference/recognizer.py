"""The public interface of a trained model: clips in, ranked signs out."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np
from numpy.typing import NDArray

from slr_core.clips.loader import ClipLoader
from slr_core.errors import ClipError, OptionError
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Preprocessor
from slr_core.inference.batching import BatchFunction, ClipResult, run_batched_inference
from slr_core.inference.ensemble import Ensemble
from slr_core.inference.member import EnsembleMember
from slr_core.inference.prediction import Prediction
from slr_core.inference.serialization import build_members, write_recognizer
from slr_core.inference.uploads import get_upload_name, is_upload, spool_uploads
from slr_core.media.clip import Clip
from slr_core.model_store.config import MODEL_FIELDS, Thresholds
from slr_core.model_store.metadata import ModelMetadata
from slr_core.model_store.storage import check_no_model_exists, read_model
from slr_core.plugins.reader import Reader
from slr_core.plugins.specs import DEFAULT_MODEL
from slr_core.utils.atomic_write import lock_directory
from slr_core.utils.results import map_results, unwrap_result

if TYPE_CHECKING:
    from PIL import Image


@dataclass(frozen=True)
class Recognizer:
    """A list of labels and an ensemble of one or more networks. It is thread-safe."""

    labels: list[str]
    members: list[EnsembleMember]
    card: ModelMetadata = field(default_factory=ModelMetadata, repr=False)
    loader: ClipLoader = field(default_factory=ClipLoader, repr=False)
    thresholds: Thresholds = field(default_factory=Thresholds)
    synonyms: list[list[str]] = field(default_factory=list, repr=False)
    """Groups of labels that share one sign. A prediction lists each group once."""
    sign_seconds: dict[str, float] = field(default_factory=dict, repr=False)
    """The duration of a slow take of each sign, without rest, where the frame rate was known."""

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        *,
        device: str = "cpu",
        overrides: Mapping[str, Any] | None = None,
    ) -> Self:
        """Load `model` from a directory, by ready-made model name, or from the Hugging Face Hub.

        Args:
            model: The directory or a .zip of it, the name, or `hf://owner/name[@revision]`.
            device: "cpu", "cuda", "cuda:N", "mps" or "auto".
            overrides: Options that describe your files, such as `{"input.aspect": 1.78}`.

        Returns:
            The recogniser.

        Raises:
            ModelError: The model does not exist, is corrupt, or has a newer format.
            PluginError: It needs a plugin or an extra that is not installed.
            OptionError: `device` is not available, or an override would change the model.
        """
        stored = read_model(os.fspath(model))
        members = build_members(stored, device, overrides or {})
        return cls(members=members, **{name: getattr(stored.config, name) for name in MODEL_FIELDS})

    @classmethod
    def of(cls, model: Model) -> Recognizer:
        """Return `model` if it is a recogniser, and otherwise load it on the CPU.

        Args:
            model: A recogniser, or anything that `load` accepts.

        Returns:
            The recogniser.

        Raises:
            ModelError: The model does not exist, is corrupt, or has a newer format.
        """
        return model if isinstance(model, Recognizer) else cls.load(model)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the model's files to the directory `folder`.

        Args:
            folder: The directory, which is created if necessary.

        Raises:
            ModelError: The directory already holds a model, which is not modified.
            OptionError: It is not writable, or another command is writing to it.
        """
        check_no_model_exists(directory := Path(folder))
        with lock_directory(directory):
            check_no_model_exists(directory)  # another command may have finished in the meantime
            write_recognizer(self, directory)

    @property
    def is_taught(self) -> bool:
        """Whether it classifies by prototypes, as a result of `teach` does."""
        return self.members[0].taught

    @property
    def preprocessor(self) -> Preprocessor:
        """The preprocessor of the first modality, which all members share unless they are fused."""
        return self.members[0].preprocessor

    @property
    def readers(self) -> list[Reader[Any]]:
        """The reader of each distinct preprocessor."""
        return list({m.preprocessor.options: m.preprocessor.reader for m in self.members}.values())

    @cached_property
    def ensemble(self) -> Ensemble:
        """The scoring functions, for clips that are already preprocessed."""
        return Ensemble(self.labels, self.members, self.synonyms, self.thresholds.clip)

    def accepts(self, path: Path) -> bool:
        """Return whether every member can read the type of file at `path`."""
        return all(reader.accepts(path) for reader in self.readers)

    @overload
    def predict(self, clip: list[Any] | tuple[Any, ...], top: int = 5) -> list[Prediction]: ...  # type: ignore[overload-overlap]
    @overload
    def predict(self, clip: object, top: int = 5) -> Prediction: ...
    def predict(self, clip: object, top: int = 5) -> Prediction | list[Prediction]:
        """Classify `clip`, or each clip if it is a list, and return the `top` signs.

        Args:
            clip: A path, a `Clip`, a file's bytes, a binary file object, a uint8 array of
                (frames, height, width, 3), or the modality's own type, such as `Keypoints`.
            top: The number of signs to list.

        Returns:
            A prediction, or a list of predictions for a list of clips.

        Raises:
            NoSignError: Nobody signs in a clip.
            ClipError: A clip cannot be read.
        """
        if isinstance(clip, list | tuple):
            return list(map(unwrap_result, self.predict_each(clip, top)))
        return self.predict([clip], top)[0]

    def predict_each(
        self, clips: Sequence[object], top: int = 5
    ) -> Iterator[Prediction | ClipError]:
        """Classify `clips`, and yield an error instead of raising it.

        Args:
            clips: Each as `predict` accepts it. They are read in parallel and scored in batches.
            top: The number of signs to list.

        Yields:
            For each clip in order, its prediction or its error.

        Raises:
            OptionError: `top` is less than 1.
        """
        if top < 1:
            raise OptionError(f"top is {top}. Ask for at least one sign.")
        results = self.run_inference(clips, self.ensemble.classify_batches)
        yield from map_results(lambda result: self._make_prediction(result, top), results)

    def illustrate(self, path: Path, top: int = 5) -> tuple[Prediction, Image.Image]:
        """Classify the file at `path`, and render the model's input as an image.

        Args:
            path: A video or a keypoint file.
            top: The number of signs to list.

        Returns:
            The prediction, and an image of the skeleton or the keyframes.

        Raises:
            ClipError: The clip cannot be read, or nobody signs in it.
        """
        clip = Clip.at(path)
        (result,) = map(unwrap_result, self.run_inference([clip], self.ensemble.classify_batches))
        image = self.preprocessor.reader.poster(clip, result.arrays)
        return self._make_prediction(result, top), image

    def embed(self, clip: object) -> NDArray[np.float32]:
        """Compute a unit-length embedding of `clip`, or of each clip if it is a list.

        The dot product of two vectors is near 1 for the same sign and near 0 for dissimilar signs,
        also for signs that the model does not know. Different models' vectors are not comparable.

        Args:
            clip: As `predict` accepts it.

        Returns:
            An array of (width,), or of (clips, width) for a list.

        Raises:
            ClipError: A clip cannot be read, or nobody signs in it.
            ModelError: The architecture has no `embed`.
        """
        if isinstance(clip, list | tuple):
            return np.array(list(map(unwrap_result, self.embed_each(clip))), np.float32)
        return unwrap_result(next(self.embed_each([clip])))

    def embed_each(self, clips: Sequence[object]) -> Iterator[NDArray[np.float32] | ClipError]:
        """Embed `clips`, and yield an error instead of raising it.

        Args:
            clips: Each as `predict` accepts it.

        Yields:
            For each clip in order, its (width,) vector or its error.

        Raises:
            ModelError: The architecture has no `embed`.
        """
        for member in self.members:
            member.check_supports_embedding()
        results = self.run_inference(clips, self.ensemble.embed_batches)
        yield from map_results(lambda result: result.value, results)

    def probabilities(self, clips: Sequence[object]) -> Iterator[NDArray[np.float32] | ClipError]:
        """Yield label probabilities for `clips`. The unknown class has 1 minus their sum.

        Args:
            clips: Each as `predict` accepts it.

        Yields:
            For each clip in order, its (labels,) probabilities or its error.
        """
        results = self.run_inference(clips, self.ensemble.classify_batches)
        yield from map_results(lambda result: result.value, results)

    def run_inference[T](
        self, clips: Sequence[object], function: BatchFunction[T]
    ) -> Iterator[ClipResult[T] | ClipError]:
        """Read and preprocess `clips` as `predict` does, and pass their batches to `function`."""
        clips = [Clip.at(clip) if isinstance(clip, str | os.PathLike) else clip for clip in clips]
        preprocessors = [member.preprocessor for member in self.members]
        with spool_uploads(clips) as spooled:
            results = run_batched_inference(preprocessors, spooled, self.loader, function)
            for clip, result in zip(clips, results, strict=True):
                if isinstance(result, ClipError) and is_upload(clip):  # not the temporary path
                    result = type(result)(result.reason, get_upload_name(clip))
                yield result

    def _make_prediction(self, result: ClipResult[Array], top: int) -> Prediction:
        prediction = self.ensemble.rank_signs(result.value, top)
        return replace(prediction, caution=result.warning, note=result.note)


Model = Recognizer | str | os.PathLike[str]
"""A recogniser, a model directory, a ready-made model's name or `hf://owner/name`."""
