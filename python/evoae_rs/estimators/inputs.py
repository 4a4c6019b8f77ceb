"""Arrays and frames as the estimators take them, and as they give them back."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from evoae_rs.arrays import Array
from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.layout import column_names
from evoae_rs.errors import InputError
from evoae_rs.estimators.messages import naming_parameters
from evoae_rs.limits import check_columns, check_memory
from evoae_rs.model import Model


def library_of(X: Any) -> str | None:
    """Return `polars` or `pandas` if this is a frame of theirs."""
    if hasattr(type(X), "iloc") and hasattr(type(X), "columns"):
        return "pandas"
    return "polars" if hasattr(type(X), "lazy") and hasattr(type(X), "collect_schema") else None


def as_dataset(X: Any, labels: Array | None = None) -> Dataset:
    """Take an array of any layout and numeric type, a sparse one, or a polars or pandas frame."""
    if dataset := _of_frame(X):
        if labels is not None and len(labels) != len(dataset):
            raise InputError(f"there are {len(dataset):,} rows and {len(labels):,} labels")
        return replace(dataset, labels=labels)
    if issparse(X):
        size = np.prod(X.shape, dtype=float) * (max(4, X.dtype.itemsize) + 4)
        check_memory(size, "a dense copy of this sparse matrix", "use fewer rows or columns")
        X = X.toarray()
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    return Dataset.of_array(
        check_array(X, ensure_all_finite=False, allow_nd=True, input_name="X"), labels
    )


def _of_frame(X: Any) -> Dataset | None:
    """Take a frame as a table, unless it is only numbers without names."""
    library, named = library_of(X), True
    if library == "polars":
        X = X.collect() if hasattr(X, "collect") else X
        names = X.columns
    elif library == "pandas":
        named = all(isinstance(name, str) for name in X.columns)
        if not named and all(dtype.kind in "biuf" for dtype in X.dtypes):
            return None
        names = column_names([str(name) for name in X.columns])
    else:
        return None
    check_columns(len(names))
    if not len(X) or not names:
        raise InputError("the data holds no rows")
    return Dataset(frame=X, named=named, names=names)


def row_values(model: Model, missing: str, row: Any) -> Array:
    """Take one row as a matrix of values: a mapping, a Series, a frame, or its cells in order."""
    columns = model.schema.columns
    if columns.all_numbers and not columns.na_values and isinstance(row, dict | list | np.ndarray):
        with suppress(KeyError, TypeError, ValueError):
            cells = [row[name] for name in columns.features] if isinstance(row, dict) else row
            values = np.array(cells, np.float64, ndmin=2)
            if values.shape == (1, len(columns.features)) and np.isfinite(values).all():
                return values
    with naming_parameters():
        dataset = as_dataset(row if library_of(row) else _one_row(row, columns))
        if len(dataset) != 1:
            raise InputError(f"push takes one row, and this is {len(dataset):,}")
        return dataset.values(columns, missing)[0]


def _one_row(row: Any, columns: Columns) -> Any:
    if isinstance(row, np.ndarray) and row.dtype.kind in "biuf":
        return np.atleast_2d(row)
    if hasattr(row, "iloc"):
        return row.to_frame().T.infer_objects()
    import polars as pl

    if hasattr(row, "_asdict"):
        row = row._asdict()
    if isinstance(row, Mapping):
        cells = {str(name): cell for name, cell in row.items()}
    else:
        row = list(row) if isinstance(row, Iterable) else [row]
        names = columns.features if len(row) == len(columns.features) else columns.everything
        if len(row) != len(names):
            raise InputError(f"the row has {len(row)} values, and the model takes {len(names)}")
        cells = dict(zip(names, row, strict=True))
    return pl.DataFrame({name: [cell] for name, cell in cells.items()})


def restored(model: Model, features: Array, library: str | None, index: Any) -> Any:
    """Return decoded features in the data's own terms: as a frame of a library's, or an array."""
    columns, encoding = model.schema.columns, model.schema.encoding
    if library == "polars" or (not library and columns.named and not columns.all_numbers):
        from evoae_rs.inference.apply import restored_frame

        return restored_frame(model, features)
    found = encoding.restored(features)
    if library == "pandas":
        import pandas as pd

        if not encoding.columns:
            return pd.DataFrame(features, index, list(columns.features))
        return pd.DataFrame(
            {name: list(own) if own.ndim > 1 else own for name, own in found.items()}, index
        )
    if not encoding.columns:
        return features
    array = np.column_stack(list(found.values()))
    return array.astype(np.float64) if columns.of_array else array
