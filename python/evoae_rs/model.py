"""A trained network with all that is needed to use it alone."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Doubles, Floats, chunks
from evoae_rs.baselines import Baselines
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.splits import Schema, Split, windows

Parameters = list[tuple[Floats, Floats]]
#: The most held-out errors that a model keeps for setting thresholds.
CALIBRATION_SIZE = 20_000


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
    #: Sorted reconstruction errors of held-out rows.
    calibration: Doubles = field(default_factory=lambda: np.zeros(0))

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def network(self) -> _core.Network:
        """The network in the core's layout."""
        return _core.Network(self.parameters, json.dumps(self.activations))

    @cached_property
    def scaling(self) -> _core.Scaling:
        """The scaling of input rows in the core's form."""
        return self.schema.scaler.core(self.schema.window)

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

    def rows_of(self, dataset: Dataset, missing: str) -> tuple[Array, Array | None]:
        """Return the data's features with any gaps filled, and a mask of the rows that had gaps."""
        values, incomplete = dataset.values(self.schema.columns, missing)
        return (values if incomplete is None else self.schema.scaler.complete(values)), incomplete

    def _run(self, rows: Array, depth: int, squared_errors: bool, threads: int) -> Floats:
        """Return a row per row. Rows before the first whole window get that window's result."""
        window = self.schema.window
        if window == 1:
            return self.network.run(rows, self.scaling, (0, depth), squared_errors, threads)
        results = []
        for part in chunks(max(1, len(rows) - window + 1), window * rows.shape[1]):
            inputs = windows(rows[part.start : part.stop + window - 1], window)
            result = self.network.run(inputs, self.scaling, (0, depth), squared_errors, threads)
            results.append(
                result.reshape(len(result), window, -1).mean(axis=1) if squared_errors else result
            )
        return np.concatenate([results[0][:1].repeat(window - 1, axis=0), *results])

    def encode(self, rows: Array, threads: int) -> Floats:
        """Return the codes."""
        return self._run(rows, self.code_depth, False, threads)

    def decode(self, codes: Array, threads: int) -> Doubles:
        """Return rows in the data's own units; of a window, its last row."""
        scaler, span = self.schema.scaler, (self.code_depth, len(self.parameters))
        outputs = self.network.run(
            codes, identity(self.widths[self.code_depth]), span, False, threads
        )
        return outputs[:, -len(scaler.scale) :] * scaler.scale + scaler.offset

    def feature_errors(self, rows: Array, threads: int) -> Floats:
        """Return each feature's squared error in scaled units; over a window, its mean."""
        return self._run(rows, len(self.parameters), True, threads)

    def errors(self, rows: Array, threads: int) -> Doubles:
        """Return each row's mean squared error in scaled units."""
        parts = chunks(*rows.shape) if self.schema.window == 1 else [slice(None)]
        return np.concatenate(
            [row_means(self.feature_errors(rows[part], threads)) for part in parts]
        )

    def probabilities(self, rows: Array, threads: int) -> Floats:
        """Return the chance of each class."""
        return self._run(rows, len(self.parameters), False, threads)

    def split_errors(self, split: Split, threads: int) -> Doubles:
        """Return each scaled row's mean squared error or, for a classifier, 1 if it is wrong."""
        (inputs, targets), span, errors = split, (0, len(self.parameters)), []
        for part in chunks(*inputs.shape):
            result = self.network.run(
                inputs[part], identity(inputs.shape[1]), span, targets is None, threads
            )
            errors.append(
                row_means(result)
                if targets is None
                else result.argmax(1) != targets[part].argmax(1)
            )
        return np.concatenate(errors, dtype=np.float64)

    def calibrate(self, held_out: Split, threads: int) -> None:
        """Record the errors of rows that were not trained on."""
        step = -(-len(held_out[0]) // CALIBRATION_SIZE)
        errors = self.split_errors((np.ascontiguousarray(held_out[0][::step]), None), threads)
        self.calibration = np.sort(np.nan_to_num(errors, nan=np.inf))

    def threshold(self, false_alarm_rate: float | None = None) -> float:
        """Return the error that this share of normal rows exceeds."""
        rate = false_alarm_rate or self.settings["false_alarm_rate"]
        # A fresh row exceeds the k-th largest of n with chance k / (n + 1).
        return float(np.quantile(self.calibration, 1 - rate, method="weibull"))


def row_means(squares: Floats) -> Doubles:
    """Return the mean of each row."""
    means: Doubles = squares.mean(axis=1, dtype=np.float64)
    return means


def bit_balance(shares: Array) -> float:
    """Return 1 if every bit is set in half of the rows, falling to 0 if no bit ever changes."""
    return float(np.mean(1 - np.abs(2 * shares - 1)))
