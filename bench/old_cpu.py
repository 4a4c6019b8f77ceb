"""Trains on emulated processors without AVX-512 and without AVX2. Needs qemu-x86_64 (qemu-user)."""

import subprocess
import sys

from bench.common import print_table

SCRIPT = """
import numpy
from evoae_rs import Autoencoder, _core
rows = numpy.sin(numpy.arange(3000.0) ** 2).reshape(-1, 10)
methods = "genewise", "ssga", "adam", "hebbian"
scores = [Autoencoder(method=method, generations=5).fit(rows).score(rows) for method in methods]
print(_core.simd_level(), *(f"{-score:.4f}" for score in scores))
"""


def main(options):
    rows = []
    for processor in ("Haswell", "Nehalem"):
        done = subprocess.run(
            ["qemu-x86_64", "-cpu", processor, sys.executable, "-c", SCRIPT],
            capture_output=True,
            text=True,
            check=True,
        )
        rows.append([processor, *done.stdout.split()])
    print_table(
        "Emulated processors", ["processor", "kernels", "genewise", "ssga", "adam", "hebbian"], rows
    )
