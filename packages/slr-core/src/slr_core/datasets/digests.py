"""Short digests that replace identifiers in publishable files."""

import hashlib
import re

DIGEST_BYTES = 8
HASHED_KEY_PATTERN = re.compile(rf"#[0-9a-f]{{{2 * DIGEST_BYTES}}}")


def hash_key(key: str) -> str:
    """Return `#` and a digest of `key`, or `key` itself if it already has that form.

    The digest hides only a `key` that cannot be guessed, such as the digest of a private file.
    """
    if is_hashed(key):
        return key
    return "#" + hashlib.sha256(key.encode(errors="surrogatepass")).digest()[:DIGEST_BYTES].hex()


def is_hashed(key: str | None) -> bool:
    """Return whether `key` has the form that `hash_key` returns."""
    return bool(key and HASHED_KEY_PATTERN.fullmatch(key))
