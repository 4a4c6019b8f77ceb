"""How time and memory change with genes, rows, batch, threads and instruction set."""

import os
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.sources import load
from evoae_rs.settings import Given, parse
from evoae_rs.training import run

from bench.common import NETWORKS, isolated, our_rate, peak_megabytes, print_table

METHODS = ("genewise", "ssga", "adam")


def _data(data, copies):
    dataset = load(data, Given())
    return dataset if copies == 1 else Dataset.of_array(np.tile(dataset.array, (copies, 1)))


def cost(data, copies=1, simd="", **options):
    """Return milliseconds a generation, and peak megabytes."""
    os.environ["EVOAE_SIMD"] = simd
    return 1000 / our_rate(
        _data(data, copies), 2.0, **NETWORKS["reference"] | options
    ), peak_megabytes()


def whole_run(data, **options):
    """Return a run's peak megabytes, files included, and the seconds that a checkpoint takes."""

    class Timer(run.Observer):
        def begin(self, trainer):
            start = time.perf_counter()
            trainer.checkpoint().save(Path(folder, "run", "trial.safetensors"))
            self.seconds = time.perf_counter() - start

    with TemporaryDirectory() as folder:
        settings = Given(**parse({"seconds": 1, **NETWORKS["reference"], **options}))
        run.train(settings, partial(load, data), Path(folder, "run"), timer := Timer())
    return peak_megabytes(), timer.seconds


def main(options):
    cases = {
        "reference": {},
        "one thread": {"threads": 1},
        "AVX2": {"simd": "avx2"},
        "a tenth of the genes": {"layers": (64, 64, 32)},
        "ten times the genes": {"layers": (2048, 1800, 32)},
        "ten times the rows": {"copies": 10},
        "batch 64": {"batch_size": 64},
        "batch 1,024": {"batch_size": 1024},
    }
    rows = []
    for name, case in cases.items():
        costs = [
            isolated(
                cost,
                options.data,
                **{"method": method, "threads": options.threads, "batch_size": 256, **case},
            )
            for method in METHODS
        ]
        rows.append(
            [
                name,
                *(
                    f"{milliseconds:.3g} ms, {megabytes:,.0f} MB"
                    for milliseconds, megabytes in costs
                ),
            ]
        )
    print_table("Time a generation at batch 256, and peak memory", ["case", *METHODS], rows)
    runs = {"genewise": {}, "ssga, population 30": {"method": "ssga", "population": 30}}
    rows = [[name, *isolated(whole_run, options.data, **case)] for name, case in runs.items()]
    print_table(
        "A whole run of the reference network", ["method", "peak MB", "seconds a checkpoint"], rows
    )
