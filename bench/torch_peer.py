"""PyTorch at its best on our networks: fused AdamW, a warm-up, a linear decay and bfloat16.

torch.compile is left out because it made these steps slower.
"""

import math
import time
from functools import partial
from itertools import count

import torch
from torch.nn import functional

from bench.common import rate_of, start_of, trainer_for

WARM_UP, BETAS = 0.05, (0.9, 0.99)


def step_unit(net):
    """Hard bits forwards, and a straight-through ramp from -1 to 1 backwards."""
    ramp = 0.5 * functional.hardtanh(net)
    return (net > 0).to(net.dtype) + (ramp - ramp.detach())


ACTIVATIONS = {
    "relu": torch.relu_,
    "linear": lambda net: net,
    "logistic": torch.sigmoid,
    "tanh": torch.tanh,
    "step": step_unit,
}


class Network:
    """Weights as inputs by outputs, which its products take faster than Linear's layout."""

    def __init__(self, parameters, activations):
        self.weights = [torch.tensor(weight.T.copy()).requires_grad_() for weight, _ in parameters]
        self.biases = [torch.tensor(bias).requires_grad_() for _, bias in parameters]
        self.activations = [ACTIVATIONS[name] for name in activations]

    def __call__(self, values):
        for weight, bias, activation in zip(
            self.weights, self.biases, self.activations, strict=True
        ):
            values = activation(torch.addmm(bias, values, weight))
        return values

    def loss(self, rows, bfloat16=False):
        """Return the mean squared error."""
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            outputs = self(rows)
        return functional.mse_loss(outputs.float(), rows)

    def groups(self):
        """Return the optimizer's groups: biases do not decay."""
        return [{"params": self.weights}, {"params": self.biases, "weight_decay": 0}]


def set_up(data, threads, **options):
    """Return our start as a network, and our splits as tensors."""
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(options.get("seed", 0))
    parameters, activations, splits = start_of(trainer_for(data, **options))
    return Network(parameters, activations), [torch.from_numpy(rows) for rows in splits]


def steps(loss, optimizer, rows, batch_size):
    """Take a step each time that the generator is advanced, over shuffled epochs."""
    for _ in count():
        order = torch.randperm(len(rows))[: len(rows) // batch_size * batch_size]
        for chosen in order.view(-1, batch_size):
            optimizer.zero_grad()
            loss(rows.index_select(0, chosen)).backward()
            optimizer.step()
            yield


def _trainer(data, threads, batch_size, decay, bfloat16, **options):
    network, (train, *held_out) = set_up(data, threads, **options)
    optimizer = torch.optim.AdamW(network.groups(), 0, BETAS, weight_decay=decay, fused=True)
    loss = partial(network.loss, bfloat16=bfloat16)
    # oneDNN's first choice of kernels is not counted in the time.
    loss(train[:batch_size].clone()).backward()
    return network, optimizer, steps(loss, optimizer, train, batch_size), (train, *held_out)


def speed(data, threads, batch_size, bfloat16, **options):
    """Return steps a second."""
    _, optimizer, stepper, _ = _trainer(data, threads, batch_size, 0.1, bfloat16, **options)
    for group in optimizer.param_groups:
        group["lr"] = 0.001
    return rate_of(partial(next, stepper), 1.5)


def _follow_schedule(optimizer, stepper, rate, seconds, budget=None):
    """Step for some seconds or a `budget` of steps, and after each yield the share that is left."""
    start = time.perf_counter()
    for step in count():
        spent = step / budget if budget else (time.perf_counter() - start) / seconds
        if spent >= 1:
            return
        for group in optimizer.param_groups:
            group["lr"] = rate * (1 - spent) * min(1, spent / WARM_UP + 0.02)
        next(stepper)
        yield 1 - spent


def race(data, threads, rate, seconds=None, budget=None, **options):
    """Train for some seconds or a `budget` of steps. Return validation and test MSE."""
    network, optimizer, stepper, (_, *held_out) = _trainer(data, threads, **options)
    for _ in _follow_schedule(optimizer, stepper, rate, seconds, budget):
        pass
    with torch.no_grad():
        return [network.loss(rows).item() for rows in held_out]


def quantised(data, threads, seconds, levels, rate, level_rate, level_share, pull, **options):
    """Train real weights, and then levels. Return validation and test MSE.

    Gradients pass straight through the rounding, each neuron learns its scale, and a pull towards
    the levels damps their flicker.
    """
    bfloat16 = torch.cpu.get_capabilities().get("avx512_bf16", False)
    network, optimizer, stepper, (train, *held_out) = _trainer(
        data, threads, 256, 0.1, bfloat16, **options
    )
    for _ in _follow_schedule(optimizer, stepper, rate, seconds * (1 - level_share)):
        pass
    real, top, spacing = network.weights, (levels - 1) / 2, (2.6 + 0.96 * math.log(levels)) / levels
    logs = [(own.detach().square().mean(0).sqrt() * spacing).log().requires_grad_() for own in real]

    def rounded(weight, log):
        scale = log.exp()
        free = (weight / scale).clamp(-top - 0.49, top + 0.49)
        return (free + ((free + top).round() - top - free).detach()) * scale

    def loss(rows, bfloat16=bfloat16):
        network.weights = list(map(rounded, real, logs))
        return network.loss(rows, bfloat16)

    groups = [{"params": real}, {"params": network.biases + logs, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, 0, BETAS, weight_decay=0.1, fused=True)
    stepper = steps(loss, optimizer, train, 256)
    for left in _follow_schedule(optimizer, stepper, level_rate, seconds * level_share):
        with torch.no_grad():
            torch._foreach_lerp_(real, network.weights, pull * left)
    with torch.no_grad():
        return [loss(rows, False).item() for rows in held_out]
