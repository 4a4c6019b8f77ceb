"""Kills runs at random moments and resumes them; times how soon a signal ends a run."""

import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from bench.common import print_table, sensors

KILLS = 50
#: Each takes about a second.
RUNS = {
    "genewise": "--generations 2500",
    "ssga": "--generations 10000",
    "bp": "--generations 4000",
    "bpm": "--generations 4000 --dropconnect 0.1",
    "adam": "--generations 4000 --pretrain --noise 0.1",
    "hebbian": "--generations 15000",
}


def _start(line):
    return subprocess.Popen(
        [sys.executable, "-m", "evoae_rs", *line.split(), "--quiet"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def _wait_for(path, process):
    while not path.exists() and process.poll() is None:
        time.sleep(0.002)


def _result(run):
    frames = [
        pl.read_parquet(run / name).drop("seconds").rows()
        for name in ("history.parquet", "summary.parquet")
    ]
    return (run / "model.safetensors").read_bytes(), frames


def soak(folder, method, rng):
    """Return the kills of unfinished runs, the runs, and how many ended as the unbroken one."""
    line = f"train {folder}/rows.npy --method {method} {RUNS[method]} --threads 1"
    line += " --checkpoint-seconds 0.01"
    _start(f"{line} --out {folder}/{method}").wait()
    kills = runs = same = 0
    while kills < KILLS:
        run, runs = folder / f"{method}-{runs}", runs + 1
        process = _start(f"{line} --out {run}")
        _wait_for(run / "config.toml", process)
        while True:
            time.sleep(rng.uniform(0, 0.6))
            process.kill()
            if process.wait() != -signal.SIGKILL or (run / "summary.parquet").exists():
                break
            kills, process = kills + 1, _start(f"resume {run}")
        same += _result(run) == _result(folder / method)
    return kills, runs, same


def seconds_to_stop(folder, data, options, number):
    """Return the time from a signal to the end of the process."""
    run = folder / f"signal-{time.monotonic()}"
    process = _start(f"train {data} --layers 512,256,32 {options} --seconds 600 --out {run}")
    _wait_for(run / "config.toml", process)
    time.sleep(1.5)
    start = time.perf_counter()
    process.send_signal(number)
    if process.wait() != 128 + number or not (run / "checkpoint.safetensors").exists():
        raise RuntimeError(f"{options} did not stop cleanly")
    return time.perf_counter() - start


def main(options):
    with TemporaryDirectory() as temporary:
        folder, rng = Path(temporary), random.Random(0)
        np.save(folder / "rows.npy", sensors(1000))
        rows = [[method, *soak(folder, method, rng)] for method in RUNS]
        print_table(
            "SIGKILL and resume",
            ["method", "kills", "runs", "runs with the same bits and counters"],
            rows,
        )
        cases = (
            "--method genewise",
            *(f"--method {method} --batch-size all" for method in ("genewise", "ssga", "adam")),
        )
        rows = [
            [
                case,
                *(
                    seconds_to_stop(folder, options.data, case, number)
                    for number in (signal.SIGINT, signal.SIGTERM)
                ),
            ]
            for case in cases
        ]
        print_table(
            "Seconds from a signal to exit, everything saved",
            ["options", "SIGINT", "SIGTERM"],
            rows,
        )
