"""Finding fingerprints within a Hamming distance of each other."""

import base64
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

type Match = tuple[int, int, int]
"""The number of different bits, and the indices of two fingerprints."""

BLOCK_SIZE = 2048  # rows of one block of the exhaustive comparison
MAX_EXHAUSTIVE_COUNT = 4096  # more fingerprints are compared by locality-sensitive hashing

# Fingerprints are compared only if some sample of their bits agrees. A pair that differs in 22% of
# its bits has a recall of 98%, and one that differs in 30% of about 50%.
SAMPLE_COUNT, BITS_PER_SAMPLE = 240, 16
MAX_NEIGHBOURS = 32  # compared within one hash bucket, which bounds the cost of many copies


def find_near_pairs(fingerprints: Sequence[str], max_bits: int) -> set[Match]:
    """Return the pairs of `fingerprints` with a Hamming distance of at most `max_bits`.

    Above `MAX_EXHAUSTIVE_COUNT` fingerprints, the search is approximate and may omit pairs.
    """
    if len(fingerprints) <= MAX_EXHAUSTIVE_COUNT:
        matches = find_matches(fingerprints, fingerprints, max_bits)
        return {match for match in matches if match[1] < match[2]}
    packed = _decode_base64(fingerprints)
    words = packed.view(np.uint64)
    bits = np.unpackbits(packed, axis=1).T.copy()  # (bits, fingerprints)
    shifts = np.arange(BITS_PER_SAMPLE, dtype=np.uint16)[:, None]
    rng, pairs = np.random.RandomState(0), set[Match]()
    for _ in range(SAMPLE_COUNT):
        sampled = bits[rng.permutation(len(bits))[:BITS_PER_SAMPLE]]
        hashes = np.bitwise_or.reduce(sampled << shifts, axis=0)
        order = np.argsort(hashes, kind="stable")
        sorted_hashes = hashes[order]
        for offset in range(1, MAX_NEIGHBOURS + 1):
            if not len(
                indices := np.flatnonzero(sorted_hashes[offset:] == sorted_hashes[:-offset])
            ):
                break
            first, second = order[indices], order[indices + offset]
            distances = np.bitwise_count(words[first] ^ words[second]).sum(1, dtype=np.intp)
            rows = np.stack([distances, first, second], axis=1)[distances <= max_bits]
            pairs.update(map(tuple, rows.tolist()))
    return pairs


def find_matches(queries: Sequence[str], stored: Sequence[str], max_bits: int) -> Iterator[Match]:
    """Yield each pair from `queries` and `stored` with a Hamming distance of at most `max_bits`."""
    for column_offset in range(0, len(stored), BLOCK_SIZE):
        columns = decode_bipolar_bits(stored[column_offset : column_offset + BLOCK_SIZE]).T
        for row_offset in range(0, len(queries), BLOCK_SIZE):
            products = decode_bipolar_bits(queries[row_offset : row_offset + BLOCK_SIZE]) @ columns
            for row, column in np.argwhere(products >= len(columns) - 2 * max_bits).tolist():
                distance = int(len(columns) - products[row, column]) // 2
                yield distance, row_offset + row, column_offset + column


def decode_bipolar_bits(fingerprints: Sequence[str]) -> NDArray[np.float32]:
    """Decode base64 `fingerprints` into a (fingerprints, bits) matrix of -1 and 1."""
    return np.unpackbits(_decode_base64(fingerprints), axis=1).astype(np.float32) * 2 - 1


def _decode_base64(fingerprints: Sequence[str]) -> NDArray[np.uint8]:
    content = b"".join(map(base64.b64decode, fingerprints))
    return np.frombuffer(content, np.uint8).reshape(len(fingerprints), -1)
