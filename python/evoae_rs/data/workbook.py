"""Sheets of xlsx files."""

import zipfile
from pathlib import Path

import polars as pl

from evoae_rs.data.columns import Columns
from evoae_rs.data.layout import find_layout
from evoae_rs.data.numbers import find_decimal
from evoae_rs.data.table import Grid
from evoae_rs.errors import InputError, extra, listing, reading
from evoae_rs.limits import check_unpacked
from evoae_rs.settings.options import Reading

#: How the library writes a number when it is read as text. Any other cell was text in the sheet.
_RENDERED = r"^-?(0|[1-9]\d*)(\.\d*[1-9])?$"


def open_workbook(path: Path, options: Reading, habits: Columns | None) -> Grid:
    """Read a sheet. `habits` settle what it leaves open."""
    excel = extra("fastexcel", "excel")
    faults = excel.FastExcelError, zipfile.BadZipFile, OSError
    with reading(path, *faults, reason="it is damaged, or is not an xlsx workbook"):
        with zipfile.ZipFile(path) as archive:
            check_unpacked(sum(info.file_size for info in archive.infolist()), path)
        book = excel.read_excel(path)
        names = [name for name in book.sheet_names if options.sheet in (None, name)]
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names
        ]
        sheets = [sheet for sheet in sheets if sheet.height]
        if len(sheets) > 1:
            sheets = [sheet for sheet in sheets if _holds_numbers(sheet.to_polars())]
        if len(sheets) != 1:
            raise InputError(
                f"{path} has the sheets {listing(book.sheet_names)}; "
                "choose one that holds rows with --sheet"
            )
        text: pl.DataFrame = sheets[0].to_polars()
        # Read as text, a number is rounded; so the sheet is read again for its numbers alone.
        exact = book.load_sheet(sheets[0].name, header_row=None, skip_rows=0, dtypes="float")
    rows = [[(cell or "").strip() for cell in row] for row in text.head(1000).iter_rows()]
    layout = find_layout(rows, options, habits)
    names, spare, cells = layout.columns(rows[layout.first :], text.width)
    # Only text has a decimal mark of its own, and only a comma can show that it is text.
    with_commas = [[cell for cell in column if "," in cell] for column in cells]
    decimal = options.decimal or find_decimal(with_commas, ",", habits.decimal if habits else None)
    columns = (
        _with_numbers(own, numbers, decimal or ".").alias(name)
        for own, numbers, name in zip(text, exact.to_polars(), names, strict=True)
    )
    return Grid(
        frame=pl.DataFrame(list(columns)).slice(layout.first).lazy(),
        origin=str(path),
        named=layout.header is not None,
        decimal=decimal,
        spare=spare,
        first_line=layout.first + 1,
    )


def _holds_numbers(text: pl.DataFrame) -> bool:
    """Whether a sheet could be a table of measurements, and not just notes beside one."""
    return any(column.str.contains(r"^[-+\s]*\d[\d.,eE+\s-]*$").sum() > 1 for column in text)


def _with_numbers(text: pl.Series, numbers: pl.Series, decimal: str) -> pl.Series:
    """Return a column's text with every digit of its numbers."""
    written = numbers.cast(pl.String).str.strip_suffix(".0").str.replace(".", decimal, literal=True)
    rounded = text.str.contains(_RENDERED) & numbers.is_not_null() & (numbers.abs() < 2**53)
    return written.zip_with(rounded.fill_null(False), text)
