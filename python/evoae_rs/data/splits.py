"""Training, validation and test rows, scaled and ready for the core."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evoae_rs.arrays import Array, Floats
from evoae_rs.data.dataset import Columns, Dataset
from evoae_rs.data.scaling import Scaler, fit_scaler
from evoae_rs.errors import InputError
from evoae_rs.limits import check_columns, check_memory
from evoae_rs.settings.resolved import DataSettings

#: Inputs and, for a classifier, one-hot targets.
Split = tuple[Floats, Floats | None]
MAX_CLASSES = 10_000
#: By default: (fewer rows than this, the shares). A handful of rows is too few to hold any out.
_SHARES = (
    (20, (100, 0, 0)),
    (1_000, (70, 15, 15)),
    (10_000, (80, 10, 10)),
    (50_000, (85, 10, 5)),
    (200_000, (96, 2, 2)),
)


@dataclass(frozen=True)
class Schema:
    """How a model's rows are made from data."""

    columns: Columns
    scaler: Scaler
    window: int = 1
    missing: str = "error"
    target: str | None = None
    classes: Array | None = None
    image_shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Splits:
    """The three splits. With no validation share, the training rows choose the model."""

    schema: Schema
    train: Split
    validation: Split
    test: Split | None
    shares: tuple[float, ...]
    data_hash: str
    #: The test rows' classes, if the data came with any. They only colour a report.
    test_labels: Array | None

    @property
    def nbytes(self) -> int:
        """The memory that the rows take."""
        parts = (*self.train, *self.validation, *(self.test or ()))
        return sum(part.nbytes for part in parts if part is not None)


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


def default_shares(rows: int) -> tuple[float, ...]:
    """Return the training, validation and test shares for this many rows."""
    return next((shares for below, shares in _SHARES if rows < below), (98, 1, 1))


def _cut(
    rows: Array, shares: Sequence[float], settings: DataSettings, own_test: bool
) -> list[Array]:
    shares = (*shares[:2], 0 if own_test else shares[2])
    validation, test = (
        max(1, round(len(rows) * share / sum(shares))) if share else 0 for share in shares[1:]
    )
    if validation + test >= len(rows):
        raise InputError(
            f"{len(rows)} usable rows are too few to split as "
            f"{shares[0]:g},{shares[1]:g},{shares[2]:g}"
        )
    if not settings.chronological:
        rows = np.random.default_rng(settings.random_state).permutation(rows)
    parts = np.split(rows.astype(np.uint32), [len(rows) - validation - test, len(rows) - test])
    return [parts[0][-(settings.max_rows or 0) :], *parts[1:]]


def scaled(
    schema: Schema,
    values: Array,
    incomplete: Array | None,
    labels: Array | None,
    rows: Array | None = None,
) -> Split:
    """Return some rows, or all, as the core takes them."""
    rows = np.arange(len(values), dtype=np.uint32) if rows is None else rows
    inputs = schema.scaler.core().gather(
        values if incomplete is None else schema.scaler.complete(values), rows
    )
    dropped = incomplete[rows] if incomplete is not None and schema.missing == "drop" else None
    if schema.window > 1 or dropped is not None:
        inputs = windows(inputs, schema.window, dropped)
    if not len(inputs):
        raise InputError("no rows are left once those with missing values are dropped")
    if labels is None or schema.classes is None:
        return inputs, None
    chosen = labels[rows if dropped is None else rows[~dropped]]
    if (chosen.dtype.kind == "U") != (schema.classes.dtype.kind == "U"):
        targets = chosen.astype(str)[:, None] == schema.classes.astype(str)
    else:
        targets = chosen[:, None] == schema.classes
    for label in chosen[~targets.any(axis=1)][:1].tolist():
        raise InputError(f"the class {label!r} is not among those that the model is trained on")
    return inputs, targets.astype(np.float32)


def scaled_dataset(schema: Schema, dataset: Dataset) -> Split:
    """Return every row of a data set as the core takes them."""
    labels = None if schema.target is None else dataset.labels_of(schema.target)
    return scaled(schema, *dataset.values(schema.columns, schema.missing), labels)


def make_splits(dataset: Dataset, settings: DataSettings, known: Schema | None) -> Splits:
    """Split and scale data. A starting model brings its `known` columns and scaler."""
    window, missing, target = settings.window, settings.missing, settings.target
    columns = known.columns if known else dataset.choose(settings.columns, settings.exclude, target)
    check_columns(window * len(columns.features))
    values, incomplete = dataset.values(columns, missing)
    labels = None if target is None else dataset.labels_of(target)
    classes = known.classes if known else None if labels is None else np.unique(labels)
    if classes is not None and not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(
            f"the target has {len(classes):,} class(es), "
            f"and a classifier takes from 2 to {MAX_CLASSES:,}"
        )
    size = 4 * values.size * window + (0 if classes is None else 5 * len(values) * len(classes))
    check_memory(size, "the scaled data", "use fewer rows or columns, or a shorter window")

    # Windows must know where the gaps are, so their rows are dropped after the split.
    drops = incomplete is not None and missing == "drop" and window == 1
    usable = (
        np.flatnonzero(~incomplete) if incomplete is not None and drops else np.arange(len(values))
    )
    shares = tuple(map(float, settings.split or default_shares(len(usable))))
    rows = _cut(usable, shares, settings, dataset.test is not None)
    scaler = (
        known.scaler
        if known
        else fit_scaler(values, rows[0], settings.scale, dataset.divisor, dataset.named)
    )
    whole_images = window == 1 and not columns.passed
    schema = Schema(
        columns,
        scaler,
        window,
        missing,
        target,
        classes,
        dataset.image_shape if whole_images else None,
    )
    train, validation, test = (
        scaled(schema, values, incomplete, labels, part) if len(part) else None for part in rows
    )
    if dataset.test is not None:
        test = scaled_dataset(schema, dataset.test)
    assert train is not None
    digest = hashlib.sha256(str(values.shape).encode())
    for array in (values, *(split[1] for split in (train, validation) if split), *(test or ())):
        digest.update(b"" if array is None else array.data)
    tags = (
        dataset.test.labels
        if dataset.test
        else None
        if dataset.labels is None
        else dataset.labels[rows[2]]
    )
    whole = test is not None and tags is not None and len(tags) == len(test[0])
    return Splits(
        schema,
        train,
        validation or train,
        test,
        shares,
        digest.hexdigest(),
        tags if whole else None,
    )
