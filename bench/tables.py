"""The defaults beside PCA of the same width and `adam` at equal time, on many kinds of table."""

from functools import partial
from statistics import geometric_mean, median

import numpy as np
from evoae_rs import Autoencoder
from sklearn import datasets

from bench.common import print_table, sensors


def nearly_linear(rows, columns, factors, seed):
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, factors)) @ rng.normal(size=(factors, columns))
    return signal + 0.1 * np.tanh(signal) + 0.3 * rng.normal(size=signal.shape)


TABLES = {
    "digits": lambda _: datasets.load_digits().data / 16,
    "nearly linear, 5,000 x 30": lambda seed: nearly_linear(5000, 30, 4, seed),
    "nearly linear, 2,000 x 100": lambda seed: nearly_linear(2000, 100, 6, seed),
    "nearly linear, 300 x 20": lambda seed: nearly_linear(300, 20, 4, seed),
    "nearly linear, 400 x 60": lambda seed: nearly_linear(400, 60, 5, seed),
    "sensors, 5,000 x 20": lambda seed: sensors(5000, seed=seed),
    "sensors, 300 x 20": lambda seed: sensors(300, seed=seed),
    "iris, 150 x 4": lambda _: datasets.load_iris().data,
    "wine, 178 x 13": lambda _: datasets.load_wine().data,
    "diabetes, 442 x 10": lambda _: datasets.load_diabetes().data,
    "breast cancer, 569 x 30": lambda _: datasets.load_breast_cancer().data,
}


def share_of_pca(rows, **options):
    """Return a fit's test MSE as a share of PCA's, and its seconds."""
    summary = Autoencoder(**options).fit(rows).summary_.row(0, named=True)
    return summary["test_mse"] / summary["pca_mse"], summary["seconds"]


def main(options):
    rows = []
    for name, make in TABLES.items():
        ours, adams, seconds = [], [], []
        for seed in range(options.repeats):
            fit = partial(share_of_pca, make(seed), random_state=seed, n_jobs=options.threads)
            share, spent = fit()
            ours.append(share)
            seconds.append(spent)
            adams.append(fit(method="adam", seconds=spent)[0])
        ratios = [own / adam for own, adam in zip(ours, adams, strict=True)]
        rows.append(
            [name, median(ours), max(ours), median(seconds), median(adams), geometric_mean(ratios)]
        )
    print_table(
        "Test MSE as a share of PCA's",
        ["table", "median", "worst", "seconds", "adam in that time", "to adam"],
        rows,
    )
