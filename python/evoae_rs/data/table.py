"""Tables that polars reads: Parquet, and the grids of cells in text files and sheets."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from evoae_rs.arrays import Array
from evoae_rs.errors import InputError, quoted, reading
from evoae_rs.limits import check_columns, check_unpacked

#: Some rows, and the line of each if they come from a text file or a sheet.
Batch = tuple[pl.DataFrame, Array | None]
FAULTS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)
_SUMMARIES = {"total", "totals", "grand total", "subtotal", "sum", "average", "avg", "mean"}
_SUMMARIES |= {"median", "std", "std dev", "stddev", "stdev", "standard deviation", "variance"}
_SUMMARIES |= {"min", "max", "minimum", "maximum", "count", "summe", "gesamt", "mittelwert"}
#: The rows at the end of a table that are searched for those words.
_FOOTER = 8


@dataclass(frozen=True, kw_only=True)
class Table:
    """Rows not yet read."""

    frame: pl.LazyFrame
    origin: str = "the data"
    named: bool = True
    decimal: str | None = None

    def width(self) -> int:
        """Return the number of columns."""
        with self.faults():
            return len(self.frame.collect_schema())

    def faults(self) -> AbstractContextManager[None]:
        """Name the file in what polars raises about it."""
        return reading(self.origin, *FAULTS, OSError, reason="it is damaged, or is not Parquet")

    def length(self) -> int:
        """Return about how many rows there are."""
        return int(self.frame.select(pl.len()).collect().item())

    def collect(self) -> Batch:
        """Read every row, unless they would not fit in memory."""
        with self.faults():
            check_columns(columns := self.width())
            check_unpacked(24 * columns * self.length(), self.origin)
            return self._tidy(self._read(), 0)

    def batches(self, rows: int) -> Iterator[Batch]:
        """Read the rows in order, a batch at a time."""
        with self.faults():
            done = 0
            for frame in self._read_batches(rows):
                yield self._tidy(frame, done)
                done += len(frame)

    def _read(self) -> pl.DataFrame:
        return self.frame.collect()

    def _read_batches(self, rows: int) -> Iterator[pl.DataFrame]:
        return self.frame.collect_batches(chunk_size=rows)

    def _tidy(self, frame: pl.DataFrame, done: int) -> Batch:
        return frame, None


@dataclass(frozen=True, kw_only=True)
class Grid(Table):
    """Cells as text, with empty rows, and with spare columns in which nothing should stand."""

    spare: Sequence[str]
    first_line: int

    def _tidy(self, frame: pl.DataFrame, done: int) -> Batch:
        lines = np.arange(len(frame)) + (self.first_line + done)
        for name in self.spare:
            for row in np.flatnonzero(~_blank(frame[name]))[:1]:
                raise too_many_cells(lines[row])
        frame = frame.drop(self.spare)
        empty = np.flatnonzero(_blank(frame.to_series(0)))
        if len(empty):
            joined = frame[empty].select(pl.concat_str(pl.all(), ignore_nulls=True)).to_series()
            kept = np.ones(len(frame), bool)
            kept[empty[_blank(joined)]] = False
            frame, lines = frame.filter(kept), lines[kept]
        _refuse_summaries(frame, lines)
        return frame, lines


def too_many_cells(line: int) -> InputError:
    """Return the refusal of a line that is wider than its table."""
    return InputError(
        f"line {line} has more cells than the table has columns; mend it, or check --separator"
    )


def _blank(cells: pl.Series) -> Array:
    if cells.null_count() == len(cells):
        return np.ones(len(cells), bool)
    return (~cells.str.contains(r"\S")).fill_null(True).to_numpy()


def _refuse_summaries(frame: pl.DataFrame, lines: Array) -> None:
    """Refuse a row at the end whose first cell is a word such as Total, which no other row has."""
    footer = frame[max(2, len(frame) - _FOOTER) :, :3]
    for row, line in zip(footer.iter_rows(), lines[len(frame) - len(footer) :], strict=True):
        place, cell = next(((place, own) for place, own in enumerate(row) if own), (0, ""))
        word = str(cell).strip(" :").lower().replace(".", "")
        if word in _SUMMARIES and (frame.to_series(place) == cell).sum() == 1:
            raise InputError(
                f"line {line} starts with {quoted(cell.strip())} and seems to sum up the table; "
                "remove it"
            )


def open_parquet(path: Path) -> Table:
    """Open a Parquet file."""
    return Table(frame=pl.scan_parquet(path, glob=False, low_memory=True), origin=str(path))
