"""ONNX export, with the scaling inside the graph."""

from pathlib import Path
from typing import Any

import numpy as np

from evoae_rs import __version__
from evoae_rs.arrays import Array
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
    """A chain of nodes, each of which takes the last one's output."""

    def __init__(self, start: str) -> None:
        self.onnx, self.last = extra("onnx", "onnx"), start
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def add(self, operator: str, *constants: Array, name: str = "", **attributes: Any) -> None:
        name = name or f"{operator.lower()}_{len(self.nodes)}"
        tensors = [
            self.onnx.numpy_helper.from_array(value, f"{name}_{index}")
            for index, value in enumerate(constants)
        ]
        self.nodes.append(
            self.onnx.helper.make_node(
                operator, [self.last, *(tensor.name for tensor in tensors)], [name], **attributes
            )
        )
        self.constants += tensors
        self.last = name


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
    scaler, window = model.schema.scaler, model.schema.window
    wide = (np.abs(scaler.offset) > _SAFE_OFFSET * scaler.scale).any() or np.abs(
        np.log10(scaler.scale)
    ).max() > 30
    offset, scale = (
        np.tile(values, window).astype(np.float64 if wide else np.float32)
        for values in (scaler.offset, scaler.scale)
    )
    first = model.code_depth if part == "decoder" else 0
    end = model.code_depth if part == "encoder" else len(model.parameters)
    source = "codes" if part == "decoder" else "rows"
    result = (
        "probabilities"
        if model.is_classifier
        else "codes"
        if part == "encoder"
        else "reconstruction"
    )

    graph = _Graph(source)
    helper, types = graph.onnx.helper, graph.onnx.TensorProto
    row_type = types.DOUBLE if wide else types.FLOAT
    if source == "rows":
        graph.add("Sub", offset)
        graph.add("Div", scale)
        graph.add("Cast", to=types.FLOAT)
    for (weight, bias), activation in zip(
        model.parameters[first:end], model.activations[first:end], strict=True
    ):
        graph.add("Gemm", weight, bias, transB=1)
        if activation == "step":
            graph.add("Greater", np.zeros((), np.float32))
            graph.add("Cast", to=types.FLOAT)
        else:
            graph.add(_OPERATORS[activation])
    if result == "reconstruction":
        graph.add("Cast", to=row_type)
        graph.add("Mul", scale)
        graph.add("Add", offset)
    graph.add("Identity", name=result)

    def port(name: str, width: int) -> Any:
        return helper.make_tensor_value_info(
            name, row_type if name in ("rows", "reconstruction") else types.FLOAT, ["n", width]
        )

    body = helper.make_graph(
        graph.nodes,
        part,
        [port(source, model.widths[first])],
        [port(result, model.widths[end])],
        graph.constants,
    )
    exported = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
        producer_name="evoae-rs",
        producer_version=__version__,
    )
    write_bytes(path, exported.SerializeToString())
