"""Records of the clips that a model and its ancestors used, and matching of clips to them.

Records have names while a run creates them, and in a model of format 1 to 3. `anonymize` removes
those. A plain or truncated hash would not do for a private name: a guess can be confirmed against
it, and a signer's name recurs in so many clip ids that truncation leaves no doubt. So a signer
becomes a number, and a clip id becomes a MAC whose key only the data set's own files unseal.
"""

import hashlib
import hmac
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

from slr_core.datasets.digests import DIGEST_BYTES, hash_key, is_hashed
from slr_core.datasets.duplicates import group_duplicates, match_related
from slr_core.datasets.signers import (
    LOCAL_ORIGIN_PREFIX,
    Familiarity,
    Signer,
    classify_signers,
    hash_signer,
    is_public,
)
from slr_core.media.clip import SPLIT_NAMES, Clip, SplitName
from slr_core.media.identity import Identity
from slr_core.model_store.sealing import SealedValue, seal_value, unseal_values
from slr_core.model_store.source_record import SourceRecord
from slr_core.utils.grouping import group_by
from slr_core.utils.records import Record

CONTENT_DIGEST = re.compile(r"[0-9a-f]{32}")
PUBLIC_SECRET = ""  # the MAC key of `by_name` records, which must match without their files


class ClipRecord(Record):
    """The record of one clip in a run's split assignment."""

    id: str | None
    """None in an anonymous record, unless `LeakageIndex.restore_ids` has restored it."""
    part: SplitName
    signer: str | None
    """In an anonymous record, a pseudonym for which `is_hashed` is true."""
    origin: str | None
    """The data set within which the signer id is unique. None before format 3."""
    identity: Identity
    by_name: bool = False
    """Whether any clip with this id matches it. Models before format 3 had no fingerprints."""
    id_prefix: str = ""
    """The prefix that joining data sets added to `id`."""
    id_mac: str | None = None
    """In an anonymous record, the MAC of its id without `id_prefix`."""
    signer_familiarity: Familiarity = "unknown"
    """In an anonymous held-out record, whether its signer was in training, judged by name."""

    @classmethod
    def from_clip(cls, clip: Clip, part: SplitName) -> Self:
        return cls(
            id=clip.id,
            id_prefix=clip.id_prefix,
            part=part,
            signer=clip.signer,
            origin=clip.origin,
            identity=clip.identity,
        )

    @property
    def file_digests(self) -> list[str]:
        """The digests of its files. An anonymous record has none."""
        recordings = [span.recording for span in self.identity.spans]
        return [key for key in recordings or self.identity.keys if CONTENT_DIGEST.fullmatch(key)]


@dataclass(frozen=True)
class IndexMatch:
    """The records of an index that match one clip."""

    records: tuple[ClipRecord, ...]
    """The model's records that are duplicates of the clip or, failing that, near-duplicates."""
    is_exact: bool
    """Whether `records` are duplicates of the clip with near certainty."""
    inherited: tuple[ClipRecord, ...]
    """Its ancestors' records that are duplicates or near-duplicates of the clip."""

    @property
    def part(self) -> SplitName | None:
        """The least held-out split among the records, or None if there is no record."""
        return _get_least_held_out_split((*self.records, *self.inherited))


