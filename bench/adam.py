"""Our backpropagation beside PyTorch's: the same ten steps, and steps a second."""

from functools import partial

import numpy as np

from bench import rival
from bench.common import (
    NETWORKS,
    isolated,
    medians,
    our_rate,
    print_table,
    start_of,
    trainer_for,
)

#: Small enough that every step lowers the loss, so that the best model is the last.
DECAY = 0.001


def disagreement(method, rate):
    """Return how far ten steps move a weight at most, and how far ours and PyTorch's end apart."""
    import torch

    from bench import torch_peer

    options = {
        "learning_rate": rate,
        "schedule": "constant",
        "batch_size": "all",
        "generations": 10,
        "weight_decay": DECAY,
    }
    trainer = trainer_for("digits", method=method, layers=(40, 8), activation="tanh", **options)
    start, activations, (train, *_) = start_of(trainer)
    network = torch_peer.Network(start, activations)
    optimizer = (
        torch.optim.AdamW(network.groups(), rate, weight_decay=DECAY)
        if method == "adam"
        else torch.optim.SGD(network.groups(), rate, momentum=0.9, weight_decay=DECAY)
    )
    stepper = torch_peer.steps(network.loss, optimizer, torch.from_numpy(train), len(train))
    for _ in range(10):
        next(stepper)
    trainer.advance(60)
    after = [
        (w.detach().T, b.detach()) for w, b in zip(network.weights, network.biases, strict=True)
    ]
    before, theirs, ours = (
        np.concatenate([part.ravel() for layer in layers for part in layer])
        for layers in (start, after, start_of(trainer)[0])
    )
    return float(np.abs(theirs - before).max()), float(np.abs(theirs - ours).max())


def main(options):
    rows = [
        [method, *isolated(disagreement, method, rate)]
        for method, rate in (("bpm", 2.0), ("adam", 0.002))
    ]
    print_table(
        "Ten steps from the same weights",
        ["method", "largest move", "largest difference from PyTorch"],
        rows,
    )
    case = {
        "data": options.data,
        "threads": options.threads,
        "batch_size": 256,
        **NETWORKS["reference"],
    }
    contestants = {
        "int8": partial(our_rate, method="adam", precision="int8", **case),
        "float32": partial(our_rate, method="adam", precision="float32", **case),
        "PyTorch, bfloat16": partial(rival.call, "speed", bfloat16=True, **case),
        "PyTorch, float32": partial(rival.call, "speed", bfloat16=False, **case),
    }
    rates = medians(contestants, options.repeats)
    print_table("adam at batch 256, steps a second", [*rates], [[*rates.values()]])
