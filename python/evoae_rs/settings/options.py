"""Every setting, declared once with its default, its help and what it needs.

Which methods take a setting is said by their entries, in methods.py.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evoae_rs.limits import MAX_COLUMNS, MAX_LAYERS, MAX_PARENTS, MAX_POPULATION
from evoae_rs.settings import parsers as p
from evoae_rs.settings.declaration import Need, setting
from evoae_rs.settings.methods import METHODS

MMX_PHI = (-0.001, -0.133, 0.54, 0.226)
ACTIVATION = p.choice("relu", "leaky-relu", "tanh", "logistic", "linear", "step", "softmax")
WIDTHS = p.several(
    p.integer(1, MAX_COLUMNS),
    f"up to {MAX_LAYERS} widths from 1 to {MAX_COLUMNS:,}",
    "N,N",
    lambda widths: len(widths) <= MAX_LAYERS,
)
SHARES = p.several(
    p.NOT_NEGATIVE,
    "three shares that add up to 100, the first above 0",
    "A,B,C",
    lambda shares: (
        len(shares) == 3
        and shares[0] > 0
        and min(abs(sum(shares) - 100), 100 * abs(sum(shares) - 1)) < 1e-6
    ),
)

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}

MMX = Need(lambda s: s.crossover == "mmx", "it is for the mmx crossover")
MUTATES = Need(lambda s: bool(s.mutation_rate), "it needs a mutation-rate above 0")
CODED = Need(lambda s: s.target is None, "a classifier has no code and reconstructs nothing")
DRAWN = Need(lambda s: s.from_run is None, "the starting model supplies the weights")
HIDDEN = Need(
    lambda s: len(s.layers) > (s.target is None), "these layers have no hidden layer besides a code"
)
TOURNAMENT = Need(lambda s: s.selection == "tournament", "it is for tournament selection")
ANY_TOURNAMENT = Need(
    lambda s: TOURNAMENT.holds(s) or s.replacement == "inverse-tournament", "no tournament is held"
)


@dataclass(kw_only=True, eq=False, repr=False)
class Operators:
    """The genetic algorithm's operators."""

    crossover: str | None = setting(p.choice("mmx", "blx", "blx-alpha"), "The crossover.", "mmx")
    population: int | None = setting(p.integer(2, MAX_POPULATION), "Members of the population.", 20)
    parents: int | None = setting(
        p.integer(2, MAX_PARENTS), "Parents of an MMX mating.", 7, MMX, unused=2
    )
    pairs: int | None = setting(
        p.integer(1, MAX_POPULATION),
        "Pairs of children in a generation; raise it to use many cores.",
        1,
    )
    span: float | None = setting(
        p.POSITIVE,
        "The width that counts as 1 for MMX, mutation and diversity. Default: the bounds' width, "
        "or else from each layer's starting scale.",
        None,
    )
    phi: Sequence[float] | None = setting(
        p.PHI, "The constants of MMX's function phi.", MMX_PHI, MMX
    )
    alpha: float | None = setting(
        p.NOT_NEGATIVE,
        "How far BLX-alpha reaches beyond the parents.",
        0.5,
        Need(lambda s: s.crossover == "blx-alpha", "it is for the blx-alpha crossover"),
    )
    selection: str | None = setting(
        p.choice("tournament", "roulette", "sus"), "How parents are chosen.", "tournament"
    )
    replacement: str | None = setting(
        p.choice("elitist", "worst", "inverse-tournament", "oldest"),
        "Who leaves when children arrive.",
        "elitist",
    )
    tournament_size: int | None = setting(
        p.integer(1, MAX_POPULATION), "Entrants in a tournament.", 2, ANY_TOURNAMENT
    )
    tournament_probability: float | None = setting(
        p.SHARE, "The chance that the best entrant wins.", 1.0, TOURNAMENT
    )
    mutation_rate: float | None = setting(p.SHARE, "The chance that a child's gene mutates.", 0.0)
    mutation: str | None = setting(
        p.choice("gaussian", "uniform"),
        "The distribution of a mutation.",
        "gaussian",
        MUTATES,
    )
    mutation_scale: float | None = setting(
        p.POSITIVE, "The size of a mutation, as a share of the span.", 0.1, MUTATES
    )
    stop_on_convergence: bool | None = setting(
        p.FLAG, "Stop once every gene's range has closed to under 5% of the span.", False
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Options(Operators):
    """The parameters of the estimators, which are the options of `evoae-rs train`."""

    method: str = setting(
        p.choice(*METHODS),
        "The training method.",
        "genewise",
        preset=True,
    )
    task: str | None = setting(
        p.choice("codes", "anomaly"),
        "What the defaults serve. Default: codes, or anomaly for an AnomalyDetector.",
        lambda _: "codes",
        CODED,
        unused="codes",
    )
    layers: Sequence[int] | None = setting(
        WIDTHS,
        "Encoder widths down to the code, which the decoder mirrors; a classifier's hidden widths, "
        "or `none`. Default: from the data's width.",
    )
    activation: str | None = setting(ACTIVATION, "The hidden layers' activation.", "relu", HIDDEN)
    code_activation: str | None = setting(
        ACTIVATION,
        "The code's activation; `step` gives bits. "
        "Default: linear, or leaky-relu with the task anomaly's own layers.",
        lambda _: "linear",
        CODED,
        unused="linear",
    )
    output_activation: str | None = setting(
        ACTIVATION,
        "The output's activation. Default: whichever fits the scaled data.",
        None,
        CODED,
        unused="softmax",
    )
    loss: str | Callable[[Any, Any], float] | None = setting(
        p.either(p.choice("mse", "l1", "cross-entropy"), callable),
        "What is minimised. Default: mse, or cross-entropy for a classifier.",
        lambda s: "mse" if s.target is None else "cross-entropy",
    )
    weight_levels: int | None = setting(
        p.integer(2, 255),
        "Each neuron's weights take this many evenly spaced values about zero. They do so for the "
        "second half of the budget, or for all of it with --from.",
    )
    from_run: str | os.PathLike[str] | None = setting(
        p.PATH,
        "Start from this run or model file, with its layers, columns and scaling.",
        key="from",
    )
    init: str | None = setting(
        p.choice("auto", "glorot", "glorot-fan-in", "he", "uniform"),
        "The starting weights.",
        "auto",
        DRAWN,
    )
    init_range: Sequence[float] | None = setting(
        p.RANGE,
        "The range of uniform starting weights. Default: the bounds, or -1,1.",
        lambda s: s.bounds or (-1.0, 1.0),
        Need(lambda s: s.init == "uniform", "it is for init uniform"),
        unused=(-1.0, 1.0),
    )
    output_bias: str | None = setting(
        p.choice("mean", "zero"),
        "Start the output at the data's mean, or its biases at zero.",
        "mean",
        DRAWN,
        unused="zero",
    )
    pretrain: bool | None = setting(
        p.FLAG,
        "Spend 30% of the budget on training one layer at a time first.",
        False,
        DRAWN,
        HIDDEN,
    )
    bounds: Sequence[float] | None = setting(p.RANGE, "Keep every gene in this range.", None)
    learning_rate: float | None = setting(
        p.POSITIVE, "The starting rate. Default: by method, loss and shape.", None
    )
    schedule: str | None = setting(
        p.choice("linear", "constant"),
        "Whether the rate falls to zero over the budget.",
        "linear",
    )
    warm_up: float | None = setting(
        p.BELOW_ONE,
        "The share of the budget over which the rate first rises. "
        "Default: 0.05 for adam under the linear schedule, else 0.",
        lambda _: 0.0,
    )
    weight_decay: float | None = setting(
        p.NOT_NEGATIVE,
        "Weight decay, which spares the biases; for adam, as in AdamW. "
        "Default: 0.1 for adam under the linear schedule, else 0.",
        lambda _: 0.0,
    )
    momentum: float | None = setting(p.BELOW_ONE, "Momentum; for adam, its first beta.", 0.9)
    noise: float | None = setting(
        p.NOT_NEGATIVE,
        "Noise on training inputs, in scaled units or as a share. "
        "Default: 0, or for the task anomaly 0.1 of the kind swap.",
        lambda _: 0.0,
    )
    noise_kind: str | None = setting(
        p.choice("gaussian", "mask", "swap"),
        "Whether the noise is a standard deviation, or a share of inputs that are set to zero or "
        "taken from other rows.",
        "gaussian",
        Need(lambda s: bool(s.noise), "it needs noise above 0"),
    )
    dropout: float | None = setting(
        p.BELOW_ONE,
        "The share of hidden outputs dropped in training. "
        "A code is spared unless it is the only layer.",
        0.0,
        Need(lambda s: bool(s.layers), "there is no hidden layer"),
    )
    dropconnect: float | None = setting(
        p.BELOW_ONE,
        "The share of weights dropped in each step.",
        0.0,
    )
    batch_size: int | str | None = setting(
        p.either(
            p.integer(1), lambda value: isinstance(value, str) and value == "all", " or `all`"
        ),
        "Rows in a batch, or `all`.",
        256,
    )
    precision: str | None = setting(
        p.choice("auto", "int8", "float32"),
        "The products used in training; `auto` takes int8 where that is faster and costs no "
        "accuracy. Reported losses and saved models are float32.",
        "auto",
        unused="float32",
    )
    batch_generations: int | None = setting(
        p.integer(1),
        "Generations between one batch and the next.",
        20,
        Need(
            lambda s: s.batch_size != "all" or bool(s.noise or s.dropout),
            "the whole set is the only batch",
        ),
        unused=1,
    )
    generations: int | None = setting(
        p.integer(1),
        "A budget of generations or steps. Default, with no other budget: from the data's shape.",
    )
    epochs: float | None = setting(p.POSITIVE, "A budget of passes over the training rows.")
    seconds: float | None = setting(p.POSITIVE, "A budget of training time.")
    target_loss: float | None = setting(p.number(), "Stop once the validation loss is this low.")
    patience: int | None = setting(
        p.integer(1), "Stop after this many generations without a better validation loss."
    )
    checkpoint_seconds: float | None = setting(
        p.POSITIVE, "Training time between checkpoints.", 60.0
    )
    test: Any = setting(
        p.either(p.PATH, lambda value: hasattr(value, "shape") or isinstance(value, tuple)),
        "Test rows. Default: an IDX folder's own, else a share of the data.",
    )
    split: Sequence[float] | None = setting(
        SHARES, "Training, validation and test shares. Default: from the number of rows."
    )
    max_rows: int | None = setting(
        p.integer(1), "Train on no more than this many of the training rows, the last ones."
    )
    chronological: bool | None = setting(
        p.FLAG,
        "Split by time, with the test rows last. Default: for windows, and for an autoencoder "
        "if a time column orders the rows or they plainly follow one another.",
        lambda s: True if s.window else None if s.target is None else False,
    )
    window: int | None = setting(
        p.integer(1, MAX_COLUMNS),
        "Train on sliding windows of this many rows.",
        None,
        CODED,
        unused=1,
    )
    scale: str | None = setting(
        p.choice("auto", "none", "minmax", "standard"), "How columns are scaled.", "auto", DRAWN
    )
    columns: Sequence[str] | None = setting(
        p.NAMES,
        "The feature columns. Default: all that are not ids, labels or free text.",
        None,
        DRAWN,
    )
    exclude: Sequence[str] | None = setting(
        p.NAMES, "Columns that are not features.", None, DRAWN, unused=()
    )
    categories: str | Sequence[str] | None = setting(
        replace(
            p.either(
                p.NAMES, lambda value: isinstance(value, str) and value == "auto", " or `auto`"
            ),
            metavar="auto|none|A,B",
        ),
        "The columns that are categories; `auto` takes text that repeats. "
        "Default: auto for a classifier and for the task anomaly, else none.",
        lambda s: "auto" if s.target is not None or s.task == "anomaly" else (),
        DRAWN,
        unused=(),
    )
    missing: str | None = setting(
        p.choice("error", "mask", "drop", "mean"),
        "Refuse missing values, leave them out of the loss and the score, drop their rows, or use "
        "the training mean.",
        "error",
    )
    na_values: Sequence[str] | None = setting(
        p.CELLS, "More values that mean missing, such as `--na-values=-200,ERR`.", None, unused=()
    )
    false_alarm_rate: float | None = setting(
        p.number("a number between 0 and 1", lambda rate: 0 < rate < 1),
        "The share of normal rows that are called anomalies.",
        0.01,
        CODED,
    )
    scoring: str | None = setting(
        p.choice("auto", "error"),
        "The anomaly score: a distance on the code and the residual, or the mean squared error.",
        "auto",
        CODED,
    )
    persistence: int | None = setting(
        p.integer(1, MAX_COLUMNS), "An alarm needs this many high scores in a row.", 1, CODED
    )
    random_state: Any = setting(
        p.integer(0, 2**63 - 1), "The seed of every random draw.", 0, key="seed", preset=True
    )
    n_jobs: int | None = setting(
        p.integer(1, 1024), "Threads. Default: every core that the process may use.", key="threads"
    )


@dataclass(kw_only=True, eq=False, repr=False)
class Reading:
    """What settles an ambiguous file."""

    separator: str | None = setting(
        p.Parser(
            "one character, `tab` or `space`",
            "CHAR",
            lambda value: (
                _SEPARATORS[value]
                if value in _SEPARATORS
                else value
                if isinstance(value, str) and len(value.encode()) == 1 and value not in '"\r\n'
                else None
            ),
        ),
        "A text file's separator. Default: found from the file.",
    )
    encoding: str | None = setting(
        p.ENCODING, "A text file's encoding. Default: UTF-8, UTF-16 or Windows-1252, as it shows."
    )
    decimal: str | None = setting(
        p.Parser("`.` or `,`", "CHAR", {".": ".", ",": ",", "point": ".", "comma": ","}.get),
        "The decimal mark. Default: found from the file.",
    )
    header: bool | None = setting(
        p.YES_OR_NO, "Whether the first row names the columns. Default: found from the file."
    )
    skip_rows: int | None = setting(
        p.integer(0, 10_000), "Lines above the table. Default: found from the file."
    )
    sheet: str | None = setting(
        p.TEXT, "The sheet of a workbook, or the array of an npz file, if there are several."
    )


@dataclass(kw_only=True, eq=False)
class Given(Reading, Options):
    """The settings of a run as they were given. One that is None takes its default."""

    data: str | None = setting(p.PATH, "A data set's name, a folder of IDX files, or a file.")
    target: str | None = setting(
        p.TEXT, "Train a classifier of this column; `labels` for digits, IDX and npz data."
    )
