"""Plain outliers among the training rows, which must not be learnt as normal."""

import numpy as np

from evoae_rs.arrays import Array, Floats, chunks, some_of
from evoae_rs.data.rows import Split
from evoae_rs.data.schema import Schema
from evoae_rs.detection.threshold import fence
from evoae_rs.detection.whitening import LEAST_ROWS, fit_whitening
from evoae_rs.system.cores import one_blas_thread

#: The share of the rows that each concentration step keeps.
_BULK = 0.9


def inliers(schema: Schema, rows: Floats) -> Array:
    """Return whether each scaled row is within the fence, by its measurements' own distance.

    A feature with one value in the whole bulk has no part in it, or any other would be an outlier.
    """
    sample = some_of(rows, rows.shape[1])
    commonest = (sample == np.quantile(sample, 0.5, axis=0, method="lower")).mean(axis=0)
    used = np.tile(schema.encoding.measured, schema.window) & (commonest < _BULK)
    if len(rows) < LEAST_ROWS or not used.any():
        return np.ones(len(rows), bool)
    whitening, _ = fit_whitening(
        sample[:, used], [(slice(None), 1e-30)], lambda own: own <= np.quantile(own, _BULK)
    )
    with one_blas_thread():
        found = np.concatenate(
            [whitening.distances(rows[own, used]) for own in chunks(*rows.shape)]
        )
    return found <= fence(found)


def without_outliers(schema: Schema, split: Split) -> Split:
    """Leave out the training rows that are plain outliers."""
    (inputs, targets), kept = split, inliers(schema, split[0])
    return split if kept.all() else (inputs[kept], None if targets is None else targets[kept])
