"""Anomaly detection on sensors, with planted rows of ordinary norm that break correlations."""

import time
from statistics import median

import numpy as np

from bench.common import isolated, print_table, sensors


def _detector(name, seed):
    """Return a function that fits on some rows and scores others."""
    if name == "evoae-rs":
        from evoae_rs import AnomalyDetector

        return lambda train, test: (
            AnomalyDetector(random_state=seed).fit(train).reconstruction_error(test)
        )
    if name == "PyOD":
        import torch._dynamo  # noqa: F401  PyTorch's optimisers import it on first use.
        from pyod.models.auto_encoder import AutoEncoder

        return lambda train, test: (
            AutoEncoder(random_state=seed, verbose=0).fit(train).decision_function(test)
        )
    from sklearn.decomposition import PCA

    def pca_errors(train, test):
        train, test = ((rows - train.mean(0)) / train.std(0) for rows in (train, test))
        pca = PCA(4).fit(train)
        return np.square(test - pca.inverse_transform(pca.transform(test))).mean(1)

    return pca_errors


def trial(name, rows, seed):
    """Return the AUC and the seconds. A planted row takes three sensors from other rows."""
    from sklearn.metrics import roc_auc_score

    rng, table = np.random.default_rng(seed), sensors(rows + 4000, seed=100 + seed)
    planted = rng.random(len(table)) < 0.02
    for row in np.flatnonzero(planted):
        broken = rng.choice(table.shape[1], 3, replace=False)
        table[row, broken] = table[rng.integers(len(table), size=3), broken]
    detector, start = _detector(name, seed), time.perf_counter()
    scores = detector(table[:rows], table[rows:])
    return roc_auc_score(planted[rows:], scores), time.perf_counter() - start


def main(options):
    rows = []
    for count in (2_000, 20_000):
        for name in ("evoae-rs", "PyOD", "PCA"):
            trials = [isolated(trial, name, count, seed) for seed in range(options.repeats)]
            rows.append([f"{count:,}", name, *map(median, zip(*trials, strict=True))])
    print_table(
        "Anomalies, 2% of the training rows included", ["rows", "detector", "AUC", "seconds"], rows
    )
