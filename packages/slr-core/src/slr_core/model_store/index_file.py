"""`leakage_index.safetensors`: an anonymous `LeakageIndex` as arrays, read on first use.

Each array has a row for each record, except in a ragged column NAME, where `NAME.counts` says how
many rows each record has. Every field of `Identity` whose name ends in `fingerprints` is such a
column. One that a file lacks is empty, so a new kind of fingerprint needs no migration.
"""

import base64
import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from slr_core.datasets.digests import DIGEST_BYTES, hash_key
from slr_core.datasets.signers import Familiarity, is_public
from slr_core.errors import ModelError
from slr_core.media.clip import SPLIT_NAMES
from slr_core.media.identity import Identity
from slr_core.model_store.archive import ModelPath, get_file_size
from slr_core.model_store.leakage_index import ClipRecord, LeakageIndex
from slr_core.model_store.sealing import SealedValue
from slr_core.model_store.source_record import SourceRecord
from slr_core.utils.records import Record

INDEX_FILE_NAME = "leakage_index.safetensors"
MAX_INDEX_BYTES = 2**30
FINGERPRINT_KINDS = [item.name for item in fields(Identity) if item.name.endswith("fingerprints")]

Arrays = dict[str, NDArray[Any]]


class _Header(Record):
    """The data that is not per record, stored as JSON in the array `header`."""

    own_count: int
    """The length of `LeakageIndex.clips`. The inherited records follow those."""
    signers: list[tuple[str | None, str | None, Familiarity]]
    sources: list[SourceRecord]
    sealed_secrets: list[SealedValue]


@dataclass(frozen=True)
class IndexFile:
    """A lazily loaded leakage index file, with its expected SHA-256 digest."""

    resolve_path: Callable[[], ModelPath]
    sha256: str

    @cached_property
    def index(self) -> LeakageIndex:
        """The decoded index.

        Raises:
            ModelError: The file is missing, corrupt or too large.
        """
        path = self.resolve_path()
        remedy = "Copy the whole model directory again from its source."
        if not path.is_file():
            raise ModelError(
                f"{path} is missing. The model can predict without it, but cannot be evaluated, "
                f"saved or used as a base, since that file records its training clips. {remedy}"
            )
        if get_file_size(path) > MAX_INDEX_BYTES:
            raise ModelError(f"{path} is over the limit of 1 GB. {remedy}")
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise ModelError(f"{path} is corrupt, or belongs to another model. {remedy}")
        try:
            return _decode_index(safetensors.numpy.load(content), self.sha256)
        except ValueError, LookupError, TypeError, safetensors.SafetensorError:
            raise ModelError(f"{path} is not a valid leakage index. {remedy}") from None


def encode_index(index: LeakageIndex) -> bytes:
    """Serialize `index`, which must be the result of `LeakageIndex.anonymize`."""
    records = [*index.clips, *index.inherited]
    signers: dict[tuple[str | None, str | None, Familiarity], int] = {}
    signer_indices = [
        signers.setdefault((record.signer, record.origin, record.signer_familiarity), len(signers))
        for record in records
    ]
    header = _Header(
        own_count=len(index.clips),
        signers=list(signers),
        sources=index.sources,
        sealed_secrets=index.sealed_secrets,
    )
    identities = [record.identity for record in records]
    spans = [span for identity in identities for span in identity.spans]
    arrays: Arrays = {
        "header": np.frombuffer(header.model_dump_json().encode(), np.uint8),
        "part": np.array([SPLIT_NAMES.index(record.part) for record in records], np.uint8),
        "signer": np.array(signer_indices, np.uint32),
        "by_name": np.array([record.by_name for record in records], np.bool_),
        "span_ranges": np.array(
            [(span.start, math.inf if span.end is None else span.end) for span in spans], np.float64
        ),
        "span_in_frames": np.array([span.in_frames for span in spans], np.bool_),
    }
    hashed_columns = {
        "id_mac": [[record.id_mac] if record.id_mac else [] for record in records],
        "keys": [list(identity.keys) for identity in identities],
        "span_recordings": [[span.recording for span in item.spans] for item in identities],
    }
    for name, column in hashed_columns.items():
        arrays |= _encode_column(name, column, lambda key: bytes.fromhex(key.removeprefix("#")))
    for kind in FINGERPRINT_KINDS:
        arrays |= _encode_column(
            kind, [getattr(item, kind) for item in identities], base64.b64decode
        )
    return safetensors.numpy.save(arrays)


def _encode_column(
    name: str, column: Sequence[Sequence[str]], pack: Callable[[str], bytes]
) -> Arrays:
    if not (values := [*map(pack, chain.from_iterable(column))]):
        return {}
    return {
        name: np.frombuffer(b"".join(values), np.uint8).reshape(len(values), -1),
        f"{name}.counts": np.array([*map(len, column)], np.uint16),
    }


def _decode_column(arrays: Arrays, name: str, unpack: Callable[[bytes], str]) -> list[list[str]]:
    if name not in arrays:
        return [[]] * len(arrays["part"])
    rows, counts = arrays[name], arrays[f"{name}.counts"]
    if not rows.size or counts.sum() != len(rows):
        raise ValueError(f"{name}.counts does not describe {name}")
    values = (unpack(row.tobytes()) for row in rows)
    return [list(islice(values, count)) for count in counts.tolist()]


def _decode_index(arrays: Arrays, sha256: str) -> LeakageIndex:
    header = _Header.model_validate_json(arrays["header"].tobytes())
    # Every file numbers its private signers from 0, and a new model may inherit from several.
    signers = [
        (name if is_public(origin) else name and hash_key(sha256 + name), origin, familiarity)
        for name, origin, familiarity in header.signers
    ]
    id_macs, keys, recordings = (
        _decode_column(arrays, name, lambda digest: "#" + digest[:DIGEST_BYTES].hex())
        for name in ("id_mac", "keys", "span_recordings")
    )
    fingerprints = {
        kind: _decode_column(arrays, kind, lambda bits: base64.b64encode(bits).decode())
        for kind in FINGERPRINT_KINDS
    }
    ranges = zip(arrays["span_ranges"].tolist(), arrays["span_in_frames"].tolist(), strict=True)
    rows = zip(*(arrays[name].tolist() for name in ("part", "signer", "by_name")), strict=True)
    records = []
    for row_index, (split_index, signer_index, by_name) in enumerate(rows):
        signer, origin, familiarity = signers[signer_index]
        spans = [
            {"recording": key, "start": start, "end": None if end == math.inf else end}
            | {"in_frames": in_frames}
            for key, ((start, end), in_frames) in zip(recordings[row_index], ranges, strict=False)
        ]
        identity = {kind: column[row_index] for kind, column in fingerprints.items()}
        values = {
            "id": None,
            "part": SPLIT_NAMES[split_index],
            "signer": signer,
            "origin": origin,
            "identity": {"keys": keys[row_index], "spans": spans, **identity},
            "by_name": by_name,
            "id_mac": next(iter(id_macs[row_index]), None),
            "signer_familiarity": familiarity,
        }
        records.append(ClipRecord.model_validate(values))
    clips, inherited = records[: header.own_count], records[header.own_count :]
    return LeakageIndex(clips, inherited, header.sources, header.sealed_secrets)
