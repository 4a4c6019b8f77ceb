"""Every feature's speed on odd shapes, through Python and the command line, to show any gap."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from evoae_rs import Autoencoder, minimize, operators
from evoae_rs.data.dataset import Dataset

from bench.common import print_table, sensors, trainer_for
from bench.streaming import command

ODD = {"layers": (301, 77, 13)}
CASES = [
    ("5 columns", 5, {}),
    ("20,000 columns", 20_000, {"layers": (100, 10)}),
    ("odd widths", 333, ODD),
    *((f"batch {size}", 333, {**ODD, "batch_size": size}) for size in (1, 7, 2000)),
    *(
        (name, 333, {**ODD, "activation": name})
        for name in ("leaky-relu", "tanh", "logistic", "step", "softmax")
    ),
    *((name, 333, {**ODD, "loss": name, "scale": "minmax"}) for name in ("l1", "cross-entropy")),
    ("noise", 333, {**ODD, "noise": 0.1}),
    ("dropout", 333, {**ODD, "dropout": 0.1}),
]
OPERATORS = [
    {"crossover": "blx-alpha"},
    {"selection": "sus"},
    {"replacement": "oldest"},
    {"mutation_rate": 0.05},
    {"pairs": 4},
]


def gigaflops(dataset, **options):
    trainer = trainer_for(dataset, generations=10**9, **options)
    before, after = trainer.advance(0.15), trainer.advance(0.3)
    return (after["flops"] - before["flops"]) / (after["seconds"] - before["seconds"]) / 1e9


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(options):
    methods, sets = (
        ("genewise", "ssga", "adam"),
        {
            columns: Dataset.of_array(sensors(3000 if columns < 1000 else 400, columns))
            for columns in (5, 333, 20_000)
        },
    )
    rows = [
        [name, *(gigaflops(sets[columns], method=method, **case) for method in methods)]
        for name, columns, case in CASES
    ]
    rows += [
        [str(case), "", gigaflops(sets[333], method="ssga", **ODD, **case), ""]
        for case in OPERATORS
    ]
    print_table("Nominal GFLOP/s of training", ["case", *methods], rows)

    tall, wide, parents = sensors(500_000), sets[20_000].array, np.ones((7, 10**6), np.float32)
    model = Autoencoder(generations=10).fit(tall[:1000])
    calls = {
        "fit, 500,000 x 20, 1 generation": lambda: Autoencoder(generations=1).fit(tall),
        "fit, frame of 400 x 20,000, 1 generation": lambda: Autoencoder(
            generations=1, layers=(10,)
        ).fit(pl.DataFrame(wide)),
        "transform, 500,000 x 20": lambda: model.transform(tall),
        "reconstruction_error, 500,000 x 20": lambda: model.reconstruction_error(tall),
        "minimize, 10 genes, 10,000 generations": lambda: minimize(
            lambda x: x @ x, (-1, 1), genes=10
        ),
        "operators.mmx, 7 x 1,000,000": lambda: operators.mmx(parents),
    }
    rows = [[name, timed(call)] for name, call in calls.items()]
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, values in (("small", tall[:300]), ("tall", tall), ("wide", wide)):
            pl.DataFrame(values).write_csv(file := folder / f"{name}.csv", float_precision=4)
            shape = f"CSV of {len(values):,} x {values.shape[1]:,}"
            rows.append(
                [
                    f"evoae-rs train, {shape}, 1 generation",
                    command(
                        "train",
                        file,
                        "--generations",
                        1,
                        "--layers",
                        10,
                        "-q",
                        "--out",
                        folder / name,
                    )[0],
                ]
            )
            rows.append(
                [
                    f"evoae-rs score, {shape}",
                    command("score", folder / name, file, "--out", folder / f"{name}-scores.csv")[
                        0
                    ],
                ]
            )
        rows.append(["evoae-rs train", command("train", "-q", "--out", folder / "digits")[0]])
        rows.append(["evoae-rs report", command("report", folder / "digits")[0]])
    print_table("Whole calls", ["call", "seconds"], rows)
