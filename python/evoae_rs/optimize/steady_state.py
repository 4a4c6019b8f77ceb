"""The steady-state genetic algorithm for any function of real numbers."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from evoae_rs import _core
from evoae_rs.arrays import Doubles
from evoae_rs.errors import InputError, nearest
from evoae_rs.limits import check_memory
from evoae_rs.optimize.bounds import Bounds, ends_of, limits_of, per_gene
from evoae_rs.optimize.operators import for_core, ga_settings
from evoae_rs.settings import DECLARED, parse
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.methods import too_many_children
from evoae_rs.settings.options import Operators
from evoae_rs.system.cores import threads_for

#: With seven parents, MMX keeps a population too wide to settle in one of many basins.
_POPULATION, _PARENTS = 30, 4


class SteadyStateGA:
    """A minimiser that is asked for points and told their losses.

    The first `ask` gives the whole population, drawn uniformly within `bounds`, and each later
    one gives a generation's children. `bounds` is (low, high), each a number or a value per
    gene; with two numbers, `genes` says how many genes there are. `operators` are the GA's
    settings under their names in `Autoencoder`: `crossover`, `population`, `parents` and so on.
    """

    def __init__(
        self,
        bounds: Bounds,
        *,
        genes: int | None = None,
        span: ArrayLike | None = None,
        seed: int = 0,
        n_jobs: int | None = None,
        **operators: Any,
    ) -> None:
        known = declarations(Operators)
        for name in operators.keys() - known:
            raise TypeError(f"unknown option {name!r}{nearest(name, known)}")
        applied = ga_settings({"seed": seed, **operators}, population=_POPULATION, parents=_PARENTS)
        if objection := too_many_children(applied):
            raise InputError(objection)
        self._low, self._high = ends_of(bounds, genes)
        self._width = self._high - self._low
        if not np.isfinite(self._width).all():
            raise InputError("bounds must be finite")
        shape = (applied["population"], len(self._low))
        check_memory(20 * shape[0] * shape[1], "the population", "lower population")
        # The core works on [-1/2, 1/2], so that bounds of any size and offset keep their precision.
        self._middle = self._low + self._width / 2
        scale = np.where(self._width > 0, self._width, 1.0)
        spans = np.ones(shape[1]) if span is None else per_gene(span, shape[1]) / scale
        members = np.random.default_rng(applied["random_state"]).random(
            shape, np.float32
        ) - np.float32(0.5)
        self._ga = _core.SteadyState(
            for_core(applied),
            members,
            limits_of(spans, -0.5, 0.5),
            applied["random_state"],
            threads_for(n_jobs),
        )
        self._rules = {"stop_on_convergence": applied["stop_on_convergence"]}
        self._stop_at()
        self._stop_reason: str | None = None
        self._improved = 0
        self._asked: Doubles | None = None
        #: The best point so far, and its loss.
        self.x: Doubles = self._middle.copy()
        self.fun = float("nan")
        #: The losses told, and the generations bred.
        self.nfev = self.generation = 0
        #: Whether `stop_on_convergence` is set and its rule has been met.
        self.converged = False

    def _stop_at(self, **rules: Any) -> None:
        self._ga.stop_at(json.dumps(self._rules | rules))

    def _points(self, genomes: Any) -> Doubles:
        points: Doubles = genomes * self._width + self._middle
        return np.minimum(np.maximum(points, self._low, out=points), self._high, out=points)

    @property
    def population(self) -> Doubles:
        """The members, oldest first."""
        return self._points(self._ga.members())

    @property
    def losses(self) -> Doubles:
        """The members' losses."""
        return np.array(self._ga.losses())

    def ask(self) -> Doubles:
        """Return the points to score, a row each. Until `tell`, they stay the same."""
        if self._asked is None:
            self._asked = self._points(
                self._ga.ask(self.generation) if self.nfev else self._ga.members()
            )
        return self._asked.copy()

    def tell(self, losses: ArrayLike) -> None:
        """Take a loss for each point of the last `ask`. NaN ranks last."""
        if self._asked is None:
            raise InputError("call ask before tell")
        values: list[float] = np.asarray(losses, np.float64).ravel().tolist()
        if len(values) != len(self._asked):
            raise InputError(f"expected {len(self._asked)} losses, got {len(values)}")
        if self.nfev:
            self._ga.tell(self.generation, values)
            self.generation += 1
        else:
            self._ga.tell_members(values)
        for index, loss in enumerate(values):
            if loss < self.fun or (self.fun != self.fun and loss == loss):
                self.x, self.fun, self._improved = self._asked[index], loss, self.generation
        self.nfev += len(values)
        self._asked = None
        stale = self.generation - self._improved
        self._stop_reason = self._ga.stop_reason(self.generation, self.fun, stale)
        self.converged = self._stop_reason == "converged"


@dataclass(frozen=True)
class Result:
    """The best point found, its loss, the calls and generations spent, and why the search ended."""

    x: Doubles
    fun: float
    nfev: int
    nit: int
    stop_reason: str


def minimize(
    f: Callable[[Doubles], float],
    bounds: Bounds,
    generations: int = 10_000,
    seed: int = 0,
    *,
    target_loss: float | None = None,
    patience: int | None = None,
    **options: Any,
) -> Result:
    """Minimise `f` within `bounds`. `options` are those of `SteadyStateGA`."""
    generations = DECLARED["generations"].parse(generations, "generations")
    rules = parse({"target_loss": target_loss, "patience": patience})
    ga = SteadyStateGA(bounds, seed=seed, **options)
    ga._stop_at(generations=generations, **rules)
    while not ga._stop_reason:
        ga.tell([f(point) for point in ga.ask()])
    return Result(ga.x, ga.fun, ga.nfev, ga.generation, ga._stop_reason)
