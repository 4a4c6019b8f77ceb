"""False alarms at a rate of 1%, on the normal rows of ADBench's tables in the folder `--data`."""

from itertools import product

import numpy as np

from bench.adbench import tables
from bench.common import on_every_core, print_table

SIZES = (20, 50, 100, 500, 2000)
FRESH_ROWS = 1000


def normal_rows(path):
    table = np.load(path)
    return table["X"][table["y"] == 0].astype(float)


def trial(task, size, path, seed):
    from evoae_rs import AnomalyDetector

    rows = np.random.default_rng(seed).permutation(normal_rows(path))
    detector = AnomalyDetector(task=task, random_state=seed, n_jobs=1).fit(rows[:size])
    return (detector.predict(rows[size:]) == -1).mean()


def main(options):
    every = tables(options.data)
    paths = [path for path in every if len(normal_rows(path)) >= SIZES[-1] + FRESH_ROWS]
    axes = ("anomaly", "codes"), SIZES, paths, range(options.repeats)
    found = on_every_core(trial, product(*axes), options.threads)
    shares = np.reshape(found, list(map(len, axes))).mean(axis=-1)
    aside = np.isin(paths, every[2::3])

    def cell(own):
        return f"{own.mean():.1%}, {own[aside].mean():.1%} ({own.min():.1%} to {own.max():.1%})"

    print_table(
        f"The mean over {len(paths)} tables, over those set aside, and the least and the most",
        ["task", *(f"{size:,} rows" for size in SIZES)],
        [[task, *map(cell, sizes)] for task, sizes in zip(axes[0], shares, strict=True)],
    )
