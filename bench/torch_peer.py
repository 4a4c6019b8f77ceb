"""Our networks in PyTorch, trained by its fused Adam."""

import time
from itertools import count

import torch
from torch import nn

from bench.common import start_of, trainer_for


class Step(nn.Module):
    """Hard bits forwards, and a straight-through ramp from -1 to 1 backwards."""

    def forward(self, net):
        ramp = 0.5 * nn.functional.hardtanh(net)
        return (net > 0).float() + (ramp - ramp.detach())


MODULES = {
    "relu": lambda: nn.ReLU(inplace=True),
    "linear": nn.Identity,
    "logistic": nn.Sigmoid,
    "tanh": nn.Tanh,
    "step": Step,
}


def build(parameters, activations):
    """Return a network with these weights."""
    modules = []
    for (weight, bias), activation in zip(parameters, activations, strict=True):
        linear = nn.Linear(weight.shape[1], weight.shape[0])
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        modules += [linear, MODULES[activation]()]
    return nn.Sequential(*modules)


def error(network, rows):
    """Return the mean squared error."""
    with torch.no_grad():
        return nn.functional.mse_loss(network(rows), rows).item()


def set_up(data, threads, **options):
    """Return our start as a network, and our splits as tensors."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.get("seed", 0))
    parameters, activations, splits = start_of(trainer_for(data, **options))
    return build(parameters, activations), [torch.from_numpy(rows) for rows in splits]


def steps(network, optimizer, rows, batch_size):
    """Take a step each time that the generator is advanced, over shuffled epochs."""
    for _ in count():
        for chosen in torch.randperm(len(rows))[: len(rows) // batch_size * batch_size].view(
            -1, batch_size
        ):
            batch = rows.index_select(0, chosen)
            optimizer.zero_grad()
            nn.functional.mse_loss(network(batch), batch).backward()
            optimizer.step()
            yield


def race(data, seconds, threads, rate, batch_size, **options):
    """Train with a rate that falls to zero. Return (seconds, validation, test) at ten moments.

    Scoring is not counted in the time.
    """
    network, (train, validation, test) = set_up(data, threads, **options)
    optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)
    stepper, curve, spent = steps(network, optimizer, train, batch_size), [], 0.0
    for tenth in range(1, 11):
        start = time.perf_counter() - spent
        while (spent := time.perf_counter() - start) < seconds * tenth / 10:
            optimizer.param_groups[0]["lr"] = rate * (1 - spent / seconds)
            next(stepper)
        curve.append((spent, error(network, validation), error(network, test)))
    return curve
