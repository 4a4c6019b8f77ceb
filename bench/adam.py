"""Our backpropagation beside PyTorch's: the same ten steps, and steps a second."""

from functools import partial

import numpy as np

from bench.common import (
    NETWORKS,
    isolated,
    medians,
    our_rate,
    print_table,
    rate_of,
    start_of,
    trainer_for,
)


def torch_rate(data, threads):
    import torch

    from bench import torch_peer

    network, (train, *_) = torch_peer.set_up(data, threads, **NETWORKS["reference"])
    optimizer = torch.optim.Adam(network.parameters(), 0.002, fused=True)
    return rate_of(partial(next, torch_peer.steps(network, optimizer, train, 256)))


def disagreement(method, rate):
    """Return how far ten steps move a weight at most, and how far ours and PyTorch's end apart."""
    import torch

    from bench import torch_peer

    options = {
        "learning_rate": rate,
        "schedule": "constant",
        "batch_size": "all",
        "generations": 10,
    }
    trainer = trainer_for("digits", method=method, layers=(40, 8), activation="tanh", **options)
    start, activations, (train, *_) = start_of(trainer)
    network = torch_peer.build(start, activations)
    weights = network.parameters()
    optimizer = (
        torch.optim.Adam(weights, rate)
        if method == "adam"
        else torch.optim.SGD(weights, rate, momentum=0.9)
    )
    stepper = torch_peer.steps(network, optimizer, torch.from_numpy(train), len(train))
    for _ in range(10):
        next(stepper)
    trainer.advance(60)
    theirs = torch.nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
    before, ours = (
        np.concatenate([part.ravel() for layer in layers for part in layer])
        for layers in (start, start_of(trainer)[0])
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
    ours = partial(
        our_rate,
        options.data,
        method="adam",
        batch_size=256,
        threads=options.threads,
        **NETWORKS["reference"],
    )
    rates = medians(
        {"evoae-rs": ours, "PyTorch": partial(torch_rate, options.data, options.threads)},
        options.repeats,
    )
    print_table(
        "adam at batch 256, steps a second",
        [*rates, "ratio"],
        [[*rates.values(), rates["evoae-rs"] / rates["PyTorch"]]],
    )
