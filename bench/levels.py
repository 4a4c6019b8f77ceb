"""Few-level weights at equal time: ours, beside PyTorch with a straight-through estimator."""

from statistics import median

from bench import rival
from bench.common import isolated, print_table
from bench.quality import our_error

#: None of our constants was chosen on this network.
LAYERS = (384, 96, 24)
#: The peer's settings, each with its start and the factor between neighbours.
GRID = {
    "rate": (0.004, 1.5),
    "level_rate": (0.006, 1.5),
    "pull": (0.004, 2),
    "level_share": (0.4, 1.4),
}


def theirs(seeds, **case):
    """Return the peer's test MSE, and its best settings on validation rows."""

    def settings_at(point):
        places = zip(GRID.items(), point, strict=True)
        return {
            name: float(f"{start * step**place:.3g}") for (name, (start, step)), place in places
        }

    def error(point):
        settings = settings_at(point)
        if settings["level_share"] >= 1:
            return float("inf")
        return rival.recorded(
            f"levels {case} {settings}", lambda: rival.call("quantised", **case, **settings)[0]
        )

    settings = settings_at(rival.descend(error, len(GRID)))
    errors = [rival.call("quantised", seed=seed, **case, **settings)[1] for seed in seeds]
    return median(errors), settings


def ours(seeds, **case):
    return median(our_error(seed=seed, **case) for seed in seeds)


def main(options):
    case = {
        "data": options.data,
        "threads": options.threads,
        "layers": LAYERS,
        "seconds": options.seconds,
    }
    seeds, rows = range(options.repeats), []
    for levels in (2, 3):
        peer, settings = isolated(theirs, seeds, levels=levels, **case)
        error, adam = (
            isolated(ours, seeds, method=own, weight_levels=levels, **case)
            for own in ("genewise", "adam")
        )
        rows.append([str(levels), error, adam, peer, error / peer, str(settings)])
    error, real = (isolated(ours, seeds, weight_levels=own, **case) for own in (15, None))
    print_table(
        f"Test MSE in {options.seconds:g} s. With 15 levels {error:.4g}, with floats {real:.4g}",
        ["levels", "genewise", "adam", "PyTorch", "ratio", "its settings"],
        rows,
    )
