"""What each part of gene-wise selection is worth: validation error without it, at equal rows."""

import math
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

from evoae_rs.settings.methods import METHODS

from bench.common import NETWORKS, print_table, trainer_for

GENERATIONS = 1000
#: Changes to the core's `Tuning`.
CHANGES = {
    "the defaults": {},
    "no extrapolation, and 4 times the gain": {"extrapolation": 0, "gain": 0.84},
    "one probe a gene": {"gene_probes": 1},
    "six probes a gene": {"gene_probes": 6},
    "no growth of MMX's interval": {"growth": 0},
    "a tenth of its least width": {"width": 1},
    "no step penalty": {"step_penalty": 0.003},
    "no weight penalty": {"weight_penalty": 0},
    "a weight penalty that cools only as the moves do": {"penalty_cooling": 1},
    "no centring": {"centred_from": 10**9},
    "a tenth of the hidden penalty": {"hidden_penalty": 40},
    "no normalising of each neuron's moves": {"normalising_floor": 1e9},
    "no warm-up": {"warm_up": 0},
    "no cooling": {"move_cooling": 0},
}


def validation_error(tuning, **options):
    METHODS["genewise"] = replace(METHODS["genewise"], fixed={"tuning": tuning})
    return trainer_for(generations=GENERATIONS, threads=1, **options).advance(math.inf)["best_loss"]


def main(options):
    networks = ("reference", "dense")
    with ProcessPoolExecutor(options.threads, get_context("spawn")) as pool:
        runs = {
            label: [
                pool.submit(validation_error, tuning, data=options.data, **NETWORKS[name])
                for name in networks
            ]
            for label, tuning in CHANGES.items()
        }
        base = [run.result() for run in runs["the defaults"]]
        rows = [
            [
                label,
                *(
                    f"{run.result():.4g} ({run.result() / own:.2f})"
                    for run, own in zip(found, base, strict=True)
                ),
            ]
            for label, found in runs.items()
        ]
    print_table(f"Validation MSE after {GENERATIONS:,} generations", ["change", *networks], rows)
