"""The one place where each column gets its role, and the reason. docs/data.md has the rules."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.data.cells import BOOLEANS, Cells
from evoae_rs.data.columns import Column, Columns, match_names
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.numbers import Spelling, parse_number
from evoae_rs.data.times import DAY, WEEK, looks_like_time
from evoae_rs.errors import InputError, listing, quoted
from evoae_rs.settings.resolved import DataSettings

#: The reasons of columns that the user has left out.
ASKED = TARGET, EXCLUDED, NOT_CHOSEN = "the target", "excluded", "not among the columns chosen"
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_INDEX = re.compile(r"index|idx|row|no\.?|nr\.?|#|unnamed: 0(\.\d+)?|__index_level_\d+__", re.I)
_IDS = {"id", "ids", "uuid", "guid", "zip", "zipcode", "postcode"}
_LABELS = {"label", "labels", "target", "class", "outcome", "fraud", "fault", "failure", "attack"}
_LABELS |= {"outlier", "anomaly", "anomalous", "changepoint"}
#: Words that leave a name's sense to the word before them.
_SUFFIXES = {"flag", "type", "code", "cat", "true", "number", "no"}
_TIMES = {"time", "timestamp", "stamp", "datetime", "date", "epoch", "unix", "unixtime", "ts"}
_TIME_UNITS = {"s", "sec", "secs", "seconds", "ms", "us", "ns", "min", "h", "elapsed", "utc", "in"}
_WITH_UNIT = re.compile(
    r"[-+]?[$€£]\s?[-+]?[\d.,]+|[-+]?[\d.,]+\s?([%$€£]|°\w?)|[-+]?[\d.,]+\s[A-Za-zµ/]{1,5}"
    r"|\([\d.,]+\)|[\d.,]+-|[<>≤≥]=?\s?[-+]?[\d.,]+"
)
_JOINED_UNIT = re.compile(r"[-+]?[\d.,]+([A-Za-zµ/]{1,5})")
_PADDED = re.compile(r"0\d+")
#: Longer text is prose, even if it repeats.
_LONGEST_LEVEL = 80


def assign_roles(dataset: Dataset, settings: DataSettings) -> Columns:
    """Give every column a role. What a category or a transform needs is fitted later."""
    names, wanted = dataset.names, match_names(settings.columns or (), dataset.names)
    auto = settings.categories == "auto"
    categories = [] if auto else match_names(settings.categories, names)
    left_out = dict.fromkeys(match_names(settings.exclude, names), EXCLUDED)
    if settings.target is not None and dataset.labels is None:
        left_out[match_names([settings.target], names)[0]] = TARGET
    if dataset.label_column and dataset.label_column not in (*wanted, *categories):
        left_out[dataset.label_column] = TARGET
    if both := left_out.keys() & {*wanted, *categories}:
        raise InputError(
            f"column {listing(map(repr, sorted(both)))} cannot be a feature and also be "
            "excluded or the target"
        )
    chosen = dict.fromkeys((*wanted, *categories))
    judge = _Judge(dataset, dataset.spelling(settings.na_values), settings, auto)
    columns = {}
    for name in names:
        if name in left_out or (wanted and name not in chosen):
            columns[name] = Column(name, "passed", left_out.get(name, NOT_CHOSEN))
        elif name in categories:
            columns[name] = judge.category(dataset.cells(name), "named as a category")
        elif dataset.array is None:
            columns[name] = judge.column(dataset.cells(name), chosen=name in chosen)
    columns |= judge.times([own for own in columns.values() if own.role == "time"], set(chosen))
    # Data without names is matched by place, so all of its columns can have only their own order.
    order = chosen if wanted and (dataset.named or len(chosen) < len(names)) else names
    features = [name for name in order if name not in columns or columns[name].role != "passed"]
    if not features:
        reasons = listing((f"{own.name}: {own.reason}" for own in columns.values()), 4, "; ")
        hint = ", or check --separator" if dataset.lines is not None and len(names) == 1 else ""
        raise InputError(
            f"none of the columns holds measurements ({reasons}); choose with --columns{hint}"
        )
    details = tuple(own for own in columns.values() if own != Column(own.name))
    return Columns(
        tuple(features), tuple(names), dataset.named, details, dataset.decimal, settings.na_values
    )


@dataclass(frozen=True)
class _Judge:
    dataset: Dataset
    spelling: Spelling
    settings: DataSettings
    #: Whether text and categorical types become categories.
    categories: bool

    def column(self, cells: Cells, *, chosen: bool) -> Column:
        """Judge a column by its name and its values, or if it is `chosen` by its values alone."""
        name, kind = cells.name, cells.kind
        sample = cells.sample(self.spelling) if kind in ("text", "category") else {}
        if kind == "text":
            kind = self._kind_of_text(sample)
        if not chosen and (reason := self._why_passed(cells, kind, sample)):
            return Column(name, "passed", reason)
        if kind == "boolean":
            return Column(name, "boolean", "true or false, as 1 or 0")
        if kind == "time":
            return Column(name, "time")
        if kind == "vector":
            return self._vector(cells, chosen=chosen)
        if kind == "quantity":
            example = next(cell for cell in sample if parse_number(cell, ".") is None)
            raise InputError(
                f"column {quoted(name)} holds numbers with a unit or a sign, such as "
                f"{quoted(example)}; save them as plain numbers, leave the column out with "
                "--exclude, or name it in --categories"
            )
        if kind in ("text", "category") and self.categories:
            return self.category(cells, "a few values that repeat")
        if kind == "number" and not chosen and self._may_be_key(cells):
            return Column(name, reason="numbers in order, which also reach the output", shown=True)
        # What is chosen and is no number is refused when it is read, with its first such cell.
        return Column(name)

    def category(self, cells: Cells, reason: str) -> Column:
        """Make a column a category. Where gaps are refused, an empty cell is one more level."""
        if cells.kind in ("vector", "other"):
            raise InputError(f"column {quoted(cells.name)} is of a type that cannot be a category")
        levels, gaps = cells.levels(self.spelling)
        empty = [""] if gaps and self.settings.missing == "error" else []
        return Column(cells.name, "category", reason, levels=(*levels, *empty))

    def _may_be_key(self, cells: Cells) -> bool:
        """Whether a measurement only rises or falls, in whole numbers or under the name of a time."""
        values = cells.numbers(self.spelling).values
        for some in (values[:20], values):
            steps = np.diff(some[~np.isnan(some)])
            if cells.name == "T":
                ordered = (steps >= 0).all() or (steps <= 0).all()
            else:
                ordered = ((steps > 0).all() or (steps < 0).all()) and not (steps % 1).any()
            if len(values) < 20 or not ordered:
                return False
        return True

    def _vector(self, cells: Cells, *, chosen: bool) -> Column:
        try:
            length = cells.typed().shape[1]
        except ValueError:
            if chosen:
                raise InputError(f"the lists of {quoted(cells.name)} differ in length") from None
            return Column(cells.name, "passed", "lists that differ in length")
        return Column(cells.name, "vector", f"lists of {length:,} numbers", length=length)

    def _kind_of_text(self, sample: dict[str, int]) -> str:
        """Return what most of some text is: number, boolean, time, quantity or just text."""
        cells = {cell: n for cell, n in sample.items() if not self.spelling.is_missing(cell)}
        if not cells:
            return "text" if sample else "number"
        words = {cell: n for cell, n in cells.items() if self._number(cell) is None}
        total, numbers = sum(cells.values()), len(cells) - len(words)
        quantities = sum(n for cell, n in words.items() if _WITH_UNIT.fullmatch(cell))
        if 2 * sum(words.values()) <= total or (
            len(words) <= 2 and numbers >= 10 and not quantities
        ):
            return "number"
        if all(cell.lower() in BOOLEANS for cell in cells):
            return "boolean"
        some = list(words)[:20]
        if 2 * sum(map(looks_like_time, some)) > len(some):
            return "time"
        other_mark = "." if self.spelling.decimal == "," else ","
        if all(parse_number(cell, other_mark) is not None for cell in some):
            return "number"
        units = Counter(found and found[1] for found in map(_JOINED_UNIT.fullmatch, words))
        joined = None not in units and len(units) == 1 and len(words) > 2
        return "quantity" if joined or 2 * quantities > sum(words.values()) else "text"

    def _number(self, cell: str) -> float | None:
        return parse_number(cell, self.spelling.decimal)

    def _why_passed(self, cells: Cells, kind: str, sample: dict[str, int]) -> str | None:
        """Return why a column is no feature unless it is asked for."""
        words = [word.lower() for word in _WORD.findall(cells.name)]
        while len(words) > 1 and words[-1] in _SUFFIXES:
            words.pop()
        is_id = bool((words and {words[0], words[-1]} & _IDS) or _INDEX.fullmatch(cells.name))
        is_label = bool(words and words[-1] in _LABELS) or (words == ["y"] and not self._has_x())
        if kind == "number":
            if any(map(_PADDED.fullmatch, sample)):
                return "zero-padded numbers, as in a code"
            return self._why_not_measured(cells, words, is_id=is_id, is_label=is_label)
        if kind == "other":
            return "a type that is not a number, a category or a time"
        if kind in ("time", "vector"):
            return "a time" if kind == "time" and self.settings.task != "anomaly" else None
        if is_id or is_label:
            return "named as an id" if is_id else "named as a label"
        if kind in ("boolean", "quantity"):
            return None
        total = sum(sample.values())
        if kind == "text" and (2 * len(sample) > total or max(map(len, sample)) > _LONGEST_LEVEL):
            return "free text, or an id"
        if not sample:
            return "empty"
        if self.categories:
            return None
        return "a category, which could be a label; `categories` can make it a feature"

    def _has_x(self) -> bool:
        return "x" in self.dataset.names or "X" in self.dataset.names

    def _why_not_measured(
        self, cells: Cells, words: list[str], *, is_id: bool, is_label: bool
    ) -> str | None:
        values = cells.numbers(self.spelling).values
        timely = bool(_TIMES.intersection(words)) or cells.name == "t"
        start = values[:32]
        if not timely and (start > np.floor(start)).any():
            return None
        values = values[~gaps] if (gaps := np.isnan(values)).any() else values
        if not len(values):
            return None if cells.numbers(self.spelling).bad else "empty"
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
                return "a time, which orders the rows"
        named_so = words in (["label"], ["target"], ["class"])
        if is_id or words == ["date"]:
            reason: str | None = f"whole numbers named as {'an id' if is_id else 'a date'}"
        elif is_label and (named_so or len(np.unique(values)) <= 20):
            reason = "whole numbers named as a label"
        else:
            reason = self._why_counted(cells, values, high - low, since_1970)
        return reason if reason and (values == np.floor(values)).all() else None

    def _why_counted(self, cells: Cells, values: Array, extent: float, timely: bool) -> str | None:
        """Return why whole numbers count the rows, in whatever order those are."""
        first = cells.name == "column_1"
        if first and self.dataset.named and self.dataset.lines is not None:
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
                return "a time, which orders the rows"
        return None

    def times(self, columns: list[Column], chosen: set[str]) -> dict[str, Column]:
        """Give each time its gap from an earlier column or else its cycles, or let it pass."""
        found: dict[str, Column] = {}
        earlier: dict[str, Array] = {}
        for column in columns:
            name, parsed = column.name, self.dataset.cells(column.name).times(self.spelling, None)
            if name not in chosen and (parsed.bad or parsed.unclear):
                reason = (
                    f"times, but not {quoted(parsed.bad[1])}"
                    if parsed.bad
                    else f"times, but {quoted(str(parsed.unclear))} could be month or day first"
                )
                found[name] = Column(name, "passed", reason)
                continue
            column = replace(column, day_first=parsed.day_first)
            some = parsed.values[:: max(1, len(parsed.values) // 5000)]
            since = next((other for other in earlier if _move_together(earlier[other], some)), None)
            if since:
                found[name] = replace(column, reason=f"the time from {quoted(since)}", since=since)
                if found[since].role == "passed":
                    found[since] = replace(found[since], role="time", reason="the start of a span")
                continue
            earlier[name], periods = some, _cycles(some)
            cycles = " and ".join({DAY: "hour", WEEK: "weekday"}[period] for period in periods)
            found[name] = replace(column, reason=f"its {cycles}", periods=periods)
            if not periods:
                found[name] = replace(column, role="passed", reason="a time, which orders the rows")
        for name in sorted(chosen & {name for name in found if found[name].role == "passed"}):
            raise InputError(f"the times of {quoted(name)} cover too few days to give a feature")
        return found


def _in_order(values: Array) -> bool:
    steps = np.diff(values)
    return not len(steps) or bool(max((steps >= 0).mean(), (steps <= 0).mean()) >= 0.9)


def _evenly_spaced(values: Array) -> bool:
    steps = np.diff(np.sort(values))
    usual = float(np.median(steps)) if len(steps) >= 10 else 0.0
    return usual > 0 and bool((np.abs(steps - usual) < 0.1 * usual).mean() >= 0.9)


def _move_together(first: Array, second: Array) -> bool:
    """Whether the gap between two times is a span of its own, and not just one of them again."""
    both = ~np.isnan(first + second)
    first, second = first[both], second[both]
    return len(first) > 1 and bool(np.std(second - first) < 0.5 * min(first.std(), second.std()))


def _cycles(times: Array) -> tuple[int, ...]:
    """Return the periods that the times pass through three times, and at several points."""
    times = np.unique(times[~np.isnan(times)])
    if len(times) < 2:
        return ()
    low, high = np.quantile(times, [0.01, 0.99])
    step = np.median(np.diff(times))
    return tuple(
        period
        for period in (DAY, WEEK)
        if high - low >= 3 * period and step < period / 2 and len(np.unique(times % period)) > 2
    )
