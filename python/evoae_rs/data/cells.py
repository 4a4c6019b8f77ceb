"""A column as it came, and its values as numbers, times or levels.

Text is parsed here, once for each distinct cell. A library's parser takes the plain cells first.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.data.columns import loosely
from evoae_rs.data.numbers import NO_LEVEL, Spelling, parse_number
from evoae_rs.data.times import find_order, parse_time

BOOLEANS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
#: The code of a level that is not among those known.
UNSEEN = -1
#: What a column holds is judged from this many of its cells.
_SAMPLE = 1000


@dataclass(frozen=True)
class Parsed:
    """A column's values, with NaN for a gap, and the first cell that could not be read."""

    values: Array
    bad: tuple[int, str] | None = None
    #: Of times: whether the day comes first, and a date that could be read both ways.
    day_first: bool | None = None
    unclear: str | None = None


@dataclass(frozen=True)
class _Rest:
    """A column's values so far, the rows that lack one, and each one's place among their cells."""

    values: Array
    rows: Array
    codes: Array
    cells: list[str]

    def parsed(self, spelling: Spelling, parse: Callable[[str], float | None]) -> Parsed:
        """Return the whole column."""
        if not len(self.rows):
            return Parsed(self.values)
        found = [math.nan if spelling.is_missing(cell) else parse(cell) for cell in self.cells]
        values = self.values.copy()
        values[self.rows] = np.array(found, np.float64)[self.codes]
        if None not in found:
            return Parsed(values)
        first = int(np.array([value is None for value in found])[self.codes].argmax())
        return Parsed(values, (int(self.rows[first]), self.cells[self.codes[first]]))


