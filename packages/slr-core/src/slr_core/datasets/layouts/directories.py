"""Label clips by their paths: `[split/][signer/]sign/clip`, or a user's pattern."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.patterns import label_by_pattern
from slr_core.datasets.layouts.unused_tables import describe_unused_files
from slr_core.errors import DataError, option
from slr_core.media.clip import SPLIT_ALIASES, Clip
from slr_core.progress import quantity
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

DIGITS = re.compile(r"\d+")
# At least this fraction of a dictionary's file names have no digit. IDs and hashes fall below it.
MIN_WORD_FRACTION = 1 / 3
MANIFEST_HINT = "list the clips in a table with the columns path and label"


def read_directory_tree(directory: Folder) -> Dataset | None:
    """Return the clips in `directory`, labelled by their paths, or None if it has none."""
    dataset = (
        _label_by_paths(directory) if directory.source.path.is_dir() and directory.files else None
    )
    return dataset and replace(dataset, notes=(*dataset.notes, *describe_unused_files(directory)))


def _label_by_paths(directory: Folder) -> Dataset:
    clips = [Clip(directory.name_of(path), path) for path in directory.files]
    parent_names = _strip_common_parents({clip.path: clip.id.split("/")[:-1] for clip in clips})
    # "train" and "test" are also valid labels, so a split directory must contain subdirectories.
    splits = {
        path: SPLIT_ALIASES.get(casefold_name(names[0])) if len(names) > 1 else None
        for path, names in parent_names.items()
    }
    if directory.source.pattern and all(len(names) == 1 for names in parent_names.values()):
        # The label is in the file name, so directories that all have split names are splits.
        candidate_splits = {
            path: SPLIT_ALIASES.get(casefold_name(names[0])) for path, names in parent_names.items()
        }
        if None not in candidate_splits.values() and re.fullmatch(
            r"[^/]*\{sign\}[^/]*", directory.source.pattern
        ):
            splits = candidate_splits
    if len(set(splits.values()) - {None}) > 1:
        parent_names = {
            path: names[1:] if splits[path] else [] for path, names in parent_names.items()
        }
        clips = [replace(clip, split=splits[clip.path]) for clip in clips]

    if directory.source.pattern:
        return label_by_pattern(clips, directory.source.pattern)
    depth_counts = Counter(len(names) for names in parent_names.values() if names)
    if not depth_counts:
        return _label_by_file_names(clips, directory)
    if depth_counts.total() < len(clips) / 2 and not any(clip.split for clip in clips):
        raise _make_mixed_depth_error(clips, parent_names, directory)
    if min(depth_counts, key=lambda depth: (-depth_counts[depth], depth)) == 1:
        return _label_by_sign_directories(
            [clip for clip in clips if parent_names[clip.path]], parent_names, directory
        )
    return _label_by_signer_and_sign_directories(
        [clip for clip in clips if len(parent_names[clip.path]) > 1], parent_names, directory
    )


def _label_by_file_names(clips: list[Clip], directory: Folder) -> Dataset:
    """Label `clips` by file name. Raise `DataError` if names may encode a take or a signer."""
    if frame_directories := [clip for clip in clips if clip.path.is_dir()]:
        raise DataError(
            f"{frame_directories[0].path} contains numbered frames, so it was read as one "
            "clip. Still images and single frames are not supported as separate examples. If "
            f"each directory is one clip, named after its sign, add {option('pattern', '{sign}')}."
        )
    names = list(map(_get_file_name, clips))
    if reason := _find_non_label_evidence(names):
        raise DataError(
            f"In {directory.root}, the labels of the {quantity(len(clips), 'clip')} are "
            f"ambiguous: {reason}. If each name is a sign, add {option('pattern', '{sign}')}. If "
            f"it is a sign and a number or a signer, add {option('pattern', '{sign}_#')} or "
            f"{option('pattern', '{sign}_{signer}')}. Otherwise create one directory per sign, "
            f"or {MANIFEST_HINT}."
        )
    labelled_clips = (replace(clip, label=name) for clip, name in zip(clips, names, strict=True))
    return Dataset(
        tuple(labelled_clips), notes=(f"Read each file's name as its sign, such as {names[0]}.",)
    )


def _get_file_name(clip: Clip) -> str:
    return clip.id.rpartition("/")[2]


def _find_non_label_evidence(names: list[str]) -> str | None:
    """Return the reason why the file `names` are probably not labels, or None.

    The reasons: fewer than `MIN_WORD_FRACTION` of them have no digit, or over half differ from
    another name only by a number, or share its first or last word.
    """
    numbered_names = [name for name in names if DIGITS.search(name)]
    if len(names) - len(numbered_names) < MIN_WORD_FRACTION * len(names):
        return f"most file names contain a digit, as {numbered_names[0]} does"
    words = {name: re.split(r"[\s_.-]+", name) for name in map(casefold_name, names)}
    phrases = {name: parts for name, parts in words.items() if len(parts) > 1}
    for relation, keys in {
        "differ only by a number": {name: DIGITS.sub("", name).strip(" _.-()") for name in words},
        "share a first word": {name: parts[0] for name, parts in phrases.items()},
        "share a last word": {name: parts[-1] for name, parts in phrases.items()},
    }.items():
        groups = [group for group in group_by(keys, keys.__getitem__).values() if len(group) > 1]
        if sum(map(len, groups)) > len(names) / 2:
            return f"most file names {relation}, as {groups[0][0]} and {groups[0][1]} do"
    return None


def _make_mixed_depth_error(
    clips: list[Clip], parent_names: dict[Path, list[str]], directory: Folder
) -> DataError:
    shallowest, *_, deepest = sorted(clips, key=lambda clip: len(parent_names[clip.path]))
    message = (
        f"{directory.root} has clips at different depths, such as {shallowest.id} and "
        f"{deepest.id}, so their labels are ambiguous. Move them all to one depth, or "
        f"{MANIFEST_HINT}, which also allows a slash in a label."
    )
    if shallowest.path.is_dir():
        message += f" {shallowest.id} contains numbered frames, so it counts as one clip."
    return DataError(message)


def _label_by_sign_directories(
    clips: list[Clip], parent_names: dict[Path, list[str]], directory: Folder
) -> Dataset:
    clips = [replace(clip, label=parent_names[clip.path][0]) for clip in clips]
    labels = {casefold_name(clip.label) for clip in clips}
    if len(labels) > 1 and labels <= SPLIT_ALIASES.keys() and not clips[0].split:
        raise DataError(
            f"{directory.root} has clips directly in split directories, such as {clips[0].id}, "
            "so they have no labels. Add a table with the columns path and label, create one "
            "directory per sign in each split, or specify a file name pattern: "
            f"{option('pattern', '{sign}_#')}"
        )
    # A directory with only subdirectories may be a signer, or the first part of the label go/leave.
    direct_clips = [clip for clip in clips if len(parent_names[clip.path]) == 1]
    direct_labels = {casefold_name(clip.label) for clip in direct_clips}
    if nested_clips := [clip for clip in clips if casefold_name(clip.label) not in direct_labels]:
        raise _make_mixed_depth_error([direct_clips[0], nested_clips[0]], parent_names, directory)
    _check_file_names_are_takes(direct_clips, directory)
    if nested_clips := [clip for clip in clips if len(parent_names[clip.path]) > 1]:
        note = (
            f"Read clips in subdirectories, such as {nested_clips[0].id}, as takes of "
            f"{nested_clips[0].label}."
        )
        return Dataset(tuple(clips), notes=(note,))
    return Dataset(tuple(clips))


def _check_file_names_are_takes(clips: list[Clip], directory: Folder) -> None:
    """Raise `DataError` if the file names of `clips` may be labels, as in `ana/hello.mp4`.

    That is the case if over half of the names contain neither a digit nor the clip's label, and
    two of those are in one directory.
    """
    word_named_clips = [
        clip
        for clip in clips
        if not DIGITS.search(name := casefold_name(_get_file_name(clip)))
        and casefold_name(clip.label) not in name
    ]
    if len(word_named_clips) <= len(clips) / 2:
        return
    for siblings in group_by(word_named_clips, lambda clip: clip.path.parent).values():
        if (first := siblings[0]).id != siblings[-1].id:
            raise DataError(
                f"In {directory.root}, both the directory and the file names are words, as in "
                f"{first.id} and {siblings[-1].id}, so either may be the signs. If {first.label} "
                f"is a sign, add {option('pattern', '{sign}/*')} or "
                f"{option('pattern', '{sign}/{signer}')}. If {_get_file_name(first)} is, add "
                f"{option('pattern', '{sign}')} or {option('pattern', '{signer}/{sign}')}."
            )


def _strip_common_parents(parent_names: dict[Path, list[str]]) -> dict[Path, list[str]]:
    """Return `parent_names` without the leading directories that all of its values share."""
    while True:
        non_empty = [names for names in parent_names.values() if names]
        if len({names[0] for names in non_empty}) != 1 or max(map(len, non_empty)) == 1:
            return parent_names
        parent_names = {path: names[1:] for path, names in parent_names.items()}


def _label_by_signer_and_sign_directories(
    clips: list[Clip], parent_names: dict[Path, list[str]], directory: Folder
) -> Dataset:
    pairs = {
        (casefold_name(parent_names[clip.path][0]), casefold_name(parent_names[clip.path][1]))
        for clip in clips
    }
    if split := next((outer for outer, _ in pairs if outer in SPLIT_ALIASES), None):
        raise DataError(
            f"{directory.root} has a directory named {split}, but its siblings are not splits. "
            "Name them train, val and test."
        )
    if _are_take_directories(pairs):
        outer, inner, *_ = parent_names[clips[0].path]
        raise DataError(
            f"{directory.root} has numbered subdirectories, as in {clips[0].id}, so the label "
            f"is ambiguous. If {outer} is the sign, add {option('pattern', '{sign}/*/*')} or "
            f"{option('pattern', '{sign}/{signer}/*')}. If {inner} is, add "
            f"{option('pattern', '{signer}/{sign}/*')} or {option('pattern', '{sign}/*')}."
        )
    clips = [
        replace(clip, signer=parent_names[clip.path][0], label=parent_names[clip.path][1])
        for clip in clips
    ]
    note = (
        f"Read the directories as signer/sign/clip: {clips[0].signer} is a signer and "
        f"{clips[0].label} a sign. If the order is the reverse, add "
        f"{option('pattern', '{sign}/{signer}/*')}. If {clips[0].signer} is not a person, add "
        f"{option('pattern', '{sign}/*')}."
    )
    return Dataset(tuple(clips), notes=(note,))


def _are_take_directories(pairs: set[tuple[str, str]]) -> bool:
    """Return whether the (outer, inner) directory `pairs` are a sign and a numbered take.

    Every inner name must contain a digit. Each must also be unique (`book/68011`), or else no
    outer name may contain a digit and no inner name may be only digits (`book/rep-1`).
    """
    outer_names, inner_names = map(set, zip(*pairs, strict=True))
    if not all(map(DIGITS.search, inner_names)):
        return False
    if len(inner_names) == len(pairs):
        return True
    return not (any(map(DIGITS.search, outer_names)) or any(map(str.isdigit, inner_names)))
