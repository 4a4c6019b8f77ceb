"""Rows in time: the order that a time column gives them, and whether they follow one another."""

from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Doubles
from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.roles.text import kind_of
from evoae_rs.data.schema import Schema
from evoae_rs.errors import InputError

#: Rows follow one another if, in this share of the columns, those `_LAG` apart differ more than
#: neighbours do. Rows that are only grouped, as by class, do not.
_SHARE, _LAG = 0.125, 10
#: The fewest rows that can show it, and the most rows and columns that are looked at.
_LEAST_ROWS, _MOST_ROWS, _MOST_COLUMNS = 50, 2000, 64


@dataclass(frozen=True)
class Timeline:
    """The rows' order in time, the column that gives it, and whether each depends on the last."""

    order: Array
    column: str | None = None
    dependent: bool = False


def times_of(dataset: Dataset, columns: Columns, name: str) -> Doubles | None:
    """Return one of a model's time columns as numbers, if other data has it whole."""
    if dataset.array is not None:
        return None
    try:
        cells = dataset.cells(columns.find_in(dataset.names, dataset.named, [name])[0])
    except InputError:
        return None
    if cells.kind in ("vector", "other"):
        return None
    spelling = dataset.spelling(columns.na_values)
    if holds_numbers(dataset, cells.name):
        readings = [cells.numbers(spelling).values]
    else:
        parsed = cells.times(spelling, None)
        # Of two ways to read the dates, the one that steps back less often is taken.
        ways = (False, True) if parsed.unclear else (None,)
        readings = [cells.times(spelling, day_first).values for day_first in ways]
    times = max(readings, key=lambda own: abs(np.sign(np.diff(own)).sum()))
    return times.astype(np.float64) if np.isfinite(times).all() else None


def holds_numbers(dataset: Dataset, name: str) -> bool:
    """Whether a time column counts in some unit, and so holds no dates."""
    return kind_of(dataset.cells(name), dataset.spelling(())) == "number"


def time_order(times: Doubles, columns: Columns, values: Array) -> Array | None:
    """Return the rows from the oldest on, unless that would mix logs that stand end to end."""
    rows, steps = np.arange(len(times)), np.diff(times)
    if (steps >= 0).all():
        return rows
    if (steps <= 0).all():
        return rows[::-1]
    order = np.argsort(times, kind="stable")
    return None if _larger(*(_steps(columns, values, own, 1) for own in (order, rows))) else order


def rows_in_time(dataset: Dataset, schema: Schema, values: Array) -> Array | None:
    """Return the order that a model's time column gives to other data, if it is not their own."""
    times = times_of(dataset, schema.columns, schema.order) if schema.order else None
    if times is None or (np.diff(times) >= 0).all():
        return None
    return time_order(times, schema.columns, values)


def _steps(columns: Columns, values: Array, order: Array, lag: int) -> Doubles:
    """Return how far some measurements move from some rows to those `lag` later."""
    measured = np.arange(values.shape[1])
    if not columns.all_numbers:
        own = [columns[name] for name in columns.features]
        measured = measured[
            np.repeat([each.measured for each in own], [each.length for each in own])
        ]
    measured = measured[:: max(1, -(-len(measured) // _MOST_COLUMNS))]
    starts = np.arange(len(order) - _LAG)[:: max(1, len(order) // _MOST_ROWS)]
    first, later = (values[order[starts + own, None], measured] for own in (0, lag))
    steps: Doubles = np.nan_to_num(later.astype(np.float64) - first)
    return steps


def _larger(steps: Doubles, others: Doubles) -> bool:
    """Whether steps are plainly larger than others in enough columns, by a sign test."""
    if len(steps) + _LAG < _LEAST_ROWS or not steps.size:
        return False
    lead = np.sign(np.abs(steps) - np.abs(others)).mean(axis=0)
    return bool(np.mean(lead > max(0.25, 0.1 + 3 / len(steps) ** 0.5)) >= _SHARE)


def _is_sorted(steps: Doubles) -> bool:
    """Whether some column moves one way by uneven steps, as sorted values do and no meter does."""
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    one_way = (10 * np.minimum(rises, falls) < rises + falls) & (4 * (rises + falls) > len(steps))
    low, high = np.quantile(np.abs(steps[:, one_way]), [0.25, 0.75], axis=0)
    return bool((high > 2.5 * low).any())


def find_timeline(
    dataset: Dataset, columns: Columns, values: Array, names: list[str], *, asked: bool
) -> Timeline | None:
    """Return the rows' order if they are a series, or are `asked` to be one.

    The first of the named time columns that orders them gives it, and else their own order does.
    """
    for name in names:
        times = times_of(dataset, columns, name)
        if times is None or times.min() == times.max():
            continue
        if (order := time_order(times, columns, values)) is not None:
            steps = np.diff(times)
            dependent = _larger(*(_steps(columns, values, order, lag) for lag in (_LAG, 1)))
            if asked or dependent or min((steps < 0).mean(), (steps > 0).mean()) < 0.02:
                return Timeline(order, name, dependent)
    order = np.arange(len(values))
    far, near = (_steps(columns, values, order, lag) for lag in (_LAG, 1))
    dependent = _larger(far, near) and not _is_sorted(near)
    return Timeline(order, None, dependent) if asked or dependent else None
