"""Parse the file names that tables and ELAN files refer to."""

import re

SUFFIX = re.compile(r"\.([A-Za-z]\w{1,6}|3g[p2])$")  # does not match the number in "take.2"


def strip_suffix(listed_path: str) -> str:
    """Return `listed_path` without its file type suffix."""
    return SUFFIX.sub("", listed_path)
