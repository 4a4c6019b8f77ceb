"""Scalers. They are fitted on training rows alone, in 64-bit arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Doubles, Floats, chunks, some_of
from evoae_rs.data.columns import Columns
from evoae_rs.data.encoding import Encoding
from evoae_rs.data.wild import find_fences
from evoae_rs.errors import InputError, quoted

#: Values that differ by no more than this many steps of their type are one value, rounded.
_ROUND_OFF = 4


@dataclass(frozen=True)
class Scaler:
    """Per feature, scaled = (value - offset) / scale. `fill` stands in for a missing value."""

    offset: Doubles
    scale: Doubles
    fill: Doubles
    #: Whether wild values were left out of it, and so are left out of training.
    robust: bool = False

    def scaled(self, features: Doubles) -> Floats:
        """Return a row of features as the core scales it."""
        with np.errstate(over="ignore"):
            return ((features - self.offset) * (1 / self.scale)).astype(np.float32)


class Features:
    """The features of some values before they are scaled, made a few rows at a time."""

    def __init__(self, columns: Columns, values: Array) -> None:
        self.names, self.encoding, self._values = columns.features, Encoding(columns), values
        made, count = self.encoding.for_core(1), self.encoding.outputs
        self._core = _core.Scaling(np.zeros(count), np.ones(count), made) if made else None

    def of(self, rows: Array) -> Array:
        """Return the features of some rows."""
        return self._core.unscaled(self._values, rows) if self._core else self._values[rows]

    def fences(self, rows: Array) -> tuple[Doubles, Doubles]:
        """Return each feature's values beyond which one is wild, among some rows."""
        return find_fences(self.of(some_of(rows, self.encoding.outputs)).astype(np.float64))

    def name(self, feature: int) -> str:
        """Return the name of the column that a feature is made from."""
        return self.names[self.encoding.column_of(feature)]


def fit_scaler(features: Features, rows: Array, kind: str | float) -> Scaler:
    """Fit a scaler to some rows, skipping missing values.

    `kind` is a divisor, `minmax`, `robust`, which skips wild values too, or else the standard one.
    """
    width, parts = features.encoding.outputs, chunks(len(rows), features.encoding.outputs)

    def survey(block_of: Callable[[Array], Array]) -> tuple[Doubles, Doubles, Doubles, Doubles]:
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        total, count = np.zeros(width), np.zeros(width)
        for part in parts:
            block = block_of(rows[part])
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
            total += np.nansum(block, axis=0, dtype=np.float64)
            count += len(block) - (np.isnan(block).sum(axis=0) if block.dtype.kind == "f" else 0)
        if not count.all():
            name = quoted(features.name(int(count.argmin())))
            raise InputError(f"column {name} has no value in any training row; use --exclude")
        return low, high, total / count, count

    with np.errstate(over="ignore", invalid="ignore"):
        block_of: Callable[[Array], Array] = features.of
        low, high, mean, count = survey(block_of)
        if not isinstance(kind, str):
            return Scaler(np.zeros(width), np.full(width, kind), mean.clip(low, high))
        if kind == "robust":
            least, most = features.fences(rows)
            if ((low < least) | (high > most)).any():

                def block_of(some: Array) -> Array:
                    block = features.of(some)
                    return np.where((block < least) | (block > most), np.nan, block)

                low, high, mean, count = survey(block_of)
        dtype = np.result_type(features.of(rows[:1]), np.float32)
        varies = high - low > _ROUND_OFF * np.finfo(dtype).eps * np.maximum(-low, high)
        extent = np.where(varies, high - low, 1.0)
        for feature in np.flatnonzero(~np.isfinite(extent + mean) | (extent <= 1e-290))[:1]:
            raise InputError(
                f"the values of column {quoted(features.name(int(feature)))} are too large or too "
                "close together to scale"
            )
    mean = mean.clip(low, high)
    if kind == "minmax":
        return Scaler(low, extent, mean)
    squares = sum(
        np.nansum(((block_of(rows[part]) - mean) / extent) ** 2, axis=0) for part in parts
    )
    deviation = np.where(varies, np.sqrt(squares / count) * extent, 0.0)
    scaler = Scaler(mean, _as_one_column(deviation, features.encoding), mean)
    return replace(scaler, robust=kind == "robust")


def _as_one_column(deviation: Doubles, encoding: Encoding) -> Doubles:
    """Return scales under which a category's or a time's variances add up to 1."""
    scale = deviation.copy()
    for column, block in zip(encoding.columns, encoding.blocks, strict=True):
        if column.role in ("category", "time"):
            scale[block] = np.linalg.norm(deviation[block])
        if column.surprise:
            scale[block.stop - 1] = column.surprise**-0.5
    return np.where(scale > 0, scale, 1.0)
