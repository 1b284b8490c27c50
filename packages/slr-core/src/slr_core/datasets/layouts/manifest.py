"""The manifest layout: a user's table with one row per clip."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from slr_core.annotations.file_names import strip_suffix
from slr_core.annotations.tables import Row
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import EXTRACTION_MANIFEST, Folder
from slr_core.datasets.layouts.cells import check_shared_files
from slr_core.datasets.layouts.table_files import get_sheets
from slr_core.datasets.layouts.tables import build_clip, find_clip_tables, iter_clip_rows
from slr_core.datasets.layouts.unused_tables import check_unused_tables
from slr_core.datasets.locating import locate_rows
from slr_core.media.clip import SPLIT_ALIASES, Clip, SplitName
from slr_core.utils.text import casefold_name, normalize_name


def read_manifest(directory: Folder) -> Dataset | None:
    """Return the clips that the manifest in `directory` lists, or None if there is no manifest.

    Raises:
        DataError: A table lists clips, but cannot be interpreted. It is never ignored.
    """
    source, sheets = directory.source, get_sheets(directory)
    # The user's options describe the original files, not the output of `prepare`.
    is_extracted = any(sheet.file.name == EXTRACTION_MANIFEST for sheet in sheets)
    if (source.pattern or source.tiers) and not (is_extracted or source.layout):
        return None
    tables = find_clip_tables(sheets, {} if is_extracted else source.columns, directory)
    table_notes = check_unused_tables(directory, [columns.sheet for columns in tables])
    if not tables:
        return None

    entries = list(iter_clip_rows(tables, directory))
    rows = [row for row, _, _ in entries]
    paths, path_notes = locate_rows(
        directory,
        [(row.cells["path"], (row.cells["label"], row.cells.get("signer", ""))) for row in rows],
    )
    clips = []
    for (row, columns, split), path in zip(entries, paths, strict=True):
        clip = build_clip(row, columns, split, _get_clip_name(row, directory), path)
        clips.append(replace(clip, id=clip_id) if (clip_id := row.cells.get("clip id")) else clip)
    check_shared_files(rows)
    if len(tables) == 1 and tables[0].is_unassigned("split"):
        clips = _infer_splits_from_paths(clips, directory)
    terms, public_names = (
        sorted({row.cells.get(role, "") for row in rows} - {""})
        for role in ("terms", "public name")
    )
    column_notes = tables[0].describe_unused_columns()
    return Dataset(
        tuple(dict.fromkeys(clips)),
        **_parse_settings(rows[0]),
        terms=" ".join(terms) or None,
        notes=(*column_notes, *path_notes, *_describe_missing_values(clips), *table_notes),
        public_name=public_names[0] if len(public_names) == 1 else None,
    )


def _get_clip_name(row: Row, directory: Folder) -> str:
    """Return the path in `row` without its suffix, relative to `directory` if it is inside it."""
    path = PurePosixPath(row.cells["path"].replace("\\", "/"))
    return strip_suffix(normalize_name((directory.inside(path) or path).as_posix()))


def _parse_settings(row: Row) -> dict[str, Any]:
    """Return the `held_out` and `min_clips` that `prepare` wrote in `row`, if any."""
    settings = {}
    for role, parse_number in (("held out", float), ("min clips", int)):
        if text := row.cells.get(role):
            try:
                settings[role.replace(" ", "_")] = parse_number(text.replace(",", "."))
            except ValueError:
                message = f"'slr {role}' is {text!r}. Write a number, or delete the column."
                raise row.make_error(message) from None
    return settings


def _infer_splits_from_paths(clips: list[Clip], directory: Folder) -> list[Clip]:
    """Set the splits of `clips` from parent directory names, such as `train` and `test`.

    `clips` is returned unchanged if an existing clip in `directory` has no such parent, or fewer
    than two splits occur.
    """
    splits: dict[Path, SplitName] = {}
    for clip in (clip for clip in clips if clip.path.is_relative_to(directory.root)):
        parent_names = map(casefold_name, clip.path.relative_to(directory.root).parts[:-1])
        if name := next((name for name in parent_names if name in SPLIT_ALIASES), None):
            splits[clip.path] = SPLIT_ALIASES[name]
        elif clip.path.exists():
            return clips
    if len(set(splits.values())) < 2:
        return clips
    return [replace(clip, split=splits.get(clip.path)) for clip in clips]


def _describe_missing_values(clips: list[Clip]) -> Iterator[str]:
    """Yield a note for each of signer and split that is set in some but not all `clips`."""
    for role in ("signer", "split"):
        incomplete = [clip for clip in clips if getattr(clip, role) is None]
        if 0 < len(incomplete) < len(clips):
            example = incomplete[0].path.name
            yield f"{len(incomplete)} of {len(clips)} rows have no {role}, such as {example}."
