"""A network's shape, and the defaults that follow from it and from the data's."""

import math
from dataclasses import dataclass
from itertools import pairwise

from evoae_rs.settings.methods import Method, Problem

#: With fewer training rows, a second hidden layer mostly learns the noise.
_FEW_ROWS = 700
#: The share of a budget that is spent on real-valued weights before they take few levels.
REAL_SHARE = 0.5
#: For each task, the epochs of a run, and its fewest generations.
_LENGTHS = {"codes": (300, 1000), "anomaly": (65, 600)}


@dataclass(frozen=True)
class Shape:
    """The width of the input and of each layer, and each layer's activation."""

    widths: tuple[int, ...]
    activations: tuple[str, ...]
    classifier: bool = False

    @property
    def genes(self) -> int:
        """The number of weights and biases."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))


def default_layers(method: Method, rows: int, width: int, task: str) -> tuple[int, ...]:
    """Return layers for `anomaly`, `classes` or `codes`, whose width is about √width."""
    code = min(32, 2 ** math.floor(math.log2(width) / 2 + 0.49))
    if method.linear:
        return (code,)
    if task == "anomaly":
        return (128 if width <= 256 else 256, min(128, max(32, 2 * width)))
    hidden: tuple[int, ...] = (512, 256) if width > 256 else (128, 64) if width > 32 else (64, 32)
    if rows < _FEW_ROWS:
        hidden = (max(128, hidden[0]),)
    return hidden if task == "classes" else (*hidden, code)


def default_generations(method: Method, problem: Problem, rows: int, task: str) -> int:
    """Return some epochs within limits, and at most about a minute's work for two cores."""
    batch, (epochs, least) = problem.batch_rows, _LENGTHS[task]
    wanted = min(max(epochs * rows / batch, least), 6000 * max(1, 256 / batch))
    wanted *= method.budget_factor
    return round(max(100, min(wanted, 2e12 / (problem.shape.genes * max(batch, 32)))))


def default_rate(method: Method, problem: Problem) -> float:
    """Return the starting learning rate of a method that has one, to three digits."""
    assert method.rate
    return float(f"{method.rate(problem):.3g}")
