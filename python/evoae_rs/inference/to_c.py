"""A model as one C99 header, with its scaling, its score and its threshold inside."""

import json
import re
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, StrictUndefined

from evoae_rs import __version__, _core
from evoae_rs.arrays import Array
from evoae_rs.data.columns import Column
from evoae_rs.data.encoding import Feature
from evoae_rs.errors import InputError, quoted
from evoae_rs.levels import packed, per_byte, split_levels
from evoae_rs.model import Model

_FORMS = ("plain", "asinh", "sine", "indicator", "outside")
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
#: A float holds a column to a hundredth of its deviation if its offset is within this many.
_FURTHEST_OFFSET = 2**17
_PER_LINE = 8


def _literal(value: float) -> str:
    return f"{min(max(np.float32(value), -_LARGEST_FLOAT), _LARGEST_FLOAT):.8e}f"


def _in_comment(text: str) -> str:
    """Return text as a JSON string in which nothing ends a comment or makes a trigraph."""
    return json.dumps(text).replace("*", r"\u002a").replace("??", r"?\u003f")


@dataclass
class _Tables:
    """The constant arrays that the code reads."""

    prefix: str
    arrays: dict[str, Array] = field(default_factory=dict)

    def whole(self, name: str, values: Array) -> str:
        """Store an array, and return its name."""
        values = np.asarray(values)
        small = np.min_scalar_type(int(values.max())) if values.dtype.kind in "iub" else np.float32
        self.arrays[name := f"{self.prefix}_{name}"] = values.astype(small).ravel()
        return name

    def read(self, name: str, values: Array, index: str) -> str:
        """Store an array, and return what reads it. Floats that 16 bits hold take no more."""
        if values.dtype.kind == "f" and len(values) > 16:
            bits = values.astype(np.float32).view(np.uint32)
            if not (bits & 0xFFFF).any():
                return f"{self.prefix}_widen({self.whole(name, bits >> 16)}[{index}])"
        return f"{self.whole(name, values)}[{index}]"

    def at(self, name: str, values: Array, index: str) -> str:
        """Return what reads one of some values. If they are all the same, none is stored."""
        values = np.asarray(values)
        if (values != values[0]).any():
            return self.read(name, values, index)
        return str(int(values[0])) if values.dtype.kind in "iub" else f"({_literal(values[0])})"

    def definitions(self) -> str:
        """Return the arrays as C."""
        found = []
        for name, values in self.arrays.items():
            real = values.dtype.kind == "f"
            cells = [f"{own:.8e}f" if real else str(own) for own in values.tolist()]
            starts = range(0, len(cells), _PER_LINE)
            lines = "".join(f"    {', '.join(cells[at : at + _PER_LINE])},\n" for at in starts)
            kind = "float" if real else f"{values.dtype}_t"
            found.append(f"static const {kind} {name}[{len(cells)}] = {{\n{lines}}};\n")
        return "".join(found)


def _described(column: Column, place: int) -> list[str]:
    """Return the comment's lines for a column that starts at some place in a row."""
    where = str(place) if column.length == 1 else f"{place}..{place + column.length - 1}"
    meaning = {
        "boolean": ": 0 or 1",
        "category": ": one of these numbers, or -1 for any other level",
        "time": f": seconds on the clock of {_in_comment(column.since)}"
        if column.since
        else ": seconds since a recent Thursday's midnight, such as Unix time % 604800",
    }
    levels = (f"      {code} = {_in_comment(level)}" for code, level in enumerate(column.levels))
    return [f"  [{where}] {_in_comment(column.name)}{meaning.get(column.role, '')}", *levels]


def _columns(model: Model) -> list[str]:
    columns = model.schema.columns
    if columns.of_array and not columns.details and not columns.passed:
        return [f"  [0..{len(columns.features) - 1}] the array's columns"]
    places = columns.places().items()
    return [line for name, place in places for line in _described(columns[name], place)]


def _check_range(model: Model) -> None:
    scaler, schema = model.schema.scaler, model.schema
    # A constant has the scale 1, and needs no digits.
    far = (np.abs(scaler.offset) > _FURTHEST_OFFSET * scaler.scale) & (scaler.scale != 1)
    beyond = (np.abs(np.log10(scaler.scale)) > 30) | (np.abs(scaler.offset) > 1e36)
    for feature in np.flatnonzero(far | beyond)[:1].tolist():
        raise InputError(
            f"32-bit floats cannot hold the variation of column "
            f"{quoted(schema.columns.features[schema.encoding.column_of(feature)])}; "
            "train on it in another unit or less its offset, or export to ONNX"
        )


def _features(model: Model) -> dict[str, Any]:
    """Return the features' fields as arrays, or nothing if they are the values themselves."""
    made: list[Feature] = model.schema.encoding.features
    if model.schema.encoding.for_core(1) is None:
        return {}
    first, second = np.array([own.constants for own in made], float).T
    return {
        "source": np.array([own.source for own in made]),
        "minus": np.array([0 if own.minus is None else own.minus + 1 for own in made]),
        "form": np.array([_FORMS.index(own.form) for own in made]),
        "first": first,
        "second": second,
        "forms": {own.form: _FORMS.index(own.form) for own in made},
    }


def header(model: Model, prefix: str) -> str:
    """Return the header, whose names all start with `prefix`."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,39}", prefix):
        raise InputError(
            f"prefix must be a letter and then up to 39 letters, digits or _, not {quoted(prefix)}"
        )
    _check_range(model)
    schema, tables = model.schema, _Tables(prefix)
    source = (files(__package__) / "header.h.jinja").read_text("utf-8")
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    offset = schema.scaler.offset.astype(np.float32)
    rest = schema.scaler.offset - offset
    names = {
        "model": model,
        "schema": schema,
        "p": prefix,
        "P": prefix.upper(),
        "np": np,
        "at": tables.at,
        "whole": tables.whole,
        "literal": _literal,
        "in_comment": _in_comment,
        "features": _features(model),
        # A second float makes up for a large offset's round-off, which the score would magnify.
        "offsets": (offset, rest * (np.abs(rest) > 2e-7 * schema.scaler.scale).any()),
        "split_levels": split_levels,
        "packed": packed,
        "per_byte": per_byte,
        "largest": _core.LARGEST,
        "refills": _core.REFILLS,
    }
    parts: Any = environment.from_string(source).make_module(names)
    code = parts.functions()
    flash = sum(values.nbytes for values in tables.arrays.values())
    return str(parts.file(__version__, _columns(model), flash, tables.definitions(), code))
