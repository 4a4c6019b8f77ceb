"""ONNX export, with the encoding, the scaling and the filling of gaps inside the graph."""

import json
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np

from evoae_rs import __version__, _core
from evoae_rs.arrays import Floats
from evoae_rs.data.encoding import Encoding, Feature
from evoae_rs.errors import InputError
from evoae_rs.inference.graph import Graph
from evoae_rs.levels import split_levels
from evoae_rs.model import Model

_OPERATORS = {
    "relu": "Relu",
    "leaky-relu": "LeakyRelu",
    "logistic": "Sigmoid",
    "tanh": "Tanh",
    "softmax": "Softmax",
    "linear": "Identity",
}
#: Rounding to 32 bits moves a scaled value by 1e-5 once its offset is this many times its scale.
_SAFE_OFFSET = 150


def _features(graph: Graph, rows: str, features: Sequence[Feature], real: type) -> str:
    """Make one time step's features from its values, as the core does. A gap stays NaN."""
    forms = np.array([own.form for own in features])
    first, second = np.array([own.constants for own in features], real).T
    values = graph.take(rows, (own.source for own in features))
    if (spans := np.array([own.minus is not None for own in features])).any():
        starts = graph.take(rows, (own.minus or 0 for own in features))
        values = graph("Where", spans, graph("Sub", values, starts), values)
    made = values
    if (bent := forms == "asinh").any():
        ratios = graph("Div", graph("Sub", values, first), np.where(bent, second, real(1)))
        made = graph("Where", bent, graph.in_float32("Asinh", ratios, real), made)
    if (waves := forms == "sine").any():
        periods = np.where(waves, first, real(1))
        turns = graph("Add", graph("Div", graph("Mod", values, periods, fmod=1), periods), second)
        angles = graph("Mul", turns, np.array(2 * np.pi, real))
        made = graph("Where", waves, graph.in_float32("Sin", angles, real), made)
    if (indicators := np.isin(forms, ("indicator", "outside"))).any():
        outside = graph("Or", graph("Less", values, first), graph("Greater", values, second))
        bits = graph.cast(graph("Xor", outside, forms == "indicator"), real)
        made = graph(
            "Where", graph("And", indicators, graph("Not", graph("IsNaN", values))), bits, made
        )
    return made


def _values(graph: Graph, features: str, encoding: Encoding, real: type) -> tuple[str, int]:
    """Return the values that one time step's features stand for, and their number."""
    parts, width = [], 0
    for column, block in zip(encoding.columns, encoding.blocks, strict=True):
        if column.role == "time":
            continue
        own = graph.take(
            features, range(block.start, block.start + (column.indicators or column.length))
        )
        if column.role == "category":
            own = graph.cast(graph("ArgMax", graph.cast(own, np.float32), axis=1), real)
        elif column.role == "boolean":
            own = graph.cast(graph("Greater", own, np.array(0.5, real)), real)
        elif column.knee:
            own = graph("Mul", graph.in_float32("Sinh", own, real), np.array(column.knee, real))
            own = graph("Add", own, np.array(column.centre, real))
        parts.append(own)
        width += column.length
    if not parts:
        raise InputError(
            "this model's features are all times, which cannot be rebuilt; export its encoder"
        )
    return graph("Concat", *parts, axis=1), width


