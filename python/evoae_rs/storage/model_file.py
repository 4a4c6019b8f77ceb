"""The model file. docs/files.md describes it."""

import math
from collections.abc import Callable
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.baselines import Baselines
from evoae_rs.data.columns import ROLES, Column, Columns
from evoae_rs.data.encoding import Encoding
from evoae_rs.data.scaling import Scaler
from evoae_rs.data.schema import Schema
from evoae_rs.data.times import DAY, WEEK
from evoae_rs.detection.distance import Distance
from evoae_rs.detection.jumps import Jumps
from evoae_rs.detection.whitening import Whitening
from evoae_rs.errors import InputError, quoted
from evoae_rs.limits import MAX_COLUMNS
from evoae_rs.model import Model
from evoae_rs.settings import as_mapping, parse
from evoae_rs.storage.tensors import checksum, damage_in, read_tensors, write_tensors

MODEL = "model.safetensors"
_SCALER = ("offset", "scale", "fill")


def _pack_columns(columns: Columns) -> dict[str, Any]:
    """Return columns as plain values. A column's details are those that differ from a number's."""
    usual = vars(Column(""))
    details = [
        {key: value for key, value in vars(column).items() if value != usual[key] or key == "name"}
        for column in columns.details
    ]
    return {each.name: getattr(columns, each.name) for each in fields(columns)} | {
        "details": details
    }


def _unpack_columns(facts: dict[str, Any]) -> Columns:
    def column(own: dict[str, Any]) -> Column:
        usual = vars(Column("", since="", day_first=False))
        found = Column(**{key: type(usual[key])(value) for key, value in own.items()})
        sound = (
            found.role in ROLES
            and all(isinstance(level, str) for level in found.levels)
            and (found.role == "category") <= found.indicators <= max(1, len(found.levels))
            and 0 < found.length <= (MAX_COLUMNS if found.role == "vector" else 1)
            and set(found.periods) <= {DAY, WEEK}
            and all(
                0 <= number < math.inf for number in (found.knee, found.surprise, abs(found.centre))
            )
        )
        if not sound:
            raise ValueError(f"column {quoted(found.name)} is not described as it should be")
        return found

    features, everything, na_values = (
        tuple(map(str, facts[key])) for key in ("features", "everything", "na_values")
    )
    if facts["decimal"] not in (None, ".", ","):
        raise ValueError("its decimal mark is neither a point nor a comma")
    details = tuple(map(column, facts["details"]))
    return Columns(features, everything, bool(facts["named"]), details, facts["decimal"], na_values)


def pack(model: Model) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a model's tensors, and the rest as plain values."""
    schema = model.schema
    tensors: dict[str, Array] = {f"scaler.{name}": getattr(schema.scaler, name) for name in _SCALER}
    for index, (weight, bias) in enumerate(model.parameters):
        tensors |= {f"layers.{index}.weight": weight, f"layers.{index}.bias": bias}
    if model.baselines is not None:
        tensors |= {
            "mean": model.baselines.mean,
            "pca.components": model.baselines.components,
            "calibration": model.calibration,
        }
    if distance := model.distance:
        parts = {"limits": distance.limits, **vars(distance.whitening)}
        parts |= {"jumps": np.array(astuple(distance.jumps))} if distance.jumps else {}
        tensors |= {f"score.{name}": values for name, values in parts.items()}
    return tensors, {
        "activations": model.activations,
        "columns": _pack_columns(schema.columns),
        "robust": schema.scaler.robust,
        "window": schema.window,
        "missing": schema.missing,
        "target": schema.target,
        "classes": None if schema.classes is None else schema.classes.tolist(),
        "image_shape": schema.image_shape,
        "order": schema.order,
        "tail": model.tail,
        "margin": model.margin,
        "threshold": model.threshold() if len(model.calibration) else None,
        "settings": model.settings,
    }


