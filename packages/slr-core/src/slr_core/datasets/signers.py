"""Signer identity. A signer id identifies a person only within one data set."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.digests import hash_key
from slr_core.datasets.source import DatasetLike, to_data_source
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

Familiarity = Literal["new", "shared", "unknown"]

# The origin of a private data set is this prefix followed by its directory name.
LOCAL_ORIGIN_PREFIX = "./"


class Signer(NamedTuple):
    """A signer id and the data set that defines it. Either may be unknown."""

    id: str | None
    origin: str | None = None


def get_dataset_origin(dataset: Dataset, data: DatasetLike) -> str:
    """Return `dataset.public_name`, or else `./` and the base name of the path in `data`."""
    name = "" if isinstance(data, Dataset) else to_data_source(data).path.resolve().name
    return dataset.public_name or LOCAL_ORIGIN_PREFIX + name


def is_public(origin: str | None) -> bool:
    """Return whether `origin` names a published data set: it is set and has no `./` prefix."""
    return origin is not None and not origin.startswith(LOCAL_ORIGIN_PREFIX)


def hash_signer(signer: Signer) -> Signer:
    """Return `signer` with its case-folded id hashed, and its origin hashed if it is public."""
    origin = signer.origin
    return Signer(
        signer.id and hash_key(casefold_name(signer.id)),
        hash_key(origin) if origin and is_public(origin) else origin,
    )


def classify_signers(
    signers: Iterable[Signer], training_signers: Iterable[Signer]
) -> dict[Signer, Familiarity]:
    """Map each of `signers` to "shared" if in `training_signers`, else "new" or "unknown"."""
    by_id = group_by(set(training_signers), lambda signer: hash_signer(signer).id)

    def classify_signer(signer: Signer) -> Familiarity:
        if signer.id is None or not by_id:
            return "unknown"
        candidates = [*by_id.get(hash_signer(signer).id, ()), *by_id.get(None, ())]
        results = {_compare_signers(signer, other) for other in candidates}
        return "shared" if "shared" in results else "unknown" if "unknown" in results else "new"

    return {signer: classify_signer(signer) for signer in set(signers)}


def _compare_signers(signer: Signer, other: Signer) -> Familiarity:
    """Return "shared" if `signer` and `other` are one person, "new" if not, else "unknown".

    The caller ensures that their ids are equal, or that `other.id` is None.
    """
    origins = hash_signer(signer).origin, hash_signer(other).origin
    if origins[0] == origins[1] or None in origins:
        return "shared" if other.id else "unknown"
    if any(map(is_public, origins)):
        return "new"
    # Across private data sets, "ana" is one person, but a numbered id like "signer 2" may not be.
    return "shared" if other.id and not any(map(str.isdigit, other.id)) else "unknown"
