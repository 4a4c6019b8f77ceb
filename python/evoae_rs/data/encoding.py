"""From columns to a network's features and back: indicators, cycles, spans and transforms."""

import json
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from evoae_rs.arrays import Array, Doubles, Floats, some_of
from evoae_rs.data.cells import UNSEEN
from evoae_rs.data.columns import Column, Columns
from evoae_rs.data.wild import find_fences

#: A level has an indicator of its own if it is among this many, and has this share of the rows.
_MOST_LEVELS, _LEAST_SHARE = 24, 0.002
#: Amounts are skewed if they reach this much further above their median than below it.
_SKEW = 4.0


class Feature(NamedTuple):
    """The core's `Feature`: a form of one value of a row, or of its difference from another."""

    source: int
    form: str = "plain"
    constants: tuple[float, float] = (0.0, 0.0)
    minus: int | None = None


class Encoding:
    """The features of some columns. They follow the columns' order."""

    def __init__(self, columns: Columns) -> None:
        plain = columns.all_numbers and not any(column.knee for column in columns.details)
        #: Each feature column, and what is made from them. Plain numbers need neither.
        self.columns = [] if plain else [columns[name] for name in columns.features]
        self.features: list[Feature] = []
        #: Each of those columns' features.
        self.blocks: list[slice] = []
        #: The width of a row of values, and the number of features.
        self.width = self.outputs = len(columns.features)
        if plain:
            return
        places = columns.places()
        made = [_features(column, places) for column in self.columns]
        self.features = [feature for own in made for feature in own]
        self.width = sum(column.length for column in self.columns)
        self.outputs = len(self.features)
        self._counts = np.array([len(own) for own in made])
        ends = np.cumsum(self._counts).tolist()
        self.blocks = [slice(end - len(own), end) for own, end in zip(made, ends, strict=True)]

    @property
    def measured(self) -> Array:
        """Whether each feature is a measurement, and not an indicator or a part of a time."""
        if not self.columns:
            return np.ones(self.outputs, bool)
        return np.repeat([column.measured for column in self.columns], self._counts)

    @property
    def shares(self) -> Doubles:
        """The share of a column that each feature is. Each value of a vector is a whole one."""
        if not self.columns:
            return np.ones(self.outputs)
        vectors = [column.role == "vector" for column in self.columns]
        return np.repeat(np.where(vectors, 1, 1 / np.maximum(self._counts, 1)), self._counts)

    def column_of(self, feature: int) -> int:
        """Return the place of the column that a feature is made from."""
        return next((place for place, own in enumerate(self.blocks) if feature < own.stop), feature)

    def for_core(self, window: int) -> str | None:
        """Return the features of rows that hold `window` time steps, unless they are the values."""
        if all(own == Feature(place) for place, own in enumerate(self.features)) and (
            self.width == self.outputs
        ):
            return None
        features = [
            own._replace(
                source=own.source + start, minus=None if own.minus is None else own.minus + start
            )._asdict()
            for start in range(0, window * self.width, self.width)
            for own in self.features
        ]
        return json.dumps([window * self.width, features])

    def errors(self, squares: Floats, *, gaps: bool) -> tuple[Floats, Doubles]:
        """Return each column's squared error, and each row's mean. A gap, NaN, counts in neither.

        A category or a time weighs as one column, and a vector as many as it has values.
        """
        if not gaps and (not self.columns or (self._counts == 1).all()):
            return squares, squares.mean(axis=1, dtype=np.float64)
        present = ~np.isnan(squares)
        by_column = squares = np.where(present, squares, np.float32(0))
        if self.columns:
            vectors = np.array([column.role == "vector" for column in self.columns])
            filled = np.flatnonzero(self._counts)
            by_column = np.zeros((len(squares), len(self.columns)), np.float32)
            starts = [self.blocks[place].start for place in filled]
            by_column[:, filled] = np.add.reduceat(squares, starts, axis=1)
            for place in np.flatnonzero(vectors):
                by_column[:, place] /= np.maximum(present[:, self.blocks[place]].sum(axis=1), 1)
        count = np.einsum("ij,j->i", present, self.shares) if gaps else self.shares.sum()
        return by_column, squares.sum(axis=1, dtype=np.float64) / np.maximum(count, 1)

    def restored(self, features: Doubles) -> dict[str, Array]:
        """Return the columns that features stand for: numbers, truths, levels and vectors.

        A time's cycles do not say when it was, so times are left out.
        """
        found: dict[str, Array] = {}
        for column, block in zip(self.columns, self.blocks, strict=True):
            values = features[:, block]
            if column.role == "category":
                places = values[:, : column.indicators].argmax(axis=1)
                levels = [level or None for level in column.levels[: column.indicators]]
                found[column.name] = np.array(levels, object)[places]
            elif column.role == "vector":
                found[column.name] = values
            elif column.role == "boolean":
                found[column.name] = values[:, 0] > 0.5
            elif column.role == "number" and column.knee:
                found[column.name] = (
                    np.sinh(values[:, 0].clip(-80, 80)) * column.knee + column.centre
                )
            elif column.role == "number":
                found[column.name] = values[:, 0]
        return found


