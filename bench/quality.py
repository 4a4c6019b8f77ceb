"""Error against time: our methods at their defaults, beside PyTorch at its best."""

import math
import os
from itertools import pairwise
from statistics import median

from bench import rival
from bench.common import NETWORKS, isolated, print_table, trainer_for

#: What holds each library to AVX2.
AVX2 = {
    "EVOAE_SIMD": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
#: The budgets that our methods get, as shares of PyTorch's.
SHARES = {"genewise": (1 / 6, 1 / 3, 2 / 3), "adam": (1 / 3, 2 / 3)}
EQUAL_TIME = {"genewise": (1,)}


def our_error(data, **options):
    """Return the test MSE of a run, whose time includes its validation."""
    trainer = trainer_for(data, **options)
    while not trainer.advance(math.inf)["stop_reason"]:
        pass
    return trainer.stage.session.evaluate(trainer.plan.splits.test, None)


def share_needed(errors, wanted):
    """Describe the share of the time in which we reach `wanted`, by log-log interpolation."""
    shares = list(errors)
    if errors[shares[0]] <= wanted:
        return f"under {shares[0]:.2f}"
    for short, long in pairwise(shares):
        if errors[long] <= wanted:
            part = math.log(errors[short] / wanted) / math.log(errors[short] / errors[long])
            return f"{short * (long / short) ** part:.2f}"
    return f"over {shares[-1]:.2f}"


def race(title, seconds, repeats, shares, **case):
    """Print the median test MSE of each method at each budget. The contestants take turns."""
    settings, found = rival.tuned(seconds, **case), {}
    for seed in range(repeats):
        theirs = isolated(rival.call, "race", seconds=seconds, seed=seed, **case, **settings)
        found.setdefault("PyTorch", []).append(theirs[1])
        for method, own in shares.items():
            for share in own:
                error = isolated(
                    our_error, method=method, seconds=share * seconds, seed=seed, **case
                )
                found.setdefault((method, share), []).append(error)
    wanted = median(found["PyTorch"])

    def cell(errors):
        return f"{median(errors):.4g} ({min(errors):.4g} to {max(errors):.4g})"

    rows = [[f"PyTorch {settings}", f"{seconds:g} s: {cell(found['PyTorch'])}", "", ""]]
    for method, own in shares.items():
        errors = {share: median(found[method, share]) for share in own}
        cells = "; ".join(f"{share * seconds:.3g} s: {cell(found[method, share])}" for share in own)
        rows.append([method, cells, errors[own[-1]] / wanted, share_needed(errors, wanted)])
    print_table(title, ["method", "test MSE", "last to PyTorch's", "share of its time"], rows)


def main(options):
    if options.avx2:
        os.environ |= AVX2
    for network in options.networks:
        case = {"data": options.data, "threads": options.threads, **NETWORKS[network]}
        title = f"{network} network on {options.data}{', AVX2' if options.avx2 else ''}"
        shares = EQUAL_TIME if options.avx2 or network == "step" else SHARES
        race(title, options.seconds, options.repeats, shares, **case)
