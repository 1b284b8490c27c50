"""Find the recording of each selected ELAN tier, by the rules of `elan_matching`."""

from collections.abc import Sequence
from pathlib import Path

from slr_core.annotations.elan import ElanFile
from slr_core.annotations.elan_media import MediaLink, matches_recording_pattern
from slr_core.annotations.elan_parser import Tier
from slr_core.annotations.file_names import strip_suffix
from slr_core.datasets.directory import Folder
from slr_core.datasets.elan_matching import (
    MAX_NAMES_LISTED,
    check_single_signer,
    deduplicate_links,
    describe_tiers,
    format_tier_option,
    mentions_other_participant,
)
from slr_core.datasets.layouts.elan_links import find_clip_by_name, find_linked_recording
from slr_core.errors import DataError, option
from slr_core.progress import first_few
from slr_core.utils.grouping import group_by
from slr_core.utils.text import casefold_name


def group_tiers_by_recording(file: ElanFile, directory: Folder) -> dict[Path, list[Tier]]:
    """Group the non-empty tiers of `file` that `directory.source` selects by recording path.

    A recording that is absent has the path where it is expected.

    Raises:
        DataError: The recording of a tier is ambiguous, or several people's tiers share one.
    """
    names = directory.source.tiers
    patterns = file.get_recording_patterns(names)
    by_recording = group_by(
        (tier for tier in file.select_tiers(names) if tier.annotations),
        lambda tier: _find_recording(file, tier, patterns.get(tier.name, ()), directory),
    )
    for recording, tiers in by_recording.items():
        if recording.exists():
            check_single_signer(file, tiers, patterns, recording)
    return by_recording


def _find_recording(file: ElanFile, tier: Tier, patterns: Sequence[str], directory: Folder) -> Path:
    """Return the recording of `tier`, or the path where it is expected if it is absent."""
    links = deduplicate_links(file)
    matching_links = [
        link for link in links if not patterns or any(map(link.matches_pattern, patterns))
    ]
    if patterns and not matching_links:
        return _find_unlinked_recording(file, tier, patterns, directory)
    participant_links = [
        link for link in matching_links if link.mentions_participant(tier.participant)
    ]
    candidates = participant_links or [
        link
        for link in matching_links
        if not mentions_other_participant(file, tier, patterns, link.names[0])
    ]
    paths = (find_linked_recording(link, links, file.path, directory) for link in candidates)
    existing_paths = list(dict.fromkeys(filter(None, paths)))
    # All `participant_links` show the signer, so it is sufficient that exactly one exists.
    if len(existing_paths) == 1 and (participant_links or len(candidates) == 1):
        return existing_paths[0]

    # A file named like the ELAN file substitutes for links that do not identify the signer.
    substitute = find_clip_by_name(file.path.name, file.path, directory)
    if substitute and not mentions_other_participant(file, tier, patterns, substitute.name):
        is_linked = any(link.refers_to(substitute) for link in links)
        if not is_linked and (len(links) <= 1 or not (participant_links or patterns)):
            return substitute
    if existing_paths:
        raise _make_ambiguity_error(file, tier, candidates, directory.source.tiers)
    if not candidates and (links or substitute):
        name = _get_link_name(file, matching_links[0]) if links else file.path.stem
        raise DataError(
            f"{file.path} has no recording for {describe_tiers([tier])}: {name} is named after "
            f"another participant. Select other tiers or, if it shows this signer, use "
            f"{format_tier_option(tier, name)}."
        )
    return _get_expected_path(file, candidates[0] if candidates else None)


def _find_unlinked_recording(
    file: ElanFile, tier: Tier, patterns: Sequence[str], directory: Folder
) -> Path:
    """Return the clip that `patterns` specify, for when they match no link of `file`."""
    for pattern in patterns:
        name = file.path.name if matches_recording_pattern(file.path.name, pattern) else pattern
        path = find_clip_by_name(name, file.path, directory)
        if path and not mentions_other_participant(file, tier, patterns, path.name):
            return path
    raise DataError(
        f"{file.path}: no recording for the tier {tier.name} matches {first_few(patterns)}. It "
        f"links {_describe_links(file, file.links) or 'none'}. After the '=', specify a linked "
        "recording, or the name of a clip in the ELAN file's directory."
    )


def _get_expected_path(file: ElanFile, link: MediaLink | None) -> Path:
    if link is None:
        return file.path.with_suffix(".mp4")
    name = link.names[0]
    if _get_link_name(file, link) == strip_suffix(name):
        return file.path.parent / name
    # A file of that name in the ELAN file's directory may be another link's recording.
    return file.path.parent / (link.paths[0] if link.paths else link.location)


def _make_ambiguity_error(
    file: ElanFile, tier: Tier, candidates: Sequence[MediaLink], names: Sequence[str]
) -> DataError:
    """Return the error for a `tier` of `file` that may belong to any of `candidates`.

    `names` are the user's tier selectors, from which the suggested option is derived.
    """
    links = _describe_links(file, candidates)
    if tier.participant and candidates[0].mentions_participant(tier.participant):
        # Suggest a selector that also applies to the other participants and files of the corpus.
        name = next(name for name in names if tier in file.select_tiers([name]))
        camera = casefold_name(_get_link_name(file, candidates[0])).rpartition(
            casefold_name(tier.participant)
        )[2]
        is_general = camera and "=" not in name
        selector = f"{name}=*{camera}" if is_general else f"{tier.name}={candidates[0].names[0]}"
        return DataError(
            f"{file.path} links several recordings of {tier.participant}: {links}. Choose one "
            f"by its name or a pattern, as in {option('tiers', selector)}."
        )
    return DataError(
        f"{file.path} links {links}, and it is ambiguous which shows the signer of "
        f"{describe_tiers([tier])}. Other tiers may belong to another person. Specify the "
        f"recording of each tier: {format_tier_option(tier, 'RECORDING')}. Both sides may "
        "contain * and ?."
    )


def _get_link_name(file: ElanFile, link: MediaLink) -> str:
    """Return the stem of `link`, or its location if another link in `file` has that stem."""
    locations = {other.location for other in file.links if other.refers_to(Path(link.names[0]))}
    return link.location if len(locations) > 1 else strip_suffix(link.names[0])


def _describe_links(file: ElanFile, links: Sequence[MediaLink]) -> str:
    return first_few([_get_link_name(file, link) for link in links], MAX_NAMES_LISTED)
