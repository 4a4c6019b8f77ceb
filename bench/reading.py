"""From a CSV file to a matrix of values, roles included, beside polars' own read of that file."""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from evoae_rs.data.roles import assign_roles
from evoae_rs.data.sources import load
from evoae_rs.settings import Given
from evoae_rs.training.plan import data_settings

from bench.common import medians, print_table


def mixed(rows, rng):
    """Return 30 columns: an id, a time, reals, counts, booleans, categories and free text."""
    times = np.datetime64("2024-01-01", "ms") + np.arange(rows) * np.timedelta64(7, "s")
    words = pl.Series(["red", "green", "cash", "credit card"])
    columns = {"id": np.arange(rows), "when": pl.Series(times).dt.strftime("%Y-%m-%d %H:%M:%S")}
    columns |= {f"real_{i}": rng.normal(size=rows).round(4) for i in range(16)}
    columns |= {f"count_{i}": rng.integers(500, size=rows) for i in range(5)}
    columns |= {f"on_{i}": rng.random(rows) < 0.3 for i in range(2)}
    columns |= {f"kind_{i}": words.gather(rng.integers(4, size=rows)) for i in range(4)}
    return pl.DataFrame(columns | {"note": "note " + pl.Series(np.arange(rows)).cast(str)})


def ours(path, task):
    start = time.perf_counter()
    dataset = load(str(path), Given())
    dataset.values(assign_roles(dataset, data_settings(Given(task=task))), "error")
    return time.perf_counter() - start


def theirs(path):
    start = time.perf_counter()
    pl.read_csv(path)
    return time.perf_counter() - start


def main(options):
    rng, rows = np.random.default_rng(0), []
    tables = {
        "1,000,000 x 30, mixed": partial(mixed, 10**6, rng),
        "200 x 20,000": lambda: pl.DataFrame(rng.normal(size=(200, 20_000)).round(3)),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, make in tables.items():
            make().write_csv(path)
            contestants = {task: partial(ours, path, task) for task in ("codes", "anomaly")}
            found = medians(contestants | {"polars": partial(theirs, path)}, options.repeats)
            ratios = [found[task] / found["polars"] for task in contestants]
            rows.append([name, *found.values(), *ratios])
    header = ["file", "codes", "anomaly", "polars", "codes to polars", "anomaly to polars"]
    print_table("Seconds to read a file", header, rows)
