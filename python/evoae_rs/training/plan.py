"""Settings resolved against the data, and the checks that a run can be honoured."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evoae_rs.data.dataset import Dataset
from evoae_rs.data.splits import Splits, make_splits
from evoae_rs.detection.outliers import without_outliers
from evoae_rs.detection.sample import Sample
from evoae_rs.errors import InputError, listing, quoted
from evoae_rs.limits import MAX_GENES, check_memory
from evoae_rs.model import Model
from evoae_rs.settings import BUDGETS, DECLARED, Given, parse, spelt
from evoae_rs.settings.methods import METHODS, Problem
from evoae_rs.settings.resolved import (
    Applied,
    DataSettings,
    MethodSettings,
    NetworkSettings,
    Resolved,
    with_defaults,
)
from evoae_rs.system.cores import threads_for
from evoae_rs.training.shape import Shape, default_generations, default_layers, default_rate
from evoae_rs.training.stage import memory_needed

#: What each output activation can reach.
_RANGES = {
    "logistic": (0, 1),
    "step": (0, 1),
    "softmax": (0, 1),
    "tanh": (-1, 1),
    "relu": (0, math.inf),
}
#: The settings that a starting model fixes.
_INHERITED = (
    "layers",
    "activation",
    "code_activation",
    "output_activation",
    "window",
    "task",
    "target",
)


@dataclass(frozen=True)
class Plan:
    """A run that has been checked: its resolved settings, its rows and its network's shape."""

    settings: Resolved
    splits: Splits
    shape: Shape
    #: About how many bytes training takes, apart from the rows.
    memory: float
    #: The rows from which an autoencoder's score and threshold are made.
    sample: Sample | None
    #: How many training rows a detector leaves out.
    outliers: int

    def remarks(self) -> list[str]:
        """Say how the rows are taken in time, and how many are outliers."""
        schema, notes = self.splits.schema, []
        if self.splits.chronological:
            notes.append(f"split in order of {quoted(schema.order) if schema.order else 'rows'}")
        if self.sample and self.sample.jumps:
            names = listing(self.sample.jumps.columns(schema), 60)
            notes.append(f"watched for jumps only, since they drift: {names}")
        if self.outliers:
            notes.append(f"training rows left out as plain outliers: {self.outliers:,}")
        return notes


def data_settings(given: Given) -> DataSettings:
    """Resolve what splitting reads, which is none of the settings that wait on the data's width."""
    return DataSettings.of(with_defaults(replace(given, layers=given.layers or ()), DECLARED))


def make_plan(
    given: Given, dataset: Dataset, start: Model | None, optional: Collection[str] = ()
) -> Plan:
    """Resolve settings against data, and against the model that training starts from, if any.

    The `optional` settings are dropped, and not refused, where they would do nothing.
    """
    given = replace(given, **_inherited(given, start))
    data, entry = data_settings(given), METHODS[given.method]
    if data.window > 1 and data.chronological is False:
        raise InputError(
            "windows need a chronological split, or their rows would be on both sides of it"
        )
    if data.missing == "mask" and not entry.masks:
        raise InputError(
            f"{given.method} learns from whole rows and cannot mask a gap; "
            "use --missing drop or --missing mean"
        )
    splits = make_splits(dataset, data, start.schema if start else None)
    given = replace(given, split=splits.shares, chronological=splits.chronological)
    sample, outliers = None, 0
    if data.target is None:
        drift = splits.chronological and given.scoring != "error"
        sample = Sample.of(splits.schema, splits.train, splits.validation, drift=drift)
    if data.task == "anomaly":
        train = without_outliers(splits.schema, splits.train)
        alone = splits.validation is splits.train
        outliers = len(splits.train[0]) - len(train[0])
        splits = replace(splits, train=train, validation=train if alone else splits.validation)
    rows, width = splits.train[0].shape
    if chose_layers := given.layers is None:
        kind = data.task if data.target is None else "classes"
        given = replace(given, layers=default_layers(entry, rows, width, kind))
    if data.task == "anomaly" and not entry.linear:
        given = _as_detector(given, chose_layers)
    applied = with_defaults(given, optional)
    if data.target is None:
        applied["output_activation"] = _output_activation(applied, splits)
    network, method = NetworkSettings.of(applied), MethodSettings.of(applied)
    shape = _shape(network, splits)
    problem = Problem(shape, network.loss, method.batch_rows(rows), method.options)
    _check(network, method, problem)
    if start and (start.widths != list(shape.widths) or start.activations != shape.activations):
        raise InputError("the starting model's layers differ from those of its settings")
    if not applied.keys() & BUDGETS:
        applied["generations"] = default_generations(entry, problem, rows, data.task)
    if entry.rate:
        applied.setdefault("learning_rate", default_rate(entry, problem))
    settings = Resolved.of(applied)
    memory = memory_needed(settings, shape, rows, threads_for(settings.n_jobs))
    check_memory(
        memory, f"training {shape.genes:,} genes", "lower --layers, --population or --batch-size"
    )
    return Plan(settings, splits, shape, memory, sample, outliers)


