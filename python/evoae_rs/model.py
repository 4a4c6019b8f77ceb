"""A trained network with all that is needed to use it alone."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Doubles, Floats, chunks
from evoae_rs.baselines import Baselines
from evoae_rs.data.rows import Split, count_present, present, windows
from evoae_rs.data.schema import Schema
from evoae_rs.detection.distance import Distance
from evoae_rs.detection.threshold import normal_scores, tail_index, threshold_for

Parameters = list[tuple[Floats, Floats]]


def identity(width: int) -> _core.Scaling:
    """Return the scaling of rows that are already scaled."""
    return _core.Scaling(np.zeros(width), np.ones(width))


@dataclass
class Model:
    """Weights as PyTorch's Linear holds them, and how rows are made for them."""

    parameters: Parameters
    activations: tuple[str, ...]
    schema: Schema
    #: The settings that it was trained with, under their TOML keys.
    settings: dict[str, Any]
    baselines: Baselines | None = None
    #: Sorted scores of held-out rows, the index of their tail, and a factor on every threshold.
    calibration: Doubles = field(default_factory=lambda: np.zeros(0))
    tail: float = 0.0
    margin: float = 1.0
    #: What makes the score, unless that is the error.
    distance: Distance | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def network(self) -> _core.Network:
        """The network in the core's layout."""
        return _core.Network(self.parameters, json.dumps(self.activations))

    @cached_property
    def scaling(self) -> _core.Scaling:
        """How the core makes inputs from rows of values."""
        return self.schema.scaling(self.schema.window, self.schema.missing)

    @cached_property
    def scaling_in_two(self) -> tuple[_core.Scaling, _core.Scaling]:
        """The same in two parts: one scales rows, and one makes inputs from their windows."""
        schema = self.schema
        return schema.scaling(1, "error"), schema.scaling(
            schema.window, schema.missing, scaled=True
        )

    def changed(self, **fields: Any) -> "Model":
        """Return this model with other fields and the same weights."""
        twin = replace(self, **fields)
        twin.network = self.network
        return twin

    def under(self, missing: str) -> "Model":
        """Return this model with another way of treating missing values."""
        if missing == self.schema.missing or {missing, self.schema.missing} == {"error", "drop"}:
            return self
        return self.changed(schema=replace(self.schema, missing=missing))

    @property
    def weight_levels(self) -> int | None:
        """How many values each neuron's weights take, if they take few."""
        return self.settings.get("weight_levels")

    @property
    def persistence(self) -> int:
        """How many high scores in a row an alarm needs."""
        return int(self.settings.get("persistence", 1))

    @property
    def reach(self) -> int:
        """How many earlier rows a row's score depends on."""
        return self.schema.window - 1 + bool(self.distance and self.distance.jumps)

    @property
    def is_classifier(self) -> bool:
        """Whether the outputs are the chances of classes."""
        return self.schema.classes is not None

    @property
    def widths(self) -> list[int]:
        """The width of the input and of each layer."""
        return [self.parameters[0][0].shape[1], *(len(bias) for _, bias in self.parameters)]

    @cached_property
    def code_depth(self) -> int:
        """The number of layers in the encoder."""
        return len(self.parameters) // 2

    @property
    def code_names(self) -> list[str]:
        """The names of the code's columns."""
        return [f"code_{index}" for index in range(self.widths[self.code_depth])]

    @property
    def has_binary_code(self) -> bool:
        """Whether the code is made of bits."""
        return self.activations[self.code_depth - 1] == "step"

    def by_windows(self, rows: Array, run: Callable[[Array], Floats]) -> Floats:
        """Return a row per row. Rows before the first whole window get that window's result."""
        window = self.schema.window
        if window == 1:
            return run(rows)
        parts = chunks(max(1, len(rows) - window + 1), self.widths[0])
        results = [run(windows(rows[own.start : own.stop + window - 1], window)) for own in parts]
        return np.concatenate([results[0][:1].repeat(window - 1, axis=0), *results])

    def _run(self, rows: Array, depth: int, squared_errors: bool, threads: int) -> Floats:
        def run(inputs: Array) -> Floats:
            result = self.network.run(inputs, self.scaling, (0, depth), squared_errors, threads)
            return over_window(result, self.schema.window) if squared_errors else result

        return self.by_windows(rows, run)

    def encode(self, rows: Array, threads: int) -> Floats:
        """Return the codes."""
        return self._run(rows, self.code_depth, False, threads)

    def decode(self, codes: Array, threads: int) -> Doubles:
        """Return features as they were before scaling; of a window, its last row's."""
        scaler, span = self.schema.scaler, (self.code_depth, len(self.parameters))
        outputs = self.network.run(
            codes, identity(self.widths[self.code_depth]), span, False, threads
        )
        return outputs[:, -len(scaler.scale) :] * scaler.scale + scaler.offset

    def all_errors(self, rows: Array, threads: int) -> tuple[Floats, Doubles]:
        """Return each column's squared error and each row's mean, in scaled units.

        Over a window they are means too.
        """
        squares = self._run(rows, len(self.parameters), True, threads)
        return self.schema.encoding.errors(squares, gaps=self.schema.missing == "mask")

    def feature_errors(self, rows: Array, threads: int) -> Floats:
        """Return each column's squared error."""
        return self.all_errors(rows, threads)[0]

    def errors(self, rows: Array, threads: int) -> Doubles:
        """Return each row's mean squared error."""
        parts = chunks(len(rows), self.widths[0]) if self.schema.window == 1 else [slice(None)]
        return np.concatenate([self.all_errors(rows[part], threads)[1] for part in parts])

    def probabilities(self, rows: Array, threads: int) -> Floats:
        """Return the chance of each class."""
        return self._run(rows, len(self.parameters), False, threads)

    def split_error(self, split: Split, threads: int) -> float:
        """Return the mean squared error of scaled rows, or the share that is misclassified."""
        (inputs, targets), span, total = split, (0, len(self.parameters)), 0.0
        for part in chunks(*inputs.shape):
            result = self.network.run(
                inputs[part], identity(inputs.shape[1]), span, not self.is_classifier, threads
            )
            if self.is_classifier and targets is not None:
                total += np.sum(result.argmax(1) != targets[part].argmax(1))
            else:
                total += result.sum(dtype=np.float64, where=present(targets, part))
        return float(total / (len(inputs) if self.is_classifier else count_present(split)))

    def calibrated(self, scores: Doubles, margin: float) -> "Model":
        """Return this model with thresholds from the scores of rows that it was not trained on."""
        scores = normal_scores(scores)
        return self.changed(calibration=scores, tail=tail_index(scores), margin=margin)

    def threshold(self, false_alarm_rate: float | None = None) -> float:
        """Return the score that this share of normal rows exceeds."""
        rate = false_alarm_rate or self.settings["false_alarm_rate"]
        return self.margin * threshold_for(rate, self.calibration, self.tail)


def over_window(squares: Floats, window: int) -> Floats:
    """Return each feature's mean over the time steps at which it has no gap, or else NaN."""
    if window == 1:
        return squares
    steps = squares.reshape(len(squares), window, -1)
    means: Floats = steps.mean(axis=1)
    if (gaps := np.isnan(means).any(axis=1)).any():
        with np.errstate(invalid="ignore"):
            means[gaps] = np.nansum(steps[gaps], axis=1) / (~np.isnan(steps[gaps])).sum(axis=1)
    return means


def bit_balance(shares: Array) -> float:
    """Return 1 if every bit is set in half of the rows, falling to 0 if no bit ever changes."""
    return float(np.mean(1 - np.abs(2 * shares - 1)))
