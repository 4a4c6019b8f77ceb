"""Starting, driving and resuming a run, with or without a run folder."""

import math
import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from evoae_rs.data.dataset import Dataset
from evoae_rs.errors import InputError
from evoae_rs.settings import BUDGETS, Settings, overridden, parse
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.storage.files import locked, write_frame
from evoae_rs.storage.model_file import MODEL, load_model, save_model
from evoae_rs.storage.run_folder import CHECKPOINT, HISTORY, SUMMARY, RunFolder
from evoae_rs.training.plan import make_plan
from evoae_rs.training.results import Results, conclude
from evoae_rs.training.stage import Record
from evoae_rs.training.trainer import Trainer

#: Gives the data that some settings name.
Reader = Callable[[Settings], Dataset]
DIVERGED = (
    "training diverged and was stopped; the best model before that is kept. "
    "Try a lower learning rate or span"
)
#: Training time between looks at a run.
_TICK_SECONDS = 0.25


class Terminated(KeyboardInterrupt):
    """SIGTERM arrived. It ends a run as Ctrl-C does."""


class Observer:
    """Watches a run. This one does nothing."""

    #: The most generations between calls of `update`.
    generations = 2**60

    def begin(self, trainer: Trainer) -> None:
        """Look at a run that is about to start."""

    def update(self, status: Record) -> str | None:
        """Look at `Trainer.status`, and return a reason to stop, if there is one."""
        return None


class Interrupted(KeyboardInterrupt):
    """A signal ended the run, and its results have been saved."""

    def __init__(self, results: Results, terminated: bool) -> None:
        super().__init__()
        self.results, self.terminated = results, terminated


@contextmanager
def sigterm_interrupts() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, unless the program handles that signal itself."""

    def handler(*_: object) -> None:
        raise Terminated

    ours = (
        threading.current_thread() is threading.main_thread()
        and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    )
    if ours:
        signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _fresh(settings: Settings, dataset: Dataset) -> Trainer:
    start = load_model(Path(settings.from_run)) if settings.from_run else None
    return Trainer(make_plan(settings, dataset, start), start)


def train(
    settings: Settings,
    read: Reader,
    out: Path | None,
    observer: Observer,
    *,
    overwrite: bool = False,
) -> Results:
    """Train a model. Nothing in `out` is touched until the run is known to be sound."""
    if out is None:
        return _drive(_fresh(settings, read(settings)), None, observer)
    folder = RunFolder(out)
    folder.check_free(overwrite=overwrite)
    if settings.from_run and out.resolve() in (
        Path(settings.from_run).resolve(),
        Path(settings.from_run).resolve().parent,
    ):
        raise InputError(
            "a run cannot overwrite the model that it starts from; choose another --out"
        )
    trainer = _fresh(settings, read(settings))
    with locked(out):
        folder.check_free(overwrite=overwrite)
        folder.clear()
        folder.write_config(trainer.plan.settings)
        return _drive(trainer, folder, observer)


def resume(out: Path, changes: Mapping[str, Any], read: Reader, observer: Observer) -> Results:
    """Go on from a run's last checkpoint, or from its start if it has none.

    A budget among the parsed settings in `changes` replaces the run's, and counts from its start.
    """
    folder = RunFolder(out)
    values = folder.read_config()
    with locked(out):
        checkpoint = Checkpoint.load(out / CHECKPOINT) if (out / CHECKPOINT).exists() else None
        if checkpoint:
            _check_unchanged(values, parse(checkpoint.model.settings))
        settings = Settings(**overridden(values, changes))
        if checkpoint:
            trainer = Trainer(
                make_plan(settings, read(settings), checkpoint.model), checkpoint=checkpoint
            )
            del checkpoint
        else:
            trainer = _fresh(settings, read(settings))
        folder.write_config(trainer.plan.settings)
        return _drive(trainer, folder, observer)


def _check_unchanged(config: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    for name, value in saved.items():
        if name not in BUDGETS and config.get(name) != value:
            raise InputError(
                f"{name} was {value} when this run began, "
                f"and its config.toml now says {config.get(name)}"
            )


def until_checkpoint(trainer: Trainer, observer: Observer) -> str | None:
    """Train until a checkpoint is due, or until the run ends and then return why."""
    interval = trainer.plan.settings.checkpoint_seconds or math.inf
    due = trainer.status()["seconds"] + interval
    while True:
        status = trainer.advance(min(_TICK_SECONDS, interval), observer.generations)
        wish = observer.update(status)
        reason: str | None = status["stop_reason"] or wish
        if reason or status["seconds"] >= due:
            return reason


def _drive(trainer: Trainer, folder: RunFolder | None, observer: Observer) -> Results:
    try:
        with sigterm_interrupts():
            observer.begin(trainer)
            while not (reason := until_checkpoint(trainer, observer)):
                if folder:
                    trainer.checkpoint().save(folder.path / CHECKPOINT)
            return finish(trainer, folder, reason)
    except KeyboardInterrupt as interrupt:
        reason = trainer.status()["stop_reason"] or "interrupted"
        raise Interrupted(
            finish(trainer, folder, reason), isinstance(interrupt, Terminated)
        ) from None


def finish(trainer: Trainer, folder: RunFolder | None, reason: str) -> Results:
    """Score the best model, and write every file."""
    model = trainer.model()
    if folder:
        trainer.checkpoint(model).save(folder.path / CHECKPOINT)
        (folder.path / SUMMARY).unlink(missing_ok=True)
        save_model(model, folder.path / MODEL)
    results = conclude(trainer, model, reason)
    if folder:
        write_frame(folder.path / HISTORY, results.history_frame())
        write_frame(folder.path / SUMMARY, results.summary_frame())
    return results
