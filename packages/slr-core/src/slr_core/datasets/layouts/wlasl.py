"""WLASL (Li and others, 2020), from a full index such as `WLASL_v0.3.json` or `nslt_*.json`."""

import re
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from slr_core.annotations.index_files import read_index
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.errors import DataError, format_validation_error, option
from slr_core.media.clip import Clip, SplitName
from slr_core.utils.text import casefold_name

TERMS = "WLASL (Li, Rodriguez, Yu and Li, 2020): C-UDA 1.0; academic, non-commercial use only."
INDEX_FPS = 25
NSLT_STEM = re.compile(r"nslt_\d+")
LABEL_CORRECTIONS = {"losear": "lose"}  # typos in the class list


class Instance(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    video_id: str
    split: SplitName
    signer_id: str | None = None
    frame_start: int = 1
    frame_end: int = -1


class Gloss(BaseModel):
    gloss: str
    instances: list[Instance]


class NsltEntry(BaseModel):
    subset: SplitName
    action: tuple[int, int, int]  # class, first frame, last frame


def read_wlasl(directory: Folder) -> Dataset | None:
    """Return the WLASL data set in `directory`, or None if it has no WLASL index."""
    full_indexes, nslt_indexes = _find_index_files(directory)
    subset = directory.source.subset
    subset_indexes = [path for path in nslt_indexes if casefold_name(path.stem) == f"nslt_{subset}"]
    if full_indexes and not subset_indexes:
        # Each subset is a prefix of the gloss list, so the largest index contains all subsets.
        clips = _read_full_index(max(full_indexes, key=lambda path: path.stat().st_size), directory)
    elif len(subset_indexes or nslt_indexes) == 1:
        clips = _read_nslt_index((subset_indexes or nslt_indexes)[0], directory)
    elif nslt_indexes:
        names = ", ".join(path.name for path in nslt_indexes)
        raise DataError(f"{directory.root} has {names}. Choose one, as in {option('subset', 100)}.")
    else:
        return None
    return Dataset(tuple(clips), terms=TERMS, public_name="WLASL")


def _find_index_files(directory: Folder) -> tuple[list[Path], list[Path]]:
    """Return the full indexes and the NSLT indexes in `directory`."""
    full_indexes, nslt_indexes = [], []
    for path in directory.indexes(".json"):
        with path.open("rb") as file:
            prefix = file.read(4096)
        name = casefold_name(path.stem)  # the name also identifies a failed download
        if b'"instances"' in prefix or name == "wlasl_v0.3":
            full_indexes.append(path)
        elif (b'"action"' in prefix and b'"subset"' in prefix) or NSLT_STEM.fullmatch(name):
            nslt_indexes.append(path)
    return full_indexes, nslt_indexes


def _read_full_index(index_path: Path, directory: Folder) -> list[Clip]:
    clips = []
    for gloss in _parse_index(index_path, TypeAdapter(list[Gloss]))[: directory.source.subset]:
        for instance in gloss.instances:
            path = directory.locate(instance.video_id)
            clip = Clip(instance.video_id, path, gloss.gloss, instance.signer_id, instance.split)
            # The frame range refers to the raw download. Every other copy is already trimmed.
            if path.parent.name.startswith("raw_videos") and instance.frame_end > 0:
                start, end = (instance.frame_start - 1) / INDEX_FPS, instance.frame_end / INDEX_FPS
                clip = replace(clip, start=start, end=end)
            clips.append(clip)
    return clips


def _read_nslt_index(index_path: Path, directory: Folder) -> list[Clip]:
    entries = _parse_index(index_path, TypeAdapter(dict[str, NsltEntry]))
    class_list = index_path.with_name("wlasl_class_list.txt")
    if not class_list.is_file():
        raise DataError(
            f"{index_path} has only class IDs. Put wlasl_class_list.txt in the same directory."
        )
    rows = re.findall(r"^\s*(\d{1,9})\s+(\S.*?)\s*$", read_index(class_list), re.MULTILINE)
    glosses = {int(class_id): LABEL_CORRECTIONS.get(gloss, gloss) for class_id, gloss in rows}
    if missing_ids := {entry.action[0] for entry in entries.values()} - glosses.keys():
        raise DataError(
            f"{class_list} has no line for class {min(missing_ids)}. Download it again."
        )
    signers = {  # only the full index has signer IDs
        instance.video_id: instance.signer_id
        for path in _find_index_files(directory)[0]
        for gloss in _parse_index(path, TypeAdapter(list[Gloss]))
        for instance in gloss.instances
    }
    subset = directory.source.subset
    return [
        Clip(
            name, directory.locate(name), glosses[entry.action[0]], signers.get(name), entry.subset
        )
        for name, entry in entries.items()
        if subset is None or entry.action[0] < subset
    ]


def _parse_index[Index](index_path: Path, schema: TypeAdapter[Index]) -> Index:
    try:
        return schema.validate_json(read_index(index_path))
    except ValidationError as error:
        raise DataError(
            f"{index_path} is not a valid WLASL index ({format_validation_error(error)}). "
            "Download it again."
        ) from None
