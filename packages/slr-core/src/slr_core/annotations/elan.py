"""Read a file of the ELAN annotation tool, and select and merge its tiers."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Self
from xml.etree.ElementTree import ParseError

from slr_core.annotations.annotation import Annotation
from slr_core.annotations.elan_media import MediaLink, get_time_origin
from slr_core.annotations.elan_parser import Tier, parse_tiers, parse_xml
from slr_core.annotations.index_files import check_index_size, check_xml_size
from slr_core.errors import DataError, option, suggest_name
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

MAX_TIER_COUNT = 2000
MAX_LINK_COUNT = 100
MAX_TIERS_LISTED = 60
SAMPLE_VALUE_COUNT = 3
MAX_SAMPLE_LENGTH = 30


@dataclass(frozen=True)
class ElanFile:
    """A parsed `.eaf` file, as returned by `ElanFile.read`."""

    path: Path
    tiers: Mapping[str, Tier]
    links: tuple[MediaLink, ...]
    """The linked recordings, excluding audio-only ones."""

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Parse the file at `path`, without opening or fetching anything that it links to.

        Raises:
            DataError: The file is missing, too large, not an ELAN file, or declares XML entities.
        """
        file = Path(path)
        if not file.is_file():
            raise DataError(f"{file} is not a file. Specify an ELAN file (.eaf).")
        check_index_size(file, file.stat().st_size)
        with file.open("rb") as stream:
            check_xml_size(file, [stream])
        try:
            document = parse_xml(file)
            if document.tag != "ANNOTATION_DOCUMENT":
                raise DataError(f"{file} is XML, but not an ELAN file. Use a file saved by ELAN.")
            if document.findall("HEADER[@TIME_UNITS][@TIME_UNITS!='milliseconds']"):
                raise ValueError("TIME_UNITS is not milliseconds")
            descriptors = document.findall("HEADER/MEDIA_DESCRIPTOR")
            if len(document.findall("TIER")) > MAX_TIER_COUNT or len(descriptors) > MAX_LINK_COUNT:
                raise DataError(
                    f"{file} is over the limit of {MAX_TIER_COUNT:,} tiers or {MAX_LINK_COUNT} "
                    "linked recordings. Export only the sign tiers from ELAN."
                )
            links = (MediaLink.from_descriptor(element.attrib) for element in descriptors)
            tiers = {tier.name: tier for tier in parse_tiers(document)}
            return cls(file, tiers, tuple(filter(None, links)))
        except (ParseError, LookupError, ValueError, OverflowError) as error:
            raise DataError(
                f"{file} is corrupt, or not valid ELAN XML ({type(error).__name__}: "
                f"{str(error)[:100]}). Open it in ELAN and save it again."
            ) from error

    def select_tiers(self, names: Iterable[str]) -> list[Tier]:
        """Return the tiers that match `names` exactly, else case-insensitively, else as globs.

        A name may match no tier. It may end in `=RECORDING`; see `get_recording_patterns`.
        """
        tiers = (tier for name in names for tier in self._resolve_selector(name)[0])
        return list({tier.name: tier for tier in tiers}.values())

    def get_recording_patterns(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Return the RECORDING of each `TIER=RECORDING` in `names`, by tier name."""
        patterns = defaultdict(list)
        for tiers, pattern in map(self._resolve_selector, names):
            for tier in tiers if pattern else ():
                patterns[tier.name].append(pattern)
        return dict(patterns)

    def merge_annotations(self, tiers: Iterable[Tier], recording: Path) -> list[Annotation]:
        """Return the sorted annotations of `tiers`, with times relative to `recording`.

        A sign that is annotated on the tiers of both hands becomes one annotation that spans both.

        Raises:
            DataError: The time origin of `recording` is ambiguous.
        """
        origin = get_time_origin(recording, self.links, self.path)
        by_sign = group_by(
            (annotation for tier in tiers for annotation in tier.annotations),
            lambda annotation: (annotation.participant, casefold_name(annotation.label)),
        )
        merged = (sign for group in by_sign.values() for sign in _merge_overlapping(group))
        return [
            replace(sign, start=round(sign.start + origin, 3), end=round(sign.end + origin, 3))
            for sign in sorted(merged, key=lambda sign: (sign.start, sign.end, sign.label))
        ]

    def _resolve_selector(self, selector: str) -> tuple[list[Tier], str]:
        """Return the tiers that `selector` matches, and its recording pattern or ""."""
        if (tiers := self._find_tiers(selector)) or "=" not in selector:
            return tiers, ""
        tier_name, _, pattern = selector.rpartition("=")
        return self._find_tiers(tier_name.strip()), pattern.strip()

    def _find_tiers(self, pattern: str) -> list[Tier]:
        key = casefold_name(pattern)
        exact_matches = [name for name in self.tiers if name == pattern]
        caseless_matches = [name for name in self.tiers if casefold_name(name) == key]
        glob_matches = (name for name in self.tiers if fnmatchcase(casefold_name(name), key))
        return [self.tiers[name] for name in exact_matches or caseless_matches or glob_matches]


def check_tiers(files: Sequence[ElanFile], names: Sequence[str], hint: str = "") -> None:
    """Check that `names` is not empty, and that each name matches a tier in one of `files`.

    Args:
        files: At least one ELAN file.
        names: The user's tier names or patterns.
        hint: A sentence to add to the error for empty `names`.

    Raises:
        DataError: The message lists the tiers with sample values, or suggests the closest name.
    """
    location = str(files[0].path) + (f" and {len(files) - 1} more ELAN files" if files[1:] else "")
    by_name = group_by(
        (tier for file in files for tier in file.tiers.values()), lambda tier: tier.name
    )
    for name in names:
        if by_name and not any(file.select_tiers([name]) for file in files):
            tier_name = name.rpartition("=")[0] or name
            raise DataError(
                f"No tier of {location} matches {tier_name!r}. {suggest_name(tier_name, by_name)}"
            )
    if not (lines := list(filter(None, map(_summarize_tiers, by_name.values())))):
        raise DataError(f"There are no annotations in {location}. Annotate the signs first.")
    if not names:
        if (omitted_count := len(lines) - MAX_TIERS_LISTED) > 0:
            lines[MAX_TIERS_LISTED:] = [f"  and {omitted_count} more"]
        raise DataError(
            f"Specify which tier of {location} contains the signs, with "
            f"{option('tiers', 'NAME')}. Specify several if there is one tier per hand.{hint} "
            "The tiers are:\n" + "\n".join(lines)
        )


def _summarize_tiers(tiers: list[Tier]) -> str | None:
    """Return a line with the name, size and most frequent labels of `tiers`, or None if empty."""
    aligned = Counter(annotation.label for tier in tiers for annotation in tier.annotations)
    unaligned = Counter(label for tier in tiers for label in tier.unaligned_labels)
    if not (label_counts := aligned + unaligned):
        return None
    samples = ", ".join(
        label if len(label) <= MAX_SAMPLE_LENGTH else f"{label[:MAX_SAMPLE_LENGTH]}…"
        for label, _ in label_counts.most_common(SAMPLE_VALUE_COUNT)
    )
    unaligned_note = f", {unaligned.total()} with no times" if unaligned else ""
    return f"  {tiers[0].name} ({label_counts.total()}{unaligned_note}): {samples}"


def _merge_overlapping(annotations: list[Annotation]) -> list[Annotation]:
    """Merge `annotations` from different tiers that overlap by over half of the shorter one."""
    merged: list[Annotation] = []
    for current in sorted(annotations, key=lambda annotation: annotation.start):
        if merged and current.tiers[0] not in (previous := merged[-1]).tiers:
            min_duration = min(previous.end - previous.start, current.end - current.start)
            if min(previous.end, current.end) - current.start > min_duration / 2:
                end, tiers = max(previous.end, current.end), previous.tiers + current.tiers
                merged[-1] = replace(previous, end=end, tiers=tiers)
                continue
        merged.append(current)
    return merged
