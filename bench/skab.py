"""Alarms on SKAB's recordings (Katser and Kozitsin, 2020), in the folder `--data`."""

from pathlib import Path

import numpy as np
import polars as pl

from bench.common import on_every_core, print_table


def trial(path, rows, window, seed):
    """Train on a file's first rows, and return the alarms and the faults of the others."""
    from evoae_rs import AnomalyDetector

    table = pl.read_csv(path, separator=";", infer_schema_length=None)
    faults = table.get_column("anomaly", default=pl.zeros(len(table), eager=True)).to_numpy() > 0
    table = table.drop("anomaly", "changepoint", strict=False)
    detector = AnomalyDetector(window=window, random_state=seed, n_jobs=1).fit(table[:rows])
    return np.array([detector.predict(table[rows:]) == -1, faults[rows:]])


def pooled(results):
    """Return F1 and the share of false alarms."""
    alarms, faults = np.hstack(results)
    return 2 * (alarms & faults).sum() / max(1, alarms.sum() + faults.sum()), alarms[~faults].mean()


def main(options):
    folder, rows = Path(options.data), []
    paths = [
        path
        for part in ("valve1", "valve2", "other")
        for path in sorted((folder / part).glob("*.csv"), key=lambda path: int(path.stem))
    ]
    for window in (10, None):
        figures = []
        for seed in range(options.repeats):
            jobs = [(path, 400, window, seed) for path in paths]
            jobs.append((folder / "anomaly-free/anomaly-free.csv", 5000, window, seed))
            *found, free = on_every_core(trial, jobs, options.threads)
            figures.append([*pooled(found), *pooled(found[2::3]), pooled([free])[1]])
        rows.append([str(window or 1), *np.mean(figures, axis=0)])
    header = ["window", "F1", "false alarms", "F1, set aside", "false alarms", "fault-free file"]
    print_table(f"{len(paths)} recordings, of which every third was set aside", header, rows)
