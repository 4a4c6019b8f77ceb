"""The genetic algorithm's operators, one call at a time. Genes are 32-bit floats."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evoae_rs import _core
from evoae_rs.arrays import Doubles, Floats, as_rows
from evoae_rs.errors import InputError
from evoae_rs.settings import DECLARED, Settings, parse, with_defaults
from evoae_rs.settings.core import selector
from evoae_rs.settings.options import MMX_PHI

__all__ = ["blx", "mmx", "select"]

Bounds = tuple[ArrayLike, ArrayLike]
_FLOAT = np.finfo(np.float32)


def mmx(
    parents: ArrayLike,
    span: ArrayLike | None = None,
    bounds: Bounds | None = None,
    seed: int = 0,
    *,
    phi: Sequence[float] = MMX_PHI,
) -> Floats:
    """Return the two children of morphological crossover: (n_parents, genes) -> (2, genes).

    `bounds` is (low, high), each a number or a value per gene. Without a `span`, MMX uses the
    bounds' width, or 1.
    """
    return _mate({"mmx": DECLARED["phi"].parse(phi, "phi")}, parents, span, bounds, seed)


def blx(
    parents: ArrayLike, alpha: float = 0.5, bounds: Bounds | None = None, seed: int = 0
) -> Floats:
    """Return the two children of blend crossover: (2, genes) -> (2, genes)."""
    if np.shape(parents)[:1] != (2,):
        raise InputError(f"blx takes two parents, of shape (2, genes), not {np.shape(parents)}")
    return _mate({"blx": DECLARED["alpha"].parse(alpha, "alpha")}, parents, None, bounds, seed)


def select(
    losses: ArrayLike, count: int, selection: str = "tournament", seed: int = 0, **options: float
) -> NDArray[np.intp]:
    """Return the indices of `count` parents. Options: tournament_size, tournament_probability."""
    given = parse({"method": "ssga", "layers": (), "selection": selection, "seed": seed, **options})
    settings = with_defaults(Settings(**given))
    values = np.asarray(losses, np.float64).ravel().tolist()
    return np.array(
        _core.select(json.dumps(selector(settings)), values, count, settings.random_state), np.intp
    )


def ends_of(bounds: Bounds, genes: int | None = None) -> tuple[Doubles, Doubles]:
    """Return the low and the high bound of each gene."""
    try:
        low, high = (np.asarray(end, np.float64) for end in bounds)
        shape = np.broadcast_shapes(low.shape, high.shape, (1,)) if genes is None else (genes,)
        low, high = np.broadcast_to(low, shape), np.broadcast_to(high, shape)
    except (TypeError, ValueError) as fault:
        raise InputError(
            "bounds must be (low, high), each a number or an array with a value per gene"
        ) from fault
    if low.ndim != 1 or not low.size or not (low <= high).all():
        raise InputError("bounds must be (low, high), with low <= high for every gene")
    return low, high


def per_gene(span: ArrayLike, genes: int) -> Doubles:
    """Return the span of each gene."""
    spans = np.asarray(span, np.float64)
    if spans.shape not in ((), (genes,)) or not (np.isfinite(spans) & (spans > 0)).all():
        raise InputError(
            f"span must be a finite number above 0, or one for each gene, not {span!r}"
        )
    return np.broadcast_to(spans, genes)


def limits_of(span: Doubles, low: ArrayLike, high: ArrayLike) -> Floats:
    """Return the core's row of (span, low, high) per gene, with the bounds rounded inwards."""
    exact = np.empty((len(span), 3))
    exact[:, 0], exact[:, 1], exact[:, 2] = np.maximum(span, _FLOAT.tiny), low, high
    limits = exact.clip(_FLOAT.min, _FLOAT.max, out=exact).astype(np.float32)
    for column, outside, inwards in ((1, np.less, _FLOAT.max), (2, np.greater, _FLOAT.min)):
        ends = limits[:, column]
        np.nextafter(ends, inwards, out=ends, where=outside(ends, exact[:, column]))
    np.minimum(limits[:, 1], limits[:, 2], out=limits[:, 1])
    return limits


def _mate(
    crossover: dict[str, Any],
    parents: ArrayLike,
    span: ArrayLike | None,
    bounds: Bounds | None,
    seed: int,
) -> Floats:
    if np.ndim(parents) != 2:
        raise InputError(f"parents must have the shape (n_parents, genes), not {np.shape(parents)}")
    rows = as_rows(np.asarray(parents))
    if not max(-float(rows.min()), float(rows.max())) <= _FLOAT.max:
        raise InputError("parents must be finite, and within the range of 32-bit floats")
    genes = rows.shape[1]
    low, high = ends_of((-np.inf, np.inf) if bounds is None else bounds, genes)
    if span is None:
        width = high.clip(_FLOAT.min, np.inf) - low.clip(-np.inf, _FLOAT.max)
        spans = np.where(np.isfinite(width), width, 1.0)
    else:
        spans = per_gene(span, genes)
    seed = DECLARED["random_state"].parse(seed, "seed")
    return _core.mate(
        json.dumps(crossover),
        rows.astype(np.float32, copy=False),
        limits_of(spans, low, high),
        seed,
    )
