"""Format annotations as WebVTT or SubRip subtitles."""

import html
from collections.abc import Iterable

from slr_core.annotations.annotation import Annotation, replace_control_characters

# SubRip cannot escape its markup delimiters, so they are replaced by their full-width forms.
SUBRIP_SUBSTITUTIONS = str.maketrans("<>{}", "\uff1c\uff1e\uff5b\uff5d")


def format_webvtt(annotations: Iterable[Annotation]) -> str:
    """Return a WebVTT document with one cue per item of `annotations`, in the same order."""
    cues = []
    for annotation in annotations:
        text = html.escape(replace_control_characters(annotation.label), quote=False)
        cues.append(f"{_format_interval(annotation)}\n{text}\n")
    return "\n".join(["WEBVTT\n", *cues])


def format_subrip(annotations: Iterable[Annotation]) -> str:
    """Return a SubRip document with one cue per item of `annotations`, in the same order."""
    cues = []
    for number, annotation in enumerate(annotations, 1):
        interval = _format_interval(annotation).replace(".", ",")
        text = replace_control_characters(annotation.label).translate(SUBRIP_SUBSTITUTIONS)
        cues.append(f"{number}\n{interval}\n{text}\n")
    return "\n".join(cues)


def _format_interval(annotation: Annotation) -> str:
    return f"{_format_timestamp(annotation.start)} --> {_format_timestamp(annotation.end)}"


def _format_timestamp(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
