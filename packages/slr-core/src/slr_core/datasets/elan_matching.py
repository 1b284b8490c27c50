"""Match ELAN tiers to the recording that shows their signer.

Matching uses only names: the file's links, the tier's participant and the user's `TIER=RECORDING`.
The absence of another recording is never evidence, since the remaining one may show someone else.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from slr_core.annotations.annotation import Annotation
from slr_core.annotations.elan import ElanFile
from slr_core.annotations.elan_media import (
    MediaLink,
    contains_participant,
    matches_recording_pattern,
)
from slr_core.annotations.elan_parser import Tier
from slr_core.annotations.file_names import strip_suffix
from slr_core.errors import DataError, option
from slr_core.progress import first_few
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name

MAX_NAMES_LISTED = 8

RecordingPatterns = Mapping[str, Sequence[str]]
"""The user's recording patterns, by tier name."""


def select_annotations(file: ElanFile, names: Sequence[str], recording: Path) -> list[Annotation]:
    """Return the merged annotations in `file` of the tiers `names` that belong to `recording`.

    Args:
        file: The ELAN file.
        names: Tier names or patterns, as for `ElanFile.select_tiers`; `check_tiers` validates
            them. Tiers that belong to another recording are excluded.
        recording: A linked video, or its keypoints. Only its path is used.

    Raises:
        DataError: The tiers belong to other recordings or possibly to several people, or the
            time origin of `recording` is ambiguous.
    """
    return file.merge_annotations(_select_recording_tiers(file, names, recording), recording)


def _select_recording_tiers(file: ElanFile, names: Sequence[str], recording: Path) -> list[Tier]:
    """Return the non-empty tiers of `file` that match `names` and belong to `recording`.

    Raises:
        DataError: All of them belong to other recordings, or they may belong to several people.
    """
    patterns = file.get_recording_patterns(names)

    def belongs_to_recording(tier: Tier) -> bool:
        tier_patterns = patterns.get(tier.name, ())
        if mentions_other_participant(file, tier, tier_patterns, recording.name):
            return False
        path = recording.absolute().as_posix()
        return not tier_patterns or any(
            matches_recording_pattern(path, pattern) for pattern in tier_patterns
        )

    selected = [tier for tier in file.select_tiers(names) if tier.annotations]
    tiers = list(filter(belongs_to_recording, selected))
    if selected and not tiers:
        raise DataError(
            f"{file.path}: the signs of {describe_tiers(selected)} belong to another recording "
            f"than {recording.name}. Select the tiers of the person whom it shows or, if these "
            f"tiers are correct, use {format_tier_option(selected[0], recording.stem)}."
        )
    check_single_signer(file, tiers, patterns, recording)
    return tiers


def mentions_other_participant(
    file: ElanFile, tier: Tier, patterns: Sequence[str], file_name: str
) -> bool:
    """Return whether `file_name` contains a participant of `file`, but not that of `tier`.

    Return False if `tier` has no participant, or the stem of `file_name` is in `patterns`.
    """
    if (
        not tier.participant
        or contains_participant(file_name, tier.participant)
        or casefold_name(strip_suffix(file_name))
        in (casefold_name(strip_suffix(pattern)) for pattern in patterns)
    ):
        return False
    participants = {other.participant for other in file.tiers.values()}
    return any(contains_participant(file_name, participant) for participant in participants)


def check_single_signer(
    file: ElanFile, tiers: Sequence[Tier], patterns: RecordingPatterns, recording: Path
) -> None:
    """Raise `DataError` unless `tiers` have one participant, or each has an entry in `patterns`.

    Participants whose annotations are interleaved in time are always rejected.
    """
    tiers_without_pattern = [tier for tier in tiers if tier.name not in patterns]
    by_participant = group_by(
        (tier for tier in tiers if tier.participant),
        lambda tier: casefold_name(tier.participant or ""),
    )
    is_interleaved = _count_signer_changes(by_participant) >= len(by_participant)
    if len(by_participant) > 1 and (tiers_without_pattern or is_interleaved):
        first, second, *_ = map(describe_tiers, by_participant.values())
        remedy = "Select only that person's tiers, or specify the recording of each tier"
        if not is_interleaved:
            remedy += ". If they appear in it one after the other, specify it for all tiers"
        raise DataError(
            f"{file.path} has signs by both {first} and {second} for {recording.name}, but slr "
            f"tracks one person per recording. {remedy}: {option('tiers', 'TIER=RECORDING')}."
        )
    anonymous_tiers = [tier for tier in tiers_without_pattern if not tier.participant]
    if anonymous_tiers and len(tiers) > 1 and len(deduplicate_links(file)) > 1:
        raise DataError(
            f"{file.path} links several recordings, and no participant is set for "
            f"{describe_tiers(anonymous_tiers)}, so the tiers may belong to different people. "
            f"Select those of the person in {recording.name}, and specify their recording, as in "
            f"{format_tier_option(anonymous_tiers[0], recording.stem)}."
        )


def _count_signer_changes(by_participant: Mapping[str, Sequence[Tier]]) -> int:
    timeline = sorted(
        (annotation.start, participant)
        for participant, tiers in by_participant.items()
        for tier in tiers
        for annotation in tier.annotations
    )
    return sum(previous[1] != current[1] for previous, current in pairwise(timeline))


def deduplicate_links(file: ElanFile) -> list[MediaLink]:
    """Return the first link in `file` to each recording, ignoring the file suffix."""
    return [links[0] for links in group_by(file.links, lambda link: link.location).values()]


def describe_tiers(tiers: Sequence[Tier]) -> str:
    """Return the names of `tiers` for a message, with their participant if they share one."""
    names = first_few([tier.name for tier in tiers], MAX_NAMES_LISTED)
    participants = {casefold_name(tier.participant or "") for tier in tiers}
    is_one_person = len(participants) == 1 and tiers[0].participant
    return f"{tiers[0].participant} ({names})" if is_one_person else names


def format_tier_option(tier: Tier, recording_name: str) -> str:
    """Return the `TIER=RECORDING` option that assigns `recording_name` to `tier`."""
    return option("tiers", f"{tier.name}={recording_name}")
