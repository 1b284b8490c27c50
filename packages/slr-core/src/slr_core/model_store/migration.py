"""Migrations from the model formats of earlier releases to the current one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from slr_core.datasets.signers import LOCAL_ORIGIN_PREFIX
from slr_core.model_store.config import FORMAT_VERSION
from slr_core.model_store.leakage_index import ClipRecord, LeakageIndex
from slr_core.model_store.source_record import SourceRecord
from slr_core.model_store.weights import PROTOTYPE_PREFIX, Weights

# The constants in the code that read formats 1 and 2. They must never change.
LEGACY_THRESHOLDS = {"clip": 0.5, "spot": 0.9}
LEGACY_SIMILARITY_OPTIONS = {"sharpness": 10, "level": 0.32, "scale": 30}

# The keys of a prototype head that format 4 renamed.
OPTION_KEYS = {
    "sharpness": "inverse_temperature",
    "level": "rejection_threshold",
    "not_sign_weight": "negative_weight",
    "nearest_not_signs": "negative_neighbors",
}
SIZE_KEYS = {"examples": "prototypes", "not_signs": "negatives", "background": "cohort"}
ARRAY_KEYS = SIZE_KEYS | {
    "background": "cohort_embeddings",
    "centre": "center",
    "signs": "label_indices",
    "crowding": "hubness_penalty",
    "least_movement": "min_motion",
}


def migrate_model(config: dict[str, Any], weights: Weights) -> tuple[dict[str, Any], Weights]:
    """Convert the parsed `config` and the `weights` of any format to `FORMAT_VERSION`."""
    if config["format"] == FORMAT_VERSION:
        return config, weights
    if config["format"] < 3:
        config, weights = _upgrade_to_format_3(config, weights)
    config, weights = _rename_head_keys(config, weights)
    card = _move_records_to_index(**config["card"])
    return {**config, "format": FORMAT_VERSION, "index_sha256": None, "card": card}, weights


def _rename_head_keys(config: dict[str, Any], weights: Weights) -> tuple[dict[str, Any], Weights]:
    def rename_keys(values: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
        return {names.get(key, key): value for key, value in dict(values).items()}

    members, weight_names = [], {}
    for index, member in enumerate(map(dict, config["members"])):
        if head := member.pop("example_head"):
            head = {
                "sizes": rename_keys(head["sizes"], SIZE_KEYS),
                "similarity": rename_keys(head["likeness"], OPTION_KEYS),
            }
        members.append(member | {"prototype_head": head})
        for key in (*ARRAY_KEYS, "projection", "whitening"):
            new_name = PROTOTYPE_PREFIX.format(index) + ARRAY_KEYS.get(key, key)
            weight_names[f"examples.{index}.{key}"] = new_name
    return config | {"members": members}, rename_keys(weights, weight_names)


def _upgrade_to_format_3(
    config: dict[str, Any], weights: Weights
) -> tuple[dict[str, Any], Weights]:
    members, weights = [], dict(weights)
    for index, member in enumerate(map(dict, config["members"])):
        head = _unpad_head(weights, index) if member.pop("examples", None) else None
        member["mirror_pairs"] = member.pop("handed_signs")
        members.append({**member, "training": {}, "example_head": head, "taught": bool(head)})
    fields = {
        "members": members,
        "thresholds": LEGACY_THRESHOLDS,
        "card": _upgrade_metadata(**config["card"]),
    }
    return {**config, **fields}, weights


def _move_records_to_index(
    clips: Sequence[dict[str, Any]] = (),
    inherited: Sequence[dict[str, Any]] = (),
    sources: Sequence[dict[str, Any]] = (),
    **fields: Any,
) -> dict[str, Any]:
    """Return the metadata `fields` plus a `LeakageIndex` of `clips`, `inherited` and `sources`."""
    clip_records, inherited_records = (
        [*map(ClipRecord.model_validate, items)] for items in (clips, inherited)
    )
    source_records = [
        _upgrade_source(clip_records, inherited_records, **source) for source in sources
    ]
    return {**fields, "index_source": LeakageIndex(clip_records, inherited_records, source_records)}


def _upgrade_source(
    clip_records: list[ClipRecord],
    inherited_records: list[ClipRecord],
    name: str,
    options: dict[str, Any],
) -> SourceRecord:
    """Return a `SourceRecord` of `options`, keyed by the clip digests of the data set `name`."""
    options = {key: value for key, value in dict(options).items() if value}
    records = [
        record
        for record in (
            *clip_records,
            *inherited_records,
        )  # a fusion lists the sources of all its members
        if record.origin == LOCAL_ORIGIN_PREFIX + name or record.id_prefix == f"{name}/"
    ] or clip_records
    digests = (key for record in records for key in record.identity.keys[:1])
    file_digests = sorted({digest for record in records for digest in record.file_digests[:1]})
    return SourceRecord.from_digests(options, digests, dict.fromkeys(file_digests))


def _upgrade_metadata(
    source: dict[str, Any] | None,
    clips: Sequence[dict[str, Any]],
    other_sources: Sequence[dict[str, Any]] = (),
    inherited: Sequence[dict[str, Any]] = (),
    **fields: Any,
) -> dict[str, Any]:
    sources = [dict(item) for item in (source, *other_sources) if item]
    return {
        **fields,
        "sources": [{"name": options.pop("name"), "options": options} for options in sources],
        "clips": [_upgrade_clip_record(**clip) for clip in clips],
        "inherited": [_upgrade_clip_record(**clip) for clip in inherited],
    }


def _upgrade_clip_record(digest: str | None, **fields: Any) -> dict[str, Any]:
    identity = {"keys": [digest] if digest else []}
    return {**fields, "origin": None, "identity": identity, "by_name": True}


def _unpad_head(weights: Weights, index: int) -> dict[str, Any]:
    """Convert member `index`'s padded format 2 head in `weights` in place; return its config."""
    whitening, padded_prototypes, fractions = (
        weights.pop(f"{index}.head.{name}") for name in ("whitening", "examples", "shares")
    )
    is_used, width = fractions > 0, len(whitening)
    prototype_count = int(is_used.sum())
    arrays = {
        "centre": np.zeros(width),
        "projection": whitening,
        "whitening": np.eye(width),
        "examples": padded_prototypes[is_used],
        "signs": is_used.nonzero()[0],
        "crowding": np.zeros(prototype_count),
        "least_movement": np.zeros(prototype_count),
        "not_signs": np.zeros((0, width)),
        "background": np.zeros((0, width)),
    }
    weights |= {f"examples.{index}.{name}": array for name, array in arrays.items()}
    sizes = {
        "features": width,
        "width": width,
        "examples": prototype_count,
        "not_signs": 0,
        "background": 0,
    }
    return {"sizes": sizes, "likeness": LEGACY_SIMILARITY_OPTIONS}
