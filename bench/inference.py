"""`transform` beside PyTorch and onnxruntime on a trained reference network, and `--help`."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from bench.common import NETWORKS, medians, print_table, rate_of, start_of, trainer_for


def _timed(encode, folder, count):
    """Return microseconds per call. Single rows differ from one call to the next."""
    rows = np.load(folder / "rows.npy")
    batches = [rows[place : place + 1] for place in range(200)] if count == 1 else [rows[:count]]
    return 1e6 / len(batches) / rate_of(lambda: [encode(batch) for batch in batches], 1.5)


def ours(folder, count, threads):
    from evoae_rs import Autoencoder

    return _timed(
        Autoencoder.load(folder / "model.safetensors").set_params(n_jobs=threads).transform,
        folder,
        count,
    )


def pytorch(folder, count, threads):
    import torch
    from evoae_rs.storage.model_file import load_model
    from torch.nn.functional import linear

    torch.set_grad_enabled(False)
    # Bare functions spare each call the modules' own overhead.
    first, second, third = (
        tuple(map(torch.tensor, layer)) for layer in load_model(folder).parameters[:3]
    )

    def forward(batch):
        return linear(linear(linear(batch, *first).relu_(), *second).relu_(), *third)

    def encode(rows):
        batch = torch.from_numpy(rows)
        return (
            forward(batch)
            if len(rows) == 1
            else torch.cat([forward(part) for part in batch.split(2048)])
        ).numpy()

    times = []
    for used in {threads, 1} if count == 1 else {threads}:
        torch.set_num_threads(used)
        times.append(_timed(encode, folder, count))
    return min(times)


def onnx(folder, count, threads):
    import onnxruntime

    times = []
    for used in {threads, 1} if count == 1 else {threads}:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = used
        run = partial(onnxruntime.InferenceSession(folder / "encoder.onnx", settings).run, None)

        def encode(rows, run=run):
            return (
                run({"rows": rows})
                if len(rows) == 1
                else [
                    run({"rows": rows[start : start + 2048]}) for start in range(0, len(rows), 2048)
                ]
            )

        times.append(_timed(encode, folder, count))
    return min(times)


CONTESTANTS = {"evoae-rs": ours, "PyTorch": pytorch, "onnxruntime": onnx}


def main(options):
    from evoae_rs import Autoencoder

    rows = []
    for name in ("reference", "dense"):
        train, _, test = start_of(trainer_for(options.data, **NETWORKS[name]))[2]
        model = Autoencoder(seconds=5, layers=NETWORKS[name]["layers"]).fit(train)
        with TemporaryDirectory() as temporary:
            folder = Path(temporary)
            np.save(folder / "rows.npy", np.resize(test, (100_000, test.shape[1])))
            model.save(folder / "model.safetensors")
            model.export(folder / "encoder.onnx", "encoder")
            for count in (1, 100_000):
                timers = {
                    library: partial(run, folder, count, options.threads)
                    for library, run in CONTESTANTS.items()
                }
                own, *theirs = medians(timers, options.repeats).values()
                rows.append([name, f"{count:,}", own, *theirs, min(theirs) / own])
    print_table("transform, microseconds a call", ["network", "rows", *CONTESTANTS, "ratio"], rows)
    command = [Path(sys.executable).with_name("evoae-rs"), "--help"]
    print_table(
        "Start-up",
        ["command", "seconds"],
        [
            [
                "evoae-rs --help",
                1 / rate_of(partial(subprocess.run, command, capture_output=True, check=True), 1.5),
            ]
        ],
    )
