"""Mahalanobis distances that outlying rows do not sway."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Doubles, Floats
from evoae_rs.system.cores import one_blas_thread

#: Beyond this many values in a row, only `_RANK` directions have a variance of their own.
_FULL_RANK, _RANK = 384, 128
#: How often a fit weighs its rows anew, and the fewest rows with which it does.
_REFITS, LEAST_ROWS = 2, 50
_RIDGE = 1e-5
#: Columns that share a unit, and the variance in each that is too small to mean anything.
Block = tuple[slice, float]


@dataclass(frozen=True)
class Whitening:
    """With c a row less `centre`, its distance is |Σ weights c² - ‖c @ matrix‖²|."""

    centre: Floats
    weights: Floats
    matrix: Floats

    def distances(self, rows: Floats) -> Floats:
        """Return each row's squared distance."""
        centred = rows - self.centre
        whitened = centred @ self.matrix
        found: Floats = np.einsum("ij,ij->i", whitened, whitened)
        return np.abs(found - np.square(centred) @ self.weights) if self.weights.any() else found

    def times(self, factor: float) -> "Whitening":
        """Return this with every distance multiplied."""
        return Whitening(self.centre, self.weights * factor, self.matrix * factor**0.5)


def fit_whitening(
    rows: Floats,
    blocks: Sequence[Block],
    weigh: Callable[[Floats], Array],
    *,
    diagonal: bool = False,
) -> tuple[Whitening, Floats]:
    """Fit to rows, which `weigh` weighs by their distances, and return those distances too.

    Each block of columns counts the same whatever its units. Wide rows get a matrix of low rank,
    or with `diagonal` none.
    """
    weights = np.ones(len(rows))
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for _ in range(1 + _REFITS * (len(rows) >= LEAST_ROWS)):
            whitening = _fit(rows, weights / weights.mean(), blocks, diagonal)
            distances = whitening.distances(rows)
            weights = weigh(distances).astype(np.float64)
    return whitening, distances


def _fit(rows: Floats, shares: Doubles, blocks: Sequence[Block], diagonal: bool) -> Whitening:
    count, width = rows.shape
    exact: type = np.float64 if width <= _FULL_RANK else np.float32
    centre = (np.asarray(shares, exact) @ rows / count).astype(np.float32)
    centred = (rows - centre) * np.sqrt(shares, dtype=exact)[:, None]
    variances = np.einsum("ij,ij->j", centred, centred, dtype=np.float64) / count
    scale, floors = np.empty((2, width))
    for block, floor in blocks:
        scale[block], floors[block] = (floor + variances[block].mean()) ** -0.5, floor
    # Few rows cannot vouch for the directions in which they barely vary. Rows that are like their
    # neighbours count as fewer.
    steps = np.diff(centred, axis=0)
    unlike = np.einsum("ij,ij->j", steps, steps) @ scale**2 / max(2 * variances @ scale**2, 1e-30)
    ridge = _RIDGE + 0.1 * (width / max(min(count, unlike), width / 3)) ** 2
    if width <= _FULL_RANK:
        covariance = centred.T @ centred * np.outer(scale, scale / count)
        covariance += np.diag(ridge + floors * scale**2)
        weights, matrix = np.zeros(width), np.triu(np.linalg.inv(np.linalg.cholesky(covariance)).T)
    elif diagonal:
        weights, matrix = 1 / (variances + floors + (ridge + 0.1) / scale**2), np.zeros((width, 1))
    else:
        ridge += float(np.mean(floors * scale**2))
        directions, own = _leading(centred * scale.astype(np.float32))
        rest = max(1e-3, (variances @ scale**2 - own.sum()) / (width - len(own))) + ridge
        weights = scale**2 / rest
        matrix = directions * np.sqrt(np.maximum(1 / rest - 1 / (own + ridge), 0))
    scaled = np.ascontiguousarray(scale[:, None] * matrix, np.float32)
    return Whitening(centre, weights.astype(np.float32), scaled)


def _leading(centred: Array) -> tuple[Doubles, Doubles]:
    """Return about the leading principal directions, as columns, and their variances."""
    basis = centred[:: max(1, len(centred) // _RANK)][:_RANK].T
    for _ in range(2):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    projected = (centred @ basis).astype(np.float64)
    variances, turn = np.linalg.eigh(projected.T @ projected / len(centred))
    return basis @ turn, np.maximum(variances, 0)
