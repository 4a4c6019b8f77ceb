"""Test data, plain NumPy twins and helpers for other processes."""

import gzip
import json
import struct
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from evoae_rs.data.roles import assign_roles
from evoae_rs.data.sources import load
from evoae_rs.settings import Given
from evoae_rs.settings.options import Reading
from evoae_rs.training.plan import data_settings
from safetensors import safe_open
from safetensors.numpy import load_file

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "evoae_rs"]
METHODS = ("genewise", "ssga", "bp", "bpm", "adam", "hebbian")
ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "leaky-relu": lambda x: np.maximum(x, 0.01 * x),
    "logistic": lambda x: 0.5 + 0.5 * np.tanh(0.5 * x),
    "tanh": np.tanh,
    "step": lambda x: (x > 0) * 1.0,
    "softmax": lambda x: np.exp(x - np.logaddexp.reduce(x, axis=1, keepdims=True)),
}


def sensors(rows, columns=20, seed=0):
    """Return noisy sensors that three hidden factors drive nonlinearly."""
    rng = np.random.default_rng(seed)
    mixing = rng.normal(size=(3, columns))
    return np.cos(rng.uniform(-1.5, 1.5, (rows, 3)) @ mixing + np.arange(columns)) + rng.normal(
        0, 0.05, (rows, columns)
    )


def minutes(rows):
    return np.datetime64("2024-01-01T00:00", "us") + np.arange(rows).astype("m8[m]")


def plant(rows, seed=0, times=False):
    """Return six sensors, each in a unit of its own, that two hidden factors drive."""
    rng = np.random.default_rng(seed)
    mixing = [[1, 0.3, 0.8, 0.9, 0.7, 0.1], [-0.3, 1, 0.6, -0.5, 0.7, 1]]
    values = rng.normal(size=(rows, 2)) @ mixing + rng.normal(0, 0.08, (rows, 6))
    names = ["temp", "pressure", "flow", "current", "speed", "vibration"]
    frame = pl.DataFrame(values * [3, 0.2, 10, 1, 30, 0.04] + [70, 3, 120, 12, 1500, 0.5], names)
    return frame.with_columns(when=minutes(rows)) if times else frame


def faulty(rows, seed=7):
    """Return the plant with a flow that is too low for the other sensors."""
    return plant(rows, seed).with_columns(pl.col("flow") - 20)


def scored(cli, train, fresh, options=""):
    """Train `run` on one frame, and return the scores of another and what `train` printed."""
    train.write_csv("train.csv")
    fresh.write_csv("new.csv")
    printed = cli(f"train train.csv --out run {options}")
    cli("score run new.csv --out scores.parquet")
    return pl.read_parquet("scores.parquet"), printed


def read(path, content=None, **options):
    """Return a file's feature names and values."""
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    dataset = load(str(path), Reading(**options))
    columns = assign_roles(dataset, data_settings(Given()))
    return list(columns.features), dataset.values(columns, "mean")[0]


def facts_of(path):
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["evoae"])


def numpy_errors(path, rows):
    """Return outputs less scaled inputs, from a model file and nothing of ours."""
    tensors = load_file(path)
    signal = scaled = (rows - tensors["scaler.offset"]) / tensors["scaler.scale"]
    for index, name in enumerate(facts_of(path)["activations"]):
        signal = ACTIVATIONS[name](
            signal @ tensors[f"layers.{index}.weight"].T + tensors[f"layers.{index}.bias"]
        )
    return signal - scaled


def bits(estimator):
    return b"".join(part.tobytes() for layer in estimator.model_.parameters for part in layer)


def summary_of(run):
    row = (
        run.summary_ if hasattr(run, "summary_") else pl.read_parquet(Path(run, "summary.parquet"))
    )
    return row.row(0, named=True)


def assert_same_run(first, second):
    """Two run folders hold the same model, counters and history, time apart."""
    assert (
        Path(first, "model.safetensors").read_bytes()
        == Path(second, "model.safetensors").read_bytes()
    )
    for name in ("history.parquet", "summary.parquet"):
        ours, theirs = (pl.read_parquet(Path(run, name)).drop("seconds") for run in (first, second))
        assert ours.equals(theirs), name


def visible(folder):
    """Return the contents of every file in a folder that is not hidden, by its path."""
    names = (path.relative_to(folder) for path in Path(folder).rglob("*") if path.is_file())
    return {
        name.as_posix(): Path(folder, name).read_bytes()
        for name in names
        if not any(part.startswith(".") for part in name.parts)
    }


def idx_bytes(array, packed=False):
    content = (
        struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        + array.astype("u1").tobytes()
    )
    return gzip.compress(content) if packed else content


def start(line):
    return subprocess.Popen(
        [*COMMAND, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def python(code):
    """Run a script in a new process, and return what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def wait_for(condition):
    """Wait for something that is bound to happen. The limit only keeps a fault from hanging."""
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
