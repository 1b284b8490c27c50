"""Resolve the media links of an ELAN file, which may come from another computer."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from slr_core.annotations.elan_media import MediaLink
from slr_core.annotations.file_names import strip_suffix
from slr_core.datasets.directory import Folder, select_best_match


def find_linked_recording(
    link: MediaLink, links: Sequence[MediaLink], eaf_path: Path, directory: Folder
) -> Path | None:
    """Return the video or keypoints of `link`, or None if absent. A URL is never fetched.

    Args:
        link: The recording to find, at its linked paths and then by its name.
        links: All links of the ELAN file. A name that two of them share identifies neither.
        eaf_path: The ELAN file, which is inside `directory`.
        directory: The data set.
    """
    for linked_path in link.paths:
        path = Path(os.path.abspath(eaf_path.parent / linked_path))
        if relative_path := directory.inside(PurePosixPath(path.as_posix())):
            # Look it up in `directory`, so that a keypoint file takes precedence over its video.
            if files := [
                file for prefix, file in directory.matches(str(relative_path)) if not prefix
            ]:
                return select_best_match(files, path.stem)
        elif os.path.exists(path) and directory.is_clip(path):
            return path
    if len({other.location for other in links if other.refers_to(Path(link.names[0]))}) > 1:
        return None
    return next(
        filter(None, (find_clip_by_name(name, eaf_path, directory) for name in link.names)), None
    )


def find_clip_by_name(name: str, eaf_path: Path, directory: Folder) -> Path | None:
    """Return the clip `name` in the directory of `eaf_path`, else in one without ELAN files.

    A clip in the directory of another ELAN file belongs to that file, even if its name matches.
    """
    stem = strip_suffix(name)
    files = directory.named_by(name)
    siblings = [file for file in files if file.parent == eaf_path.parent]
    annotated_directories = directory.read_once(_find_annotated_directories)
    unclaimed = [file for file in files if file.parent not in annotated_directories]
    descendants = [file for file in unclaimed if file.is_relative_to(eaf_path.parent)]
    # With one directory per session, never substitute another session's file for a missing one.
    independent = [
        file
        for file in unclaimed
        if (annotated_directories - {directory.root}).isdisjoint(file.parents)
    ]
    candidates = siblings or descendants or independent
    return select_best_match(candidates, stem) if candidates else None


def _find_annotated_directories(directory: Folder) -> set[Path]:
    return {path.parent for path in directory.other_files if path.suffix.lower() == ".eaf"}
