"""Test error against wall time: our methods at their defaults, beside a tuned PyTorch Adam."""

from functools import partial
from statistics import median

from bench.common import NETWORKS, isolated, print_table, trainer_for

ADAM_SETTINGS = [
    {"rate": rate, "batch_size": batch}
    for batch in (64, 128, 256)
    for rate in (0.001, 0.002, 0.004, 0.008)
]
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


def adam_race(*arguments, **options):
    from bench import torch_peer

    return torch_peer.race(*arguments, **options)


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


def main(options):
    for network in options.networks:
        shared = {"data": options.data, "threads": options.threads, **NETWORKS[network]}
        adam = partial(adam_race, **shared)
        races = {"PyTorch Adam": (adam, tuned(adam, ADAM_SETTINGS, options.seconds / 5))}
        for method in ("genewise", "adam") if network == "reference" else ("genewise",):
            races[method] = partial(our_race, method=method, **shared), {}
        rows = compare(races, options)
        print_table(
            f"Test MSE over {options.seconds:g} s, {network} network",
            [*HEADER, "to PyTorch"],
            [[*row, row[4] / rows[0][4]] for row in rows],
        )
