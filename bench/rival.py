"""The search for PyTorch's best settings, on validation rows and at the full length of a race."""

import json
import os
from functools import cache
from itertools import product
from pathlib import Path

from bench.common import isolated

#: Searches are slow, so their runs are kept here. Remove it to search again.
RECORD = Path("runs/bench-rival.json")
#: Each setting's start, and the factor between neighbours. The grid has no edge.
GRID = {"rate": (0.004, 1.5), "batch_size": (256, 2), "decay": (0.1, 3)}


def call(name, **options):
    """Call a function of `torch_peer`, which only a process of its own should import."""
    from bench import torch_peer

    return getattr(torch_peer, name)(**options)


def settings_at(point):
    """Return the settings at a point of the grid."""
    found = {
        name: float(f"{start * factor**place:.3g}")
        for (name, (start, factor)), place in zip(GRID.items(), point, strict=True)
    }
    return found | {"batch_size": int(GRID["batch_size"][0] * 2.0 ** point[1])}


def recorded(key, compute):
    """Return a result from the record, or compute it and add it."""

    def read():
        return json.loads(RECORD.read_text()) if RECORD.exists() else {}

    if key not in read():
        found = compute()
        RECORD.parent.mkdir(exist_ok=True)
        RECORD.write_text(json.dumps(read() | {key: found}, indent=1))
    return read()[key]


def tuned(seconds, **case):
    """Return the fastest precision, and settings whose neighbours on the grid are all worse.

    A trial runs for the steps that fit in `seconds`, so that a busy moment does not decide it.
    """
    label = f"{case} {os.environ.get('EVOAE_SIMD', '')}"

    def speed(batch_size, bfloat16):
        options = {"batch_size": batch_size, "bfloat16": bfloat16}
        return recorded(
            f"speed {label} {options}", lambda: isolated(call, "speed", **case, **options)
        )

    bfloat16 = speed(256, True) > speed(256, False)

    @cache
    def error(point):
        settings = settings_at(point) | {"bfloat16": bfloat16}
        budget = round(seconds * speed(settings["batch_size"], bfloat16))
        return recorded(
            f"race {label} {seconds:g} {settings}",
            lambda: isolated(call, "race", budget=budget, **case, **settings)[0],
        )

    return settings_at(descend(error, len(GRID))) | {"bfloat16": bfloat16}


def descend(error, axes):
    """Return a point of a grid without edges whose neighbours all have a higher error."""
    best, before = (0,) * axes, None
    while best != before:
        before = best
        for axis, step in product(range(axes), (1, -1)):
            while error(rival := (*best[:axis], best[axis] + step, *best[axis + 1 :])) < error(
                best
            ):
                best = rival
    return best
