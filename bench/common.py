"""What the benchmarks share: the reference network, equal starts, isolation and tables."""

import multiprocessing
import statistics
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import repeat
from pathlib import Path

import numpy as np
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.rows import windows
from evoae_rs.data.sources import load
from evoae_rs.settings import Given, parse
from evoae_rs.training.plan import make_plan
from evoae_rs.training.trainer import Trainer

NETWORKS = {
    "reference": {"layers": (512, 256, 32)},
    "logistic": {"layers": (512, 256, 32), "activation": "logistic"},
    "step": {"layers": (256, 32), "code_activation": "step"},
    "dense": {"layers": (449, 211, 27), "dense": True},
}
#: The columns of `dense` data.
MIXTURES = 333


def mixed(source):
    """Return images as dense rows with no zeros: each column is a random mixture of every pixel."""
    mixing = np.random.default_rng(0).standard_normal((source.array.shape[1], MIXTURES), np.float32)
    dataset = Dataset.of_array(source.array @ mixing)
    dataset.test = Dataset.of_array(source.test.array @ mixing)
    return dataset


def patches(photographs, side=16):
    """Return square colour patches that do not overlap: 60,000 to train on, and 10,000 to test."""
    from PIL import Image

    found = []
    for path in photographs:
        image = np.asarray(Image.open(path).convert("RGB"))
        down, across = image.shape[0] // side, image.shape[1] // side
        grid = image[: down * side, : across * side].reshape(down, side, across, side, 3)
        found.append(grid.swapaxes(1, 2).reshape(-1, side, side, 3))
    shuffled = np.random.default_rng(0).permutation(np.concatenate(found))
    dataset = Dataset.of_array(shuffled[10_000:70_000])
    dataset.test = Dataset.of_array(shuffled[:10_000])
    return dataset


def spectra(recordings, frames=5):
    """Return log spectra of a few frames in a row. Every tenth recording gives the test rows."""
    from scipy.io import wavfile
    from scipy.signal import spectrogram

    found = []
    for path in recordings:
        power = spectrogram(wavfile.read(path)[1].astype(float), nperseg=256, noverlap=128)[2]
        steps = np.log(power.T + 1e-3).astype(np.float32)
        found.append(
            windows(steps, frames) if len(steps) >= frames else steps[:0].repeat(frames, 1)
        )
    dataset = Dataset.of_array(np.concatenate([own for i, own in enumerate(found) if i % 10]))
    dataset.test = Dataset.of_array(np.concatenate(found[::10]))
    return dataset


@cache
def read(data):
    """Read what `--data` names."""
    if photographs := sorted(Path(data).glob("*.jpg")):
        return patches(photographs)
    recordings = sorted(Path(data).rglob("*.wav"))
    return spectra(recordings) if recordings else load(data, Given())


def trainer_for(data, dense=False, **options):
    """Return our trainer at generation 0. Peers take their rows and starting weights from it."""
    settings = Given(**parse(options))
    dataset = read(data) if isinstance(data, str) else data
    dataset = mixed(dataset) if dense else dataset
    return Trainer(make_plan(settings, dataset, None))


def start_of(trainer):
    """Return a trainer's present weights, its activations, and its three splits."""
    splits = trainer.plan.splits
    rows = [split[0] for split in (splits.train, splits.validation, splits.test)]
    return trainer.stage.session.best().parameters(), trainer.plan.shape.activations, rows


def our_rate(data, seconds=3.0, **options):
    """Return our generations a second, validation included, after a warm-up."""
    trainer = trainer_for(data, generations=10**9, **options)
    before, after = trainer.advance(min(1.5, seconds)), trainer.advance(seconds)
    return (after["generation"] - before["generation"]) / (after["seconds"] - before["seconds"])


def rate_of(step, seconds=3.0):
    """Return how many times a second `step` runs, after a warm-up."""
    for limit in (0, seconds / 5, seconds):
        count, start = 0, time.perf_counter()
        while not count or time.perf_counter() - start < limit:
            step()
            count += 1
    return count / (time.perf_counter() - start)


def isolated(function, *arguments, **options):
    """Run a function in a new process, so that no library's idle threads slow another's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments, **options).result()


def _alone(function, job):
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        return function(*job)


def on_every_core(function, jobs, threads):
    """Return a function's result for each tuple of arguments. It is for work that is not timed."""
    with ProcessPoolExecutor(threads, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(_alone, repeat(function), jobs))


def medians(contestants, repeats):
    """Run each function in turn, `repeats` times over, and return the median of each."""
    rounds = [{name: isolated(run) for name, run in contestants.items()} for _ in range(repeats)]
    return {name: statistics.median(found[name] for found in rounds) for name in contestants}


def print_table(title, header, rows):
    """Print a Markdown table."""

    def cell(value):
        return (
            value
            if isinstance(value, str)
            else f"{value:,.0f}"
            if abs(value) >= 100
            else f"{value:.3g}"
        )

    print(f"\n{title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(cell, row))} |", flush=True)


def peak_megabytes():
    """Return this process's peak resident memory. Linux only."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1000


def sensors(rows, columns=20, factors=3, noise=0.05, seed=0):
    """Return noisy sensors that a few hidden factors drive nonlinearly."""
    rng = np.random.default_rng(seed)
    mixing, phases = rng.normal(size=(2, factors, columns)), rng.uniform(0, 6.3, columns)
    hidden = rng.uniform(-1.5, 1.5, (rows, factors))
    clean = np.sin(hidden @ mixing[0] + phases) + 0.5 * np.tanh(hidden @ mixing[1])
    return clean + noise * rng.normal(size=clean.shape)
