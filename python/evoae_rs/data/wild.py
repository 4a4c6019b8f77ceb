"""Wild values: a few that lie far beyond all the others, such as a sensor's -9999."""

import numpy as np

from evoae_rs.arrays import Array, Doubles

#: A wild value is over this many times as far from the median as the furthest other one.
_LEAP = 5.0
#: The share of a column that can be wild, and the share if it is one value, such as a fault's code.
_FEW, _REPEATED = 0.01, 0.1
#: With fewer values than this that differ from the median, none is wild.
_LEAST_VALUES = 15


def find_fences(sample: Doubles) -> tuple[Doubles, Doubles]:
    """Return the values in each column below and above which one is wild. NaN is skipped."""
    ordered = np.sort(np.ascontiguousarray(sample.T), axis=1)
    columns, counts = np.arange(len(ordered)), (~np.isnan(ordered)).sum(axis=1)
    medians = ordered[columns, (counts - 1) // 2]
    with np.errstate(over="ignore", invalid="ignore"):
        distances = np.sort(np.abs(ordered - medians[:, None]), axis=1)
        others = (distances > 0).sum(axis=1)
        edges = np.where(others >= _LEAST_VALUES, distances[columns, counts - 1], np.inf)
        leaps = (distances[:, 1:] > _LEAP * distances[:, :-1]) & (distances[:, :-1] > 0)
        leaps &= np.arange(1, len(sample)) >= (counts - np.maximum(2, _REPEATED * others))[:, None]
        for column in np.flatnonzero(leaps.any(axis=1) & np.isfinite(edges)):
            own = distances[column, : counts[column]]
            for last in np.flatnonzero(leaps[column]):
                if _are_wild(own[last + 1 :], others[column], medians[column]):
                    edges[column] = own[last]
                    break
        reach = np.nan_to_num(_LEAP * edges, nan=np.inf, posinf=np.inf)
        return np.nan_to_num(medians) - reach, np.nan_to_num(medians) + reach


def _are_wild(distances: Array, among: int, median: float) -> bool:
    # Many zeros are more likely a machine that is off than a code.
    repeated = distances[0] == distances[len(distances) // 2] != abs(median)
    return bool(len(distances) <= max(2, _FEW * among) or repeated)
