"""Write annotations as tiers of a new ELAN file, or of a copy of an existing one.

An existing file is edited as XML, which preserves all its content, whichever ELAN version wrote it.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from slr_core.annotations.annotation import Annotation, replace_control_characters
from slr_core.annotations.elan import ElanFile
from slr_core.annotations.elan_link_writer import add_media_link, rebase_links
from slr_core.annotations.elan_media import get_time_origin
from slr_core.annotations.elan_parser import parse_xml
from slr_core.media.video import is_video

SCHEMA_ATTRIBUTES = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}
# The element order that the schema requires. All other elements follow these.
TAG_ORDER = ("LICENSE", "HEADER", "TIME_ORDER", "TIER", "LINGUISTIC_TYPE", "LOCALE", "LANGUAGE")
STEREOTYPE = "Symbolic_Association"
LAST_ID_XPATH = "HEADER/PROPERTY[@NAME='lastUsedAnnotationId']"


def serialize_eaf(
    annotations: Sequence[Annotation],
    detail_names: Sequence[str],
    path: Path,
    video: Path | None,
    original: ElanFile | None,
) -> bytes:
    """Return the content of an ELAN file that contains `annotations`.

    Args:
        annotations: Sorted by start time, and non-overlapping.
        detail_names: The keys of `Annotation.details` to write as dependent tiers.
        path: The output path, to which links are relative.
        video: The annotated recording.
        original: An ELAN file to copy. If None, a new file is created and linked to `video`.
    """
    output_directory, origin = path.absolute().parent, 0.0
    if original:
        origin = get_time_origin(video or original.path, original.links, original.path)
        document = parse_xml(original.path)
        rebase_links(document, original.path.absolute().parent, output_directory)
    else:
        is_playable = video and is_video(video) and not video.is_dir()
        document = _create_document(video if is_playable else None, output_directory)
    after_origin = [annotation for annotation in annotations if annotation.end > origin]
    _add_tiers(document, after_origin, detail_names, origin)
    document[:] = sorted(document, key=_get_schema_sort_key)
    indent(document)
    content: bytes = tostring(document, "utf-8", xml_declaration=True)
    return content


def _create_document(video: Path | None, output_directory: Path) -> Element:
    date = datetime.now(UTC).isoformat(timespec="seconds")
    attributes = {"AUTHOR": "slr", "DATE": date, "FORMAT": "3.0", "VERSION": "3.0"}
    document = Element("ANNOTATION_DOCUMENT", SCHEMA_ATTRIBUTES | attributes)
    header = SubElement(document, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    if video:
        add_media_link(header, video, output_directory)
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId")
    return document


def _add_tiers(
    document: Element, annotations: Sequence[Annotation], detail_names: Sequence[str], origin: float
) -> None:
    """Add `annotations` to `document` on new tiers, with `origin` subtracted from their times."""
    used_ids = {value for element in document.iter() for value in element.attrib.values()}
    slot_ids, annotation_ids = (_generate_ids(prefix, used_ids) for prefix in ("ts", "a"))
    main_tier, detail_tiers = _create_tiers(document, detail_names, used_ids)

    def add_annotation(tier: Element, tag: str, references: dict[str, str], value: str) -> str:
        annotation_id = next(annotation_ids)
        wrapper = SubElement(tier, "ANNOTATION")
        element = SubElement(wrapper, tag, references, ANNOTATION_ID=annotation_id)
        SubElement(element, "ANNOTATION_VALUE").text = replace_control_characters(value)
        return annotation_id

    if (time_order := document.find("TIME_ORDER")) is None:
        time_order = SubElement(document, "TIME_ORDER")
    for annotation in annotations:
        slots = {"TIME_SLOT_REF1": next(slot_ids), "TIME_SLOT_REF2": next(slot_ids)}
        for slot, seconds in zip(slots.values(), (annotation.start, annotation.end), strict=True):
            milliseconds = f"{1000 * max(0, seconds - origin):.0f}"
            SubElement(time_order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=milliseconds)
        parent_id = add_annotation(main_tier, "ALIGNABLE_ANNOTATION", slots, annotation.label)
        reference = {"ANNOTATION_REF": parent_id}
        for name, tier in detail_tiers.items():
            add_annotation(tier, "REF_ANNOTATION", reference, annotation.details[name])
    for last_id in document.iterfind(LAST_ID_XPATH):  # ELAN derives its next ID from this
        last_id.text = next(annotation_ids).removeprefix("a")


def _create_tiers(
    document: Element, detail_names: Sequence[str], used_ids: Collection[str]
) -> tuple[Element, dict[str, Element]]:
    """Add to `document` a main tier, and a dependent tier for each of `detail_names`.

    Return the main tier, whose name is not in `used_ids`, and the dependent tiers by detail name.
    """
    names = ("Signs" if number == 1 else f"Signs {number}" for number in count(1))
    name = next(name for name in names if not any(used.startswith(name) for used in used_ids))
    detail_type = f"{name} detail"
    SubElement(document, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID=name, TIME_ALIGNABLE="true")
    type_attributes = {"TIME_ALIGNABLE": "false", "CONSTRAINTS": STEREOTYPE}
    SubElement(document, "LINGUISTIC_TYPE", type_attributes, LINGUISTIC_TYPE_ID=detail_type)
    if document.find(f"CONSTRAINT[@STEREOTYPE='{STEREOTYPE}']") is None:
        SubElement(document, "CONSTRAINT", STEREOTYPE=STEREOTYPE, DESCRIPTION="One value each")
    main_tier = SubElement(document, "TIER", LINGUISTIC_TYPE_REF=name, TIER_ID=name)
    tier_attributes = {"LINGUISTIC_TYPE_REF": detail_type, "PARENT_REF": name}
    return main_tier, {
        detail_name: SubElement(document, "TIER", tier_attributes, TIER_ID=f"{name} {detail_name}")
        for detail_name in detail_names
    }


def _generate_ids(prefix: str, used_ids: Collection[str]) -> Iterator[str]:
    numbers = (
        int(name[len(prefix) :]) for name in used_ids if re.fullmatch(rf"{prefix}\d{{1,18}}", name)
    )
    return (f"{prefix}{number}" for number in count(max(numbers, default=0) + 1))


def _get_schema_sort_key(element: Element) -> tuple[int, bool]:
    index = TAG_ORDER.index(element.tag) if element.tag in TAG_ORDER else len(TAG_ORDER)
    return index, element.tag != "CONSTRAINT"
