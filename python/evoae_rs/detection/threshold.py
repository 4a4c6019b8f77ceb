"""From the scores of held-out rows to the threshold for any rate of false alarms."""

import math

import numpy as np

from evoae_rs.arrays import Array, Doubles

#: The most scores that a model keeps.
MOST_SCORES = 20_000


def fence(scores: Array) -> float:
    """Return the score beyond which a row is an anomaly, and not in the tail of the others.

    A Pareto tail through the median and the top decile leaves one row in 1,250 beyond it.
    """
    middle, high = np.quantile(scores, [0.5, 0.9], method="lower").tolist()
    if len(scores) < 10 or not middle > 0:
        return math.inf
    return float(high * min(max(1.5, high / middle), 1e6) ** 3)


def normal_scores(scores: Array) -> Doubles:
    """Return scores in order, less those of anomalies."""
    scores = np.sort(scores[:: -(-len(scores) // MOST_SCORES)].astype(np.float64))
    return scores[scores <= fence(scores)]


def series_margin(window: int) -> float:
    """Return the factor on a series' threshold, whose later rows are less like its training rows.

    The scores of windows spread less than those of single rows.
    """
    return 1.5 if window == 1 else 1.1


def _in_tail(count: int) -> int:
    return max(5, math.isqrt(count))


def tail_index(scores: Doubles) -> float:
    """Return Hill's estimate: the mean logarithm of the highest sorted scores over the next one."""
    top = np.log(scores[-1 - _in_tail(len(scores)) :].clip(1e-30))
    return float(np.mean(top[1:] - top[0])) if len(top) > 1 else 1.0


def threshold_for(rate: float, scores: Doubles, tail: float) -> float:
    """Return the score that this share of normal rows exceeds."""
    # A fresh row exceeds the k-th largest of n with chance k / (n + 1).
    seen = float(np.quantile(scores, 1 - rate, method="weibull"))
    rarer, count = max(1.0, 1 / (rate * (len(scores) + 1))), _in_tail(len(scores))
    # Beyond the largest lies a Pareto tail, widened by the doubt about its index.
    return seen * math.exp(min(tail * count * (rarer ** (1 / count) - 1), 50))
