"""Encrypt a short value under the digests of a data set's files.

Whoever holds one of those files, byte for byte, can decrypt the value. A model stores only hashes
of the digests, so it does not hold the key. The construction is SIV (Rogaway and Shrimpton, 2006),
with HMAC-SHA-256 as the authenticator and SHAKE-256 as the stream cipher. It is deterministic, so
the same run writes the same bytes.
"""

import hashlib
import hmac
from collections.abc import Iterable, Iterator, Mapping

from pydantic import Field

from slr_core.datasets.digests import hash_key
from slr_core.utils.grouping import group_by
from slr_core.utils.records import Record

MAX_KEY_FILES = 32
BLOCK_BYTES = 64  # values are padded to a multiple of this, which hides their length
TAG_BYTES = 16


class SealedValue(Record):
    """One value, encrypted under one file's digest."""

    key_id: str
    """`hash_key` of that digest."""
    file_size: int | None = None
    """In bytes, if known, so that a search need not read other files."""
    ciphertext: str = Field(pattern=r"^([0-9a-f]{2})+$")


def seal_value(value: str, file_sizes: Mapping[str, int | None]) -> list[SealedValue]:
    """Encrypt `value` under each of the first `MAX_KEY_FILES` digests in `file_sizes`."""
    plaintext = value.encode()
    plaintext += b" " * (-len(plaintext) % BLOCK_BYTES)
    sealed = []
    for digest in list(file_sizes)[:MAX_KEY_FILES]:
        tag = _compute_tag(digest, plaintext)
        ciphertext = (tag + _apply_keystream(digest, tag, plaintext)).hex()
        sealed.append(
            SealedValue(
                key_id=hash_key(digest), file_size=file_sizes[digest], ciphertext=ciphertext
            )
        )
    return sealed


def unseal_values(sealed: Iterable[SealedValue], digests: Iterable[str]) -> Iterator[str]:
    """Yield the plaintext of each item of `sealed` whose key is one of `digests`."""
    by_key_id = group_by(sealed, lambda item: item.key_id)
    for digest in digests if by_key_id else ():
        for item in by_key_id.get(hash_key(digest), ()):
            content = bytes.fromhex(item.ciphertext)
            tag = content[:TAG_BYTES]
            plaintext = _apply_keystream(digest, tag, content[TAG_BYTES:])
            if tag == _compute_tag(digest, plaintext):
                yield plaintext.decode(errors="replace").rstrip(" ")


def _compute_tag(digest: str, plaintext: bytes) -> bytes:
    return hmac.digest(digest.encode(), plaintext, "sha256")[:TAG_BYTES]


def _apply_keystream(digest: str, tag: bytes, content: bytes) -> bytes:
    keystream = hashlib.shake_256(digest.encode() + tag).digest(len(content))
    return bytes(left ^ right for left, right in zip(content, keystream, strict=True))
