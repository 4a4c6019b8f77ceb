"""The columns of polars and pandas frames.

A pandas frame never passes through polars, whose threads do not survive a fork.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.data.cells import Cells

if TYPE_CHECKING:
    import polars as pl

_FIRST_ROWS = 2000
_PER_SECOND = {"ms": 1e3, "us": 1e6, "ns": 1e9}
_ISO_FORMATS = {
    10: "%Y-%m-%d",
    16: "%Y-%m-%d{}%H:%M",
    19: "%Y-%m-%d{}%H:%M:%S",
}


def _iso_format(cell: str) -> str | None:
    """Return the format of a time such as 2024-01-31 18:00:00, which a library parses quickly."""
    if cell[4:5] + cell[7:8] != "--":
        return None
    return _ISO_FORMATS.get(len(cell), "%Y-%m-%d{}%H:%M:%S%.f").format("T" if "T" in cell else " ")


class PolarsCells(Cells):
    """A polars series."""

    def __init__(self, series: "pl.Series") -> None:
        import polars as pl

        dtype, self._series = series.dtype, series
        if dtype.is_numeric() or dtype == pl.Null:
            kind = "number"
        elif isinstance(dtype, pl.List | pl.Array):
            kind = "vector" if dtype.inner.is_numeric() or dtype.inner == pl.Boolean else "other"
        else:
            kinds: dict[object, str] = {pl.Categorical: "category", pl.Enum: "category"}
            kinds |= {
                pl.String: "text",
                pl.Boolean: "boolean",
                pl.Date: "time",
                pl.Datetime: "time",
            }
            kind = kinds.get(dtype.base_type(), "other")
        super().__init__(series.name, len(series), kind)

    def typed(self) -> Array:
        import polars as pl

        if self._array is None:
            series = self._series
            if self.kind == "vector":
                self._array = self._vectors()
            elif self.kind == "time":
                unit = getattr(series.dtype, "time_unit", None)
                ticks = series.to_physical().cast(pl.Float64).to_numpy()
                self._array = ticks / _PER_SECOND[unit] if unit else ticks * 86_400
            else:
                self._array = self.some(slice(0, self.rows))
        return self._array

    def some(self, rows: slice) -> Array:
        import polars as pl

        if self._array is not None or self.kind not in ("number", "boolean"):
            return self.typed()[rows]
        part = self._series.slice(rows.start, rows.stop - rows.start)
        return (part if part.dtype.is_float() else part.cast(pl.Float64)).to_numpy()

    def _vectors(self) -> Array:
        import polars as pl

        series = self._series
        whole = series.drop_nulls()
        lengths = (whole.list if isinstance(series.dtype, pl.List) else whole.arr).len().unique()
        if len(lengths) > 1 or 0 in lengths:
            raise ValueError
        flat = whole.explode()
        flat = flat if flat.dtype == pl.Float32 else flat.cast(pl.Float64)
        return _with_gaps(flat.to_numpy(), series.is_null().to_numpy())

    def distinct(self, rows: Array | None = None) -> tuple[Array, list[str]]:
        import polars as pl

        series = self._series if rows is None else self._series.gather(rows)
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
            return series.is_not_null().to_numpy().astype(np.intp), ["", str(series.dtype)]
        text = series.cast(pl.String).fill_null("")
        # The first rows of a category usually hold all of its levels.
        cells = text.head(_FIRST_ROWS).unique(maintain_order=True)
        codes = text.cast(pl.Enum(cells), strict=False)
        if codes.has_nulls():
            codes = text.cast(pl.Enum(cells := text.unique(maintain_order=True)))
        return codes.to_physical().to_numpy(), cells.to_list()

    def plain(self, kind: str, decimal: str) -> Array | None:
        import polars as pl

        text = self._series
        if self.kind != "text":
            return None
        if kind == "time":
            layout = _iso_format(next((cell for cell in text.head(100) if cell), ""))
            if layout is None:
                return None
            times = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
            return PolarsCells(times).typed()
        if decimal == ",":
            # Swapping the marks makes a point fail, where dropping it could change the value.
            text = text.str.replace_many([",", "."], [".", ","])
        return text.cast(pl.Float64, strict=False).to_numpy()


class PandasCells(Cells):
    """A pandas series."""

    def __init__(self, name: str, series: Any) -> None:
        self._series, dtype = series, series.dtype
        kinds = {"i": "number", "u": "number", "f": "number", "b": "boolean", "M": "time"}
        kind = "category" if dtype.name == "category" else kinds.get(dtype.kind, "other")
        if kind == "other" and dtype.kind in "OUS":
            first = series.iloc[int(series.notna().to_numpy().argmax())]
            kind = "text" if not isinstance(first, list | tuple | np.ndarray | dict | set) else kind
            if isinstance(first, list | tuple | np.ndarray) and _is_vector(first):
                kind = "vector"
        super().__init__(name, len(series), kind)

    def typed(self) -> Array:
        if self._array is None:
            series = self._series
            if self.kind == "vector":
                absent = series.isna().to_numpy()
                vectors = np.stack(series[~absent].tolist())
                self._array = _with_gaps(
                    vectors if vectors.dtype == np.float32 else vectors.astype(np.float64), absent
                )
            elif self.kind == "time":
                times = series.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
                self._array = (times - np.datetime64(0, "us")) / np.timedelta64(1, "s")
            else:
                self._array = series.to_numpy(np.float64, na_value=np.nan)
        return self._array

    def distinct(self, rows: Array | None = None) -> tuple[Array, list[str]]:
        series = self._series if rows is None else self._series.iloc[rows]
        try:
            codes, cells = series.factorize()
        except TypeError:
            codes, cells = series.map(str, na_action="ignore").factorize()
        gaps = [""] if (codes < 0).any() else []
        return codes + len(gaps), [*gaps, *map(str, cells.tolist())]

    def plain(self, kind: str, decimal: str) -> Array | None:
        import pandas as pd

        if self.kind != "text" or kind != "time" or not _iso_format(str(self._series.iloc[0])):
            return None
        times = pd.to_datetime(self._series, errors="coerce", format="ISO8601", utc=True)
        return PandasCells(self.name, times).typed()


def _is_vector(cell: Any) -> bool:
    return len(cell) > 0 and all(isinstance(value, int | float | np.number) for value in cell[:3])


def _with_gaps(vectors: Array, absent: Array) -> Array:
    """Return a row per row: the vectors, and NaN where there is none."""
    if absent.all():
        return np.full((len(absent), 1), np.nan)
    vectors = vectors.reshape(int((~absent).sum()), -1)
    if not absent.any():
        return vectors
    rows = np.full((len(absent), vectors.shape[1]), np.nan, vectors.dtype)
    rows[~absent] = vectors
    return rows
