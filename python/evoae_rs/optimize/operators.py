"""Crossover and selection, as `evoae_rs.operators` offers them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evoae_rs import _core
from evoae_rs.arrays import Floats, as_rows
from evoae_rs.errors import InputError
from evoae_rs.optimize.bounds import FLOAT, Bounds, ends_of, limits_of, per_gene
from evoae_rs.settings import DECLARED, Given, parse
from evoae_rs.settings.methods import OPERATORS
from evoae_rs.settings.options import MMX_PHI
from evoae_rs.settings.resolved import Applied, values_of, with_defaults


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
    applied = ga_settings({"selection": selection, "seed": seed, **options})
    values = np.asarray(losses, np.float64).ravel().tolist()
    return np.array(
        _core.select(for_core(applied), values, count, applied["random_state"]), np.intp
    )


def ga_settings(values: Mapping[str, Any], **defaults: Any) -> Applied:
    """Resolve the settings of a genetic algorithm that has no network, with other `defaults`."""
    given = parse(values)
    settings = Given(**{"method": "ssga", "layers": (), **defaults, **given})
    return with_defaults(settings, optional=defaults.keys() - given.keys())


def for_core(applied: Applied) -> str:
    """Return the core's `Operators`, as JSON."""
    return json.dumps(values_of(applied, OPERATORS))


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
    if not max(-float(rows.min()), float(rows.max())) <= FLOAT.max:
        raise InputError("parents must be finite, and within the range of 32-bit floats")
    genes = rows.shape[1]
    low, high = ends_of((-np.inf, np.inf) if bounds is None else bounds, genes)
    if span is None:
        width = high.clip(FLOAT.min, np.inf) - low.clip(-np.inf, FLOAT.max)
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
