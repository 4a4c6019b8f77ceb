"""Intervals and rank tests over seeds."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import stats

from evoae_rs.arrays import Doubles


def interval(values: Doubles) -> tuple[float, float]:
    """Return the 95% percentile bootstrap interval of the mean."""
    if np.ptp(values) == 0:
        return float(values[0]), float(values[0])
    found = stats.bootstrap(
        (values,), np.mean, method="percentile", random_state=0
    ).confidence_interval
    return float(found.low), float(found.high)


def holm(p_values: Doubles) -> Doubles:
    """Return p-values adjusted by Holm's step-down method."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return adjusted


@dataclass(frozen=True)
class Comparison:
    """A two-sided Mann-Whitney test. `delta` is Cliff's: -1 if every `first` run is the lower."""

    first: str
    second: str
    delta: float
    p: float
    adjusted_p: float


def compare(groups: dict[str, Doubles]) -> list[Comparison]:
    """Test every pair of groups, with Holm's correction over all the pairs."""
    pairs = list(combinations(groups, 2))
    tests = [stats.mannwhitneyu(groups[first], groups[second]) for first, second in pairs]
    p_values = np.nan_to_num([test.pvalue for test in tests], nan=1.0)
    return [
        Comparison(
            first,
            second,
            2 * test.statistic / (len(groups[first]) * len(groups[second])) - 1,
            p,
            adjusted,
        )
        for (first, second), test, p, adjusted in zip(
            pairs, tests, p_values, holm(p_values), strict=True
        )
    ]
