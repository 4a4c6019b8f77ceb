"""Time and peak memory of `encode` and `score`, Parquet to Parquet. Linux only."""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from bench.common import isolated, print_table, sensors


def command(*arguments):
    """Run evoae-rs, and return its seconds and its peak megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "evoae_rs", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"evoae-rs {arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def _write(folder):
    block = pl.DataFrame(sensors(1_000_000, 32))
    block[:5000].write_parquet(folder / "train.parquet")
    for millions in (1, 10):
        pl.concat([block.lazy()] * millions).with_row_index("id").sink_parquet(
            folder / f"{millions}.parquet"
        )


def main(options):
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        isolated(_write, folder)
        command("train", folder / "train.parquet", "--quiet", "--out", folder / "run")
        rows = [
            [
                name,
                f"{millions} million",
                *command(
                    name,
                    folder / "run",
                    folder / f"{millions}.parquet",
                    "--out",
                    folder / "out.parquet",
                    "--overwrite",
                ),
            ]
            for name in ("encode", "score")
            for millions in (1, 10)
        ]
    print_table("Streaming 32 columns", ["command", "rows", "seconds", "peak MB"], rows)
