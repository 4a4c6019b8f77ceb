"""Detectors on sensors, with planted rows of ordinary norm that break correlations."""

import time
from statistics import median

import numpy as np

from bench.common import isolated, print_table, sensors
from bench.detectors import DEFAULTS

TEST_ROWS = 4000
SIZES = (2_000, 5_000, 20_000)


def trial(name, rows, seed, threads):
    """Return the AUC, the seconds to fit, and what scores more rows."""
    from sklearn.metrics import roc_auc_score

    rng, table = np.random.default_rng(seed), sensors(rows + TEST_ROWS, seed=100 + seed)
    planted = rng.random(len(table)) < 0.02
    for row in np.flatnonzero(planted):
        broken = rng.choice(table.shape[1], 3, replace=False)
        table[row, broken] = table[rng.integers(len(table), size=3), broken]
    start = time.perf_counter()
    score = DEFAULTS[name](table[:rows], seed, threads)
    seconds = time.perf_counter() - start
    return roc_auc_score(planted[rows:], score(table[rows:])), seconds, score


def contest(name, repeats, threads):
    """Return a detector's row of the table. The slow ones score a tenth of the million rows."""
    trial(name, 100, 0, threads)  # The first fit pays for the imports.
    trials = {rows: [trial(name, rows, seed, threads) for seed in range(repeats)] for rows in SIZES}
    cells = [
        f"{median(own[0] for own in found):.3f} in {median(own[1] for own in found):.2g} s"
        for found in trials.values()
    ]
    times = []
    for seed, (*_, score) in enumerate(trials[5000]):
        many = sensors(10**6 if name in ("evoae-rs", "IsolationForest") else 10**5, seed=100 + seed)
        start = time.perf_counter()
        score(many)
        times.append((time.perf_counter() - start) * 1e6 / len(many))
    return [name, *cells, median(times)]


def main(options):
    print_table(
        "AUC and the time to fit, where 2% of the rows take three of 20 sensors from other rows",
        ["detector", *(f"{rows:,} rows" for rows in SIZES), "seconds to score a million"],
        [isolated(contest, name, options.repeats, options.threads) for name in DEFAULTS],
    )
