"""Export to one self-contained ONNX file, which is verified against the recogniser."""

import json
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from slr_core.errors import ModelError, missing_extra
from slr_core.inference.array_ops import Array
from slr_core.inference.backend import Encoding, SharedResults
from slr_core.inference.ensemble import Ensemble
from slr_core.inference.member import EnsembleMember
from slr_core.inference.onnx_session import import_onnxruntime
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.model_store.storage import CONFIG_FILE_NAME, WEIGHTS_FILE_NAME
from slr_core.plugins.capabilities import get_export_form
from slr_core.plugins.transforms import ExportForm
from slr_core.torch_backend.encoder import TorchEncoder
from slr_core.torch_backend.onnx_conversion import convert_module
from slr_core.utils.atomic_write import PathLike, output_path, replacing, write_file
from slr_core.utils.results import drop_errors

TOLERANCE = 1e-3  # in any probability, and in any value of an embedding
OUTPUTS = ("probabilities", "usable", "sure", "embedding")  # the last needs `embed`

Inputs = dict[str, Tensor]
VerificationCase = tuple[Inputs, list[Array] | None]


class TraceableEncoder(TorchEncoder):
    """Takes and returns tensors where an `Encoder` has arrays, so that scoring can be traced."""

    def encode(
        self, batch: Any, *, use_tta: bool = True, shared: SharedResults | None = None
    ) -> Encoding:
        outputs: tuple[Any, Any] = self.encode_tensor(batch, use_tta=use_tta)
        return Encoding.from_views(*outputs)

    def classify(self, embeddings: Any) -> Any:
        return self.classify_tensor(embeddings)


class ExportedPipeline(nn.Module):
    """Maps an app's inputs to the `OUTPUTS`, which are all zero unless the clip is usable."""

    def __init__(self, recognizer: Recognizer, names: list[str]) -> None:
        super().__init__()
        members = list(map(_make_traceable, recognizer.members))
        self.ensemble, self.names = replace(recognizer.ensemble, members=members), names
        self.networks = nn.ModuleList(member.network for member in members)
        self.forms = {member.recipe.input: _get_export_form(member) for member in members}

    def forward(self, *tensors: Tensor) -> tuple[Any, ...]:
        inputs = dict(zip(self.names, tensors, strict=True))
        prepared = {options: form.prepare(inputs) for options, form in self.forms.items()}
        usable = torch.stack([usable for _, usable in prepared.values()]).all()
        samples = [prepared[member.recipe.input][0] for member in self.ensemble.members]
        outputs: list[Any] = [
            torch.where(usable, values, 0) for values in _compute_outputs(self.ensemble, samples)
        ]
        return outputs[0], usable, usable & self.ensemble.is_confident(outputs[0]), *outputs[1:]


def _make_traceable(member: EnsembleMember) -> EnsembleMember:
    encoder, head = member.encoder.as_torch(), member.prototype_head
    return replace(
        member,
        encoder=TraceableEncoder(encoder.recipe, encoder.transforms, encoder.network),
        prototype_head=head and head.convert_arrays(torch.tensor),
    )


def _compute_outputs(ensemble: Ensemble, samples: list[Any]) -> list[Any]:
    """Run `ensemble` on one clip's `samples`. Return its probabilities and any embedding."""
    encodings = ensemble.encode_batches([sample[None] for sample in samples])
    outputs = [ensemble.compute_probabilities(ensemble.score_encodings(encodings))[0]]
    if all(member.encoder.supports_embedding for member in ensemble.members):
        outputs.append(ensemble.combine_embeddings(encodings)[0])
    return outputs


