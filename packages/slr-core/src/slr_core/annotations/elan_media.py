"""Parse the media links of an ELAN file, and match them to recordings by file name."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Self
from urllib.parse import unquote

from slr_core.annotations.file_names import strip_suffix
from slr_core.errors import DataError
from slr_core.utils.text import casefold_name

AUDIO_SUFFIXES = (".wav", ".mp3", ".m4a", ".aif", ".aiff", ".flac", ".aac", ".wma")
FILE_URL_PREFIX = re.compile(r"^file:(//(?=/)|//localhost(?=/))?(/(?=[A-Za-z]:))?", re.IGNORECASE)
# ELAN reads "file:/" before a relative URL as a prefix, not as the root directory.
RELATIVE_URL_PREFIX = re.compile(r"^file:(/*(?=\.\.?/)|/?(?!/|[A-Za-z]:))", re.IGNORECASE)
REMOTE_PREFIX = re.compile(r"//|\w\w+:")  # a network share, or a URL


@dataclass(frozen=True)
class MediaLink:
    """A reference from an ELAN file to one recording."""

    paths: tuple[str, ...]
    """Candidate local paths, absolute or relative to the ELAN file's directory. Excludes URLs."""
    names: tuple[str, ...]
    """Candidate file names, with and without percent-decoding."""
    origin: float
    """The time in the recording, in seconds, at which ELAN's timeline begins."""
    location: str
    """The preferred path or URL without its suffix, which all formats of a recording share."""

    @classmethod
    def from_descriptor(cls, descriptor: Mapping[str, str]) -> Self | None:
        """Parse the MEDIA_DESCRIPTOR attributes `descriptor`. Return None for audio or no URL."""
        relative_url = strip_relative_url_prefix(descriptor.get("RELATIVE_MEDIA_URL", ""))
        urls = relative_url, descriptor.get("MEDIA_URL", "")
        raw_paths = [FILE_URL_PREFIX.sub("", url.replace("\\", "/")) for url in urls if url]
        # ELAN does not percent-encode spaces, but other programs do.
        paths = dict.fromkeys(path for text in raw_paths for path in (text, unquote(text)))
        names = tuple(dict.fromkeys(PurePosixPath(path).name for path in paths))
        mime_type = descriptor.get("MIME_TYPE", "")
        # Python's `mimetypes`, and so slr 0.3.0, labels .3gp and .3g2 videos as audio/3gpp.
        is_audio = mime_type.startswith("audio/") and not mime_type.startswith("audio/3gpp")
        if not names or is_audio or names[0].lower().endswith(AUDIO_SUFFIXES):
            return None
        local_paths = tuple(path for path in paths if not REMOTE_PREFIX.match(path))
        origin = int(descriptor.get("TIME_ORIGIN") or 0) / 1000
        return cls(local_paths, names, origin, strip_suffix(raw_paths[0].removeprefix("./")))

    def refers_to(self, recording: Path) -> bool:
        """Return whether `recording` has this link's file name, ignoring case and suffix."""
        return _casefold_stem(recording.name) in map(_casefold_stem, self.names)

    def matches_pattern(self, pattern: str) -> bool:
        """Return whether the end of this recording's path matches `pattern`."""
        return any(matches_recording_pattern(path, pattern) for path in (*self.paths, *self.names))

    def mentions_participant(self, participant: str | None) -> bool:
        """Return whether this recording's file name contains `participant` as a whole word."""
        return any(contains_participant(name, participant) for name in self.names)


def strip_relative_url_prefix(url: str) -> str:
    """Return the relative `url` without its `file:` prefix, and with forward slashes."""
    return RELATIVE_URL_PREFIX.sub("", url.replace("\\", "/"))


def matches_recording_pattern(path: str, pattern: str) -> bool:
    """Return whether the end of `path` matches the glob `pattern`, ignoring case and suffix."""
    stem, patterns = _casefold_stem(path), {casefold_name(pattern), _casefold_stem(pattern)}
    return any(
        f"/{stem}".endswith(f"/{text}") or fnmatchcase(f"/{stem}", f"*/{text}") for text in patterns
    )


def contains_participant(file_name: str, participant: str | None) -> bool:
    """Return whether `file_name` contains `participant` as a whole word, ignoring case."""
    if not participant:
        return False
    word_pattern = rf"(?<![^\W_]){re.escape(casefold_name(participant))}(?![^\W_])"
    return bool(re.search(word_pattern, _casefold_stem(file_name)))


def get_time_origin(recording: Path, links: Sequence[MediaLink], eaf_path: Path) -> float:
    """Return the time in `recording`, in seconds, at which the timeline of `eaf_path` begins.

    Raises:
        DataError: The links that may refer to `recording` have different origins.
    """
    matching_links = [link for link in links if link.refers_to(recording)]
    origins = {link.origin for link in matching_links or links}
    if len(origins) > 1:
        raise DataError(
            f"{eaf_path} links recordings that begin at different times, and {recording.name} "
            f"could be any of them. Rename it to match its link, such as {links[0].names[0]}."
        )
    return max(origins, default=0)


def _casefold_stem(name: str) -> str:
    return casefold_name(strip_suffix(name))
