"""Conversion between a recogniser's members and the contents of a model directory."""

import hashlib
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Any

from slr_core.inference.array_ops import Array
from slr_core.inference.member import EnsembleMember
from slr_core.inference.onnx_backend import STAGES, compute_member_keys, load_graphs
from slr_core.inference.prototype_head import PrototypeHead
from slr_core.inference.torch_import import import_torch_backend
from slr_core.model_store.config import MODEL_FIELDS, HeadConfig, MemberConfig
from slr_core.model_store.graphs import Graphs
from slr_core.model_store.storage import StoredModel, write_model
from slr_core.model_store.weights import NETWORK_PREFIX, PROTOTYPE_PREFIX, serialize_weights
from slr_core.plugins.reader import GraphReader
from slr_core.progress import LOGGING_PROGRESS, Progress

if TYPE_CHECKING:
    from slr_core.inference.recognizer import Recognizer


def build_members(
    stored: StoredModel, device: str, overrides: Mapping[str, Any]
) -> list[EnsembleMember]:
    """Build the members of a `stored` model. See `Recognizer.load` for the other arguments."""
    # Asking torch whether there is a GPU would take longer than most predictions.
    may_use_gpu = device != "cpu" and (
        device != "auto" or (find_spec("torch") and which("nvidia-smi"))
    )
    backends = None if may_use_gpu else load_graphs(stored, overrides)
    if backends is None:
        feature = f"The device {device!r}" if may_use_gpu else "A model with no ONNX graphs"
        backends = import_torch_backend("loading", feature).load_networks(stored, device, overrides)
    label_indices = {label: index for index, label in enumerate(stored.config.labels)}
    return [
        EnsembleMember(
            preprocessor,
            encoder,
            mirror_pairs=[label_indices[label] for label in config.mirror_pairs],
            temperature=config.temperature,
            weight=config.weight,
            training=config.training,
            prototype_head=_build_prototype_head(stored, index),
            taught=config.taught,
        )
        for index, (config, (preprocessor, encoder)) in enumerate(
            zip(stored.config.members, backends, strict=True)
        )
    ]


def write_recognizer(
    recognizer: Recognizer, directory: Path, progress: Progress = LOGGING_PROGRESS
) -> None:
    """Write the files of `recognizer` to `directory`, whose lock the caller must hold."""
    configs = [_make_member_config(member, recognizer.labels) for member in recognizer.members]
    write_model(
        directory,
        collect_weights(recognizer.members),
        _collect_graphs(recognizer.members, configs, progress),
        members=configs,
        **{name: getattr(recognizer, name) for name in MODEL_FIELDS},
    )


def collect_weights(members: Sequence[EnsembleMember]) -> dict[str, Array]:
    """Return the arrays that are stored for `members`, by their names in the weights file."""
    weights = {}
    for index, member in enumerate(members):
        for name, array in _get_network_weights(member).items():
            weights[NETWORK_PREFIX.format(index) + name] = array
        for name, array in member.prototype_head.arrays.items() if member.prototype_head else ():
            weights[PROTOTYPE_PREFIX.format(index) + name] = array
    return weights


def compute_weights_digest(members: Sequence[EnsembleMember]) -> str:
    """Return a short hash of the networks and prototypes of `members`."""
    return hashlib.sha256(serialize_weights(collect_weights(members))).hexdigest()[:16]


def _get_network_weights(member: EnsembleMember) -> dict[str, Array]:
    """Return the weights that `member` uses. A taught member does not use its network's head."""
    weights = member.encoder.get_weights()
    return {
        name: weights[name] for name in weights if not (member.taught and name.startswith("head."))
    }


def _collect_graphs(
    members: Sequence[EnsembleMember], configs: Sequence[MemberConfig], progress: Progress
) -> dict[str, Graphs]:
    """Reuse or export the ONNX graphs of `members`, by key. Return {} if any member has none."""
    if not all(
        member.encoder.supports_embedding and isinstance(member.preprocessor.reader, GraphReader)
        for member in members
    ):
        return {}
    graphs_by_key: dict[str, Graphs] = {}
    for member, config in zip(members, configs, strict=True):
        keys = compute_member_keys(
            config, member.preprocessor.options, _get_network_weights(member)
        )
        if set(keys.values()) <= graphs_by_key.keys():
            continue
        graphs = member.preprocessor.graphs | member.encoder.graphs
        try:
            if not member.encoder.graphs:
                exporter = import_torch_backend("graph_export", "Exporting")
                graphs = exporter.export_graphs(member, keys, progress)
        except Exception as error:  # an exporter's failure must not lose a trained model
            cause = " ".join(str(error.__cause__ or error).split())[:300]
            progress.note(
                f"The model needs torch to predict, as its graphs could not be exported: {cause}"
            )
            return {}
        for stage, key in keys.items():
            graphs_by_key[key] = {name: graphs[name] for name in STAGES[stage] if name in graphs}
    return graphs_by_key if all(graphs_by_key.values()) else {}


def _build_prototype_head(stored: StoredModel, index: int) -> PrototypeHead | None:
    if (config := stored.config.members[index].prototype_head) is None:
        return None
    arrays = stored.select_weights(PROTOTYPE_PREFIX.format(index))
    return PrototypeHead.from_arrays(config.similarity, arrays)


def _make_member_config(member: EnsembleMember, labels: Sequence[str]) -> MemberConfig:
    head = member.prototype_head
    return MemberConfig(
        architecture=member.encoder.architecture,
        modality=member.preprocessor.modality.name,
        input=member.preprocessor.options.model_dump(mode="json"),
        model=member.encoder.model_options,
        training=member.training,
        mirror_pairs=[labels[index] for index in member.mirror_pairs],
        temperature=member.temperature,
        weight=member.weight,
        prototype_head=HeadConfig(sizes=head.sizes, similarity=head.options) if head else None,
        taught=member.taught,
    )