@dataclass(frozen=True)
class LeakageIndex:
    """The records of a model's clips, and the options with which their data sets were read."""

    clips: list[ClipRecord] = field(default_factory=list)
    inherited: list[ClipRecord] = field(default_factory=list)
    """The records of the clips that ancestor models trained or validated on."""
    sources: list[SourceRecord] = field(default_factory=list)
    sealed_secrets: list[SealedValue] = field(default_factory=list)
    """For each data set, the key of `ClipRecord.id_mac`."""

    @classmethod
    def inherit_from(cls, parents: Iterable[LeakageIndex]) -> Self:
        """Return the index of a new model, with the train and validation records of `parents`."""
        records = (record for parent in parents for record in (*parent.inherited, *parent.clips))
        return cls(inherited=list(dict.fromkeys(item for item in records if item.part != "test")))

    def restore_ids(self, clips: Sequence[Clip]) -> Self:
        """Return an index in which each anonymous record of one of `clips` has that clip's id."""
        digests = {key for clip in clips for key in (clip.file_digest, *clip.identity.keys) if key}
        secrets = {PUBLIC_SECRET, *unseal_values(self.sealed_secrets, digests)}
        by_mac = {_compute_id_mac(secret, clip): clip for secret in secrets for clip in clips}

        def restore_id(record: ClipRecord) -> ClipRecord:
            if record.id_mac and (clip := by_mac.get(record.id_mac)):
                return record.model_copy(update={"id": clip.id, "id_prefix": clip.id_prefix})
            return record

        return replace(
            self,
            clips=[*map(restore_id, self.clips)],
            inherited=[*map(restore_id, self.inherited)],
        )

    def match_clips(self, clips: Sequence[Clip | ClipRecord]) -> list[IndexMatch]:
        """Return an `IndexMatch` for each of `clips`. Matching by id requires `restore_ids`.

        A clip that the model recorded keeps its recorded split even if it resembles a training
        clip, so an official test split never shrinks.
        """
        exact_matches = _find_duplicates(clips, self.clips)
        unmatched = [
            clip for clip, records in zip(clips, exact_matches, strict=True) if not records
        ]
        related = iter(_find_related(unmatched, self.clips))
        inherited = _find_related(clips, self.inherited, exact_matches)
        return [
            IndexMatch(records or next(related), bool(records), ancestor_records)
            for records, ancestor_records in zip(exact_matches, inherited, strict=True)
        ]

    def find_splits(self, clips: Sequence[Clip]) -> list[SplitName | None]:
        """Return `IndexMatch.part` for each of `clips`."""
        return [match.part for match in self.restore_ids(clips).match_clips(clips)]

    def find_training_signers(self, clips: Sequence[Clip | ClipRecord]) -> set[Signer]:
        """Return the training signers, with the names that `clips` give to their pseudonyms.

        A private pseudonym that none of `clips` resolves could be anybody, so its `id` is None.
        """
        records = [*self.clips, *self.inherited]
        names = _resolve_pseudonyms(clips, records)
        signers = set()
        for signer in {_get_signer(record) for record in records if record.part == "train"}:
            if signer in names:
                signers.add(names[signer])
            is_private_pseudonym = is_hashed(signer.id) and not is_public(signer.origin)
            if not is_private_pseudonym:
                signers.add(signer)
            elif signer not in names:
                signers.add(Signer(None, signer.origin))
        return signers

    def find_recorded_familiarity(self, clips: Sequence[Clip]) -> dict[Signer, Familiarity]:
        """Return the familiarity that the run recorded for each held-out signer of `clips`."""
        records = [record for record in self.clips if record.signer_familiarity != "unknown"]
        names = _resolve_pseudonyms(clips, records)
        return {
            names[_get_signer(record)]: record.signer_familiarity
            for record in sorted(records, key=lambda record: record.signer_familiarity == "shared")
            if _get_signer(record) in names
        }

    def anonymize(self) -> Self:
        """Return a copy with signer ids pseudonymized, clip ids as MACs, and options encrypted."""
        named_items = [record for record in self.clips if record.id is not None]
        held_out = {_get_signer(record) for record in named_items if record.part != "train"}
        familiarities = (
            classify_signers(held_out, self.find_training_signers(named_items)) if held_out else {}
        )
        secrets, sealed_secrets = {}, list(self.sealed_secrets)
        for origin, records in group_by(named_items, lambda record: record.origin).items():
            # An unreadable file may be empty, and anybody could guess its digest.
            readable = (record for record in records if has_fingerprint(record.identity))
            if digests := sorted({key for record in readable for key in record.file_digests}):
                secrets[origin] = hashlib.sha256(" ".join(digests).encode()).hexdigest()
                sealed_secrets += seal_value(secrets[origin], dict.fromkeys(digests))
        pseudonyms: dict[Signer, str] = {}

        def anonymize_record(record: ClipRecord, *, is_inherited: bool) -> ClipRecord:
            signer = hash_signer(_get_signer(record))
            if not is_public(signer.origin):
                if signer.id:
                    pseudonyms.setdefault(signer, hash_key(f"signer {len(pseudonyms)}"))
                signer = Signer(pseudonyms.get(signer), signer.origin and LOCAL_ORIGIN_PREFIX)
            id_mac = record.id_mac
            if record.id is not None:
                secret = PUBLIC_SECRET if record.by_name else secrets.get(record.origin)
                id_mac = None if secret is None else _compute_id_mac(secret, record)
            familiarity = familiarities.get(_get_signer(record), record.signer_familiarity)
            return ClipRecord(
                id=None,
                part=record.part,
                signer=signer.id,
                origin=signer.origin,
                identity=replace(hash_identity(record.identity), legacy_fingerprints=()),
                by_name=record.by_name,
                id_mac=id_mac if not is_inherited or record.by_name else None,
                signer_familiarity=familiarity
                if not is_inherited and record.part != "train"
                else "unknown",
            )

        return type(self)(
            [anonymize_record(record, is_inherited=False) for record in self.clips],
            list(
                dict.fromkeys(anonymize_record(item, is_inherited=True) for item in self.inherited)
            ),
            [source.anonymize() for source in self.sources],
            sealed_secrets,
        )


