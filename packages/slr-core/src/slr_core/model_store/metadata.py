"""A model's provenance: metrics, terms of use, training history and leakage index."""

from collections.abc import Iterable, Sequence
from dataclasses import fields, replace
from typing import Any, Self

from pydantic import Field, InstanceOf

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.signers import Signer
from slr_core.datasets.source import DatasetLike
from slr_core.media.clip import Clip, SplitName
from slr_core.model_store.index_file import IndexFile
from slr_core.model_store.leakage_index import ClipRecord, LeakageIndex
from slr_core.model_store.source_record import SourceRecord
from slr_core.plugins.reader import Reader
from slr_core.utils.records import Record

__all__ = ["ClipRecord", "EpochRecord", "ModelMetadata", "NegativesRecord"]


class EpochRecord(Record):
    """The training loss and validation top-1 accuracy of one epoch."""

    epoch: int
    loss: float
    val_top1: float | None = None


class NegativesRecord(Record):
    """The numbers of stored negatives, held-out negatives, and false accepts among the latter."""

    kept: int
    held_out: int
    sure: int


class ModelMetadata(Record):
    """A model's metrics, terms of use and training data records."""

    metrics: dict[str, dict[str, Any]] = Field(default={})
    """`Scores.summary` by split name. After a refit, these describe the model before the refit."""
    terms: list[str] = Field(default=[])
    language: str | None = None
    """The sign language, such as "American Sign Language", if known."""
    not_signs: NegativesRecord | None = None
    refit: bool = False
    readers: list[str] = Field(default=[])
    """The cache keys of the readers that processed its videos, such as the tracker's version."""
    history: list[EpochRecord] = Field(default=[])
    index_source: InstanceOf[LeakageIndex] | InstanceOf[IndexFile] = Field(
        default_factory=LeakageIndex, exclude=True, repr=False
    )
    """The leakage index, or the file that holds it. It is excluded from `config.json`."""

    @classmethod
    def inherit_from(cls, *parents: ModelMetadata) -> Self:
        """Return metadata with the terms, readers and training clips of `parents`."""
        return cls(
            terms=_deduplicate(terms for parent in parents for terms in parent.terms),
            readers=_deduplicate(reader for parent in parents for reader in parent.readers),
            index_source=LeakageIndex.inherit_from(parent.index for parent in parents),
        )

    @property
    def index(self) -> LeakageIndex:
        """The leakage index. That of a stored model is read or downloaded on first use."""
        source = self.index_source
        return source.index if isinstance(source, IndexFile) else source

    @property
    def clips(self) -> list[ClipRecord]:
        """The records of the run's split assignment. In format 4 they are anonymous."""
        return self.index.clips

    @property
    def inherited(self) -> list[ClipRecord]:
        """The records of the clips that ancestor models trained or validated on."""
        return self.index.inherited

    @property
    def training_signers(self) -> set[Signer]:
        """The result of `LeakageIndex.find_training_signers`, with pseudonyms unresolved."""
        return self.index.find_training_signers(())

    def with_fields(self, terms: str | None = None, **updates: Any) -> Self:
        """Return a copy with `terms` appended, and `updates` applied to it or to its index."""
        new_terms = [terms] if terms and terms not in self.terms else []
        index_fields = {field.name for field in fields(LeakageIndex)} & updates.keys()
        if index_updates := {name: updates.pop(name) for name in index_fields}:
            updates["index_source"] = replace(self.index, **index_updates)
        return self.model_copy(update={"terms": self.terms + new_terms, **updates})

    def with_source(
        self, data: DatasetLike, dataset: Dataset, readers: Iterable[Reader[Any]]
    ) -> Self:
        """Return a copy with the terms of `dataset` and the source options of `data` added.

        It also records the `cache_key` of each of `readers` whose `is_slow` is true for any clip.
        """
        slow_readers = (
            reader for reader in readers if any(reader.is_slow(clip.path) for clip in dataset.clips)
        )
        source = SourceRecord.from_dataset(data, dataset)
        return self.with_fields(
            dataset.terms,
            sources=self.index.sources + ([source] if source else []),
            readers=_deduplicate([*self.readers, *(reader.cache_key for reader in slow_readers)]),
        )

    def find_splits(self, clips: Sequence[Clip]) -> list[SplitName | None]:
        """Return the split of each of `clips` in this model or its ancestors, or None if unseen."""
        return self.index.find_splits(clips)


def _deduplicate[Item](items: Iterable[Item]) -> list[Item]:
    return list(dict.fromkeys(items))