def _as_detector(given: Given, chose_layers: bool) -> Given:
    """Give a detector its noise, and a wide code the activation that makes it worth its width."""
    if given.noise is None:
        given = replace(given, noise=0.1, noise_kind=given.noise_kind or "swap")
    if chose_layers and given.code_activation is None:
        given = replace(given, code_activation="leaky-relu")
    return given


def _inherited(given: Given, start: Model | None) -> dict[str, Any]:
    theirs = parse(start.settings) if start else {}
    for name in _INHERITED[:-2] if start else ():
        if getattr(given, name) not in (None, theirs.get(name)):
            raise InputError(
                f"{spelt(name)} is {theirs.get(name)} in the starting model, and cannot change"
            )
    if start and given.target is not None and not start.is_classifier:
        raise InputError("the starting model is an autoencoder, not a classifier")
    return {
        name: theirs[name] for name in _INHERITED if name in theirs and getattr(given, name) is None
    }


def _output_activation(applied: Applied, splits: Splits) -> str:
    """Return an autoencoder's output activation, once it is known to reach the data."""
    low, high = float(splits.train[0].min()), float(splits.train[0].max())
    unit = low >= 0 and 0 < high <= 1 and applied.get("scale") != "standard"
    fitting = "logistic" if unit and not METHODS[applied["method"]].linear else "linear"
    activation: str = applied.get("output_activation", fitting)
    least, most = _RANGES.get(activation, (-math.inf, math.inf))
    # A starting model's scaler was fitted to other rows, which these may overstep a little.
    slack = 0.5 if "from_run" in applied else 1e-6
    if low < least - slack or high > most + slack:
        raise InputError(
            f"a {activation} output cannot reach the scaled data, "
            f"which spans {low:.3g} to {high:.3g}; "
            "use --output-activation linear or --scale minmax"
        )
    return activation


def _shape(network: NetworkSettings, splits: Splits) -> Shape:
    (inputs, targets), layers, output = splits.train, network.layers, network.output_activation
    width, hidden = inputs.shape[1], network.activation
    if targets is not None and splits.schema.classes is not None:
        widths = (width, *layers, targets.shape[1])
        return Shape(widths, (*[hidden] * len(layers), output), classifier=True)
    if not layers:
        raise InputError("layers must hold at least the code's width")
    if output == "softmax" and np.abs(inputs.sum(axis=1) - 1).max() > 1e-2:
        raise InputError("a softmax output adds up to 1, and the scaled rows do not")
    side = [hidden] * (len(layers) - 1)
    activations = (*side, network.code_activation, *side, output)
    return Shape((width, *layers, *layers[-2::-1], width), activations)


def _check(network: NetworkSettings, method: MethodSettings, problem: Problem) -> None:
    if network.loss == "cross-entropy" and network.output_activation not in ("logistic", "softmax"):
        raise InputError(
            "cross-entropy needs a logistic output, and so data in [0, 1]; use --scale minmax"
        )
    if objection := method.entry.objection(problem):
        raise InputError(objection)
    if callable(network.loss) and not method.entry.own_loss:
        able = " or ".join(name for name, entry in METHODS.items() if entry.own_loss)
        raise InputError(
            f"a loss of your own needs method {able}: {method.name} looks inside the loss"
        )
    if network.noise_kind != "gaussian" and network.noise >= 1:
        kind = "masking" if network.noise_kind == "mask" else "swapping"
        raise InputError(f"{kind} noise is a share of the inputs, so it must be below 1")
    if (genes := problem.shape.genes) > MAX_GENES:
        raise InputError(
            f"the network has {genes:,} genes, and the limit is {MAX_GENES:,}; lower --layers"
        )