class _Exporter:
    """Builds the parts of a model's graph."""

    def __init__(self, model: Model, part: str) -> None:
        self.model, self.graph, self.encoding = model, Graph(), model.schema.encoding
        scaler, self.window = model.schema.scaler, model.schema.window
        wide = (
            (np.abs(scaler.offset) > _SAFE_OFFSET * scaler.scale).any()
            or np.abs(np.log10(scaler.scale)).max() > 30
            or any(
                own.role == "time" or abs(own.centre) > _SAFE_OFFSET * own.knee
                for own in self.encoding.columns
            )
        )
        self.real: type = np.float64 if wide else np.float32
        #: A score magnifies the round-off of scaling, so a detector scales in 64 bits.
        self.exact: type = np.float64 if part == "detector" else self.real
        self._offset, self._scale = (
            np.tile(values, self.window).astype(self.real)
            for values in (scaler.offset, scaler.scale)
        )
        self._layers: dict[int, list[str]] = {}

    def scaled(self, rows: str, steps: int) -> str:
        """Return the scaled features of rows that hold some time steps. A gap stays NaN."""
        graph, scaler, real = self.graph, self.model.schema.scaler, self.exact
        rows = graph.reshape(graph.cast(rows, real), self.encoding.width)
        if self.encoding.columns:
            rows = _features(graph, rows, self.encoding.features, real)
        rows = graph(
            "Div", graph("Sub", rows, scaler.offset.astype(real)), scaler.scale.astype(real)
        )
        return graph.reshape(graph.cast(rows, np.float32), steps * self.encoding.outputs)

    def filled(self, given: str) -> str:
        """Return the network's inputs, with any gaps filled."""
        graph, schema = self.graph, self.model.schema
        if schema.missing not in ("mean", "mask"):
            return given
        gaps = graph("IsNaN", given)
        inputs = graph("Where", gaps, schema.fills, given)
        for _ in range(_core.REFILLS if schema.missing == "mask" and schema.classes is None else 0):
            inputs = graph("Where", gaps, self.layers(inputs, 0, len(self.model.parameters)), given)
        return inputs

    def score(self, rows: str) -> str:
        """Return the anomaly score, as the core makes it."""
        graph, model, distance = self.graph, self.model, self.model.distance
        largest = np.array(_core.LARGEST, np.float32)
        given = graph.clamp(self.scaled(rows, model.reach + 1), -largest, largest)
        if not distance:
            return self._error(given)
        width, count = model.widths[0], self.encoding.outputs
        if distance.jumps:
            gain, shift = (np.tile(own, self.window) for own in astuple(distance.jumps)[:2])
            now, before = (graph.take(given, range(start, start + width)) for start in (count, 0))
            steps = graph("Add", graph("Mul", graph("Sub", now, before), gain), shift)
            given = graph("Where", gain > 0, graph.clamp(steps, -largest, largest), now)
        low, high, surprise = np.tile(distance.limits, self.window)
        shown, zero = graph.clamp(given, low, high), np.zeros((), np.float32)
        outside = graph("Or", graph("Less", given, low), graph("Greater", given, high))
        excess = graph(
            "Where", graph("And", outside, surprise == 0), graph("Sub", given, shown), zero
        )
        inputs = self.filled(shown)
        parts = [self.layers(inputs, 0, model.code_depth)]
        outputs = self.layers(parts[0], model.code_depth, len(model.parameters))
        parts.append(residual := graph("Sub", graph("Sub", outputs, inputs), excess))
        if self.window > 1:
            squares = graph("Mul", residual, residual)
            parts[1:] = self._over_window(residual), graph("Sqrt", self._over_window(squares))
        centred = graph("Sub", graph("Concat", *parts, axis=1), distance.whitening.centre)
        whitened = graph("MatMul", centred, distance.whitening.matrix)
        score = graph.total(graph("Mul", whitened, whitened))
        if distance.whitening.weights.any():
            weighed = graph("Mul", graph("Mul", centred, centred), distance.whitening.weights)
            score = graph("Abs", graph("Sub", score, graph.total(weighed)))
        return graph("Add", score, graph.total(graph("Where", outside, surprise, zero)))

    def _over_window(self, values: str) -> str:
        steps = self.graph("Reshape", values, np.array([0, self.window, -1], np.int64))
        return self.graph("ReduceMean", steps, axes=[1], keepdims=0)

    def _error(self, given: str) -> str:
        graph, zero, one = self.graph, np.zeros((), np.float32), np.ones((), np.float32)
        inputs = self.filled(given)
        residual = graph("Sub", self.layers(inputs, 0, len(self.model.parameters)), inputs)
        # Only a masked gap does not count.
        gaps = graph("And", graph("IsNaN", given), np.array(self.model.schema.missing == "mask"))
        squares = self._over_window(graph("Where", gaps, zero, graph("Mul", residual, residual)))
        present = self._over_window(graph("Where", gaps, zero, one))
        squares = graph(
            "Div", squares, graph("Max", present, np.array(1 / self.window, np.float32))
        )
        shares = graph("Mul", graph("Ceil", present), self.encoding.shares.astype(np.float32))
        return graph("Div", graph.total(squares), graph("Max", graph.total(shares), one))

    def layers(self, signal: str, first: int, end: int) -> str:
        """Run some layers. Their weights are stored once, however often they are run."""
        graph = self.graph
        for index in range(first, end):
            if index not in self._layers:
                weight, bias = self.model.parameters[index]
                self._layers[index] = [self._weights(weight), graph.constant(bias)]
            signal = graph("Gemm", signal, *self._layers[index], transB=1)
            if (activation := self.model.activations[index]) == "step":
                signal = graph.cast(graph("Greater", signal, np.zeros((), np.float32)), np.float32)
            else:
                signal = graph(_OPERATORS[activation], signal)
        return signal

    def _weights(self, weight: Floats) -> str:
        """Store weights: as integers and a scale for each neuron, if they have few levels."""
        if not (count := self.model.weight_levels):
            return self.graph.constant(weight)
        places, scales = split_levels(weight, count)
        # An even number of levels are whole numbers only in halves of their spacing.
        halves = 2 - count % 2
        whole = (2 * places.astype(np.int32) - (count - 1)) * halves // 2
        whole = whole.astype(np.int8 if (count - 1) * halves < 256 else np.int32)
        return self.graph("DequantizeLinear", whole, scales / np.float32(halves), axis=0)

    def reconstruction(self, outputs: str) -> tuple[str, int]:
        """Return the rows that the network's outputs stand for, and their width."""
        graph = self.graph
        rows = graph("Add", graph("Mul", graph.cast(outputs, self.real), self._scale), self._offset)
        if not self.encoding.columns:
            return rows, self.model.widths[-1]
        rows, width = _values(
            graph, graph.reshape(rows, self.encoding.outputs), self.encoding, self.real
        )
        return graph.reshape(rows, self.window * width), self.window * width


