"""Anomaly detectors. Each fits some rows, and returns a function that scores."""

from functools import partial

import numpy as np


def ours(rows, seed, threads, **options):
    from evoae_rs import AnomalyDetector

    detector = AnomalyDetector(random_state=seed, n_jobs=threads, **options).fit(rows)
    return lambda new: -detector.score_samples(new)


def neighbours(rows, seed, threads, k=5):
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(rows)
    index = NearestNeighbors(n_neighbors=k, n_jobs=threads).fit(scaler.transform(rows))
    return lambda new: index.kneighbors(scaler.transform(new))[0][:, -1]


def forest(rows, seed, threads, samples=256):
    from joblib import parallel_config
    from sklearn.ensemble import IsolationForest

    trees = IsolationForest(max_samples=min(samples, len(rows)), random_state=seed).fit(rows)

    def score(new):
        with parallel_config("threading", n_jobs=threads):
            return -trees.score_samples(new)

    return score


def pyod(rows, seed, threads, **options):
    import torch
    from pyod.models.auto_encoder import AutoEncoder

    torch.set_num_threads(threads)
    network = AutoEncoder(random_state=seed, verbose=0, **options).fit(rows)
    return lambda new: np.nan_to_num(network.decision_function(new))


DEFAULTS = {"evoae-rs": ours, "5th neighbour": neighbours, "IsolationForest": forest, "PyOD": pyod}
#: Each peer's other settings, of which some do better on clean rows and some on contaminated ones.
OTHERS = {
    "1st neighbour": partial(neighbours, k=1),
    "50th neighbour": partial(neighbours, k=50),
    "IsolationForest, 1,024 samples": partial(forest, samples=1024),
    "PyOD, no dropout, 60 epochs": partial(pyod, dropout_rate=0, batch_size=128, epoch_num=60),
    "evoae-rs, `--task codes`": partial(ours, task="codes"),
    "The same, `--scoring error`": partial(ours, task="codes", scoring="error"),
    "evoae-rs, 15 levels": partial(ours, weight_levels=15),
    "evoae-rs, 3 levels": partial(ours, weight_levels=3),
}
