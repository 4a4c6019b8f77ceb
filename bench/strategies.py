"""Test error against wall time of whole-genome evolution: EvoTorch, evosax and our ssga."""

import time
from functools import partial
from statistics import median

import numpy as np

from bench.common import NETWORKS, isolated, print_table, start_of, trainer_for
from bench.ga_peers import genome_loss

POPULATION, BATCH = 32, 64
HEADER = ["method", "settings", "at 20%", "at 50%", "at the end", "seeds at the end"]


def our_race(data, seconds, threads, method, **options):
    """Return (seconds, validation, test) at ten moments."""
    trainer, curve = (
        trainer_for(data, method=method, seconds=seconds, threads=threads, **options),
        [],
    )
    for tenth in range(1, 11):
        status = trainer.advance(seconds * tenth / 10 - trainer.status()["seconds"] + (tenth == 10))
        curve.append(
            (
                status["seconds"],
                status["best_loss"],
                trainer.stage.session.evaluate(trainer.plan.splits.test, None),
            )
        )
    return curve


def chosen_error(curve):
    """Return the test error at the moment of least validation error."""
    return min(curve, key=lambda point: point[1])[2]


def tuned(race, candidates, seconds):
    """Return the settings with the least validation error after a shorter race."""
    return min(
        candidates,
        key=lambda settings: min(point[1] for point in isolated(race, seconds=seconds, **settings)),
    )


def compare(races, options):
    """Run each (race, settings) under each seed in turn, and return a row of the table for each."""
    rounds = [
        {
            name: isolated(race, seconds=options.seconds, seed=seed, **settings)
            for name, (race, settings) in races.items()
        }
        for seed in range(options.repeats)
    ]
    return [
        [
            name,
            ", ".join(f"{key} {value}" for key, value in settings.items()) or "defaults",
            *(
                median(chosen_error(found[name][:tenths]) for found in rounds)
                for tenths in (2, 5, 10)
            ),
            " ".join(f"{chosen_error(found[name]):.4g}" for found in rounds),
        ]
        for name, (_, settings) in races.items()
    ]


def _start(data, seed):
    parameters, _, splits = start_of(trainer_for(data, seed=seed, **NETWORKS["reference"]))
    genome = np.concatenate(
        [part for weight, bias in parameters for part in (weight.T.ravel(), bias)]
    )
    return genome, splits, np.random.default_rng(seed)


def _curve(step, error, splits, seconds):
    """Return (seconds, validation, test) at ten moments. A first step, to compile, is free."""
    step()
    curve, spent = [], 0.0
    for tenth in range(1, 11):
        start = time.perf_counter() - spent
        while (spent := time.perf_counter() - start) < seconds * tenth / 10:
            step()
        curve.append((spent, float(error(splits[1])), float(error(splits[2]))))
    return curve


def evotorch_race(algorithm, data, seconds, threads, deviation, rate, seed=0):
    import logging

    import torch

    # EvoTorch 0.6 decorates two helpers with TorchScript, which PyTorch has dropped.
    torch.jit.script = lambda function: function
    from evotorch import Problem, algorithms

    logging.getLogger("evotorch").setLevel(logging.ERROR)
    torch.set_num_threads(threads)
    genome, splits, rng = _start(data, seed)
    splits = [torch.from_numpy(rows) for rows in splits]
    loss = partial(
        genome_loss,
        functions={"relu": torch.relu_, "linear": lambda x: x, "logistic": torch.sigmoid_},
    )

    def losses(genomes):
        batch = splits[0][rng.integers(len(splits[0]), size=BATCH)]
        return torch.stack([loss(genome, batch) for genome in genomes.as_subclass(torch.Tensor)])

    problem = Problem(
        "min",
        losses,
        solution_length=len(genome),
        initial_bounds=(-1, 1),
        vectorized=True,
        seed=seed,
    )
    extra = {"stdev_learning_rate": 0.1, "optimizer": "adam"} if algorithm == "PGPE" else {}
    searcher = getattr(algorithms, algorithm)(
        problem,
        popsize=POPULATION,
        center_init=torch.tensor(genome),
        stdev_init=deviation,
        center_learning_rate=rate,
        **extra,
    )
    return _curve(
        searcher.step,
        lambda rows: loss(searcher.status["center"].as_subclass(torch.Tensor), rows),
        splits,
        seconds,
    )


def evosax_race(data, seconds, threads, deviation, rate, seed=0):
    import jax
    import optax
    from evosax.algorithms import Open_ES

    genome, splits, rng = _start(data, seed)
    loss = jax.jit(
        partial(
            genome_loss,
            functions={"relu": jax.nn.relu, "linear": lambda x: x, "logistic": jax.nn.sigmoid},
        )
    )
    strategy = Open_ES(
        POPULATION,
        genome,
        optimizer=optax.adam(rate),
        std_schedule=optax.constant_schedule(deviation),
    )
    settings = strategy.default_params
    held = [strategy.init(jax.random.key(seed), genome, settings)]

    @jax.jit
    def generation(state, batch, key):
        genomes, state = strategy.ask(key, state, settings)
        return strategy.tell(
            key, genomes, jax.lax.map(lambda genome: loss(genome, batch), genomes), state, settings
        )[0]

    def step():
        batch = splits[0][rng.integers(len(splits[0]), size=BATCH)]
        held[0] = jax.block_until_ready(
            generation(held[0], batch, jax.random.key(int(rng.integers(2**31))))
        )

    return _curve(step, lambda rows: loss(held[0].mean, rows), splits, seconds)


def main(options):
    shared = {"data": options.data, "threads": options.threads}
    stepped = [
        {"deviation": 0.01, "rate": 0.001},
        {"deviation": 0.01, "rate": 0.003},
        {"deviation": 0.003, "rate": 0.0003},
    ]
    peers = {
        "EvoTorch PGPE": (partial(evotorch_race, "PGPE", **shared), stepped),
        "EvoTorch SNES": (
            partial(evotorch_race, "SNES", **shared),
            [{"deviation": size, "rate": 1.0} for size in (0.001, 0.003, 0.01)],
        ),
        "evosax OpenES": (partial(evosax_race, **shared), stepped),
    }
    races = {
        name: (race, tuned(race, candidates, options.seconds / 6))
        for name, (race, candidates) in peers.items()
    }
    races["ssga"] = partial(our_race, method="ssga", **shared, **NETWORKS["reference"]), {}
    print_table(
        f"Test MSE over {options.seconds:g} s, reference network", HEADER, compare(races, options)
    )
