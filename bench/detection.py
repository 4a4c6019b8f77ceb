"""Detectors on sensors, with planted rows of ordinary norm that break correlations."""

import time
from statistics import median

import numpy as np

from bench.common import isolated, print_table, sensors
from bench.detectors import DEFAULTS

TEST_ROWS = 4000


def trial(name, rows, seed, threads):
    """Return the AUC, and the seconds to fit and to score a million rows, from up to that many."""
    from sklearn.metrics import roc_auc_score

    rng, table = np.random.default_rng(seed), sensors(rows + TEST_ROWS, seed=100 + seed)
    planted = rng.random(len(table)) < 0.02
    for row in np.flatnonzero(planted):
        broken = rng.choice(table.shape[1], 3, replace=False)
        table[row, broken] = table[rng.integers(len(table), size=3), broken]
    # The first fit pays for the imports.
    DEFAULTS[name](table[:100], seed, threads)
    start = time.perf_counter()
    score = DEFAULTS[name](table[:rows], seed, threads)
    fitted = time.perf_counter() - start
    many = np.tile(table[rows:], (250 if name in ("evoae-rs", "IsolationForest") else 25, 1))
    start = time.perf_counter()
    scores = score(many)
    scored = (time.perf_counter() - start) * 1e6 / len(many)
    return roc_auc_score(planted[rows:], scores[:TEST_ROWS]), fitted, scored


def main(options):
    rows = []
    for count in (500, 2_000, 5_000, 20_000):
        for name in DEFAULTS:
            seeds = range(options.repeats)
            trials = [isolated(trial, name, count, seed, options.threads) for seed in seeds]
            rows.append([f"{count:,}", name, *map(median, zip(*trials, strict=True))])
    print_table(
        "2% of the rows, in training too, take three of 20 sensors from other rows",
        ["rows", "detector", "AUC", "seconds to fit", "to score a million"],
        rows,
    )
