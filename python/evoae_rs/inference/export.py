"""ONNX export, with the encoding, the scaling and the filling of gaps inside the graph."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evoae_rs import __version__, _core
from evoae_rs.arrays import Array
from evoae_rs.data.encoding import Encoding, Feature
from evoae_rs.errors import InputError, extra
from evoae_rs.model import Model
from evoae_rs.settings.parsers import choice
from evoae_rs.storage.files import write_bytes

PARTS = choice("autoencoder", "encoder", "decoder")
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


class _Graph:
    """Nodes, whose inputs are the names of other nodes' outputs, or constants."""

    def __init__(self) -> None:
        self.onnx = extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Array) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def __call__(
        self, operator: str, *inputs: str | Array, name: str = "", **attributes: Any
    ) -> str:
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        self.nodes.append(self.onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def cast(self, value: str, dtype: type) -> str:
        return self("Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def in_float32(self, operator: str, value: str, dtype: type) -> str:
        """Apply a function that runtimes have for 32 bits only."""
        return self.cast(self(operator, self.cast(value, np.float32)), dtype)

    def reshape(self, value: str, width: int) -> str:
        return self("Reshape", value, np.array([-1, width], np.int64))

    def take(self, value: str, places: Iterable[int]) -> str:
        return self("Gather", value, np.fromiter(places, np.int64), axis=1)


def _features(graph: _Graph, rows: str, features: Sequence[Feature], real: type) -> str:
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


def _values(graph: _Graph, features: str, encoding: Encoding, real: type) -> tuple[str, int]:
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

    def __init__(self, model: Model) -> None:
        self.model, self.graph, self.encoding = model, _Graph(), model.schema.encoding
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
        self._offset, self._scale = (
            np.tile(values, self.window).astype(self.real)
            for values in (scaler.offset, scaler.scale)
        )
        self._layers: dict[int, list[str]] = {}

    def inputs(self, rows: str) -> str:
        """Return the network's inputs, with any gaps filled."""
        graph, schema = self.graph, self.model.schema
        if self.encoding.columns:
            rows = _features(
                graph, graph.reshape(rows, self.encoding.width), self.encoding.features, self.real
            )
            rows = graph.reshape(rows, self.model.widths[0])
        given = graph.cast(graph("Div", graph("Sub", rows, self._offset), self._scale), np.float32)
        if schema.missing not in ("mean", "mask"):
            return given
        gaps = graph("IsNaN", given)
        inputs = graph("Where", gaps, schema.fills, given)
        for _ in range(_core.REFILLS if schema.missing == "mask" and schema.classes is None else 0):
            inputs = graph("Where", gaps, self.layers(inputs, 0, len(self.model.parameters)), given)
        return inputs

    def layers(self, signal: str, first: int, end: int) -> str:
        """Run some layers. Their weights are stored once, however often they are run."""
        graph = self.graph
        for index in range(first, end):
            if index not in self._layers:
                self._layers[index] = list(map(graph.constant, self.model.parameters[index]))
            signal = graph("Gemm", signal, *self._layers[index], transB=1)
            if (activation := self.model.activations[index]) == "step":
                signal = graph.cast(graph("Greater", signal, np.zeros((), np.float32)), np.float32)
            else:
                signal = graph(_OPERATORS[activation], signal)
        return signal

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


def export_onnx(model: Model, path: Path, part: str) -> None:
    """Write part of an autoencoder, or a whole classifier.

    Rows are 32-bit floats in the data's own units, or 64-bit if 32 could not hold a column.
    """
    try:
        part = PARTS(part)
    except ValueError as fault:
        raise InputError(f"part {fault}") from None
    if model.is_classifier and part != "autoencoder":
        raise InputError(f"a classifier has no {part}")
    if path.suffix.lower() != ".onnx":
        raise InputError(f"{path} must end in .onnx")
    exporter = _Exporter(model)
    graph, helper, schema = exporter.graph, exporter.graph.onnx.helper, model.schema
    first = model.code_depth if part == "decoder" else 0
    end = model.code_depth if part == "encoder" else len(model.parameters)
    signal = exporter.layers("codes" if first else exporter.inputs("rows"), first, end)
    result, width = "probabilities" if model.is_classifier else "codes", model.widths[end]
    if part != "encoder" and not model.is_classifier:
        result, (signal, width) = "reconstruction", exporter.reconstruction(signal)
    graph("Identity", signal, name=result)

    def port(name: str, width: int) -> Any:
        dtype = np.dtype(exporter.real if name in ("rows", "reconstruction") else np.float32)
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(dtype), ["n", width]
        )

    source = (
        port("codes", model.widths[first])
        if first
        else port("rows", schema.window * schema.encoding.width)
    )
    body = helper.make_graph(graph.nodes, part, [source], [port(result, width)], graph.constants)
    exported = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
        producer_name="evoae-rs",
        producer_version=__version__,
    )
    columns = [
        {"name": own.name, "role": own.role, "length": own.length, "levels": own.levels}
        for own in map(schema.columns.__getitem__, schema.columns.features)
    ]
    helper.set_model_props(exported, {"columns": json.dumps(columns)})
    write_bytes(path, exported.SerializeToString())
