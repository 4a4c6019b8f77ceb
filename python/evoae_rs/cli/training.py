"""The commands that train."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evoae_rs.cli.notes import note
from evoae_rs.cli.options import INTERRUPTED, Overwrite, Quiet, with_settings
from evoae_rs.errors import InputError, OccupiedError
from evoae_rs.settings import BUDGETS, DECLARED, Given, overridden, parse

if TYPE_CHECKING:
    from evoae_rs.data.columns import Columns
    from evoae_rs.data.dataset import Dataset
    from evoae_rs.training.results import Results
    from evoae_rs.training.run import Observer

_FIRST = ("method", "task", "layers", *BUDGETS, "random_state", "n_jobs", "target")


@with_settings(_FIRST, (name for name in DECLARED if name not in (*_FIRST, "data")))
def train(
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help=f"{DECLARED['data'].help} Default: digits."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="The run folder. Default: a new one under runs/.")
    ] = None,
    config: Annotated[
        Path | None, typer.Option(help="A TOML file of options, which those given here override.")
    ] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Train one autoencoder, or with --target a classifier."""
    given = parse({"data": data, **options})
    from evoae_rs.storage.run_folder import located, read_config
    from evoae_rs.training import run

    settings = Given(
        **{"data": "digits", **overridden(read_config(config) if config else {}, located(given))}
    )
    if out is None:
        stem = f"{time.strftime('%Y%m%d-%H%M%S')}-{settings.method}"
        out = next(
            path
            for tries in count()
            if not (path := Path("runs", f"{stem}-{tries}" if tries else stem)).exists()
        )
    folder = out
    _watch(
        lambda observer: run.train(settings, _read, folder, observer, overwrite=overwrite),
        folder,
        quiet,
    )


@with_settings(BUDGETS, "checkpoint_seconds", "n_jobs", "data", "test")
def resume(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")],
    quiet: Quiet = False,
    **options: Any,
) -> None:
    """Carry on from a run's last checkpoint.

    A new budget replaces the old one, and counts from the start of the run. Give --data or --test
    if the files have moved.
    """
    from evoae_rs.storage.run_folder import located
    from evoae_rs.training import run

    changes = located(parse(options))
    _watch(lambda observer: run.resume(folder, changes, _read, observer), folder, quiet)


def _read(settings: Given, habits: "Columns | None") -> "Dataset":
    from evoae_rs.data.sources import load_with_test

    if settings.data is None:
        raise InputError(
            "this run was fitted from Python; resume it there, or name its rows with --data"
        )
    return load_with_test(settings.data, settings.test, settings, habits)


def _watch(work: "Callable[[Observer], Results]", folder: Path, quiet: bool) -> None:
    from evoae_rs.cli.display import ProgressBar, print_figures
    from evoae_rs.training.run import DIVERGED, Interrupted

    status = 0
    try:
        with ProgressBar(quiet=quiet) as bar:
            results = work(bar)
    except Interrupted as interrupt:
        results, status = interrupt.results, INTERRUPTED
        note(f"interrupted; `evoae-rs resume {folder}` carries on")
    except OccupiedError as fault:
        raise InputError(
            f"{fault}; choose another --out, add --overwrite, or use `evoae-rs resume`"
        ) from None
    summary, model = results.summary, results.model
    if summary["stop_reason"] == "diverged":
        note(f"warning: {DIVERGED}")
    # After a hang-up there is no terminal to print to.
    with suppress(*[OSError] if status else []):
        print(
            f"saved {folder}: {summary['generations']:,} generations "
            f"in {summary['seconds']:.1f} s, stopped by {summary['stop_reason']}"
        )
        figures: dict[str, object] = dict(summary)
        if model.settings.get("task") == "anomaly":
            # PCA as wide as a detector's code has no error, and says nothing.
            figures |= {"pca_mse": None, "threshold": model.threshold()}
        if not model.weight_levels:
            del figures["bytes"]
        print_figures(figures)
    raise typer.Exit(status)
