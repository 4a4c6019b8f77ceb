"""How a model's rows are made from data."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Floats
from evoae_rs.data.columns import Columns
from evoae_rs.data.encoding import Encoding
from evoae_rs.data.scaling import Scaler


@dataclass(frozen=True)
class Schema:
    """A model's columns and scaler, and what it does about time steps, gaps and classes."""

    columns: Columns
    scaler: Scaler
    window: int = 1
    missing: str = "error"
    target: str | None = None
    classes: Array | None = None
    image_shape: tuple[int, ...] | None = None
    #: The time column that puts the rows in order.
    order: str | None = None

    @cached_property
    def encoding(self) -> Encoding:
        """The features that are made from the columns."""
        return Encoding(self.columns)

    @cached_property
    def fills(self) -> Floats:
        """What stands in for each gap in a scaled window."""
        return np.tile(self.scaler.scaled(self.scaler.fill), self.window)

    def filled(self, rows: Floats) -> Floats:
        """Return scaled windows with those values in their gaps."""
        return np.where(np.isnan(rows), self.fills, rows)

    @property
    def residuals(self) -> int:
        """How many values of the residual a score takes: over a window, two for each feature."""
        return self.encoding.outputs * min(2, self.window)

    def scaling(self, window: int, missing: str, *, scaled: bool = False) -> _core.Scaling:
        """Return the core's scaling of rows of `window` steps, which may be `scaled` already."""
        offset, factor = np.tile(self.scaler.offset, window), np.tile(1 / self.scaler.scale, window)
        return _core.Scaling(
            np.zeros_like(offset) if scaled else offset,
            np.ones_like(factor) if scaled else factor,
            None if scaled else self.encoding.for_core(window),
            self.fills[: len(offset)] if missing in ("mean", "mask") else None,
            missing == "mask" and self.classes is None,
        )
