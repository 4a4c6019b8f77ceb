"""Columns that drift. The score follows their steps from row to row, and not their level."""

from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Floats
from evoae_rs.data.schema import Schema

#: A feature drifts if the means of this many stretches of the rows hold this share of its variance.
_STRETCHES, _SHARE = 8, 0.4
_LEAST_ROWS = 8 * _STRETCHES
#: Steps under this share of a feature's deviation are lost in the round-off of its level.
_FINEST = 1e-3


@dataclass(frozen=True)
class Jumps:
    """A feature with a gain is taken as shift + gain * its step, which spreads as its level did."""

    gain: Floats
    shift: Floats
    #: What stands in where there is no row before.
    usual: Floats

    @classmethod
    def find(cls, rows: Floats, before: Floats, measured: Array) -> "Jumps | None":
        """Find the `measured` features that drift, from rows in order and the row before each."""
        if len(rows) < _LEAST_ROWS:
            return None
        levels, steps = np.ma.masked_invalid(rows), np.ma.masked_invalid(rows - before)
        means = np.ma.stack([part.mean(axis=0) for part in np.array_split(levels, _STRETCHES)])
        spread = levels.std(axis=0)
        gain = spread / np.ma.maximum(steps.std(axis=0), _FINEST * spread)
        drifts = measured & (means.var(axis=0) > _SHARE * spread**2).filled(False)
        gain, usual = np.where(drifts, gain.filled(0), 0), levels.mean(axis=0).filled(0)
        shift = usual - gain * steps.mean(axis=0).filled(0)
        return cls(*np.array([gain, shift, usual], np.float32)) if gain.any() else None

    def columns(self, schema: Schema) -> list[str]:
        """Return the columns that drift."""
        places = dict.fromkeys(map(schema.encoding.column_of, np.flatnonzero(self.gain).tolist()))
        return [schema.columns.features[place] for place in places]

    def of(self, rows: Floats, before: Floats) -> Floats:
        """Return scaled rows or windows as the score takes them, given those one step earlier."""
        steps = rows.reshape(len(rows), -1, len(self.gain))
        with np.errstate(invalid="ignore"):
            jumps = self.shift + self.gain * (steps - before.reshape(steps.shape))
        return np.where(self.gain > 0, jumps, steps).reshape(rows.shape)

    def along(self, rows: Floats) -> Floats:
        """Return consecutive scaled rows as the score takes them."""
        first = np.where((self.gain > 0) & np.isfinite(rows[:1]), self.usual, rows[:1])
        return np.concatenate([first, self.of(rows[1:], rows[:-1])]) if len(rows) > 1 else first
