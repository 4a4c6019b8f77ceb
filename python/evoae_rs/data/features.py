"""Which columns of a table are features, and their values as a matrix."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from evoae_rs.arrays import Array
from evoae_rs.data.numbers import parse_numbers
from evoae_rs.data.table import LINE
from evoae_rs.errors import InputError

_NOT_MEASURED = re.compile(
    r"(.*[ _.-])?id|index|row|unnamed: 0|__index_level_\d+__|label|target|class|(is_)?anomaly|date",
    re.I,
)
_TIME = re.compile(r"time|timestamp|datetime|epoch|t", re.I)
_WITH_UNIT = (
    r"^\s*([-+]?[$€£]\s?[-+]?[\d.,]+|[-+]?[\d.,]+\s?([%$€£]|°\w?)"
    r"|[-+]?[\d.,]+ [A-Za-z/]{1,5}|\([\d.,]+\)|[\d.,]+-)\s*$"
)
_TOTALS = ("total", "totals", "grand total", "sum", "average", "mean")


def check_rows(frame: pl.DataFrame) -> None:
    """Refuse a row of a text file that has too many cells, or that sums up the others."""
    if LINE not in frame.schema or frame.is_empty():
        return
    if (line := frame[LINE].min()) < 0:  # type: ignore[operator]
        raise InputError(
            f"line {str(line)[1:]} has more cells than the table has columns; mend it, "
            "or check --separator"
        )
    first = frame.to_series(0)
    word = (first[-1] or "").strip()
    if word.lower().rstrip(":") in _TOTALS and len(first) > 2 and (first == first[-1]).sum() == 1:
        raise InputError(
            f"line {frame[LINE][-1]} starts with {word!r} and seems to sum up the table; remove it"
        )


def default_features(frame: pl.DataFrame, names: Sequence[str], decimal: str) -> list[str]:
    """Return those of `names` that hold measurements, and not text, dates, ids or labels."""
    return [name for name in names if _is_feature(frame[name], decimal)]


def _is_feature(column: pl.Series, decimal: str) -> bool:
    if not (column.dtype.is_numeric() or column.dtype == pl.String):
        return False
    values, bad = parse_numbers(column, decimal)
    numbers = values.to_numpy()
    numbers = numbers[~np.isnan(numbers)]
    if bad is not None and bad.sum() > len(numbers):
        if 2 * (with_unit := column.str.contains(_WITH_UNIT)).sum() > bad.sum():
            raise InputError(
                f"column {column.name!r} holds numbers with a unit or a sign, "
                f"such as {column.filter(with_unit)[0]!r}; "
                "save them as plain numbers, or leave the column out with --exclude"
            )
        return False
    if not len(numbers):
        return False
    if np.isinf(numbers).any():
        return True
    steps = np.diff(numbers)
    if _TIME.fullmatch(column.name) and (
        (steps >= 0).all() or (steps <= 0).all() or numbers.min() > 1e9
    ):
        return False
    if (numbers != np.floor(numbers)).any():
        return True
    padded = column.dtype == pl.String and column.str.contains(r"^\s*0\d+\s*$").any()
    counter = (len(numbers) >= 5 and (steps == 1).all()) or (
        len(numbers) >= 20 and ((steps > 0).all() or (steps < 0).all())
    )
    return not (padded or counter or _NOT_MEASURED.fullmatch(column.name))


def feature_values(
    frame: pl.DataFrame, names: Sequence[str], decimal: str, first_row: int = 0
) -> Array:
    """Return the columns as a matrix, with NaN where a value is missing."""
    chosen = frame[list(names)]
    if any(dtype != pl.Float32 for dtype in chosen.dtypes):
        columns = []
        for column in chosen:
            values, bad = parse_numbers(column, decimal)
            if bad is not None:
                row = int(bad.arg_true()[0])
                raise InputError(
                    f"{place_of(frame, row, first_row)}, column {column.name!r}: "
                    f"{column[row]!r} is not a number; "
                    "mend it, check --decimal and --skip-rows, "
                    "or leave the column out with --exclude"
                )
            columns.append(values)
        chosen = pl.DataFrame(columns)
    return chosen.to_numpy(order="c")


def place_of(frame: pl.DataFrame, row: int, first_row: int = 0) -> str:
    """Name a row, counting from 1, and its line if it comes from a text file."""
    return f"row {first_row + row + 1}" + (
        f" (line {frame[LINE][row]})" if LINE in frame.schema else ""
    )