def _features(column: Column, places: dict[str, int]) -> list[Feature]:
    place = places[column.name]
    if column.role == "category":
        last = column.indicators - 1
        common = [Feature(place, "indicator", (code, code)) for code in range(last)]
        if not column.surprise:
            return [*common, Feature(place, "indicator", (last, max(last, len(column.levels) - 1)))]
        # An unseen level is one of the rest, so that the indicators always add up to 1.
        rest = Feature(place, "outside", (0, last - 1))
        return [*common, rest, Feature(place, "indicator", (UNSEEN, UNSEEN))]
    if column.role == "time" and column.since is None:
        return [
            Feature(place, "sine", (period, phase))
            for period in column.periods
            for phase in (0.0, 0.25)
        ]
    minus = None if column.since is None else places[column.since]
    if column.knee:
        return [Feature(place, "asinh", (column.centre, column.knee), minus)]
    return [Feature(place + index, minus=minus) for index in range(column.length)]


def fit_encoding(
    columns: Columns, values: Array, rows: Array, *, classifier: bool, skew: bool, wild: bool
) -> Columns:
    """Fit levels and transforms to some rows. The levels in `values` get their new places.

    With `skew`, skewed amounts are transformed, and with `wild`, columns that have wild values.
    """
    if columns.all_numbers and not (skew or wild):
        return columns
    places = columns.places()
    sample = values[some_of(rows, values.shape[1])].astype(np.float64)
    low, high = find_fences(sample)
    changed = []
    for name, place in places.items():
        column, some = columns[name], sample[:, place]
        if column.role == "category":
            changed.append(_with_levels(column, values[:, place], rows, classifier))
        elif column.since is not None:
            spans = np.abs(some - sample[:, places[column.since]])
            changed.append(replace(column, knee=_knee(spans[spans > 0])))
        elif column.role == "number" and (skew or wild):
            tame = some[(low[place] <= some) & (some <= high[place])]
            if skew and _is_skewed(tame):
                reason = "skewed amounts, on a logarithmic scale"
                changed.append(replace(column, reason=reason, knee=_knee(tame[tame > 0])))
            elif wild and len(tame) < np.isfinite(some).sum() and tame.std():
                reason = "numbers with a few wild values, which a logarithmic scale draws in"
                centre, knee = float(tame.mean()), 2 * float(tame.std())
                changed.append(replace(column, reason=reason, centre=centre, knee=knee))
    return columns.updated(changed)


def _knee(amounts: Array) -> float:
    return float(np.median(amounts)) / 2 if len(amounts) else 1.0


def _is_skewed(values: Array) -> bool:
    amounts = np.sort(values[values > 0])
    if len(amounts) < 50 or values.min() < 0 or np.count_nonzero(np.diff(amounts)) < 20:
        return False
    low, middle, high = amounts[(np.array([0.01, 0.5, 0.99]) * len(amounts)).astype(int)]
    return bool(high - middle > _SKEW * (middle - low))


def _with_levels(column: Column, codes: Array, rows: Array, classifier: bool) -> Column:
    """Keep the levels of the training rows, most frequent first, and renumber `codes` to match."""
    present = ~np.isnan(codes)
    seen = codes[rows][present[rows]].astype(np.intp)
    counts = np.bincount(seen, minlength=len(column.levels))
    # An empty cell stays a level even if no training row has one, so that it is never refused.
    kept = (counts > 0) | (np.array(column.levels, object) == "")
    order = np.argsort(-counts, kind="stable")
    order = order[kept[order]]
    places = np.full(len(counts), float(UNSEEN))
    places[order] = np.arange(len(order))
    codes[present] = places[codes[present].astype(np.intp)]
    common = min(_MOST_LEVELS, int((counts >= max(2, _LEAST_SHARE * len(seen))).sum()))
    # Good and Turing: a new level is about as likely as a row whose level no other row has.
    chance = ((counts == 1).sum() + 0.5) / (len(seen) + 1)
    rare = len(order) - common
    return replace(
        column,
        reason=f"{len(order):,} level{'s' * (len(order) != 1)}"
        + (f", of which the {rare:,} rarest count as one" if rare > 1 else ""),
        levels=tuple(column.levels[place] for place in order),
        indicators=max(1, min(len(order), common + 1)),
        surprise=0.0 if classifier else max(4.0, -2 * math.log(chance)),
    )
