"""Reporting pairs of taught signs whose prototypes are nearly identical."""

from collections.abc import Collection

import numpy as np

from slr_core.inference.recognizer import Recognizer
from slr_core.progress import Progress, first_few

MIN_REPORTED_SIMILARITY = 0.8  # cosine between two labels' mean prototypes


def report_similar_signs(
    model: Recognizer, new_labels: Collection[str], progress: Progress
) -> None:
    """Report to `progress` each of `new_labels` that `model` may confuse with its nearest label.

    The criterion is a cosine similarity of their mean prototypes above `MIN_REPORTED_SIMILARITY`.
    """
    means = np.concatenate(
        [
            member.require_prototype_head().compute_label_means() * member.weight**0.5
            for member in model.members
        ],
        1,
    )
    indices = np.flatnonzero([label in new_labels for label in model.labels])
    pairs = set()
    for rows in np.split(indices, range(512, len(indices), 512)):  # bounds the memory used
        cosines = means[rows] @ means.T
        np.put_along_axis(cosines, rows[:, None], -1, 1)
        nearest_pairs = np.stack([rows, cosines.argmax(1)], 1)
        pairs |= {*map(frozenset, nearest_pairs[cosines.max(1) > MIN_REPORTED_SIMILARITY].tolist())}
    if names := sorted(
        " and ".join(model.labels[index] for index in sorted(pair)) for pair in pairs
    ):
        progress.note(f"The model may confuse these signs: {first_few(names)}. Add more takes.")
