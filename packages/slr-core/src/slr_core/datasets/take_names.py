"""Normalize the names of signs and signers, and encode them as portable directory names."""

import re
from urllib.parse import unquote

from slr_core.datasets.directory import IGNORED_NAMES
from slr_core.errors import DataError
from slr_core.utils.text import casefold_name, normalize_name

MAX_DIRECTORY_NAME_BYTES = 255

# Unicode's default ignorable code points, which are invisible. Some affect text shaping, as in
# Persian, Sinhala and emoji, so they are preserved in a name but ignored in comparisons.
SHAPING_CHARACTER = re.compile(
    r"[\u034f\u180b-\u180f\u200c\u200d\ufe00-\ufe0f\U000e0000-\U000e0fff]"
)
INVISIBLE_CHARACTER = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f-\x9f\xad\u061c\u115f\u1160\u17b4\u17b5\u200b\u200e\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0\ufff0-\ufffb]"
)
UNSAFE_CHARACTER = re.compile(
    "|".join(
        (
            r'[<>:"/\\|?*]',
            r"%(?=[0-9a-f]{2})",  # it would be decoded as an escape
            r"^[.~]",  # hidden files
            r"\.(?=(\w{2,8})?$)",  # a file suffix, or a trailing dot that Windows strips
            r"^(?=(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[0-9¹²³]) *(\.|$)).",  # device names
            f"^(?=({'|'.join(map(re.escape, sorted(IGNORED_NAMES)))})$).",
        )
    ),
    re.IGNORECASE,
)


def normalize_visible_name(text: str) -> str:
    """Return `text` with normalized whitespace and without invisible characters."""
    return normalize_name(INVISIBLE_CHARACTER.sub("", text))


def make_name_key(text: str) -> str:
    """Return `text` case-folded and without invisible characters, for comparing names."""
    return casefold_name(SHAPING_CHARACTER.sub("", normalize_visible_name(text)))


def validate_name(text: str, role: str) -> str:
    """Validate the sign or signer name `text`, and return its normalized form.

    Args:
        text: The user's input.
        role: "sign" or "signer", for the error message.

    Raises:
        DataError: The name is blank, or too long for a directory name.
    """
    if not make_name_key(text):
        raise DataError(f"The {role}'s name is blank. Type a name.")
    if (
        len(encode_directory_name(name := normalize_visible_name(text)).encode())
        > MAX_DIRECTORY_NAME_BYTES
    ):
        raise DataError(f"The {role}'s name is too long for a directory name. Use fewer words.")
    return name


def encode_directory_name(name: str) -> str:
    """Percent-encode the characters of `name` that are unsafe in a directory name: `what%3F`."""
    return UNSAFE_CHARACTER.sub(lambda match: f"%{ord(match[0]):02X}", name)


def decode_directory_name(directory_name: str) -> str:
    """Percent-decode `directory_name`, if it is a possible output of `encode_directory_name`."""
    name = unquote(directory_name)
    return normalize_visible_name(
        name if encode_directory_name(name) == directory_name else directory_name
    )
