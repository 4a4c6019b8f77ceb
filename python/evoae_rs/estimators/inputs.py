"""Arrays and frames as the estimators take them."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from evoae_rs.arrays import Array
from evoae_rs.data.dataset import Dataset
from evoae_rs.errors import InputError


def as_dataset(X: Any, labels: Array | None = None) -> Dataset:
    """Take an array of any layout and numeric type, or a polars or pandas frame."""
    if hasattr(X, "columns") and (hasattr(X, "lazy") or hasattr(X, "iloc")):
        from evoae_rs.data.table import from_frame

        table = from_frame(X)
        if table.named:
            dataset = Dataset.of_table(table)
            if (
                labels is not None
                and dataset.frame is not None
                and len(labels) != len(dataset.frame)
            ):
                raise InputError(
                    f"there are {len(dataset.frame):,} rows and {len(labels):,} labels"
                )
            return replace(dataset, labels=labels)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    return Dataset.of_array(
        check_array(X, ensure_all_finite=False, allow_nd=True, input_name="X"), labels
    )
