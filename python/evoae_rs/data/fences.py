"""The wild values of a run's own rows, which training leaves out and names."""

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Floats, chunks
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.scaling import Features, Scaler
from evoae_rs.errors import quoted

_MOST_NOTES = 5


class Fences:
    """Finds the wild values among scaled rows, and keeps count of them."""

    def __init__(self, features: Features, rows: Array, scaler: Scaler) -> None:
        self._features, self._found = features, list[tuple[Array, Array]]()
        # What the core has cut off is wild whatever else its column holds.
        fences = [scaler.scaled(own) for own in features.fences(rows)]
        self._low, self._high = np.clip(fences, -0.9 * _core.LARGEST, 0.9 * _core.LARGEST)

    def beyond(self, inputs: Floats, rows: Array) -> tuple[Array, Array] | None:
        """Return the places of the wild values, if there are any."""
        places = [
            np.flatnonzero((inputs[part] < self._low) | (inputs[part] > self._high))
            + part.start * inputs.shape[1]
            for part in chunks(*inputs.shape)
        ]
        row, feature = np.divmod(np.concatenate(places), inputs.shape[1])
        self._found.append((rows[row], feature))
        return (row, feature) if len(row) else None

    def notes(self, dataset: Dataset, values: Array) -> list[str]:
        """Name the first wild value of some columns."""
        rows, features = (np.concatenate(part) for part in zip(*self._found, strict=True))
        notes, made = [], self._features.encoding.features
        for feature in np.unique(features)[:_MOST_NOTES].tolist():
            own = rows[features == feature]
            first = int(own.min())
            value = values[first, made[feature].source if made else feature]
            notes.append(
                f"column {quoted(self._features.name(feature))} has {len(own):,} wild "
                f"value{'s' * (len(own) > 1)}, such as {value:g} in {dataset.place(first)}; "
                "wild values are not trained on, and --na-values can call them missing"
            )
        if (more := len(np.unique(features)) - _MOST_NOTES) > 0:
            notes.append(f"{more:,} more features have wild values")
        return notes
