"""Few-level weights at equal time: ours, beside PyTorch with a straight-through estimator."""

from functools import cache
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


def tuned(**case):
    """Return the peer's settings whose neighbours are all worse, on validation rows."""

    def settings_at(point):
        places = zip(GRID.items(), point, strict=True)
        return {
            name: float(f"{start * step**place:.3g}") for (name, (start, step)), place in places
        }

    @cache
    def error(point):
        settings = settings_at(point)
        if settings["level_share"] >= 1:
            return float("inf")
        return rival.recorded(
            f"levels {case} {settings}",
            lambda: isolated(rival.call, "quantised", **case, **settings)[0],
        )

    return settings_at(rival.descend(error, len(GRID)))


def main(options):
    case = {
        "data": options.data,
        "threads": options.threads,
        "layers": LAYERS,
        "seconds": options.seconds,
    }
    seeds, rows = range(options.repeats), []
    real = median(isolated(our_error, seed=seed, **case) for seed in seeds)
    for levels in (2, 3, 15):
        ours, adam = (
            median(
                isolated(our_error, method=method, weight_levels=levels, seed=seed, **case)
                for seed in seeds
            )
            for method in ("genewise", "adam")
        )
        settings = tuned(levels=levels, **case)
        theirs = median(
            isolated(rival.call, "quantised", levels=levels, seed=seed, **case, **settings)[1]
            for seed in seeds
        )
        rows.append([str(levels), ours, adam, theirs, ours / theirs, ours / real, str(settings)])
    header = ["levels", "genewise", "adam", "PyTorch", "to PyTorch", "to real", "its settings"]
    print_table(
        f"Test MSE on {options.data} in {options.seconds:g} s; real-valued, {real:.4g}",
        header,
        rows,
    )
