"""Numbers that are not measurements."""

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.data.cells import Parsed
from evoae_rs.data.roles.names import Name

A_TIME = "a time"
_TIMES = {"time", "timestamp", "stamp", "datetime", "date", "epoch", "unix", "unixtime", "ts"}
_TIME_UNITS = {"s", "sec", "secs", "seconds", "ms", "us", "ns", "min", "h", "elapsed", "utc", "in"}


def is_timely(name: Name) -> bool:
    """Whether a name speaks of time."""
    return bool(_TIMES.intersection(name.words)) or name.text == "t"


def plainly_measured(name: Name, start: Array) -> bool:
    """Whether a column's first values settle that it is a measurement and nothing more."""
    return not is_timely(name) and name.text != "T" and bool((start > np.floor(start)).any())


def why_not_measured(name: Name, parsed: Parsed) -> str | None:
    """Return why numbers are an id, a label, a counter or a time, if they are."""
    values, words = parsed.values, name.words
    timely = is_timely(name)
    values = values[~gaps] if (gaps := np.isnan(values)).any() else values
    if not len(values):
        return None if parsed.bad else "empty"
    low, high = float(values.min()), float(values.max())
    if not np.isfinite([low, high]).all():
        return None
    since_1970 = any(5e8 * unit < low <= high < 3e9 * unit for unit in (1, 1e3, 1e6, 1e9))
    if timely:
        only_time = set(words) <= {*_TIMES, *_TIME_UNITS, "t"}
        # Spreadsheets count days from 1900.
        dated = since_1970 or (
            not {"date", "datetime"}.isdisjoint(words) and 25_000 < low <= high < 60_000
        )
        if dated or (only_time and _in_order(values)) or _evenly_spaced(values):
            return A_TIME
    named_so = words in (["label"], ["target"], ["class"])
    if name.is_id or words == ["date"]:
        reason: str | None = f"whole numbers named as {'an id' if name.is_id else 'a date'}"
    elif name.is_label and (named_so or len(np.unique(values)) <= 20):
        reason = "whole numbers named as a label"
    else:
        reason = _why_counted(name, values, high - low, since_1970)
    return reason if reason and (values == np.floor(values)).all() else None


def _why_counted(name: Name, values: Array, extent: float, timely: bool) -> str | None:
    """Return why whole numbers count the rows, in whatever order those are."""
    first = name.text == "column_1"
    if first and name.in_header:
        return "whole numbers that the header gives no name, as in an index"
    count, some = len(values), values[:: max(1, len(values) // 500)]
    if count < 5 or extent < 0.9 * (count - 1) or len(np.unique(some)) < 0.9 * len(some):
        return None
    if first and count >= 20:
        return "distinct whole numbers in a first column without a name, as in an index"
    if extent == count - 1 or count >= 20:
        steps = np.diff(np.sort(values, kind="stable" if _in_order(some) else None))
        if steps.min() > 0 and (steps.min() == steps.max() or extent < 2 * count):
            return "a counter: distinct whole numbers with few gaps"
        if timely:
            return A_TIME
    return None


def may_be_key(name: str, values: Array) -> bool:
    """Whether a measurement only rises or falls, in whole numbers or under the name of a time."""
    if len(values) < 20:
        return False
    for some in (values[:20], values):
        steps = np.diff(some[~np.isnan(some)])
        if name == "T":
            ordered = bool((steps >= 0).all() or (steps <= 0).all())
        else:
            ordered = bool((steps > 0).all() or (steps < 0).all()) and not (steps % 1).any()
        if not ordered:
            return False
    return True


def _in_order(values: Array) -> bool:
    steps = np.diff(values)
    return not len(steps) or bool(max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9)


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(np.sort(values))
    usual = float(np.median(steps)) if len(steps) >= 10 else 0.0
    return usual > 0 and bool((np.abs(steps - usual) < 0.1 * usual).mean() >= 0.9)
