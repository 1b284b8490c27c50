"""The three rules of hybrid dilated convolution, which avoid gridding artefacts."""

import math
from collections.abc import Sequence

KERNEL = 3


def check_hybrid_rates(rates: Sequence[int]) -> None:
    """Raise a `ValueError` that names the violated rule, unless `rates` are a hybrid schedule."""
    for group in _split_rising_groups(rates):
        if len(group) > 1 and (factor := math.gcd(*group)) > 1:
            raise ValueError(f"hybrid rates may share no factor, but {group} share {factor}")
        if len(group) < 2 or group[0] != 1:
            raise ValueError(
                f"hybrid rates are a sawtooth, each group rising from 1, as in 1,2,5,1,2,5; "
                f"{group} is not such a group"
            )
        if (gap := compute_max_gap(group)) > KERNEL:
            raise ValueError(
                f"the hybrid rates {group} leave gaps of {gap}, wider than the kernel of {KERNEL}"
            )


def compute_max_gap(group: Sequence[int]) -> int:
    """Return the maximum sampling gap of the dilation rates `group`: M[2] in Wang et al. 2018."""
    gap = group[-1]
    for rate in reversed(group[1:-1]):
        gap = max(gap - 2 * rate, 2 * rate - gap, rate)
    return gap


def _split_rising_groups(rates: Sequence[int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for rate in rates:
        if groups and rate > groups[-1][-1]:
            groups[-1].append(rate)
        else:
            groups.append([rate])
    return groups
