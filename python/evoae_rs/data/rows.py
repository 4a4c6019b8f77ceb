"""A data set's rows as the core takes them: scaled, in windows, and with their gaps seen to."""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evoae_rs.arrays import Array, Floats
from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset, unknown_class
from evoae_rs.data.fences import Fences
from evoae_rs.data.schema import Schema
from evoae_rs.data.series import rows_in_time
from evoae_rs.errors import InputError, listing, quoted

#: Inputs, and targets unless those are the same: a classifier's are one-hot, and an autoencoder's
#: have NaN where a value is left out.
Split = tuple[Floats, Floats | None]


def present(targets: Floats | None, rows: slice) -> Array | bool:
    """Return which of some of an autoencoder's values count."""
    return targets is None or ~np.isnan(targets[rows])


def count_present(split: Split) -> int:
    """Return how many of an autoencoder's values count, and at least 1."""
    return max(1, split[0].size - (0 if split[1] is None else int(np.isnan(split[1]).sum())))


def windows(rows: Array, window: int, incomplete: Array | None = None) -> Array:
    """Return each run of `window` rows as one row, oldest first, skipping those with a gap."""
    if len(rows) < window:
        raise InputError(
            f"a window of {window} needs at least that many rows in each split or file, "
            f"and there are {len(rows)}"
        )
    runs = sliding_window_view(rows.ravel(), window * rows.shape[1])[:: rows.shape[1]]
    if incomplete is not None:
        runs = runs[~sliding_window_view(incomplete, window).any(axis=1)]
    return np.ascontiguousarray(runs)


@dataclass(frozen=True)
class Rows:
    """A data set's values and classes, and masks of the rows with gaps and of those left out."""

    values: Array
    incomplete: Array | None
    labels: Array | None
    dropped: Array | None

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        columns: Columns,
        missing: str,
        target: str | None,
        known: Array | None,
    ) -> "Rows":
        """Read the columns, and any target under its `known` classes."""
        values, incomplete = dataset.values(columns, missing)
        labels, dropped = None, None
        if target is not None:
            labels, dropped = dataset.labels_of(target, known, columns, missing)
        if missing == "drop" and incomplete is not None:
            dropped = incomplete if dropped is None else incomplete | dropped
        return cls(values, incomplete, labels, dropped)

    def scaled(self, schema: Schema, rows: Array, fences: Fences | None = None) -> Split:
        """Return some rows as the core takes them, without the values beyond any `fences`."""
        inputs, targets = schema.scaling(1, "error").gather(self.values, rows), None
        fills = schema.fills[: inputs.shape[1]]
        if self.incomplete is not None:
            targets = inputs.copy() if schema.missing == "mask" and self.labels is None else None
            np.copyto(inputs, fills, where=np.isnan(inputs))
        if fences and (wild := fences.beyond(inputs, rows)) is not None:
            targets = inputs.copy() if targets is None else targets
            inputs[wild], targets[wild] = fills[wild[1]], np.nan
        dropped = None if self.dropped is None else self.dropped[rows]
        if schema.window > 1 or dropped is not None:
            inputs = windows(inputs, schema.window, dropped)
            targets = None if targets is None else windows(targets, schema.window, dropped)
        if not len(inputs):
            raise InputError("no rows are left once those with missing values are dropped")
        if self.labels is None or schema.classes is None:
            return inputs, targets
        return inputs, _one_hot(
            self.labels[rows if dropped is None else rows[~dropped]], schema.classes
        )


def _one_hot(labels: Array, classes: Array) -> Floats:
    if (labels.dtype.kind == "U") != (classes.dtype.kind == "U"):
        labels, classes = labels.astype(str), classes.astype(str)
    targets: Array = labels[:, None] == classes
    for label in labels[~targets.any(axis=1)][:1].tolist():
        raise unknown_class(label)
    return targets.astype(np.float32)


def scaled_dataset(schema: Schema, dataset: Dataset) -> Split:
    """Return every row of a data set as the core takes them."""
    rows = Rows.of(dataset, schema.columns, schema.missing, schema.target, schema.classes)
    order = rows_in_time(dataset, schema, rows.values) if schema.window > 1 else None
    return rows.scaled(
        schema, (np.arange(len(dataset)) if order is None else order).astype(np.uint32)
    )


def gaps_by_column(columns: Columns, values: Array) -> dict[str, int]:
    """Return the number of rows in which each column has a gap, if it has any."""
    starts = list(columns.places().values())
    counts = np.logical_or.reduceat(np.isnan(values), starts, axis=1).sum(axis=0)
    return {name: int(count) for name, count in zip(columns.features, counts, strict=True) if count}


def describe_dropped(dropped: int, rows: int, gaps: dict[str, int]) -> str:
    """Say how many rows were dropped, and for which columns."""
    most = sorted(gaps, key=gaps.__getitem__, reverse=True)
    columns = listing((f"{quoted(name)} ({gaps[name]:,})" for name in most), 5)
    return f"{dropped:,} of {rows:,} rows are dropped for missing values in {columns}"
