"""A builder of ONNX graphs."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.errors import extra


class Graph:
    """Nodes, whose inputs are the names of other nodes' outputs, or constants."""

    def __init__(self) -> None:
        self.onnx = extra("onnx", "onnx")
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, value: Array) -> str:
        """Store a value, and return its name."""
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
        """Convert to another type."""
        return self("Cast", value, to=self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def in_float32(self, operator: str, value: str, dtype: type) -> str:
        """Apply a function that runtimes have for 32 bits only."""
        return self.cast(self(operator, self.cast(value, np.float32)), dtype)

    def reshape(self, value: str, width: int) -> str:
        """Make rows of some width."""
        return self("Reshape", value, np.array([-1, width], np.int64))

    def take(self, value: str, places: Iterable[int]) -> str:
        """Take some columns."""
        return self("Gather", value, np.fromiter(places, np.int64), axis=1)

    def clamp(self, value: str, low: Array, high: Array) -> str:
        """Bring values within limits. NaN stays NaN."""
        value = self("Where", self("Less", value, low), low, value)
        return self("Where", self("Greater", value, high), high, value)

    def total(self, value: str, *, keep: bool = False) -> str:
        """Add up each row."""
        return self("ReduceSum", value, np.array([1], np.int64), keepdims=int(keep))
