"""What the commands print: progress to standard error, and results to standard output."""

import time
from collections.abc import Mapping
from contextlib import suppress
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from evoae_rs.cli.notes import note
from evoae_rs.data.columns import Columns
from evoae_rs.errors import listing, printable
from evoae_rs.storage.records import Status
from evoae_rs.training.run import Observer
from evoae_rs.training.trainer import Trainer

#: Seconds between lines of progress when standard error is a file or a pipe.
_LOG_SECONDS = 5.0
_ROLE_LINES = 40
_FIGURES = {
    "train_loss": "training loss",
    "validation_loss": "validation loss",
    "test_loss": "test loss",
    "bias": "bias",
    "variance": "variance",
    "rows": "rows",
    "accuracy": "accuracy",
    "test_accuracy": "test accuracy",
    "distinct_codes": "distinct codes",
    "bit_balance": "bit balance",
    "mse": "MSE, model",
    "test_mse": "test MSE, model",
    "mean_mse": "{test}MSE, mean",
    "pca_mse": "{test}MSE, PCA",
    "threshold": "threshold",
    "bytes": "size in bytes",
}


def print_figures(figures: Mapping[str, object]) -> None:
    """Print those of a summary's or an evaluation's figures that exist."""
    for name, label in _FIGURES.items():
        if (value := figures.get(name)) is not None:
            shown = f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
            print(f"{label.format(test='test ' if 'test_mse' in figures else ''):<18}{shown}")


def _print_roles(columns: Columns) -> None:
    if columns.of_array and not columns.details and not columns.passed:
        return
    print(f"features ({len(columns.features):,}): {listing(columns.features, 60)}")
    print(f"passed through: {listing(columns.passed, 60) or 'none'}")
    groups = columns.grouped()
    for role, reason, names in groups[:_ROLE_LINES]:
        print(f"  {role:<10}{listing(names)}: {printable(reason)}")
    if len(groups) > _ROLE_LINES:
        print("  columns.parquet has the rest")


class ProgressBar(Observer):
    """A live bar with the loss, the rate and the time left."""

    def __init__(self, *, quiet: bool) -> None:
        console = Console(stderr=True)
        self._quiet, self._live = quiet, console.is_terminal and not quiet
        columns = BarColumn(24), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
        self._task, self._logged = self._bar.add_task("", total=1.0), time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        fault: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._live:
            with suppress(OSError):
                self._bar.stop()

    def begin(self, trainer: Trainer) -> None:
        plan = trainer.plan
        _print_roles(plan.splits.schema.columns)
        for text in plan.remarks():
            print(text)
        for text in plan.splits.notes:
            note(text)
        if not self._quiet:
            shape = "-".join(map(str, plan.shape.widths))
            note(
                f"{plan.settings.method.name} on {shape} ({plan.shape.genes:,} genes), "
                f"{len(plan.splits.train[0]):,} training rows"
            )
        if self._live:
            self._bar.start()

    def update(self, status: Status) -> None:
        share, seconds = status["progress"], status["seconds"]
        left = round(seconds * (1 - share) / share) if share else 0
        text = (
            f"{share:4.0%}  loss {status['best_loss'] or float('nan'):.5g}  "
            f"{status['generation'] / max(seconds, 1e-9):,.0f} gen/s  {left // 60}:{left % 60:02} "
            "left"
        )
        if self._live:
            with suppress(OSError):
                self._bar.update(self._task, completed=share, description=text, refresh=True)
        elif not self._quiet and (
            time.monotonic() - self._logged > _LOG_SECONDS or status["stop_reason"]
        ):
            note(text)
            self._logged = time.monotonic()
