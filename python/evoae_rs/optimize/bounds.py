"""Each gene's bounds and span."""

import numpy as np
from numpy.typing import ArrayLike

from evoae_rs.arrays import Doubles, Floats
from evoae_rs.errors import InputError

Bounds = tuple[ArrayLike, ArrayLike]
FLOAT = np.finfo(np.float32)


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
    exact[:, 0], exact[:, 1], exact[:, 2] = np.maximum(span, FLOAT.tiny), low, high
    limits = exact.clip(FLOAT.min, FLOAT.max, out=exact).astype(np.float32)
    for column, outside, inwards in ((1, np.less, FLOAT.max), (2, np.greater, FLOAT.min)):
        ends = limits[:, column]
        np.nextafter(ends, inwards, out=ends, where=outside(ends, exact[:, column]))
    np.minimum(limits[:, 1], limits[:, 2], out=limits[:, 1])
    return limits
