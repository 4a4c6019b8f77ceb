"""Starting, driving and resuming a run, with or without a run folder."""

import math
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset
from evoae_rs.errors import InputError
from evoae_rs.settings import BUDGETS, Given, overridden, parse
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.storage.frames import write_frame
from evoae_rs.storage.model_file import MODEL, load_model, save_model
from evoae_rs.storage.records import Status
from evoae_rs.storage.run_folder import CHECKPOINT, COLUMNS, HISTORY, SUMMARY, RunFolder, is_foreign
from evoae_rs.training.plan import make_plan
from evoae_rs.training.results import Results, conclude
from evoae_rs.training.trainer import Trainer

#: Gives the data that some settings name, read by the habits of a starting model's columns.
Reader = Callable[[Given, Columns | None], Dataset]
DIVERGED = (
    "training diverged and was stopped; the best model before that is kept. "
    "Try a lower learning rate or span"
)
#: Training time between looks at a run.
_TICK_SECONDS = 0.25


class Observer:
    """Watches a run. This one does nothing."""

    #: The most generations between calls of `update`.
    generations = 2**60

    def begin(self, trainer: Trainer) -> None:
        """Look at a run that is about to start."""

    def update(self, status: Status) -> str | None:
        """Look at `Trainer.status`, and return a reason to stop, if there is one."""
        return None


class Interrupted(KeyboardInterrupt):
    """A signal ended the run, and its results have been saved."""

    def __init__(self, results: Results) -> None:
        super().__init__()
        self.results = results


def _fresh(given: Given, read: Reader, optional: Collection[str] = ()) -> Trainer:
    start = load_model(Path(given.from_run)) if given.from_run else None
    dataset = read(given, start.schema.columns if start else None)
    return Trainer(make_plan(given, dataset, start, optional), start)


def train(
    given: Given,
    read: Reader,
    out: Path | None,
    observer: Observer,
    *,
    overwrite: bool = False,
    optional: Collection[str] = (),
) -> Results:
    """Train a model. A run that is in `out` stays whole until this one has ended.

    The `optional` settings are dropped, and not refused, where they would do nothing.
    """
    if out is None:
        return _drive(_fresh(given, read, optional), None, observer)
    folder = RunFolder(out)
    folder.check_free(overwrite=overwrite)
    start = Path(given.from_run).resolve() if given.from_run else None
    if start and out.resolve() in (start, start.parent):
        raise InputError(
            "a run cannot overwrite the model that it starts from; choose another --out"
        )
    trainer = _fresh(given, read, optional)
    with folder.held():
        folder.check_free(overwrite=overwrite)
        with folder.for_new_run() as place:
            place.write_config(trainer.plan.settings.applied)
            return _drive(trainer, place, observer)


def resume(out: Path, changes: Mapping[str, Any], read: Reader, observer: Observer) -> Results:
    """Go on with the latest run in a folder, from its last checkpoint or else from its start.

    A budget among the parsed settings in `changes` replaces the run's, and counts from its start.
    """
    folder = RunFolder(out)
    folder.read_config()
    with folder.held():
        place = folder.latest()
        values = place.read_config()
        given = Given(**overridden(values, changes))
        if (place.path / CHECKPOINT).exists():
            trainer = _restored(given, values, Checkpoint.load(place.path / CHECKPOINT), read)
        elif (place.path / MODEL).exists():
            raise InputError(
                f"{out} has a model but no {CHECKPOINT}, so its run cannot go on; "
                f"`evoae-rs train --from {out}` trains that model further as a new run"
            )
        else:
            trainer = _fresh(given, read)
        place.write_config(trainer.plan.settings.applied)
        return _drive(trainer, place, observer)


def _restored(
    given: Given, config: Mapping[str, Any], checkpoint: Checkpoint, read: Reader
) -> Trainer:
    saved = parse(checkpoint.model.settings)
    for name, value in saved.items():
        if name not in BUDGETS and config.get(name) != value:
            raise InputError(
                f"{name} was {value} when this run began, "
                f"and its config.toml now says {config.get(name)}"
            )
    dataset = read(given, checkpoint.model.schema.columns)
    trainer = Trainer(make_plan(given, dataset, checkpoint.model), checkpoint=checkpoint)
    now, budget = trainer.status(), trainer.budget
    # A run ends a little past its own budget of time, which is no reason to refuse that budget.
    seconds = None if budget.seconds == saved.get("seconds") else budget.seconds
    if now["seconds"] > (seconds or math.inf) or now["generation"] > (
        budget.generations or math.inf
    ):
        raise InputError(
            f"the run has already spent {now['generation']:,} generations and "
            f"{now['seconds']:.3g} s, which is more than that budget; "
            "a budget counts from the start of the run"
        )
    return trainer


def until_checkpoint(trainer: Trainer, observer: Observer) -> str | None:
    """Train until a checkpoint is due, or until the run ends and then return why."""
    interval = trainer.budget.checkpoint_seconds
    due = trainer.status()["seconds"] + interval
    while True:
        status = trainer.advance(min(_TICK_SECONDS, interval), observer.generations)
        wish = observer.update(status)
        reason = status["stop_reason"] or wish
        if reason or status["seconds"] >= due:
            return reason


def _drive(trainer: Trainer, folder: RunFolder | None, observer: Observer) -> Results:
    """Train to the end. Within `signals.interruptible`, no second signal cuts the saving short."""
    results = None
    try:
        observer.begin(trainer)
        while not (reason := until_checkpoint(trainer, observer)):
            if folder:
                trainer.checkpoint().save(folder.path / CHECKPOINT)
        results = finish(trainer, folder, reason)
        if folder:
            folder.publish()
        return results
    except KeyboardInterrupt:
        reason = trainer.status()["stop_reason"] or "interrupted"
        results = results or finish(trainer, folder, reason, hurried=True)
        if folder:
            folder.publish()
        raise Interrupted(results) from None


def finish(
    trainer: Trainer, folder: RunFolder | None, reason: str, *, hurried: bool = False
) -> Results:
    """Score the best model, and write every file. If `hurried`, no folds are trained."""
    model = trainer.model(final=not hurried and reason != "diverged")
    if folder:
        trainer.checkpoint(model).save(folder.path / CHECKPOINT)
        (folder.path / SUMMARY).unlink(missing_ok=True)
        save_model(model, folder.path / MODEL)
    results = conclude(trainer, model, reason)
    if folder:
        # A run of format 1 had no such file, so a user may have given another its name.
        if not is_foreign(folder.path / COLUMNS):
            write_frame(folder.path / COLUMNS, model.schema.columns.roles())
        write_frame(folder.path / HISTORY, results.history_frame())
        write_frame(folder.path / SUMMARY, results.summary_frame())
    return results
