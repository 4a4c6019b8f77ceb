"""Where the table is in a grid of text: titles above it, its header and its width."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest

from evoae_rs.data.columns import Columns
from evoae_rs.data.numbers import MISSING, looks_numeric, parse_number
from evoae_rs.errors import InputError, quoted
from evoae_rs.limits import check_columns
from evoae_rs.settings.options import Reading

Row = Sequence[str]
#: A first row is judged by this many columns, and by this many rows below it.
_ENOUGH = 200


@dataclass(frozen=True)
class Layout:
    """The index of the first row of data, and the header's cells if there is one."""

    first: int
    width: int
    header: Row | None

    def columns(self, body: Sequence[Row], count: int) -> tuple[list[str], list[str], list[Row]]:
        """Return `count` columns' names, those of the ones that are not the table's, and cells.

        A column without a name is not the table's if it is empty, or lies beyond its width.
        """
        header = [*(self.header or ()), *[""] * count][:count]
        cells: list[Row] = list(islice(zip_longest(*body, fillvalue=""), count))
        cells += [()] * (count - len(cells))
        names = column_names(header)
        spare = [
            name
            for place, name in enumerate(names)
            if not header[place] and (place >= self.width or not any(cells[place]))
        ]
        return names, spare, cells


def column_names(header: Row) -> list[str]:
    """Return a name per column. One that has none is named by its place."""
    given = set(header)
    names = [cell or _unused(f"column_{place + 1}", given) for place, cell in enumerate(header)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(
                f"{count} columns are named {quoted(name)}; give each a name of its own"
            )
    return names


def _unused(name: str, taken: set[str]) -> str:
    return _unused(name + "_", taken) if name in taken else name


def find_layout(rows: Sequence[Row], reading: Reading, habits: Columns | None) -> Layout:
    """Find the table in the first rows of a file, whose cells have been stripped."""
    filled = [
        (index, row)
        for index, row in enumerate(rows)
        if any(row) and index >= (reading.skip_rows or 0)
    ]
    if not filled:
        raise InputError("the file holds no rows")
    body = [row for _, row in filled[len(filled) // 2 :]]
    width = Counter(map(len, body)).most_common(1)[0][0]
    check_columns(width)
    start = 0
    if reading.skip_rows is None:
        # A title fills fewer cells than a row of the table; a header may leave one cell blank.
        usual = Counter(sum(map(bool, row)) for row in body).most_common(1)[0][0]
        least = max(min(usual, 2), usual - 1)
        start = next(place for place, (_, row) in enumerate(filled) if sum(map(bool, row)) >= least)
        start = next(
            (place for place in range(start) if _fills_table(filled[place][1], width)), start
        )
    (index, top), below = filled[start], [row for _, row in filled[start + 1 :][:_ENOUGH]]
    header = reading.header
    if header is not False and _lacks_row_names(top, below, width):
        top, header = ["", *top], True
    width = max(width, max(place for place, cell in enumerate(top) if cell) + 1)
    if header is None:
        header = _is_header(top, below, habits)
        if header is None:
            raise InputError(
                f"line {index + 1} could be column names or values; "
                "settle it with --header yes or --header no"
            )
        if start and not header:
            raise InputError(
                f"line {filled[start - 1][0] + 1} could be a title or a header that does not fit "
                "the rows; settle it with --skip-rows and --header, or --separator"
            )
    return Layout(index + 1, width, top) if header else Layout(index, width, None)


def _fills_table(row: Row, width: int) -> bool:
    """Whether a row with blanks is still the table's: a header over most columns, or numbers."""
    cells = [cell for cell in row if cell]
    return len(row) == width and (len(cells) > max(2, width / 2) or all(map(looks_numeric, cells)))


def _lacks_row_names(top: Row, below: Sequence[Row], width: int) -> bool:
    """Whether this is R's header, which has no cell above the rows' names."""
    names = {row[0] for row in below if not looks_numeric(row[0]) or row[0].isdigit()}
    return (
        len(top) == width - 1 > 1
        and len(names) == len(below)
        and any(len(row) == width and row[-1] for row in below)
        and not any(map(looks_numeric, top[:_ENOUGH]))
    )


def _is_header(top: Row, below: Sequence[Row], habits: Columns | None) -> bool | None:
    """Return whether a first row names the columns, or None if it could be either."""
    if habits and habits.named and set(habits.features) <= set(top):
        return True
    words, odd_text = 0, False
    numbers: list[float] = []
    outside = 0
    for place, cell in enumerate(top[:_ENOUGH]):
        column = [row[place] for row in below if place < len(row)]
        column = [own for own in column if own.lower() not in MISSING]
        if cell.lower() in MISSING:
            continue
        values = [value for value in map(_number, column) if value is not None]
        if 2 * len(values) <= len(column):
            odd_text |= bool(column) and not _has_digit(cell) and all(map(_has_digit, column))
        elif (number := _number(cell)) is None:
            words += 1
        else:
            numbers.append(number)
            low, high = min(values), max(values)
            whole_among_fractions = cell.isdigit() and not any(map(str.isdigit, column))
            outside += whole_among_fractions or not 2 * low - high <= number <= 2 * high - low
    if words >= len(numbers):
        return True
    steps = [b - a for a, b in pairwise(numbers)]
    ordered = len(steps) > 1 and (min(steps) > 0 or max(steps) < 0)
    apart = 4 * outside >= 3 * len(numbers) and len(below) > 1
    years = all(number.is_integer() and 1800 <= number <= 2200 for number in numbers)
    if ordered and apart and (years or numbers == list(range(len(numbers)))):
        return True
    even = len(steps) > 2 and _steps_evenly(top)
    if words or odd_text or (ordered and (apart or (even and not _steps_evenly(below[0])))):
        return False if habits and not habits.named and not words else None
    return False


def _steps_evenly(row: Row) -> bool:
    """Whether a row's numbers rise or fall by even steps."""
    numbers = [number for number in map(_number, row[:_ENOUGH]) if number is not None]
    steps = [b - a for a, b in pairwise(numbers)] or [0]
    return max(steps) - min(steps) < 0.01 * abs(steps[0])


def _number(cell: str) -> float | None:
    number = parse_number(cell, ".")
    return parse_number(cell, ",") if number is None else number


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
