"""The model file. docs/files.md describes it."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.baselines import Baselines
from evoae_rs.data.dataset import Columns
from evoae_rs.data.scaling import Scaler
from evoae_rs.data.splits import Schema
from evoae_rs.errors import InputError
from evoae_rs.model import Model
from evoae_rs.settings import as_mapping, parse
from evoae_rs.storage.tensors import checksum, damage_in, read_tensors, write_tensors

MODEL = "model.safetensors"


def pack(model: Model) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a model's tensors, and the rest as plain values."""
    schema = model.schema
    tensors: dict[str, Array] = {
        f"scaler.{name}": values for name, values in asdict(schema.scaler).items()
    }
    for index, (weight, bias) in enumerate(model.parameters):
        tensors |= {f"layers.{index}.weight": weight, f"layers.{index}.bias": bias}
    if model.baselines is not None:
        tensors |= {
            "mean": model.baselines.mean,
            "pca.components": model.baselines.components,
            "calibration": model.calibration,
        }
    return tensors, {
        "activations": model.activations,
        "columns": asdict(schema.columns),
        "window": schema.window,
        "missing": schema.missing,
        "target": schema.target,
        "classes": None if schema.classes is None else schema.classes.tolist(),
        "image_shape": schema.image_shape,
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

    names, window = facts["columns"], facts["window"]
    columns = Columns(
        tuple(map(str, names["features"])),
        tuple(map(str, names["everything"])),
        bool(names["named"]),
    )
    scaler = Scaler(
        *(
            tensor(f"scaler.{name}", np.float64, len(columns.features))
            for name in ("offset", "scale", "fill")
        )
    )
    classes = (
        None
        if facts["classes"] is None
        else np.array(facts["classes"]).reshape(len(facts["classes"]))
    )
    inputs, shape = window * len(columns.features), facts["image_shape"]
    settings = as_mapping(parse({**facts["settings"], "missing": facts["missing"]}))
    schema = Schema(
        columns,
        scaler,
        window,
        settings["missing"],
        facts["target"],
        classes,
        shape and tuple(map(int, shape)),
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
        sound = (
            model.widths == model.widths[::-1]
            and len(parameters) % 2 == 0
            and len(model.calibration)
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
        and set(columns.features) <= set(columns.everything)
    ):
        raise ValueError("its layers, columns and scaler do not fit one another")
    return model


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