def export(model: Model, out: PathLike, *, overwrite: bool = False) -> float:
    """Write `model` to the ONNX file `out`, after verifying that their outputs match.

    The file's metadata, with the labels and the terms of use, is also written beside it as
    `NAME.json`, for runtimes that cannot read it.

    Args:
        model: A recogniser, a model directory or a ready-made model's name.
        out: A path that ends in .onnx.
        overwrite: Replace the files if they exist.

    Returns:
        The maximum absolute error in a probability or an embedding during verification.

    Raises:
        ModelError: The model cannot be exported, or its export fails the check.
        OptionError: `out` has another suffix, or an output file exists.
        PluginError: The `export` extra is not installed.
    """
    path = output_path(out, ".onnx", overwrite=overwrite)
    # NAME.json could be the config of a model in the same directory.
    model_files = (
        [path.with_name(CONFIG_FILE_NAME)] if path.with_name(WEIGHTS_FILE_NAME).exists() else []
    )
    metadata_path = path.with_suffix(".json")
    output_path(metadata_path, ".json", overwrite=overwrite, inputs=model_files)
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise missing_extra("Exporting", "slr-core", "export")
    recognizer = Recognizer.of(model)
    cases = list(_generate_test_cases(recognizer))
    proto = _convert_to_onnx(recognizer, cases[0][0])

    metadata = {
        "labels": recognizer.labels,
        "synonyms": recognizer.synonyms,
        "language": recognizer.card.language,
        "terms": recognizer.card.terms,
    }
    for member in recognizer.members:
        metadata |= _get_export_form(member).metadata()
    for key, value in metadata.items():
        proto.metadata_props.add(key=key, value=json.dumps(value, ensure_ascii=False))
    content = proto.SerializeToString()
    if not (max_error := _measure_max_error(content, cases)) <= TOLERANCE:
        raise ModelError(
            f"The exported model's outputs differ from the model's by {max_error:.2g}, so it was "
            "not written. Upgrade onnxscript and onnxruntime, or tell the architecture's authors."
        )
    with replacing(path, overwrite=overwrite) as file:  # so that neither appears without the other
        file.write(content)
        file.flush()
        write_file(
            metadata_path, json.dumps(metadata, ensure_ascii=False, indent=1), overwrite=overwrite
        )
    return max_error


def _get_export_form(member: EnsembleMember) -> ExportForm:
    form: ExportForm | None = get_export_form(member.preprocessor.transforms)
    if form is None:
        raise ModelError(
            f"Models of the modality {member.recipe.modality.name} cannot be exported."
        )
    return form


def _generate_test_cases(recognizer: Recognizer) -> Iterator[VerificationCase]:
    """Yield example inputs with the outputs of `recognizer`, or with None if they are unusable."""
    members = recognizer.members
    for clips in zip(*(_get_export_form(member).examples() for member in members), strict=False):
        inputs: Inputs = {}
        usable: list[Array] = []
        for member, clip in zip(members, clips, strict=True):
            arrays = member.preprocessor.reader.adopt(clip)
            for name, tensor in _get_export_form(member).inputs(arrays).items():
                if inputs.setdefault(name, tensor).shape != tensor.shape:
                    raise ModelError(
                        f"Its members take {name} of two shapes. Export them separately."
                    )
            usable += drop_errors([member.preprocessor.try_preprocess(clip, arrays)])
        is_usable = len(usable) == len(members)
        yield inputs, _compute_outputs(recognizer.ensemble, usable) if is_usable else None


def _convert_to_onnx(recognizer: Recognizer, example: Inputs) -> Any:
    pipeline = ExportedPipeline(recognizer, list(example)).eval()
    dynamic_inputs = {name for form in pipeline.forms.values() for name in form.any_length}
    has_embedding = all(member.encoder.supports_embedding for member in recognizer.members)
    axes = {name: {0: "frames"} for name in dynamic_inputs}
    try:
        return convert_module(pipeline, example, OUTPUTS[: 3 + has_embedding], axes)
    except torch.onnx.OnnxExporterError as error:
        cause = " ".join(str(error.__cause__ or error).split())[:300]
        raise ModelError(f"torch cannot export this architecture to ONNX: {cause}") from error


def _measure_max_error(content: bytes, cases: list[VerificationCase]) -> float:
    session = import_onnxruntime().InferenceSession(content, providers=["CPUExecutionProvider"])
    errors = []
    for inputs, expected in cases:
        feed = {name: tensor.numpy() for name, tensor in inputs.items()}
        probabilities, usable, _, *embedding = session.run(None, feed)
        errors.append(float(usable != (expected is not None)))
        for index, actual in enumerate((probabilities, *embedding)):
            errors.append(np.abs(actual - (0 if expected is None else expected[index])).max())
    return float(np.max(errors))
