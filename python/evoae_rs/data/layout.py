"""Where the table is in a grid of text: titles above it, its header and its width."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from evoae_rs.data.numbers import MISSING, looks_numeric
from evoae_rs.errors import InputError
from evoae_rs.limits import check_columns
from evoae_rs.settings.options import Reading

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    """The index of the first row of data, and the header's cells if there is one."""

    first: int
    width: int
    header: Row | None

    def names(self) -> list[str]:
        """Return a name per column. One that has none is named by its place."""
        cells = [*(self.header or ()), *[""] * self.width][: self.width]
        names = [cell or f"column_{index + 1}" for index, cell in enumerate(cells)]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} columns are named {name!r}; give each a name of its own")
        return names


def find_layout(rows: Sequence[Row], reading: Reading) -> Layout:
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
    (index, top), below = filled[start], [row for _, row in filled[start + 1 :]]
    width = max(width, max(place for place, cell in enumerate(top) if cell) + 1)
    header = _is_header(top, below, index) if reading.header is None else reading.header
    if start and not header and reading.header is None:
        raise InputError(
            f"line {filled[start - 1][0] + 1} could be a title or a header that does not fit the "
            "rows; settle it with --skip-rows and --header, or --separator"
        )
    return Layout(index + 1, width, top) if header else Layout(index, width, None)


def _fills_table(row: Row, width: int) -> bool:
    """Whether a row with blanks is still the table's: a header over most columns, or numbers."""
    cells = [cell for cell in row if cell]
    return len(row) == width and (len(cells) > max(2, width / 2) or all(map(looks_numeric, cells)))


def _is_header(top: Row, below: Sequence[Row], index: int) -> bool:
    words = numbers = 0
    outside = []
    for place, cell in enumerate(top):
        column = [
            row[place]
            for row in below[:200]
            if place < len(row) and row[place].lower() not in MISSING
        ]
        if cell.lower() in MISSING:
            continue
        if 2 * sum(map(looks_numeric, column)) > len(column):
            words, numbers = words + (not looks_numeric(cell)), numbers + looks_numeric(cell)
            outside.append(cell.isdigit() and not any(map(str.isdigit, column)))
        elif column and not _has_digit(cell) and all(map(_has_digit, column)):
            return True
    if words >= numbers:
        return True
    whole = [int(cell) for cell in top if cell.isascii() and cell.isdigit() and len(cell) < 20]
    rising = len(whole) == numbers > 2 and all(a < b for a, b in pairwise(whole))
    if rising and whole == list(range(numbers)) and all(outside):
        return True
    if words or (rising and (all(outside) or whole == list(range(numbers)))):
        raise InputError(
            f"line {index + 1} could be column names or values; "
            "settle it with --header yes or --header no"
        )
    return False


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
