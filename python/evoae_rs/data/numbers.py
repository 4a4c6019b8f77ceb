"""Numbers as people write them: decimal commas, thousands marks and words for a missing value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from evoae_rs.errors import InputError

#: What means that a value is missing. A category has fewer such words: `none` and `-` are levels.
NO_LEVEL = frozenset(("", "na", "n/a", "#n/a", "nan", "null", "?", "<na>", "nat", "\\n"))
MISSING = NO_LEVEL | {"none", "-", "--", "\u2013", "\u2014", "."}
_GAPS = "[ '\u2019\u00a0\u202f]"
_MINUS = "\u2212"
_SIGN = f"[-+{_MINUS}]?"
_NUMBER = re.compile(
    rf"{_SIGN}(\d[\d.,]*({_GAPS}\d{{3}}[\d.,]*)*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.I
)
#: 1,234 or 1.234: a thousand and more in one country, and little over one in another.
_EITHER = re.compile(rf"{_SIGN}[1-9]\d{{0,2}}([.,])\d{{3}}")
#: 01.2026 or 31.01, which say nothing of the decimal mark.
_DATE = re.compile(r"\d\d\.(19|20)\d\d|[0-3]\d\.(0[1-9]|1[0-2])")
_THOUSANDS = {".": re.compile(f",|{_GAPS}"), ",": re.compile(rf"\.|{_GAPS}")}
_GROUPED = {
    mark: re.compile(rf"{_SIGN}[1-9]\d{{0,2}}(({thousands.pattern})\d{{3}})+([{mark}]\d*)?", re.A)
    for mark, thousands in _THOUSANDS.items()
}
_PLAIN = {
    mark: re.compile(
        rf"{_SIGN}((\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|inf(inity)?)", re.I | re.A
    )
    for mark in ".,"
}


@dataclass(frozen=True)
class Spelling:
    """How a table's cells are written: its decimal mark, and its own words for a missing value."""

    decimal: str = "."
    na_values: tuple[str, ...] = ()

    @cached_property
    def na_words(self) -> frozenset[str]:
        """Those words in lower case."""
        return frozenset(word.strip().lower() for word in self.na_values)

    @cached_property
    def na_numbers(self) -> list[float]:
        """Those that are numbers, which are missing however they are written."""
        numbers = (parse_number(word, ".") for word in self.na_words)
        return [number for number in numbers if number is not None]

    def is_missing(self, cell: str, words: frozenset[str] = MISSING) -> bool:
        """Whether a stripped cell stands for no value."""
        return (lower := cell.lower()) in words or lower in self.na_words


def looks_numeric(cell: str) -> bool:
    """Whether a cell may be a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def parse_number(cell: str, decimal: str) -> float | None:
    """Return the number that a stripped cell holds, if it holds one."""
    if not _PLAIN[decimal].fullmatch(cell):
        if not _GROUPED[decimal].fullmatch(cell):
            return None
        cell = _THOUSANDS[decimal].sub("", cell)
    return float(cell.replace(",", ".").replace(_MINUS, "-"))


def find_decimal(columns: Sequence[Sequence[str]], separator: str, habit: str | None) -> str | None:
    """Return the decimal mark that the cells show, else the one of `habit`, or refuse to guess."""
    texts = ["\n".join(column) for column in columns]
    if separator != ";" and habit != "," and not any("," in text for text in texts):
        return "." if any("." in text for text in texts) else None
    votes, unclear = {".": 0, ",": 0}, {}
    for column in columns:
        cells = [cell for cell in column if "." in cell or "," in cell]
        for cell in () if all(map(_DATE.fullmatch, cells)) else cells:
            point, comma = (parse_number(cell, mark) is not None for mark in ".,")
            if either := _EITHER.fullmatch(cell):
                unclear[either[1]] = cell
            elif point != comma:
                votes["." if point else ","] += 1
    # Between semicolons a comma is usually decimal, whatever a version or a date beside it holds.
    doubted = separator == ";" and "," in unclear and votes["."] > votes[","]
    if votes["."] != votes[","] and not (doubted and not _has_both_marks(texts)):
        return max(votes, key=votes.__getitem__)
    if not habit and (example := unclear.get(",") or (separator == ";" and unclear.get("."))):
        raise InputError(
            f"{example!r} could have a decimal mark or a thousands mark; "
            "say which mark is decimal with --decimal"
        )
    return habit or ("." if unclear or votes["."] else "," if separator == ";" else None)


def _has_both_marks(texts: Sequence[str]) -> bool:
    return any(re.search(r"\d,\d{3}[.,]\d", text) for text in texts)
