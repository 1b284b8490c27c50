"""Estimating sign durations, which set the window lengths for spotting."""

from collections.abc import Iterable

import numpy as np

from slr_core.utils.grouping import group_by

DURATION_QUANTILE = 0.8  # longer takes are slow, or repeat the sign


def estimate_sign_durations(durations: Iterable[tuple[str, float | None]]) -> dict[str, float]:
    """Return each label's `DURATION_QUANTILE` of the (label, seconds) pairs in `durations`.

    Pairs whose seconds are None or 0 are skipped.
    """
    pairs_by_label = group_by((pair for pair in durations if pair[1]), lambda pair: pair[0])
    return {
        label: round(
            float(np.quantile([seconds or 0 for _, seconds in pairs], DURATION_QUANTILE)), 3
        )
        for label, pairs in sorted(pairs_by_label.items())
    }
