"""Extract labels and signers from paths with a user's pattern, such as `{signer}_{sign}_#`."""

import re
from dataclasses import replace
from itertools import pairwise

from slr_core.datasets.dataset import Dataset
from slr_core.errors import DataError
from slr_core.media.clip import Clip
from slr_core.utils.text import normalize_name

NUMBER_BOUNDARY = r"(?!(?<=\d)\d)"  # so that # matches all of the 10 in book10


def label_by_pattern(clips: list[Clip], pattern: str) -> Dataset:
    """Return the `clips` whose path ends in `pattern`, with their labels and signers.

    If `pattern` has no {sign}, the label is the name of the clip's parent directory.
    """
    regexes = (
        _compile_pattern(pattern, sign_regex="[^/]+?"),
        _compile_pattern(pattern, sign_regex="[^/]+"),
    )
    labelled_clips = []
    for clip in clips:
        lazy_match, greedy_match = (
            regex.search(clip.id) or regex.search(clip.id + clip.path.suffix) for regex in regexes
        )
        if not (lazy_match and greedy_match):
            continue
        if (groups := lazy_match.groupdict()) != greedy_match.groupdict():
            raise DataError(
                f"With the pattern {pattern!r}, the sign of {clip.id} could be "
                f"{lazy_match['sign']} or {greedy_match['sign']}. Write # for a number, and one * "
                "for each other part of the name."
            )
        label = groups.get("sign") or clip.path.absolute().parent.name
        labelled_clips.append(replace(clip, label=label, signer=groups.get("signer")))
    if clips and not labelled_clips:
        raise DataError(f"No clip matches the pattern {pattern!r}. Example clip: {clips[0].id}.")
    return Dataset(tuple(labelled_clips))


def _compile_pattern(pattern: str, sign_regex: str) -> re.Pattern[str]:
    tokens = re.split(
        r"(\{[^{}]*\}|\*|#)", re.sub(r"\*+", "*", normalize_name(pattern).replace("\\", "/"))
    )
    fields = [token for token in tokens if token.startswith("{")]
    if sorted(fields) not in (["{sign}"], ["{signer}"], ["{signer}", "{sign}"]):
        raise DataError(f"The pattern {pattern!r} must have {{sign}}, {{signer}} or one of each.")
    if "}{" in pattern:
        raise DataError(f"The pattern {pattern!r} needs a separator between its two fields.")
    # A sign may contain the separator next to {signer}, as in good_morning. A signer may not.
    separators = re.escape(
        "".join(re.findall(r"[_ .-](?=\{signer\})|(?<=\{signer\})[_ .-]", pattern))
    )
    token_regexes = {
        "{sign}": f"(?P<sign>{sign_regex})",
        "{signer}": f"(?P<signer>[^/{separators}]+)",
        "*": "[^/]*",
        "#": r"\d+",
    }
    body = ""
    for previous, token in pairwise(["", *filter(None, tokens)]):
        if "#" in (previous, token) and {previous, token} & {"{sign}", "{signer}", "*"}:
            body += NUMBER_BOUNDARY
        body += token_regexes.get(token, re.escape(token))
    return re.compile(f"(?:^|/){body}$", re.IGNORECASE)
