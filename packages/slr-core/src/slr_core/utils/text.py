"""Normalisation of the names of signs, signers, files, tiers and columns."""

import re
import unicodedata

# Letters and digits only. NFKC would also merge distinct signs, such as x² and x2, and would turn
# a full-width slash in a file name into a path separator.
WIDTH_VARIANT = re.compile(r"[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a\uff66-\uff9f]")
# The soft hyphen, zero-width spaces and direction marks. Joiners change a word, so they stay.
FORMAT_CHARACTER = re.compile(r"[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")


def normalize_name(text: str) -> str:
    """Return `text` in Unicode NFC with collapsed whitespace. macOS decomposes accents."""
    text = text.encode(errors="backslashreplace").decode()  # a file name may hold any bytes
    return " ".join(unicodedata.normalize("NFC", text).split())


def casefold_name(text: str) -> str:
    """Return the comparison key of `text`: normalised, lower-case and without width variants."""
    text = WIDTH_VARIANT.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return normalize_name(FORMAT_CHARACTER.sub("", text)).lower()
