"""Detection on rows that arrive one at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.detection.scores import scores_of
from evoae_rs.model import Model


class Verdict(NamedTuple):
    """A row's anomaly score, which is higher the more abnormal it is, and its alarm."""

    score: float
    is_anomaly: bool


class Stream:
    """Scores rows in the order in which they come, and keeps those that later scores need."""

    def __init__(self, model: Model, values_of: Callable[[Any], Array]) -> None:
        self._model, self._values_of, self._threshold = model, values_of, model.threshold()
        self._earlier, self._high = np.zeros((0, model.schema.encoding.width)), 0

    def push(self, row: Any) -> Verdict:
        """Score a row: a dict, a Series, a frame of one row, or values in the columns' order.

        Until the first window is full, the score is 0. A row that is refused changes nothing.
        """
        model, rows = self._model, np.concatenate([self._earlier, self._values_of(row)])
        score = float(scores_of(model, rows, 1)[-1]) if len(rows) >= model.schema.window else 0.0
        self._earlier = rows[max(0, len(rows) - model.reach) :]
        self._high = self._high + 1 if score > self._threshold else 0
        return Verdict(score, self._high >= model.persistence)
