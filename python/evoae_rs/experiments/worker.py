"""What a worker does: one spell of one run, from a checkpoint to a checkpoint or to the end.

Everything arrives and leaves as an argument or a result, so workers need no shared disk.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from evoae_rs.data.dataset import Dataset
from evoae_rs.errors import InputError
from evoae_rs.model import Model
from evoae_rs.settings import Given, parse
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.storage.run_folder import CHECKPOINT, FILES, RunFolder
from evoae_rs.training import run
from evoae_rs.training.plan import make_plan
from evoae_rs.training.trainer import Trainer

Inputs = dict[str, tuple[Dataset, Model | None]]
#: The data of each experiment that this process is working for.
_INSTALLED: dict[str, Inputs] = {}


@dataclass(frozen=True)
class Job:
    """A run to start or to carry on."""

    experiment: str
    source: str
    settings: Given
    checkpoint: bytes | None
    #: The run's folder on the driver, which messages name.
    folder: str


def install(experiment: str, inputs: Inputs) -> None:
    """Keep an experiment's data in this process, for all of its jobs."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    _INSTALLED[experiment] = inputs


def uninstall(experiment: str) -> None:
    """Let an experiment's data go."""
    _INSTALLED.pop(experiment, None)


def work(job: Job) -> dict[str, bytes]:
    """Train until the run ends or a checkpoint is due, and return the run folder's files."""
    with TemporaryDirectory(prefix="evoae-") as temporary:
        folder = Path(temporary)
        try:
            _train(job, RunFolder(folder))
        except InputError as fault:
            raise InputError(str(fault).replace(temporary, job.folder)) from None
        return {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}


def _train(job: Job, folder: RunFolder) -> None:
    (dataset, start), given, checkpoint = _INSTALLED[job.experiment][job.source], job.settings, None
    if job.checkpoint is not None:
        (folder.path / CHECKPOINT).write_bytes(job.checkpoint)
        checkpoint = Checkpoint.load(folder.path / CHECKPOINT)
        # A run goes on under the defaults that it began with, whatever they are now.
        given = replace(given, **parse(checkpoint.model.settings))
    trainer = Trainer(make_plan(given, dataset, start), start, checkpoint)
    folder.write_config(trainer.plan.settings.applied)
    if reason := run.until_checkpoint(trainer, run.Observer()):
        run.finish(trainer, folder, reason)
    else:
        trainer.checkpoint().save(folder.path / CHECKPOINT)
