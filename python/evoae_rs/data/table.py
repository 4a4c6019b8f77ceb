"""Tables, read with polars: Parquet, xlsx, delimited text and data frames."""

import csv
import io
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from evoae_rs.data.layout import Layout, find_layout
from evoae_rs.data.numbers import find_decimal
from evoae_rs.errors import InputError, extra, listing, reading
from evoae_rs.limits import check_columns, check_unpacked
from evoae_rs.settings.options import Reading

#: The column that holds each row's line in its file; negative if the row has a cell too many.
LINE = "__line_in_file__"
_SAMPLE_CHARACTERS = 2**18
_SAMPLE_CELLS = 50_000


@dataclass(frozen=True)
class Table:
    """Rows not yet read. Cells from text files stay text until a column is used as a feature."""

    frame: pl.LazyFrame
    origin: str = "the data"
    named: bool = True
    decimal: str = "."

    def names(self) -> list[str]:
        """Return the columns' names."""
        with self.faults():
            return [name for name in self.frame.collect_schema().names() if name != LINE]

    def faults(self) -> AbstractContextManager[None]:
        """Name the file in what polars raises about it."""
        return reading(
            self.origin, pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError
        )

    def collect(self) -> pl.DataFrame:
        """Read every row, unless they would not fit in memory."""
        with self.faults():
            check_columns(columns := len(self.names()))
            check_unpacked(24 * columns * self.frame.select(pl.len()).collect().item(), self.origin)
            return self.frame.collect()

    def batches(self, rows: int) -> Iterator[pl.DataFrame]:
        """Read the rows in order, a batch at a time."""
        with self.faults():
            yield from self.frame.collect_batches(chunk_size=rows)


def from_frame(frame: Any) -> Table:
    """Take a polars or pandas frame."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return Table(frame.lazy())
    names = Layout(0, frame.shape[1], [str(name) for name in frame.columns]).names()
    columns = []
    for name, (_, column) in zip(names, frame.items(), strict=True):
        if column.dtype.kind in "iuf":
            columns.append(pl.Series(name, column.to_numpy("float64", na_value=float("nan"))))
        else:
            cells = [
                None if absent else str(cell)
                for cell, absent in zip(column, column.isna(), strict=True)
            ]
            columns.append(pl.Series(name, cells, pl.String))
    return Table(pl.LazyFrame(columns), named=all(isinstance(name, str) for name in frame.columns))


def open_parquet(path: Path) -> Table:
    """Open a Parquet file."""
    return Table(pl.scan_parquet(path, glob=False, low_memory=True), str(path))


def open_text(path: Path, options: Reading) -> Table:
    """Open a UTF-8 file of separated values."""
    try:
        with reading(path, OSError), path.open(encoding="utf-8-sig", newline="") as file:
            sample = "".join([*file.readlines(_SAMPLE_CHARACTERS), *islice(file, 20)])
    except UnicodeDecodeError as fault:
        raise InputError(f"{path} is not UTF-8 text; save it again as CSV UTF-8") from fault
    grids = {mark: _split(sample, mark) for mark in options.separator or "\t;|,"}
    separator = max(grids, key=lambda mark: _regularity(grids[mark][0]))
    rows, lines = grids[separator]
    layout = find_layout(rows, options)
    skipped = lines[layout.first - 1] if layout.first else 0
    frame = pl.scan_csv(
        path,
        glob=False,
        has_header=False,
        separator=separator,
        skip_lines=skipped,
        eol_char="\n" if "\n" in sample else "\r",
        # A spare column catches a cell beyond the table, so that a message can name its row.
        schema={f"column_{index + 1}": pl.String for index in range(layout.width + 1)},
        missing_columns="insert",
        truncate_ragged_lines=True,
        raise_if_empty=False,
    )
    cells = islice(chain.from_iterable(rows[layout.first :]), _SAMPLE_CELLS)
    return _body(
        frame, path, layout, rows, skipped, options.decimal or find_decimal(cells, separator)
    )


def open_workbook(path: Path, options: Reading) -> Table:
    """Read a sheet of an xlsx file."""
    excel = extra("fastexcel", "excel")
    with reading(path, excel.FastExcelError, zipfile.BadZipFile, OSError):
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(info.file_size for info in archive.infolist()), path)
        book = excel.read_excel(path)
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names
        ]
        sheets = [sheet for sheet in sheets if sheet.height]
        if len(sheets) != 1:
            raise InputError(
                f"{path} has the sheets {listing(book.sheet_names)}; "
                "choose one that holds rows with --sheet"
            )
        grid: pl.DataFrame = sheets[0].to_polars()
        rows = [[(cell or "").strip() for cell in row] for row in grid.head(1000).iter_rows()]
        layout = find_layout(rows, options)
        # Read as text, a number is rounded; so the columns that hold only numbers are read again.
        typed = book.load_sheet(
            sheets[0].name, header_row=None, skip_rows=layout.first, schema_sample_rows=None
        ).to_polars()
    body = grid.slice(layout.first)
    exact = (
        column.cast(pl.String).str.strip_suffix(".0") for column in typed if column.dtype.is_float()
    )
    body = body.with_columns(exact) if len(typed) == len(body) else body
    return _body(body.lazy(), path, layout, rows, layout.first, options.decimal or ".")


def _split(sample: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the sample's rows, and the number of lines read at the end of each."""
    reader = csv.reader(io.StringIO(sample, newline=""), delimiter=separator)
    rows, lines = [], []
    try:
        for row in reader:
            rows.append([cell.strip() for cell in row])
            lines.append(reader.line_num)
    except csv.Error:
        # Under the wrong separator a wide line is one cell, longer than the module allows.
        return [], []
    return rows, lines


def _regularity(rows: list[list[str]]) -> float:
    """Rate a separator by how many rows it cuts into one same number of cells, above one."""
    counts = Counter(len(row) for row in rows if any(row))
    most = max((count for width, count in counts.items() if width > 1), default=0)
    return min(most / max(counts.total(), 1), 0.6) if rows else -1


def _body(
    frame: pl.LazyFrame,
    path: Path,
    layout: Layout,
    rows: list[list[str]],
    skipped: int,
    decimal: str,
) -> Table:
    """Name the columns, number the lines, and leave out empty rows and empty unnamed columns."""
    own, names = frame.collect_schema().names(), layout.names()
    header = [*(layout.header or ()), *[""] * layout.width]
    kept = [
        place
        for place in range(layout.width)
        if header[place] or any(any(row[place : place + 1]) for row in rows[layout.first :])
    ]
    stray = [own[place] for place in set(range(len(own))) - set(kept)]
    filled = pl.any_horizontal(pl.exclude(LINE).str.strip_chars() != "").fill_null(False)
    line = pl.col(LINE)
    if stray:
        overflows = pl.any_horizontal(pl.col(stray).str.strip_chars() != "").fill_null(False)
        line = pl.when(overflows).then(-line).otherwise(line)
    frame = frame.with_row_index(LINE, skipped + 1).cast({LINE: pl.Int64}).filter(filled)
    columns = [pl.nth(place + 1).alias(names[place]) for place in kept]
    return Table(
        frame.select(*columns, line.alias(LINE)), str(path), layout.header is not None, decimal
    )
