"""A model's anomaly scores, the columns that are to blame for them, and its alarms."""

from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Doubles, Floats
from evoae_rs.errors import InputError
from evoae_rs.model import Model, over_window

_LEAST_SCORES = 20


@dataclass(frozen=True)
class Findings:
    """For each row: its score, its worst column's place, its error and each column's."""

    scores: Doubles
    blamed: Array
    errors: Doubles
    column_errors: Floats


def watched_scores(model: Model, rows: Floats, threads: int) -> Doubles:
    """Return the scores of a `Sample`'s rows."""
    schema, network = model.schema, model.network
    scaling = schema.scaling(schema.window, "mask", scaled=True)
    if not len(rows):
        return np.zeros(0)
    if model.distance:
        return network.score(rows, scaling, model.distance.core, False, threads)[:, 0].astype(float)
    squares = network.run(rows, scaling, (0, len(model.parameters)), True, threads)
    errors = schema.encoding.errors(over_window(squares, schema.window), gaps=True)[1]
    if not np.isfinite(errors).all():
        raise OverflowError
    return errors


def _run(model: Model, rows: Array, blame: bool, threads: int) -> Floats:
    """Return the core's report on each row. Rows before the first whole window score 0."""
    distance, scaling = model.distance, model.scaling
    assert distance
    if distance.jumps:
        of_rows, scaling = model.scaling_in_two
        rows = distance.jumps.along(of_rows.gather(rows, np.arange(len(rows), dtype=np.uint32)))
    found = model.by_windows(
        rows, lambda inputs: model.network.score(inputs, scaling, distance.core, blame, threads)
    )
    found[: model.schema.window - 1, 0] = 0
    return found


def scores_of(model: Model, rows: Array, threads: int) -> Doubles:
    """Return each row's anomaly score."""
    if not model.distance:
        return model.errors(rows, threads)
    return _run(model, rows, False, threads)[:, 0].astype(np.float64)


def findings(model: Model, rows: Array, threads: int) -> Findings:
    """Return all that is known of each row."""
    if not model.distance:
        by_column, errors = model.all_errors(rows, threads)
        return Findings(errors, by_column.argmax(axis=1), errors, by_column)
    found = _run(model, rows, True, threads)
    by_column, errors = model.schema.encoding.errors(
        found[:, 2:], gaps=model.schema.missing == "mask"
    )
    blamed = by_column.argmax(axis=1)
    # The blame is the squared error, but for rows that the score did not take as they are.
    if model.reach:
        by_column, errors = model.all_errors(rows, threads)
    elif len(altered := np.flatnonzero(found[:, 1])):
        by_column[altered], errors[altered] = model.all_errors(rows[altered], threads)
    return Findings(found[:, 0].astype(np.float64), blamed, errors, by_column)


def recalibrated(model: Model, scores: Doubles) -> Model:
    """Return a model with its threshold from the scores of some normal rows."""
    # The rows before the first whole window have no score of their own.
    scores = scores[scores > 0] if model.distance else scores
    if len(scores) < _LEAST_SCORES:
        raise InputError(
            f"a threshold needs the scores of at least {_LEAST_SCORES} rows, "
            f"and there are {len(scores)}"
        )
    return model.calibrated(scores, model.margin)


def alarms(scores: Doubles, threshold: float, persistence: int) -> Array:
    """Return whether each row ends a run of `persistence` scores above the threshold."""
    above = scores > threshold
    if persistence == 1:
        return above
    places = np.arange(len(above))
    return places - np.maximum.accumulate(np.where(above, -1, places)) >= persistence
