"""A run's own rows under its anomaly score, for its report."""

from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Doubles
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.series import holds_numbers, rows_in_time, times_of
from evoae_rs.detection.scores import findings, scores_of
from evoae_rs.model import Model
from evoae_rs.report.tables import TextTable

_WORST_ROWS, _LONGEST_CELL = 15, 40


@dataclass(frozen=True)
class Scored:
    """The data's rows in order of time: each one's place in the data, its values and its score."""

    model: Model
    dataset: Dataset
    order: Array
    values: Array
    scores: Doubles

    @classmethod
    def of(cls, model: Model, dataset: Dataset, threads: int) -> "Scored":
        """Score every row. One that is dropped for a gap gets 0."""
        schema, order = model.schema, np.arange(len(dataset))
        values, incomplete = dataset.values(schema.columns, schema.missing)
        if (in_time := rows_in_time(dataset, schema, values)) is not None:
            order, values = in_time, values[in_time]
        model = model.under("mean" if schema.missing == "drop" else schema.missing)
        scores = scores_of(model, values, threads)
        if schema.missing == "drop" and incomplete is not None:
            scores[incomplete[order]] = 0
        return cls(model, dataset, order, values, scores)

    def axis(self) -> tuple[str, Array]:
        """Return the name of what the scores are drawn against, and its values."""
        schema, name = self.model.schema, self.model.schema.order
        times = times_of(self.dataset, schema.columns, name) if name else None
        if name is None or times is None:
            return "row", self.order + 1
        if holds_numbers(self.dataset, name):
            return name, times[self.order]
        return name, (times[self.order] * 1000).astype("datetime64[ms]")

    def worst_rows(self) -> TextTable:
        """Return the rows with the highest scores, each with the column to blame."""
        model, rows = self.model, []
        for place in np.argsort(-self.scores, kind="stable")[:_WORST_ROWS].tolist():
            end = max(place + 1, model.schema.window)
            found = findings(model, self.values[max(0, end - 1 - model.reach) : end], 1)
            name, row = model.schema.columns.features[found.blamed[-1]], int(self.order[place])
            cells = [self._cell(own, row) for own in (name, model.schema.order) if own]
            rows.append([self.dataset.place(row), f"{self.scores[place]:.4g}", name, *cells])
        header = ["where", "score", "column", "its value", *filter(None, [model.schema.order])]
        return TextTable("worst-rows", "The rows with the highest scores.", header, rows)

    def _cell(self, name: str, row: int) -> str:
        frame, array = self.dataset.frame, self.dataset.array
        own = self.model.schema.columns.find_in(self.dataset.names, self.dataset.named, [name])[0]
        return str(frame[row, own] if array is None else array[row, int(own[1:])])[:_LONGEST_CELL]
