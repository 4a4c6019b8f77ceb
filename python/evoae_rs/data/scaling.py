"""Scalers. They are fitted on training rows alone, in 64-bit arithmetic."""

from dataclasses import dataclass

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Doubles, chunks
from evoae_rs.errors import InputError


@dataclass(frozen=True)
class Scaler:
    """Per column, scaled = (value - offset) / scale. `fill` stands in for a missing value."""

    offset: Doubles
    scale: Doubles
    fill: Doubles

    def core(self, window: int = 1) -> _core.Scaling:
        """Return the core's scaling of rows that hold `window` time steps."""
        return _core.Scaling(np.tile(self.offset, window), np.tile(1 / self.scale, window))

    def complete(self, values: Array) -> Doubles:
        """Return a copy with the training mean in place of each missing value."""
        return np.where(np.isnan(values), self.fill, values)


def fit_scaler(values: Array, rows: Array, kind: str, divisor: float | None, named: bool) -> Scaler:
    """Fit a scaler to some rows, skipping missing values."""
    width, parts = values.shape[1], chunks(len(rows), values.shape[1])
    low, high, total, count = (
        np.full(width, np.inf),
        np.full(width, -np.inf),
        np.zeros(width),
        np.zeros(width),
    )
    with np.errstate(over="ignore", invalid="ignore"):
        for part in parts:
            block = values[rows[part]]
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            total += np.nansum(block, axis=0, dtype=np.float64)
            count += len(block) - (np.isnan(block).sum(axis=0) if block.dtype.kind == "f" else 0)
        if not count.all():
            raise InputError(f"feature {count.argmin() + 1} has no value in any training row")
        mean, ones = (total / count).clip(low, high), np.ones(width)
        spans_unit = not named and low.min() >= 0 and 0.5 <= high.max() <= 1 and low.min() <= 0.5
        if kind == "none" or (kind == "auto" and (divisor or spans_unit)):
            return Scaler(
                np.zeros(width), ones * (divisor if kind == "auto" and divisor else 1), mean
            )
        extent = np.where(high > low, high - low, 1.0)
        if not (np.isfinite(extent) & np.isfinite(total) & (extent > 1e-290)).all():
            raise InputError("a column's values are too large or too close together to scale")
    if kind == "minmax":
        return Scaler(low, extent, mean)
    squares = sum(np.nansum(((values[rows[part]] - mean) / extent) ** 2, axis=0) for part in parts)
    return Scaler(mean, np.where(high > low, np.sqrt(squares / count) * extent, 1.0), mean)