def serialised(model: Model, part: str) -> bytes:
    """Return a part of an autoencoder, or a whole classifier.

    Rows are 32-bit floats in the data's own units, or 64-bit if 32 could not hold a column.
    """
    exporter = _Exporter(model, part)
    graph, helper, schema = exporter.graph, exporter.graph.onnx.helper, model.schema
    first = model.code_depth if part == "decoder" else 0
    end = model.code_depth if part == "encoder" else len(model.parameters)
    steps, facts = schema.window, dict[str, object]()

    def port(name: str, dtype: type, *width: int) -> Any:
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, kind, ["n", *width])

    if part == "detector":
        steps, threshold = model.reach + 1, model.threshold()
        score = graph.cast(graph("Identity", exporter.score("rows"), name="score"), np.float64)
        graph("Greater", score, np.array(threshold), name="is_anomaly")
        results = [port("score", np.float32), port("is_anomaly", np.bool_)]
        facts |= {"threshold": threshold, "persistence": model.persistence}
    else:
        signal = "codes" if first else exporter.filled(exporter.scaled("rows", steps))
        signal, width = exporter.layers(signal, first, end), model.widths[end]
        results = [port("probabilities" if model.is_classifier else "codes", np.float32, width)]
        if part != "encoder" and not model.is_classifier:
            signal, width = exporter.reconstruction(signal)
            results = [port("reconstruction", exporter.real, width)]
        graph("Identity", signal, name=results[0].name)
    source = (
        port("codes", np.float32, model.widths[first])
        if first
        else port("rows", exporter.real, steps * schema.encoding.width)
    )
    body = helper.make_graph(graph.nodes, part, [source], results, graph.constants)
    exported = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
        producer_name="evoae-rs",
        producer_version=__version__,
    )
    facts["columns"] = [
        {"name": own.name, "role": own.role, "length": own.length, "levels": own.levels}
        for own in map(schema.columns.__getitem__, schema.columns.features)
    ]
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in facts.items()})
    content: bytes = exported.SerializeToString()
    return content
