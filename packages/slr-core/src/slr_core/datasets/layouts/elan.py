"""The ELAN layout: each annotation on the selected tiers is a clip of a linked recording."""

from collections.abc import Iterator, Sequence

from slr_core.annotations.elan import ElanFile, check_tiers
from slr_core.datasets.dataset import Dataset
from slr_core.datasets.directory import Folder
from slr_core.datasets.layouts.elan_recordings import group_tiers_by_recording
from slr_core.errors import DataError, option
from slr_core.media.clip import SPLIT_ALIASES, Clip
from slr_core.progress import first_few
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

MIN_CLIPS_PER_LABEL = 5  # required for training; most glosses of a corpus occur once or twice
MIN_DURATION_SECONDS = 0.05  # a shorter annotation may contain no frame
# The camera count. With more clips per ELAN file, the ELAN files are assumed to be unrelated.
MAX_CLIPS_PER_FILE = 4


def read_elan_corpus(directory: Folder) -> Dataset | None:
    """Return the annotated clips in `directory`, or None if it is not an ELAN corpus."""
    source = directory.source
    candidates = directory.other_files if source.path.is_dir() else [source.path]
    paths = [path for path in candidates if path.suffix.lower() == ".eaf"]
    is_requested = source.tiers or source.layout or source.path.is_file()
    if not paths and source.tiers:
        raise DataError(f"{source.path} has no ELAN files. Omit {option('tiers')}.")
    if not paths or not (
        is_requested
        or (not source.pattern and len(directory.files) <= MAX_CLIPS_PER_FILE * len(paths))
    ):
        return None

    files = [ElanFile.read(path) for path in paths]
    layout_hint = f" To ignore the ELAN files, add {option('layout', 'folders')}."
    check_tiers(files, source.tiers, hint="" if is_requested else layout_hint)
    all_clips = [clip for file in files for clip in _build_clips(file, directory)]
    clips = [
        clip for clip in all_clips if (clip.end or 0) - (clip.start or 0) >= MIN_DURATION_SECONDS
    ]
    notes = list(_generate_notes(files, clips, len(all_clips) - len(clips), source.tiers))
    if not clips:
        raise DataError(
            f"{source.path} has no time-aligned annotations on {first_few(source.tiers)}. Align "
            f"them in ELAN, or omit {option('tiers')} to list the other tiers."
        )
    return Dataset(tuple(clips), notes=tuple(notes), min_clips=MIN_CLIPS_PER_LABEL)


def _build_clips(file: ElanFile, directory: Folder) -> list[Clip]:
    name = directory.name_of(file.path)
    split = SPLIT_ALIASES.get(casefold_name(file.path.relative_to(directory.root).parent.name))
    return [
        Clip(
            f"{name}@{sign.start:.3f}",
            recording,
            sign.label,
            sign.participant,
            split,
            sign.start,
            sign.end,
        )
        for recording, tiers in group_tiers_by_recording(file, directory).items()
        for sign in file.merge_annotations(tiers, recording)
    ]


def _generate_notes(
    files: Sequence[ElanFile], clips: Sequence[Clip], too_short_count: int, tiers: Sequence[str]
) -> Iterator[str]:
    if skipped_names := [file.path.name for file in files if not file.select_tiers(tiers)]:
        yield f"Skipped ELAN files that have none of the tiers: {first_few(skipped_names)}."
    selected_tiers = (tier for file in files for tier in file.select_tiers(tiers))
    if unaligned_count := sum(len(tier.unaligned_labels) for tier in selected_tiers):
        yield f"Skipped {unaligned_count} annotations that are not time-aligned."
    if too_short_count:
        yield f"Skipped {too_short_count} annotations shorter than {MIN_DURATION_SECONDS} seconds."
    if assumptions := list(_describe_assumed_signers(files, clips, tiers)):
        yield (
            f"Assumed that files named like their ELAN files show the selected tiers' signers: "
            f"{first_few(assumptions)}. Those ELAN files link several recordings."
        )
    if missing_names := [
        path.name for path in {clip.path: 0 for clip in clips} if not path.exists()
    ]:
        yield (
            f"Did not find the recordings {first_few(missing_names)}. Put each, or its keypoints, "
            "in the directory of its ELAN file, under that name. Nothing is downloaded."
        )


def _describe_assumed_signers(
    files: Sequence[ElanFile], clips: Sequence[Clip], tiers: Sequence[str]
) -> Iterator[str]:
    """Yield "recording (signer)" for each recording of `clips` matched only by its file stem.

    Only `files` with several links, and no recording pattern in `tiers`, are considered.
    """
    signers = {clip.path: clip.signer for clip in clips}
    by_stem = group_by(signers, lambda path: casefold_name(path.stem))
    for file in files:
        if len(file.links) > 1 and not file.get_recording_patterns(tiers):
            for path in by_stem.pop(casefold_name(file.path.stem), ()):
                if not any(link.refers_to(path) for link in file.links):
                    yield f"{path.name} ({signers[path] or 'no participant'})"