@dataclass
class Cells:
    """A column of an array. Those of frames extend it."""

    name: str
    rows: int
    #: number, boolean, time, vector, text, category or other.
    kind: str
    _array: Array | None = None
    _numbers: dict[Spelling, Parsed] = field(default_factory=dict)
    _times: dict[tuple[Spelling, bool | None], Parsed] = field(default_factory=dict)

    def typed(self) -> Array:
        """Return the values of any kind but text, category and other, with NaN for a gap.

        Times are seconds since 1970, and vectors are rows. Ragged ones raise a ValueError.
        """
        assert self._array is not None
        return self._array

    def some(self, rows: slice) -> Array:
        """Return a part of `typed`, without making the rest if that can be avoided."""
        return self.typed()[rows]

    def distinct(self, rows: Array | None = None) -> tuple[Array, list[str]]:
        """Return the distinct cells of some rows, or of all, as text, after each row's index."""
        values, codes = np.unique(self.typed()[... if rows is None else rows], return_inverse=True)
        return codes, [str(value).removesuffix(".0") for value in values.tolist()]

    def plain(self, kind: str, decimal: str) -> Array | None:
        """Return the numbers or times that a library can parse at once, and NaN for the rest."""
        return None

    @cached_property
    def _sample(self) -> list[tuple[str, int]]:
        few = self.rows <= _SAMPLE
        codes, cells = self.distinct(
            None if few else np.random.default_rng(0).choice(self.rows, _SAMPLE, replace=False)
        )
        if not few and sum(cell.strip().lower() not in NO_LEVEL for cell in cells) == 0:
            codes, cells = self.distinct()
        counts = np.bincount(codes, minlength=len(cells)).tolist()
        return list(zip(map(str.strip, cells[: 2 * _SAMPLE]), counts, strict=False))

    def sample(self, spelling: Spelling) -> dict[str, int]:
        """Return some of the cells that hold a value, and how often each was drawn."""
        counts: dict[str, int] = {}
        for cell, count in self._sample:
            if not spelling.is_missing(cell, NO_LEVEL):
                counts[cell] = counts.get(cell, 0) + count
        return counts

    def numbers(self, spelling: Spelling) -> Parsed:
        """Return the cells as numbers."""
        if spelling not in self._numbers:
            if self.kind in ("number", "boolean", "vector"):
                parsed = Parsed(self.typed())
            else:
                rest = self._rest(self.plain("number", spelling.decimal))
                parsed = rest.parsed(spelling, lambda cell: parse_number(cell, spelling.decimal))
            if spelling.na_numbers:
                absent = np.isin(parsed.values, np.array(spelling.na_numbers, _real(parsed.values)))
                parsed = Parsed(np.where(absent, np.nan, parsed.values), parsed.bad)
            self._numbers[spelling] = parsed
        return self._numbers[spelling]

    def booleans(self, spelling: Spelling) -> Parsed:
        """Return the cells as 0 and 1."""
        if self.kind == "boolean":
            return Parsed(self.typed())
        words = BOOLEANS | {"0": 0.0, "1": 1.0}
        return self._rest(None).parsed(spelling, lambda cell: words.get(level_key(cell)))

    def times(self, spelling: Spelling, day_first: bool | None) -> Parsed:
        """Return the cells as seconds. `day_first` settles what they leave open."""
        if self.kind == "time":
            return Parsed(self.typed())
        if (spelling, day_first) not in self._times:
            rest = self._rest(self.plain("time", "."))
            order, unclear = find_order(rest.cells)
            if unclear and day_first is not None:
                order, unclear = day_first, None
            parsed = rest.parsed(spelling, lambda cell: parse_time(cell, bool(order)))
            parsed = replace(parsed, day_first=order, unclear=unclear)
            self._times[spelling, day_first] = self._times[spelling, order] = parsed
        return self._times[spelling, day_first]

    def _rest(self, plain: Array | None) -> _Rest:
        """Return the cells that are left once a library has parsed the `plain` ones."""
        if plain is None:
            return _Rest(np.empty(self.rows), np.arange(self.rows), *self._distinct)
        rows = np.flatnonzero(np.isnan(plain))
        codes, cells = self.distinct(rows) if len(rows) else (rows, [])
        return _Rest(plain, rows, codes, [cell.strip() for cell in cells])

    @cached_property
    def _distinct(self) -> tuple[Array, list[str]]:
        codes, cells = self.distinct()
        return codes, [cell.strip() for cell in cells]

    def levels(self, spelling: Spelling) -> tuple[list[str], bool]:
        """Return the levels in order, each in its shortest spelling, and whether any is missing."""
        cells, found = self._distinct[1], dict[str, str]()
        present = [cell for cell in cells if not _is_no_level(cell, spelling)]
        for cell in sorted(present, key=lambda cell: (len(cell), cell)):
            found.setdefault(level_key(cell), cell)
        return sorted(found.values()), len(present) < len(cells)

    def codes(self, levels: Sequence[str], spelling: Spelling) -> Parsed:
        """Return each cell's place among some levels. The level "" stands for a missing one."""
        exact = {level: place for place, level in enumerate(levels)}
        alike = {level_key(level): place for level, place in exact.items()}

        def code(cell: str) -> float:
            if cell not in exact and _is_no_level(cell, spelling):
                return exact.get("", math.nan)
            return exact[cell] if cell in exact else alike.get(level_key(cell), UNSEEN)

        codes, cells = self._distinct
        values = np.array([code(cell) for cell in cells], np.float64)[codes]
        unseen = np.flatnonzero(values == UNSEEN)[:1].tolist()
        return Parsed(values, (unseen[0], cells[codes[unseen[0]]]) if unseen else None)


def _real(values: Array) -> "np.dtype[np.floating] | type":
    return values.dtype if values.dtype.kind == "f" else np.float64


def _is_no_level(cell: str, spelling: Spelling) -> bool:
    return spelling.is_missing(cell, NO_LEVEL) or parse_number(cell, ".") in spelling.na_numbers


def level_key(cell: str) -> str:
    """Return what the spellings of one level share: 1.0 is 1, and Cash is cash, but M is not m."""
    if len(cell) < 28 and "," not in cell and parse_number(cell, ".") is not None:
        try:
            return f"{Decimal(cell).normalize()}"
        except ArithmeticError:
            return cell
    return loosely(cell).removesuffix(".") if len(cell) > 1 else cell
