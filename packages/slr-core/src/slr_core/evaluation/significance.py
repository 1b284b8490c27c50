"""Significance tests for the difference in accuracy between models."""

import math
from collections.abc import Sequence
from itertools import accumulate


def compute_mcnemar_p_value(only_first: int, only_second: int) -> float:
    """Return the two-sided p-value of McNemar's exact test (1947).

    Concordant pairs carry no information. Under the null hypothesis, the discordant pairs follow a
    binomial distribution with p = 0.5.

    Args:
        only_first: The number of clips that only the first model classifies correctly.
        only_second: The number of clips that only the second model classifies correctly.
    """
    trial_count = only_first + only_second
    log_binomials = (
        math.lgamma(trial_count + 1)
        - math.lgamma(success_count + 1)
        - math.lgamma(trial_count - success_count + 1)
        for success_count in range(min(only_first, only_second) + 1)
    )
    return min(
        1.0,
        2
        * sum(math.exp(log_binomial - trial_count * math.log(2)) for log_binomial in log_binomials),
    )


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values` adjusted by Holm's method (1979), to bound the family-wise error rate."""
    order = sorted(range(len(p_values)), key=p_values.__getitem__)
    scaled = (min(1.0, p_values[index] * (len(order) - rank)) for rank, index in enumerate(order))
    adjusted = dict(zip(order, accumulate(scaled, max), strict=True))
    return [adjusted[index] for index in range(len(order))]
