"""Writing a stream of rows as Parquet or CSV."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import Full, Queue

import polars as pl
from polars.io.plugins import register_io_source

from evoae_rs.errors import InputError
from evoae_rs.storage.files import replacing

#: Text that a spreadsheet would run. A signed number is left as it is.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^\s*[+-](\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?\s*$"


def _defused(text: pl.Expr) -> pl.Expr:
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return pl.when(runs).then(pl.lit("'") + text).otherwise(text)


def _for_csv(frame: pl.DataFrame) -> pl.DataFrame:
    names = pl.DataFrame({"name": frame.columns}).select(_defused(pl.col("name"))).to_series()
    columns = []
    for place, (dtype, name) in enumerate(zip(frame.dtypes, names, strict=True)):
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(
                f"a CSV file cannot hold the column {name!r} of type {dtype}; write Parquet"
            )
        textual = dtype in (pl.String, pl.Categorical, pl.Enum)
        columns.append(
            (_defused(pl.nth(place).cast(pl.String)) if textual else pl.nth(place)).alias(name)
        )
    return frame.select(columns)


def write_rows(batches: Iterator[pl.DataFrame], path: Path) -> None:
    """Write batches as they come. The file appears whole, or not at all."""
    suffix = path.suffix.lower()
    if suffix not in (".parquet", ".csv"):
        raise InputError(f"{path} must end in .parquet or .csv")
    batches = map(_for_csv, batches) if suffix == ".csv" else batches
    first = next(batches)
    waiting: Queue[pl.DataFrame | None] = Queue(1)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (batch := waiting.get()) is not None:
            yield batch

    frame = register_io_source(source, schema=first.schema)

    def hand_over(batch: pl.DataFrame | None) -> bool:
        while not writing.done():
            with suppress(Full):
                waiting.put(batch, timeout=0.05)
                return True
        return False

    # polars writes on a thread of its own, so that this one hears signals and raises its errors.
    with replacing(path) as partial, ThreadPoolExecutor(1) as writer:
        writing = writer.submit(frame.sink_csv if suffix == ".csv" else frame.sink_parquet, partial)
        try:
            all(map(hand_over, chain([first], batches)))
        finally:
            hand_over(None)
        try:
            writing.result()
        except pl.exceptions.PolarsError as fault:
            raise OSError(str(fault)) from fault
