"""Convert spots and matches to annotations, and write them in the format of the output suffix."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from slr_core.annotations.annotation import Annotation
from slr_core.annotations.elan import ElanFile
from slr_core.annotations.elan_writer import serialize_eaf
from slr_core.annotations.subtitles import format_subrip, format_webvtt
from slr_core.annotations.table_writer import format_table
from slr_core.errors import OptionError, option
from slr_core.spotting.search import Match
from slr_core.spotting.spots import Spot
from slr_core.utils.atomic_write import PathLike, output_path, write_file
from slr_core.utils.grouping import group_by

DetailFormatters = Mapping[str, Callable[[Spot], str]]
"""The function that formats each extra column or dependent tier, by its name."""

SPOT_DETAILS: DetailFormatters = {
    "probability": lambda spot: f"{spot.probability:.3f}",
    "alternatives": lambda spot: "; ".join(
        f"{sign.words} {sign.probability:.3f}" for sign in spot.alternatives[1:]
    ),
}
MATCH_DETAILS: DetailFormatters = {"score": SPOT_DETAILS["probability"]}


def write_spots(
    spots: Iterable[Spot],
    out: PathLike,
    video: PathLike | None = None,
    *,
    add_to: PathLike | None = None,
    overwrite: bool = False,
) -> list[Spot]:
    """Write `spots` to the file `out`, which is validated before `spots` is iterated.

    Args:
        spots: The output of `spot`. Only a .csv file supports several recordings.
        out: Subtitles (.vtt or .srt), a table (.csv), or an ELAN file (.eaf).
        video: The recording, to which a new .eaf file is linked.
        add_to: An existing ELAN file. `out` is then a copy of it with tiers added.
        overwrite: Replace `out` if it exists. It may contain manual corrections.

    Returns:
        The spots, as a list.

    Raises:
        OptionError: `out` has an unsupported suffix, or already exists.
        DataError: `add_to` is not an ELAN file.
    """
    path = check_spots_path(
        out, adding=bool(add_to), overwrite=overwrite, inputs=filter(None, [add_to])
    )
    original_file = ElanFile.read(add_to) if add_to else None
    spot_list = list(spots)
    write_spot_file(path, spot_list, video, original_file, overwrite=overwrite)
    return spot_list


def check_spots_path(
    out: PathLike, *, adding: bool, overwrite: bool, inputs: Iterable[PathLike]
) -> Path:
    """Validate `out` as an output path for spots. If `adding`, only .eaf is accepted."""
    suffixes = [".eaf"] if adding else [".vtt", ".srt", ".csv", ".eaf"]
    return output_path(out, *suffixes, overwrite=overwrite, inputs=inputs)


def write_matches(
    matches: Sequence[Match], out: PathLike, *, overwrite: bool = False
) -> list[Path]:
    """Write `matches` from `find` to `out`, each labelled with its 1-based rank.

    Args:
        matches: Sorted by descending score.
        out: A table (.csv), or an ELAN file (.eaf), which supports only one recording.
            "{name}" in it is replaced by each recording's name.
        overwrite: Replace files that exist.

    Returns:
        The files that were written.

    Raises:
        OptionError: An output file has an unsupported suffix, already exists, or is an ELAN
            file for several recordings.
    """
    spots = [
        Spot(match.start, match.end, f"match {rank}", match.score, recording=match.recording)
        for rank, match in enumerate(matches, 1)
    ]
    spots_by_file = group_by(spots, lambda spot: format_output_path(out, spot.recording or ""))
    if "{name}" not in str(out):
        spots_by_file.setdefault(str(out), [])
    paths = [output_path(file, ".csv", ".eaf", overwrite=overwrite) for file in spots_by_file]
    for path, file_spots in zip(paths, spots_by_file.values(), strict=True):
        video = file_spots[0].recording if file_spots else None
        write_spot_file(path, file_spots, video, formatters=MATCH_DETAILS, overwrite=overwrite)
    return paths


def format_output_path(out: PathLike, recording: PathLike) -> str:
    """Return `out` with "{name}" replaced by the stem of `recording`."""
    return str(out).replace("{name}", Path(recording).stem)


def write_spot_file(
    path: Path,
    spots: Sequence[Spot],
    video: PathLike | None,
    add_to: ElanFile | None = None,
    formatters: DetailFormatters = SPOT_DETAILS,
    *,
    overwrite: bool,
) -> None:
    """Write `spots` to the validated `path`, in the format of its suffix. See `write_spots`."""
    annotations = [_convert_spot(spot, formatters) for spot in spots]
    if (suffix := path.suffix.lower()) == ".csv":
        table = format_table(annotations, list(formatters))
        write_file(path, table.encode("utf-8-sig"), overwrite=overwrite)
        return
    if len({spot.recording for spot in spots}) > 1:
        raise OptionError(
            f"{path} supports only one recording. Use a .csv file, or one file per recording, as "
            f"in {option('out', '{name}' + path.suffix)}."
        )
    annotations.sort(key=lambda annotation: annotation.start)
    if suffix == ".eaf":
        content = serialize_eaf(
            annotations, list(formatters), path, Path(video) if video else None, add_to
        )
    else:
        format_subtitles = format_webvtt if suffix == ".vtt" else format_subrip
        content = format_subtitles(annotations).encode()
    write_file(path, content, overwrite=overwrite)


def _convert_spot(spot: Spot, formatters: DetailFormatters) -> Annotation:
    values = {name: format_value(spot) for name, format_value in formatters.items()}
    label = " / ".join(spot.words)
    return Annotation(spot.start, spot.end, label, recording=spot.recording, details=values)
