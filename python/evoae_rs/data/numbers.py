"""Numbers as people write them: decimal commas, thousands marks and words for a missing value."""

import re
from collections.abc import Iterable

import polars as pl

from evoae_rs.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "?", "<na>")
_GAPS = "[ '\u2019\u00a0\u202f]"
_MINUS = "\u2212"
_NUMBER = re.compile(
    rf"[-+{_MINUS}]?(\d[\d.,]*({_GAPS}\d{{3}}[\d.,]*)*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.I
)
#: 1,234 or 1.234: a thousand and more in one country, and little over one in another.
_EITHER = re.compile(rf"[-+{_MINUS}]?[1-9]\d{{0,2}}([.,])\d{{3}}")


def _grouped(decimal: str) -> str:
    """Return the pattern of a number whose thousands are marked."""
    mark = r"\." if decimal == "," else ","
    return rf"^[-+{_MINUS}]?[1-9]\d{{0,2}}(({mark}|{_GAPS})\d{{3}})+([{decimal}]\d*)?$"


_FORMS = {
    mark: re.compile(rf"{_grouped(mark)}|[-+{_MINUS}]?\d*[{mark}]\d+([eE][-+]?\d+)?")
    for mark in ".,"
}


def looks_numeric(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


def find_decimal(cells: Iterable[str], separator: str) -> str:
    """Return the decimal mark that the cells show, or refuse to guess."""
    votes, unclear = {".": 0, ",": 0}, {}
    for cell in cells:
        if either := _EITHER.fullmatch(cell):
            unclear[either[1]] = cell
        elif not cell.isdigit():
            for mark, form in _FORMS.items():
                votes[mark] += bool(form.fullmatch(cell))
    if votes["."] != votes[","]:
        return max(votes, key=votes.__getitem__)
    if example := unclear.get(",") or (separator == ";" and unclear.get(".")):
        raise InputError(
            f"{example!r} could have a decimal mark or a thousands mark; "
            "say which mark is decimal with --decimal"
        )
    return "," if separator == ";" and not votes["."] else "."


def parse_numbers(column: pl.Series, decimal: str) -> tuple[pl.Series, pl.Series | None]:
    """Return a column as floats, and a mask of the cells that are neither numbers nor missing."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.Float64), None
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object):
        return pl.Series(column.name, [None] * len(column), pl.Float64), column.is_not_null()
    text = column.cast(pl.String)
    if decimal == ".":
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() == text.null_count():
            return values, None
    cell = pl.col("cell").str.strip_chars()
    thousands = (r"\." if decimal == "," else ",") + "|" + _GAPS
    plain = (
        pl.when(cell.str.contains(_grouped(decimal)))
        .then(cell.str.replace_all(thousands, ""))
        .otherwise(cell)
    )
    if decimal == ",":
        # Swapping the marks makes a stray point fail, where dropping it would change the value.
        plain = plain.str.replace_many([",", "."], [".", ","])
    value = plain.str.replace(_MINUS, "-", literal=True).cast(pl.Float64, strict=False)
    parsed = text.to_frame("cell").select(
        value=value, word=cell.is_not_null() & ~cell.str.to_lowercase().is_in(MISSING)
    )
    bad = parsed["value"].is_null() & parsed["word"]
    return parsed["value"].alias(column.name), bad if bad.any() else None
