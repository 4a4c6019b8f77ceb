"""Parsers of settings. Each takes a value as typed on the command line, in TOML or in Python."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from evoae_rs.errors import nearest


@dataclass(frozen=True)
class Parser:
    """`convert` returns the value in its one canonical form, or None if it is not `wanted`."""

    wanted: str
    metavar: str
    convert: Callable[[Any], Any]
    choices: tuple[str, ...] = ()

    def __call__(self, value: object) -> Any:
        try:
            parsed = self.convert(value)
        except (TypeError, ValueError, OverflowError):
            parsed = None
        if parsed is None:
            raise ValueError(f"must be {self.wanted}, not {value!r}{nearest(value, self.choices)}")
        return parsed


def integer(low: int, high: int = 10**12) -> Parser:
    """A whole number from `low` to `high`."""

    def convert(value: Any) -> int | None:
        whole = isinstance(value, str | Integral) or float(value).is_integer()
        return (
            int(value)
            if whole and not isinstance(value, bool) and low <= int(value) <= high
            else None
        )

    limit = f"of at least {low:,}" if high == 10**12 else f"from {low:,} to {high:,}"
    return Parser(f"a whole number {limit}", "N", convert)


def number(
    wanted: str = "a finite number", test: Callable[[float], bool] = math.isfinite
) -> Parser:
    """A number that passes `test` and that 32-bit arithmetic can square."""

    def convert(value: Any) -> float | None:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            return None
        return float(value) if abs(float(value)) <= 1e18 and test(float(value)) else None

    return Parser(wanted, "X", convert)


def choice(*names: str) -> Parser:
    """One of some names, in any letter case and with - or _."""

    def convert(value: Any) -> str | None:
        name = value.lower().replace("_", "-") if isinstance(value, str) else None
        return name if name in names else None

    return Parser(f"one of {', '.join(names)}", "NAME", convert, names)


def several(
    item: Parser, wanted: str, metavar: str, test: Callable[[tuple[Any, ...]], bool]
) -> Parser:
    """A sequence, or text with commas, whose items pass `item` and together pass `test`."""

    def convert(value: Any) -> tuple[Any, ...] | None:
        if isinstance(value, str):
            value = (
                [] if value.strip() in ("", "none") else [part.strip() for part in value.split(",")]
            )
        items = tuple(map(item, value if isinstance(value, Iterable) else [value]))
        return items if test(items) else None

    return Parser(wanted, metavar, convert)


def either(first: Parser, second: Callable[[Any], bool], wanted: str = "") -> Parser:
    """What `first` takes, or else, unchanged, any value that passes `second`."""
    return Parser(
        first.wanted + wanted,
        first.metavar,
        lambda value: value if second(value) else first.convert(value),
        first.choices,
    )


def _truth(value: Any) -> bool | None:
    return {"yes": True, "true": True, "no": False, "false": False}.get(str(value).lower())


def _encoding(name: Any) -> str | None:
    try:
        return str(name) if b"\0\0\0\0".decode(name, "ignore") is not None else None
    except LookupError:
        return None


FLAG = Parser("true or false", "", _truth)
YES_OR_NO = Parser("yes or no", "yes|no", _truth)
TEXT = Parser("text", "TEXT", lambda value: value if isinstance(value, str) else None)
PATH = Parser("a path", "PATH", lambda value: os.fspath(value) or None)
POSITIVE = number("a number above 0", lambda value: value >= 1e-30)
NOT_NEGATIVE = number("a number of at least 0", lambda value: value >= 0)
SHARE = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = number("a number from 0 to below 1", lambda value: 0 <= value <= 0.999999)
NAMES = several(TEXT, "column names", "A,B", lambda names: len(set(names)) == len(names))
_CELL = Parser(
    "text or a number", "", lambda cell: str(cell) if isinstance(cell, str | Real) else None
)
CELLS = several(_CELL, "words or numbers", "A,B", lambda _: True)
ENCODING = Parser("the name of a text encoding, such as latin-1", "NAME", _encoding)
RANGE = several(
    number(),
    "two numbers, the lower first",
    "LOW,HIGH",
    lambda ends: len(ends) == 2 and ends[0] < ends[1],
)
PHI = several(
    number(test=lambda value: abs(value) <= 1e3),
    "four numbers a,b,c,d with c between 0 and 1",
    "A,B,C,D",
    lambda phi: len(phi) == 4 and 1e-6 <= phi[2] <= 1 - 1e-6,
)