def unpack(tensors: dict[str, Array], facts: dict[str, Any]) -> Model:
    """Rebuild a model, checking that its parts fit one another."""

    def tensor(name: str, dtype: type, *shape: int) -> Array:
        found = tensors[name]
        fits = found.ndim == len(shape) and all(
            size in (-1, own) for size, own in zip(shape, found.shape, strict=True)
        )
        if found.dtype != dtype or not fits or not np.isfinite(found).all():
            raise ValueError(f"{name} has the wrong type or shape, or is not finite")
        return found

    columns, window = _unpack_columns(facts["columns"]), facts["window"]
    width = Encoding(columns).outputs
    offset, scale, fill = (tensor(f"scaler.{name}", np.float64, width) for name in _SCALER)
    scaler = Scaler(offset, scale, fill, bool(facts["robust"]))
    classes = (
        None
        if facts["classes"] is None
        else np.array(facts["classes"]).reshape(len(facts["classes"]))
    )
    inputs, shape = window * width, facts["image_shape"]
    settings = as_mapping(parse({**facts["settings"], "missing": facts["missing"]}))
    schema = Schema(
        columns,
        scaler,
        window,
        settings["missing"],
        facts["target"],
        classes,
        shape and tuple(map(int, shape)),
        facts["order"],
    )
    parameters = [
        (
            tensor(f"layers.{index}.weight", np.float32, -1, -1),
            tensor(f"layers.{index}.bias", np.float32, -1),
        )
        for index in range(len(facts["activations"]))
    ]
    model = Model(parameters, tuple(facts["activations"]), schema, settings)
    model.network  # noqa: B018  The core checks the activations, and that each layer fits the next.
    if classes is None:
        model.baselines = Baselines(
            tensor("mean", np.float32, inputs), tensor("pca.components", np.float32, -1, inputs)
        )
        model.calibration = tensor("calibration", np.float64, -1)
        model.tail, model.margin = float(facts["tail"]), float(facts["margin"])
        if "score.limits" in tensors:
            model.distance = _unpack_distance(tensor, model, "score.jumps" in tensors)
        sound = (
            model.widths == model.widths[::-1]
            and len(parameters) % 2 == 0
            and len(model.calibration)
            and 0 <= model.tail < math.inf
            and 0 < model.margin < math.inf
            and "false_alarm_rate" in settings
        )
    else:
        sound = model.widths[-1] == len(classes) and isinstance(schema.target, str)
    fits = (
        type(window) is int
        and model.widths[0] == inputs
        and (not shape or math.prod(shape) == inputs)
    )
    if not (
        sound
        and fits
        and (scaler.scale > 1e-300).all()
        and {*columns.features, schema.order} <= {*columns.everything, None}
    ):
        raise ValueError("its layers, columns and scaler do not fit one another")
    return model


def _unpack_distance(tensor: Callable[..., Array], model: Model, jumps: bool) -> Distance:
    window, features = model.schema.window, model.schema.encoding.outputs
    width = model.widths[model.code_depth] + model.schema.residuals
    whitening = Whitening(
        tensor("score.centre", np.float32, width),
        tensor("score.weights", np.float32, width),
        tensor("score.matrix", np.float32, width, -1),
    )
    return Distance(
        window,
        tensor("score.limits", np.float32, 3, features),
        whitening,
        Jumps(*tensor("score.jumps", np.float32, 3, features)) if jumps else None,
    )


def digest_of(model: Model) -> str:
    """Return a digest of what a run takes from the model that it starts from."""
    tensors, facts = pack(model)
    taken = {
        name: each for name, each in tensors.items() if name.startswith(("layers.", "scaler."))
    }
    return checksum(taken, {name: facts[name] for name in ("activations", "columns", "classes")})


def save_model(model: Model, path: Path) -> None:
    """Write a model file."""
    write_tensors(path, "model", *pack(model))


def load_model(path: Path) -> Model:
    """Read a model file, or the one in a run folder."""
    file = path / MODEL if path.is_dir() else path
    if not file.exists():
        hint = "; finish the run with `evoae-rs resume`" if (path / "config.toml").exists() else ""
        raise InputError(f"there is no model at {path}{hint}")
    with damage_in(file):
        return unpack(*read_tensors(file, "model"))
