"""Parse the XML of an ELAN file into tiers."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import nan
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser, parse

from slr_core.annotations.annotation import Annotation
from slr_core.errors import DataError
from slr_core.utils.grouping import group_by
from slr_core.utils.text import normalize_name


@dataclass(frozen=True)
class Tier:
    """An ELAN tier, whose annotations are sorted by start time on ELAN's timeline."""

    name: str
    participant: str | None
    annotations: tuple[Annotation, ...]
    unaligned_labels: tuple[str, ...]
    """The values without time alignment, such as the words that subdivide a sentence.

    ELAN displays them evenly spaced, which does not indicate when they were signed.
    """


def parse_xml(path: Path) -> Element:
    """Return the root element of the XML file at `path`.

    Raises:
        DataError: The file has a DOCTYPE, which would allow an entity expansion attack.
        ParseError: The file is not well-formed XML.
    """

    class DoctypeRejectingBuilder(TreeBuilder):
        def doctype(self, *_: object) -> None:
            raise DataError(
                f"{path} has a DOCTYPE, which ELAN never writes and which is unsafe to parse. "
                "Delete it from the file."
            )

    return parse(path, XMLParser(target=DoctypeRejectingBuilder())).getroot()


def parse_tiers(document: Element) -> Iterator[Tier]:
    """Yield the tiers of `document`, omitting annotations with blank values."""
    intervals = _resolve_intervals(document)
    tiers = {tier.attrib["TIER_ID"]: tier for tier in document.iterfind("TIER")}
    for name, tier in tiers.items():
        participant, annotations, unaligned_labels = _find_participant(name, tiers), [], []
        for element in tier.iterfind("ANNOTATION/*"):
            if not (label := normalize_name(element.findtext("ANNOTATION_VALUE", ""))):
                continue
            if interval := intervals.get(element.attrib["ANNOTATION_ID"]):
                annotations.append(Annotation(*interval, label, participant, (name,)))
            else:
                unaligned_labels.append(label)
        annotations.sort(key=lambda annotation: annotation.start)
        yield Tier(name, participant, tuple(annotations), tuple(unaligned_labels))


def _resolve_intervals(document: Element) -> dict[str, tuple[float, float]]:
    """Return `(start, end)` in seconds of each time-aligned annotation in `document`, by ID."""
    slot_times = {
        slot.attrib["TIME_SLOT_ID"]: int(value) / 1000 if (value := slot.get("TIME_VALUE")) else nan
        for slot in document.iterfind("TIME_ORDER/TIME_SLOT")
    }
    intervals = {}
    for element in document.iter("ALIGNABLE_ANNOTATION"):
        start, end = (slot_times[element.attrib[f"TIME_SLOT_REF{number}"]] for number in (1, 2))
        if start < end:
            intervals[element.attrib["ANNOTATION_ID"]] = start, end

    # A reference annotation inherits its parent's interval, unless it has siblings on its tier.
    child_ids = defaultdict(list)
    for tier in document.iterfind("TIER"):
        by_parent = group_by(tier.iter("REF_ANNOTATION"), lambda ref: ref.attrib["ANNOTATION_REF"])
        for parent_id, (child, *siblings) in by_parent.items():
            if not siblings:
                child_ids[parent_id].append(child.attrib["ANNOTATION_ID"])
    pending_ids = list(intervals)
    while pending_ids:
        parent_id = pending_ids.pop()
        for child_id in child_ids.pop(parent_id, ()):
            intervals[child_id] = intervals[parent_id]
            pending_ids.append(child_id)
    return intervals


def _find_participant(name: str, tiers: Mapping[str, Element]) -> str | None:
    """Return the participant of the tier `name`, or of its nearest ancestor that has one."""
    for _ in tiers:  # bounds the traversal if the parent references form a cycle
        if participant := normalize_name(tiers[name].get("PARTICIPANT", "")):
            return participant
        if (name := tiers[name].get("PARENT_REF", "")) not in tiers:
            break
    return None
