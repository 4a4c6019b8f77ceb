"""An entry per training method: what it takes, what it refuses and what it needs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evoae_rs.training.shape import Shape


@dataclass(frozen=True)
class Problem:
    """What a method's defaults and objections follow from."""

    shape: "Shape"
    loss: object
    batch_rows: int
    #: The method's own settings.
    options: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class Method:
    """A training method. The core says how much memory it needs."""

    #: Its variant of the core's `MethodSettings`, and any fields that make that this method.
    core: str
    fixed: Mapping[str, Any] = field(default_factory=dict)
    #: Its own settings, which reach the core by name. A method that does not list one refuses it.
    takes: tuple[str, ...]
    #: Settings that it refuses, each with the reason.
    refuses: Mapping[str, str] = field(default_factory=dict)
    #: Settings that it accepts at one value only, each with that value and the reason.
    only: Mapping[str, tuple[Any, str]] = field(default_factory=dict)
    #: Defaults in place of the declared ones.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    #: Returns why it cannot work on a problem, if it cannot.
    objection: Callable[[Problem], str | None] = lambda _: None
    #: Returns its default learning rate, if it takes one.
    rate: Callable[[Problem], float] | None = None
    #: Whether a rate that suits one network must be rescaled for another, as in pretraining.
    rate_follows_shape: bool = False
    #: What the default number of generations is multiplied by.
    budget_factor: int = 1
    #: Whether it can minimise a Python function, and whether it needs one linear code layer.
    own_loss: bool = False
    linear: bool = False
    uses_blas: bool = False
    #: Whether it can leave gaps out of what it learns.
    masks: bool = True


def _if_scheduled(value: float) -> Callable[[Any], float]:
    """A default that is 0 under a constant rate, which is the textbook's rule."""
    return lambda settings: value if settings.schedule == "linear" else 0.0


def _small_batch(problem: Problem) -> float:
    return min(1.0, math.sqrt(problem.batch_rows / 256))


def _adam_rate(problem: Problem) -> float:
    widths = problem.shape.widths
    narrow = min(3.0, max(1.0, 256 / max(widths)))
    wide = min(1.0, 512 / max(widths[1:-1], default=1))
    # A warm-up lets any network bear twice the rate. At three times, long runs lose neurons.
    bolder = max(narrow, 2.0) if problem.options["warm_up"] else narrow
    return 0.003 * _small_batch(problem) * bolder * wide


def _descent_rate(problem: Problem) -> float:
    # A loss is a mean over the outputs, so the more there are, the smaller each one's gradient.
    shape, outputs = problem.shape, problem.shape.widths[-1]
    if shape.classifier:
        rate = 0.4
    elif shape.activations[-1] == "logistic":
        # The larger the hidden outputs can grow, the lower the rate that they bear.
        hidden = set(shape.activations[:-1]) - {"linear"}
        most = 60 if not hidden else 240 if hidden == {"logistic"} else 15
        rate = min(0.3 * outputs, most) / (5 if problem.loss == "cross-entropy" else 1)
    else:
        # Nothing bounds these outputs' errors, so one outlier in a small batch can blow a run up.
        rate = min(0.003 * outputs, 0.15) * math.sqrt(_small_batch(problem))
    damping: float = min(1, 3 * (1 - problem.options.get("momentum", 0)))
    return rate * _small_batch(problem) * damping


def _genewise_objection(problem: Problem) -> str | None:
    if problem.options["phi"][0] > -1e-7:
        return (
            "genewise needs phi's a below 0 (-1e-7 or less): a sets the interval between equal "
            "parents, so without it the run would never leave the founder"
        )
    return None


def _hebbian_objection(problem: Problem) -> str | None:
    if problem.shape.activations != ("linear", "linear") or problem.loss != "mse":
        return "hebbian trains only a linear autoencoder with one code layer, under mse"
    return None


def too_many_children(options: Mapping[str, Any]) -> str | None:
    """Return what is wrong if a generation's children outnumber the population."""
    pairs, population = options["pairs"], options["population"]
    if 2 * pairs > population:
        return f"pairs {pairs} gives more children than a population of {population} has places"
    return None


#: The settings of the genetic algorithm itself, whatever it minimises.
OPERATORS = (
    *("population", "parents", "pairs", "crossover", "phi", "alpha", "replacement"),
    *("selection", "tournament_size", "tournament_probability"),
    *("mutation", "mutation_rate", "mutation_scale"),
)
_DESCENT = ("learning_rate", "schedule", "warm_up", "weight_decay", "dropconnect", "precision")
_TEXTBOOK = {"precision": "float32"}
_NO_DROPCONNECT = {
    "dropconnect": "it is for bp, bpm and adam, "
    "since selection cannot judge a gene that is switched off"
}

METHODS = {
    "genewise": Method(
        core="genewise",
        takes=("parents", "phi", "span", "precision", "weight_levels"),
        refuses=_NO_DROPCONNECT,
        only={
            "crossover": ("mmx", "BLX has no smallest width, so it would never leave the founder")
        },
        defaults={"parents": 2},
        objection=_genewise_objection,
    ),
    "ssga": Method(
        core="ssga",
        takes=(
            *OPERATORS,
            "span",
            "bounds",
            "precision",
            "batch_generations",
            "stop_on_convergence",
        ),
        refuses=_NO_DROPCONNECT,
        defaults={"batch_size": 64},
        objection=lambda problem: too_many_children(problem.options),
        budget_factor=10,
        uses_blas=True,
        own_loss=True,
    ),
    "bp": Method(
        core="gradient",
        fixed={"rule": "plain"},
        takes=_DESCENT,
        defaults=_TEXTBOOK,
        rate=_descent_rate,
        rate_follows_shape=True,
    ),
    "bpm": Method(
        core="gradient",
        fixed={"rule": "momentum"},
        takes=(*_DESCENT, "momentum"),
        defaults=_TEXTBOOK,
        rate=_descent_rate,
        rate_follows_shape=True,
    ),
    "adam": Method(
        core="gradient",
        fixed={"rule": "adam"},
        takes=(*_DESCENT, "momentum", "weight_levels"),
        defaults={"warm_up": _if_scheduled(0.05), "weight_decay": _if_scheduled(0.1)},
        rate=_adam_rate,
    ),
    "hebbian": Method(
        core="hebbian",
        takes=("learning_rate", "schedule"),
        refuses=dict.fromkeys(
            ("output_bias", "pretrain", "dropout"),
            "hebbian trains one linear layer by its own rule",
        ),
        objection=_hebbian_objection,
        rate=lambda _: 1.0,
        linear=True,
        masks=False,
        uses_blas=True,
    ),
}


def takers(setting: str) -> list[str]:
    """Return the methods that have a setting as their own. It is shared if there are none."""
    return [name for name, entry in METHODS.items() if setting in (*entry.takes, *entry.only)]


def refusal(method: str, setting: str) -> str | None:
    """Return why a setting would do nothing under a method, if that is so."""
    if reason := METHODS[method].refuses.get(setting):
        return reason
    names = takers(setting)
    return f"it is for method {', '.join(names)}" if names and method not in names else None
