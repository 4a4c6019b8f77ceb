"""Array types, and arrays in the form that the core reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evoae_rs.errors import InputError

Array = NDArray[Any]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

NATIVE = (np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.uint8))


def as_rows(values: Array) -> Array:
    """Return a C-ordered matrix of a type that the core takes, copying only if it must."""
    if values.dtype.kind not in "buif":
        raise InputError(f"the data must be real numbers, not {values.dtype}")
    if values.ndim < 2 or 0 in values.shape:
        raise InputError(f"the data must have rows and columns, but its shape is {values.shape}")
    exact = (
        values.dtype
        if values.dtype in NATIVE
        else np.float32
        if values.itemsize <= 2
        else np.float64
    )
    return np.require(values, exact, ["C", "A", "E"]).reshape(len(values), -1)


def chunks(rows: int, columns: int, values: int = 2**21) -> list[slice]:
    """Cut rows into slices of about `values` values, so that temporary arrays stay small."""
    step = max(1, values // columns)
    return [slice(start, start + step) for start in range(0, rows, step)]


def some_of(rows: Array, columns: int) -> Array:
    """Return an even sample of some rows: a thousand, or as many more as hold a million values."""
    return np.ascontiguousarray(
        rows[:: max(1, len(rows) // min(20_000, max(1000, 2**20 // columns)))]
    )
