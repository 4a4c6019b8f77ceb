"""Runs benchmarks by name, and prints their tables as Markdown."""

import argparse
import os
from importlib import import_module

COMPARISONS = (
    "ga",
    "small_ga",
    "adam",
    "inference",
    "detection",
    "quality",
    "levels",
    "strategies",
)
CHECKS = (
    "adbench",
    "skab",
    "alarms",
    "tables",
    "reading",
    "ablation",
    "precision",
    "growth",
    "streaming",
    "features",
    "soak",
    "old_cpu",
    "cortex_m",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="+",
        choices=("all", *COMPARISONS, *CHECKS),
        help="`all` is every comparison with a peer",
    )
    parser.add_argument(
        "--data",
        default="mnist",
        help="a name, or a folder of IDX, JPEG or WAV files, or of ADBench's or SKAB's",
    )
    parser.add_argument(
        "--seconds", type=float, default=30, help="the budget of a race for the least error"
    )
    parser.add_argument(
        "--repeats", type=int, default=3, help="the runs or seeds behind each median"
    )
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--networks",
        nargs="+",
        default=["reference"],
        choices=("reference", "logistic", "step", "dense"),
        help="for `quality`",
    )
    parser.add_argument("--avx2", action="store_true", help="hold both sides of `quality` to AVX2")
    options = parser.parse_args()
    # These pin OpenBLAS to older kernels, which would slow the peers.
    for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(variable, None)
    for name in COMPARISONS if "all" in options.names else options.names:
        import_module(f"bench.{name}").main(options)
