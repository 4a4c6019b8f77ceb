"""Settings resolved against the data, and the checks that a run can be honoured."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evoae_rs.data.dataset import Dataset
from evoae_rs.data.splits import Splits, make_splits
from evoae_rs.errors import InputError
from evoae_rs.limits import MAX_GENES, check_memory
from evoae_rs.model import Model
from evoae_rs.settings import BUDGETS, KEYS, Settings, core, parse, with_defaults
from evoae_rs.training.shape import (
    Shape,
    batch_rows,
    default_generations,
    default_layers,
    default_rate,
)

#: What each output activation can reach.
_RANGES = {
    "logistic": (0, 1),
    "step": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, math.inf),
}
#: The settings that a starting model fixes.
_INHERITED = ("layers", "activation", "code_activation", "output_activation", "window", "target")


@dataclass(frozen=True)
class Plan:
    """A run that has been checked: its resolved settings, its rows and its network's shape."""

    settings: Settings
    splits: Splits
    shape: Shape


def make_plan(
    given: Settings, dataset: Dataset, start: Model | None, *, refuse_unused: bool = True
) -> Plan:
    """Resolve settings against data, and against the model that training starts from, if any."""
    given = replace(given, **_inherited(given, start))
    # Splitting reads none of the settings that wait on the data's width.
    early = with_defaults(replace(given, layers=given.layers or ()), refuse_unused=False)
    if (early.window or 1) > 1 and not early.chronological:
        raise InputError(
            "windows need a chronological split, or their rows would be on both sides of it"
        )
    splits = make_splits(dataset, early, start.schema if start else None)
    rows, width = splits.train[0].shape
    layers = default_layers(given, rows, width) if given.layers is None else given.layers
    settings = with_defaults(
        replace(given, layers=layers, split=splits.shares), refuse_unused=refuse_unused
    )
    if settings.target is None:
        _fit_output(settings, float(splits.train[0].min()), float(splits.train[0].max()))
    shape = _shape(settings, splits)
    _check_method(settings, shape)
    if start and (start.widths != list(shape.widths) or start.activations != shape.activations):
        raise InputError("the starting model's layers differ from those of its settings")
    _check_size(settings, shape, rows)
    if all(getattr(settings, budget) is None for budget in BUDGETS):
        settings.generations = default_generations(settings, shape, rows)
    if settings.learning_rate is None and settings.schedule is not None:
        settings.learning_rate = default_rate(settings, shape, rows)
    core.method(settings)
    return Plan(settings, splits, shape)


def _inherited(given: Settings, start: Model | None) -> dict[str, Any]:
    theirs = parse(start.settings) if start else {}
    for name in _INHERITED[:-1] if start else ():
        if getattr(given, name) not in (None, theirs.get(name)):
            raise InputError(
                f"{KEYS[name].replace('_', '-')} is {theirs.get(name)} in the starting model, "
                "and cannot change"
            )
    if start and given.target is not None and not start.is_classifier:
        raise InputError("the starting model is an autoencoder, not a classifier")
    return {
        name: theirs[name] for name in _INHERITED if name in theirs and getattr(given, name) is None
    }


def _fit_output(settings: Settings, low: float, high: float) -> None:
    if settings.output_activation is None:
        unit = (
            low >= 0
            and 0 < high <= 1
            and settings.method != "hebbian"
            and settings.scale != "standard"
        )
        settings.output_activation = "logistic" if unit else "linear"
    least, most = _RANGES.get(settings.output_activation, (-math.inf, math.inf))
    # A starting model's scaler was fitted to other rows, which these may overstep a little.
    slack = 0.5 if settings.from_run else 1e-6
    if low < least - slack or high > most + slack:
        raise InputError(
            f"a {settings.output_activation} output cannot reach the scaled data, "
            f"which spans {low:.3g} to {high:.3g}; "
            "use --output-activation linear or --scale minmax"
        )
    if settings.loss == "cross-entropy" and settings.output_activation not in (
        "logistic",
        "softmax",
    ):
        raise InputError(
            "cross-entropy needs a logistic output, and so data in [0, 1]; use --scale minmax"
        )


def _shape(settings: Settings, splits: Splits) -> Shape:
    (inputs, targets), layers = splits.train, tuple(settings.layers or ())
    width, hidden = inputs.shape[1], str(settings.activation)
    if targets is not None:
        return Shape((width, *layers, targets.shape[1]), (*[hidden] * len(layers), "softmax"))
    if not layers:
        raise InputError("layers must hold at least the code's width")
    if settings.output_activation == "softmax" and np.abs(inputs.sum(axis=1) - 1).max() > 1e-2:
        raise InputError("a softmax output adds up to 1, and the scaled rows do not")
    side = [hidden] * (len(layers) - 1)
    activations = (*side, str(settings.code_activation), *side, str(settings.output_activation))
    return Shape((width, *layers, *layers[-2::-1], width), activations)


def _check_method(settings: Settings, shape: Shape) -> None:
    if settings.method == "genewise" and settings.crossover != "mmx":
        raise InputError(
            "genewise takes only the mmx crossover: BLX has no smallest width, "
            "so it would never leave the founder"
        )
    if settings.method == "hebbian" and (
        shape.activations != ("linear", "linear") or settings.loss != "mse"
    ):
        raise InputError("hebbian trains only a linear autoencoder with one code layer, under mse")
    if callable(settings.loss) and settings.method != "ssga":
        raise InputError(
            f"a loss of your own needs method ssga: {settings.method} looks inside the loss"
        )
    if settings.noise_kind == "mask" and (settings.noise or 0) >= 1:
        raise InputError("masking noise is a share of the inputs, so it must be below 1")


def _check_size(settings: Settings, shape: Shape, rows: int) -> None:
    if shape.genes > MAX_GENES:
        raise InputError(
            f"the network has {shape.genes:,} genes, and the limit is {MAX_GENES:,}; lower --layers"
        )
    kept = {"ssga": (settings.population or 0), "genewise": (settings.parents or 0)}.get(
        settings.method, 3
    )
    # What a method keeps is copied once more for a checkpoint, beside children and the best model.
    genomes = 2 * kept + 2 * (settings.pairs or 1) + 6
    batch = (
        batch_rows(settings, rows)
        if settings.method in ("genewise", "hebbian")
        else min(rows, 1024)
    )
    signals = 8 * (batch + 64) * sum(width + 32 for width in shape.widths)
    check_memory(
        4 * (genomes * shape.genes + signals),
        f"training {shape.genes:,} genes",
        "lower --layers, --population or --batch-size",
    )