def get_local_id(clip: Clip | ClipRecord) -> str | None:
    """Return `clip.id` without the prefix that joining data sets added."""
    return clip.id and clip.id.removeprefix(clip.id_prefix)


def has_fingerprint(identity: Identity) -> bool:
    """Return whether any fingerprint field of `identity` is non-empty."""
    return any(values for name, values in vars(identity).items() if name.endswith("fingerprints"))


def _get_signer(clip: Clip | ClipRecord) -> Signer:
    return Signer(clip.signer, clip.origin)


def _get_least_held_out_split(records: Iterable[ClipRecord]) -> SplitName | None:
    return min((record.part for record in records), key=SPLIT_NAMES.index, default=None)


def _compute_id_mac(secret: str, clip: Clip | ClipRecord) -> str:
    message = (get_local_id(clip) or "").encode(errors="surrogatepass")
    return "#" + hmac.digest(secret.encode(), message, "sha256")[:DIGEST_BYTES].hex()


def hash_identity(identity: Identity) -> Identity:
    """Return `identity` with `hash_key` applied to its keys and recordings."""
    spans = tuple(replace(span, recording=hash_key(span.recording)) for span in identity.spans)
    return replace(identity, keys=tuple(map(hash_key, identity.keys)), spans=spans)


def _find_duplicates(
    clips: Sequence[Clip | ClipRecord], records: Sequence[ClipRecord]
) -> list[tuple[ClipRecord, ...]]:
    """Return for each of `clips` the `records` that match by `group_duplicates` or by id."""
    if not (clips and records):
        return [()] * len(clips)
    groups = group_duplicates([hash_identity(clip.identity) for clip in chain(clips, records)])
    by_group = group_by(range(len(records)), lambda index: groups[len(clips) + index])
    return _add_id_matches(
        clips, records, [by_group.get(group, []) for group in groups[: len(clips)]]
    )


def _find_related(
    clips: Sequence[Clip | ClipRecord],
    records: Sequence[ClipRecord],
    exact_matches: Sequence[Sequence[ClipRecord]] = (),
) -> list[tuple[ClipRecord, ...]]:
    """Return for each of `clips` the `records` that match by `match_related` or by id.

    A clip in an official val or test split is matched within `MAX_AUGMENTED_BITS`. For any other
    clip with `exact_matches`, invariant fingerprints are ignored: the split already compared them.
    """
    if not (clips and records):
        return [()] * len(clips)
    queries, stored = (
        [hash_identity(item.identity) for item in items] for items in (clips, records)
    )
    official_indices = {
        index
        for index, clip in enumerate(clips)
        if isinstance(clip, Clip) and clip.split in ("val", "test")
    }
    for index, exact_records in enumerate(exact_matches):
        if exact_records and index not in official_indices:
            queries[index] = replace(queries[index], invariant_fingerprints=())
    return _add_id_matches(clips, records, match_related(queries, stored, official_indices))


def _add_id_matches(
    clips: Sequence[Clip | ClipRecord], records: Sequence[ClipRecord], indices: Sequence[list[int]]
) -> list[tuple[ClipRecord, ...]]:
    """Return for each of `clips` the `records` at its `indices`, plus those that match by id.

    An id matches only a `by_name` record, or a clip whose file is missing.
    """
    by_id = group_by((record for record in records if record.id is not None), get_local_id)
    matches = []
    for clip, content_indices in zip(clips, indices, strict=True):
        is_missing = isinstance(clip, Clip) and not clip.digest
        id_matches = (
            record
            for record in by_id.get(get_local_id(clip), ())
            if record.by_name or (is_missing and record.id == clip.id)
        )
        matched_records = chain((records[index] for index in content_indices), id_matches)
        matches.append(tuple(dict.fromkeys(matched_records)))
    return matches


def _resolve_pseudonyms(
    clips: Sequence[Clip | ClipRecord], records: Sequence[ClipRecord]
) -> dict[Signer, Signer]:
    """Map each pseudonym in `records` to the most frequent signer of its duplicates in `clips`."""
    anonymous = [record for record in records if is_hashed(record.signer)]
    named_items = [clip for clip in clips if clip.signer]
    counts: dict[Signer, Counter[Signer]] = defaultdict(Counter)
    for clip, duplicates in zip(named_items, _find_duplicates(named_items, anonymous), strict=True):
        for record in duplicates:
            counts[_get_signer(record)][_get_signer(clip)] += 1
    return {pseudonym: names.most_common(1)[0][0] for pseudonym, names in counts.items()}
