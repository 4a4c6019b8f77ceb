"""Settings once they are resolved: checked against one another, complete and grouped."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from evoae_rs.errors import InputError
from evoae_rs.settings import DECLARED, Given, spelt
from evoae_rs.settings.methods import METHODS, Method, refusal

#: The settings that apply to a run, given or by default, under their Python names.
Applied = dict[str, Any]


def with_defaults(given: Given, optional: Collection[str] = ()) -> Applied:
    """Fill in the defaults. What would do nothing is refused, or dropped if `optional`."""
    settings, method = replace(given), METHODS[given.method]
    for name, declared in DECLARED.items():
        value = getattr(settings, name)
        if reason := refusal(given.method, name) or declared.unmet(settings):
            if name not in optional and value is not None and value is not False:
                raise InputError(f"{spelt(name)} would do nothing under {given.method}: {reason}")
            value = None
        elif value is None:
            default = method.defaults.get(name, declared.default)
            value = default(settings) if callable(default) else default
        elif name in method.only and value != method.only[name][0]:
            allowed, why = method.only[name]
            raise InputError(f"{given.method} takes only the {allowed} {spelt(name)}: {why}")
        setattr(settings, name, value)
    return {name: value for name in DECLARED if (value := getattr(settings, name)) is not None}


def values_of(applied: Applied, names: Collection[str]) -> dict[str, Any]:
    """Return some settings. One that does not apply has the value at which it has no effect."""
    return {name: applied.get(name, DECLARED[name].unused) for name in names}


@dataclass(frozen=True)
class _Group:
    @classmethod
    def of(cls, applied: Applied) -> Self:
        """Take the settings that are named as this group's fields."""
        return cls(**values_of(applied, [each.name for each in fields(cls)]))


@dataclass(frozen=True)
class DataSettings(_Group):
    """How data becomes the three splits. Where one is None, the data decides."""

    target: str | None
    columns: tuple[str, ...] | None
    exclude: tuple[str, ...]
    categories: str | tuple[str, ...]
    task: str
    missing: str
    na_values: tuple[str, ...]
    scale: str
    window: int
    split: tuple[float, ...] | None
    chronological: bool | None
    max_rows: int | None
    random_state: int


@dataclass(frozen=True)
class NetworkSettings(_Group):
    """The network, its start, its loss and what disturbs it in training."""

    layers: tuple[int, ...]
    activation: str
    code_activation: str
    output_activation: str
    loss: str | Callable[[Any, Any], float]
    init: str
    init_range: tuple[float, float]
    output_bias: str
    pretrain: bool
    noise: float
    noise_kind: str
    dropout: float


@dataclass(frozen=True)
class Budget(_Group):
    """When a run ends. A limit that is None is never met."""

    generations: int | None
    epochs: float | None
    seconds: float | None
    target_loss: float | None
    patience: int | None
    stop_on_convergence: bool
    checkpoint_seconds: float

    def without_epochs(self, method: "MethodSettings", rows: int) -> Self:
        """Return the same budget, with epochs over this many rows turned into generations."""
        if self.epochs is None:
            return self
        batches = math.ceil(self.epochs * rows / method.batch_rows(rows))
        generations = min(batches * method.batch_generations, self.generations or 2**60)
        return replace(self, generations=generations, epochs=None)

    def part(self, share: float) -> Self:
        """Return a share of the generations and of the time."""
        return replace(
            self,
            generations=self.generations and int(self.generations * share),
            seconds=self.seconds and self.seconds * share,
        )

    def less(self, generations: int, seconds: float) -> Self:
        """Return what is left."""
        return replace(
            self,
            generations=self.generations and max(0, self.generations - generations),
            seconds=self.seconds and max(0.0, self.seconds - seconds),
        )


@dataclass(frozen=True)
class MethodSettings:
    """The method, its batches, its arithmetic and its own settings."""

    name: str
    batch_size: int | str
    batch_generations: int
    precision: str
    options: Mapping[str, Any]

    @classmethod
    def of(cls, applied: Applied) -> Self:
        """Take the settings that the method's entry lists and that no other group holds."""
        shared = values_of(applied, ("batch_size", "batch_generations", "precision"))
        held = {*shared, *(each.name for each in fields(Budget))}
        own = [name for name in METHODS[applied["method"]].takes if name not in held]
        return cls(applied["method"], options=values_of(applied, own), **shared)

    @property
    def entry(self) -> Method:
        """What the method takes, refuses and needs."""
        return METHODS[self.name]

    @property
    def weight_levels(self) -> int | None:
        """How many values each neuron's weights take, if they take few."""
        return self.options.get("weight_levels")

    def with_options(self, **options: Any) -> Self:
        """Return these with some of the method's own settings changed."""
        return replace(self, options={**self.options, **options})

    def batch_rows(self, rows: int) -> int:
        """Return the rows in a batch, out of this many."""
        return min(rows, self.batch_size) if isinstance(self.batch_size, int) else rows


@dataclass(frozen=True)
class Resolved:
    """All that fixes a run."""

    data: DataSettings
    network: NetworkSettings
    method: MethodSettings
    budget: Budget
    seed: int
    n_jobs: int | None
    #: The same settings as a run's files record them.
    applied: Applied

    def real_valued(self) -> Self:
        """Return these settings without any levels."""
        method = self.method
        return (
            replace(self, method=method.with_options(weight_levels=None))
            if method.weight_levels
            else self
        )

    @classmethod
    def of(cls, applied: Applied) -> Self:
        """Group the settings."""
        return cls(
            DataSettings.of(applied),
            NetworkSettings.of(applied),
            MethodSettings.of(applied),
            Budget.of(applied),
            applied["random_state"],
            applied.get("n_jobs"),
            applied,
        )
