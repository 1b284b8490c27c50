"""Resolve the paths in a manifest, which may omit their leading directories."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from slr_core.datasets.directory import Folder, is_external_path, select_best_match
from slr_core.media.clip import SPLIT_ALIASES
from slr_core.progress import quantity
from slr_core.utils.text import casefold_name

CONVENTIONAL_DIRECTORIES = frozenset(
    {"videos", "video", "clips", "keypoints", "poses", "frames", "data"}
)

BaseDirectory = tuple[str, ...]
"""The path components, relative to the root, of the directory that listed paths start from."""


def locate_rows(
    directory: Folder, rows: Sequence[tuple[str, Sequence[str]]]
) -> tuple[list[Path], list[str]]:
    """Find the file of each of `rows` in `directory`, assuming one common base directory.

    A table may list `1.mp4` for `videos/1.mp4`. But if its other clips are in `videos`, then
    `old/1.mp4` is a different file, and the listed one is missing. Directories named after a
    split, or after the row's sign or signer, are ignored in this comparison.

    Args:
        directory: The data set.
        rows: Each row's path as it is listed, and its sign and signer.

    Returns:
        Each row's file, or its expected path if it is missing; and notes for the user.

    Raises:
        DataError: Two files match a row equally well.
    """
    row_candidates = [
        _find_candidates(directory, listed_path, names) for listed_path, names in rows
    ]
    files_by_base: dict[BaseDirectory, set[Path]] = defaultdict(set)
    for candidates in row_candidates:
        for base, files in candidates.items():
            files_by_base[base].add(files[0])
    # A single matching file is insufficient evidence for an unconventional base directory.
    file_counts = {
        base: len(files)
        for base, files in files_by_base.items()
        if len(files) > 1 or CONVENTIONAL_DIRECTORIES.issuperset(base)
    }
    max_count = max(file_counts.values(), default=0)
    bases = (
        [()]
        if () in file_counts
        else [base for base, count in file_counts.items() if count == max_count]
    )

    paths, name_matches = [], []
    for (listed_path, _), candidates in zip(rows, row_candidates, strict=True):
        files = [file for base in bases for file in candidates.get(base, ())]
        paths.append(
            select_best_match(files, listed_path) if files else directory.as_listed(listed_path)
        )
        if candidates and not files:
            name_matches.append(next(iter(candidates.values()))[0])
    if not name_matches:
        return paths, []
    subject = quantity(len(name_matches), "listed clip counts", "listed clips count")
    return paths, [
        f"{subject} as missing, though files with the same names exist in other directories, such "
        f"as {name_matches[0]}. To use those, list them with their directories."
    ]


def _find_candidates(
    directory: Folder, listed_path: str, names: Sequence[str]
) -> dict[BaseDirectory, list[Path]]:
    """Return the clips that match `listed_path`, grouped by base directory, ignoring `names`."""
    if exact_match := directory.exactly(listed_path):
        return {(): [exact_match]}
    path = PurePosixPath(listed_path.replace("\\", "/"))
    if is_external_path(listed_path) and not directory.inside(path):
        return _find_relocated_file(directory, path)
    ignored_names = {*map(casefold_name, names), *SPLIT_ALIASES}
    candidates = defaultdict(list)
    for prefix, file in directory.matches(str(directory.inside(path) or path)):
        candidates[tuple(name for name in prefix if name not in ignored_names)].append(file)
    return candidates


def _find_relocated_file(directory: Folder, path: PurePosixPath) -> dict[BaseDirectory, list[Path]]:
    """Return the clips in `directory` whose relative path is a suffix of the external `path`.

    The base is the data set's directory on that computer, which all rows must also share.
    """
    for index in range(1, len(path.parts)):
        tail = "/".join(path.parts[index:])
        if files := [file for prefix, file in directory.matches(tail) if not prefix]:
            return {path.parts[:index]: files}
    return {}
