"""ROC AUC on ADBench's tables (Han and others, 2022), as npz files in the folder `--data`."""

from itertools import product
from pathlib import Path

import numpy as np

from bench.common import on_every_core, print_table
from bench.detectors import DEFAULTS, OTHERS

DETECTORS = DEFAULTS | OTHERS
MOST_ROWS = 5000


def tables(folder):
    """Return the files in order of their numbers. Every third one chose none of our constants."""
    return sorted(Path(folder).glob("*_*.npz"), key=lambda path: int(path.name.split("_")[0]))


def trial(name, clean, path, seed):
    """Return the AUC on 30% of a table. The rest is for training, if `clean` less its anomalies."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import train_test_split

    table = np.load(path)
    train, test, anomalous, wanted = train_test_split(
        table["X"].astype(float), table["y"], test_size=0.3, stratify=table["y"], random_state=seed
    )
    train = train[:MOST_ROWS][anomalous[:MOST_ROWS] == 0] if clean else train[:MOST_ROWS]
    return roc_auc_score(wanted, DETECTORS[name](train, seed, 1)(test))


def main(options):
    paths = tables(options.data)
    axes = DETECTORS, (True, False), paths, range(options.repeats)
    found = on_every_core(trial, product(*axes), options.threads)
    aucs = np.reshape(found, list(map(len, axes))).mean(axis=-1)
    aside = np.arange(len(paths)) % 3 == 2
    parts = {"all": aside | ~aside, "set aside": aside}
    print_table(
        f"Mean AUC on {len(paths)} tables, of which {aside.sum()} were set aside",
        ["detector", *(f"{kind}, {part}" for kind in ("clean", "contaminated") for part in parts)],
        [
            [name, *(f"{kind[part].mean():.3f}" for kind in own for part in parts.values())]
            for name, own in zip(DETECTORS, aucs, strict=True)
        ],
    )
    print_table(
        "Each table, clean and then contaminated",
        ["table", *DEFAULTS, *DEFAULTS],
        [
            [path.stem, *(f"{auc:.2f}" for auc in aucs[: len(DEFAULTS), :, place].T.ravel())]
            for place, path in enumerate(paths)
        ],
    )
