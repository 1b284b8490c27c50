"""Sign spotting in many recordings, with an output file and ground truth for each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from slr_core.annotations.elan import ElanFile, check_tiers
from slr_core.annotations.elan_media import get_time_origin
from slr_core.datasets.directory import Folder
from slr_core.datasets.elan_matching import select_annotations
from slr_core.datasets.source import DataSource
from slr_core.errors import ClipError, DataError, OptionError, option
from slr_core.inference.recognizer import Model, Recognizer
from slr_core.media.video import is_video
from slr_core.plugins.specs import DEFAULT_MODEL
from slr_core.progress import LOGGING_PROGRESS, Progress
from slr_core.spotting.metrics import SpotScores, score_spots
from slr_core.spotting.output import check_spots_path, format_output_path, write_spot_file
from slr_core.spotting.spots import Spot
from slr_core.spotting.streams import list_recordings, spot
from slr_core.utils.atomic_write import PathLike
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name


@dataclass
class SpottingResult:
    """The result of `spot_all`."""

    recordings: list[Path]
    spots: list[Spot] = field(default_factory=list)
    scores: SpotScores | None = None
    """Summed over the readable recordings, if `truth` is set."""
    written: list[Path] = field(default_factory=list)
    failures: list[ClipError] = field(default_factory=list)


def spot_all(
    recordings: Sequence[PathLike],
    model: Model = DEFAULT_MODEL,
    *,
    threshold: float | None = None,
    out: PathLike | None = None,
    add_to: PathLike | None = None,
    truth: PathLike | None = None,
    tiers: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress = LOGGING_PROGRESS,
) -> SpottingResult:
    """Run `spot` on `recordings`, then write and score the spots. Failures are collected.

    Args:
        recordings: Videos, keypoint files, or directories of them.
        model: See `spot`.
        threshold: See `spot`.
        out: An output file, as for `write_spots`. "{name}" expands to each recording's name.
        add_to: The ELAN file of which `out` is a copy, or a directory with one per recording.
        truth: The ELAN file to score against, or a directory with one per recording.
        tiers: The tiers of `truth` that hold the signs. `*` and `?` are wildcards.
        overwrite: Replace output files that exist.
        progress: Receives progress updates and notes.

    Returns:
        The spots, their scores, the files that were written and the recordings that failed.

    Raises:
        OptionError: An output file exists, or the options conflict.
        DataError: An ELAN file cannot be read, or lacks the tiers.
        ClipError: There is one recording, and it cannot be read.
    """
    if add_to and not out:
        raise OptionError(f"{option('add_to')} needs {option('out')} too.")
    if tiers and not truth:
        raise OptionError(f"{option('tiers')} needs {option('truth')} too.")
    recognizer = Recognizer.of(model)
    paths = list_recordings(recordings, recognizer)

    # Validate every option and annotation file before the slow tracking starts.
    tier_names, annotations = [tiers] if isinstance(tiers, str) else tiers, {}
    truth_files = _match_elan_files(truth, paths)
    for path, elan_file in truth_files.items():
        check_tiers([elan_file], tier_names)
        annotations[path] = select_annotations(elan_file, tier_names, path)
    originals = _match_elan_files(add_to, paths)
    for path, elan_file in originals.items():
        get_time_origin(path, elan_file.links, elan_file.path)
    inputs = [elan_file.path for elan_file in (*truth_files.values(), *originals.values())]
    by_file = group_by(paths, lambda path: format_output_path(out or "", path))
    for file, sources in by_file.items() if out else ():
        suffix = check_spots_path(
            file, adding=bool(add_to), overwrite=overwrite, inputs=inputs
        ).suffix
        if suffix.lower() != ".csv" and len(sources) > 1:
            raise OptionError(
                f"{sources[0]} and {sources[1]} would both be written to {file}. Give a .csv file, "
                f"or a file for each name, as in {option('out', '{name}' + suffix)}."
            )

    result = SpottingResult(paths, scores=SpotScores() if truth else None)
    for file, sources in by_file.items():
        spots_by_path: dict[Path, list[Spot]] = {}
        for path in sources:
            try:
                spots_by_path[path] = list(
                    spot(path, recognizer, threshold=threshold, progress=progress)
                )
            except ClipError as error:
                result.failures.append(error)
                continue
            if result.scores:
                result.scores += score_spots(
                    spots_by_path[path], annotations[path], recognizer.labels
                )
        spots = [sign for signs in spots_by_path.values() for sign in signs]
        result.spots += spots
        if out and spots_by_path:
            original = originals.get(sources[0])
            write_spot_file(Path(file), spots, sources[0], original, overwrite=overwrite)
            result.written.append(Path(file))
    if len(paths) == len(result.failures) == 1:
        raise result.failures[0]
    return result


def _match_elan_files(
    elan_path: PathLike | None, recordings: Sequence[Path]
) -> dict[Path, ElanFile]:
    """Map each of `recordings` to its ELAN file, or return {} if `elan_path` is None.

    `elan_path` is one file, or a directory whose files are matched by stem, then by media link.
    """
    if not elan_path:
        return {}
    if not Path(elan_path).is_dir():
        if len(recordings) > 1:
            raise OptionError(
                f"{elan_path} annotates one recording, and there are {len(recordings)}. Give a "
                "directory of ELAN files that are named like them."
            )
        return dict.fromkeys(recordings, ElanFile.read(elan_path))
    for first, *name_matches in group_by(recordings, lambda path: path.stem).values():
        if name_matches:
            raise OptionError(
                f"{first} and {name_matches[0]} have the same name, so their ELAN files are "
                "ambiguous. Give their directories one at a time."
            )
    other_files = Folder(DataSource(Path(elan_path)), is_video).other_files
    paths = [path for path in other_files if path.suffix.lower() == ".eaf"]
    by_name, read = group_by(paths, lambda path: casefold_name(path.stem)), cache(ElanFile.read)
    files = {}
    for recording in recordings:
        same_name = by_name.get(casefold_name(recording.stem), [])
        candidates = [path for path in same_name if path.parent == Path(elan_path)] or same_name
        candidates = candidates or [
            path for path in paths if any(link.refers_to(recording) for link in read(path).links)
        ]
        if len(candidates) != 1:
            raise DataError(
                f"{elan_path} has {len(candidates) or 'no'} ELAN files that are named like "
                f"{recording} or link it. Put the correct one at the top of that directory, "
                f"as {recording.stem}.eaf."
            )
        files[recording] = read(candidates[0])
    return files
