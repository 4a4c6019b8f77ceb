"""What int8 products cost at equal generations, and our float32 product beside BLAS's."""

import json
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from evoae_rs import _core
from evoae_rs.model import identity
from evoae_rs.system.cores import one_blas_thread

from bench.common import NETWORKS, print_table, rate_of
from bench.quality import our_error

GENERATIONS = {"genewise": 2000, "adam": 2000, "ssga": 6000}
PRECISIONS = ("float32", "int8", "auto")


def gigaflops(rows, inputs, outputs):
    """Return the speed on one core of a packed layer, and of BLAS on the same dense factors."""
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((count, inputs), np.float32) for count in (rows, outputs))
    network = _core.Network([(right, np.zeros(outputs, np.float32))], json.dumps(["linear"]))
    ours = partial(network.run, left, identity(inputs), (0, 1), False, 1)
    with one_blas_thread():
        rates = [rate_of(work, 0.3) for work in (ours, partial(np.matmul, left, right.T.copy()))]
    return [2e-9 * rows * inputs * outputs * rate for rate in rates]


def main(options):
    shapes = [(4, 784, 512), (16, 784, 512), (64, 784, 512), (256, 784, 512), (4096, 784, 512)]
    rows = [[" x ".join(map(str, shape)), *gigaflops(*shape)] for shape in shapes]
    print_table("float32, GFLOP/s on one core", ["shape", "packed", "BLAS"], rows)
    shared = {"data": options.data, "threads": 1, **NETWORKS["reference"]}
    with ProcessPoolExecutor(options.threads, get_context("spawn")) as pool:
        runs = {
            method: [
                pool.submit(our_error, method=method, generations=count, precision=name, **shared)
                for name in PRECISIONS
            ]
            for method, count in GENERATIONS.items()
        }
        rows = [
            [method, GENERATIONS[method], *(f"{run.result():.4g}" for run in found)]
            for method, found in runs.items()
        ]
    print_table("Test MSE at equal generations", ["method", "generations", *PRECISIONS], rows)
