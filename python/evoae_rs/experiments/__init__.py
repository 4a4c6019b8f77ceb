"""Experiments: a grid of settings, times seeds."""

import hashlib
import os
import platform
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from pathlib import Path

import polars as pl

from evoae_rs.errors import InputError
from evoae_rs.experiments import backends
from evoae_rs.experiments.design import Run, make_design
from evoae_rs.experiments.folder import ERROR, ExperimentFolder
from evoae_rs.experiments.spec import read_spec
from evoae_rs.experiments.worker import Job
from evoae_rs.storage.files import locked
from evoae_rs.storage.run_folder import SUMMARY
from evoae_rs.system.signals import interruptible

#: A run is recorded as failed once this many worker processes have died under it.
_DEATHS = 3


def run_experiment(
    spec: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: str | None = None,
    quick: bool = False,
    jobs: int | None = None,
    scheduler: str | None = None,
    log: Callable[[str], None] | None = None,
) -> pl.DataFrame:
    """Run what is left of an experiment, and return its summary with a row per run.

    Local workers are new Python processes, so a script must call this under
    `if __name__ == "__main__":`.
    """
    if scheduler and jobs:
        raise InputError(
            "jobs would do nothing with a scheduler, whose workers say how many runs they take"
        )
    read, folder = read_spec(os.fspath(spec), data, quick), ExperimentFolder(Path(out))
    design = make_design(read)
    folder.check_fits(design)
    # Every run gets the same threads however many are left, so that budgets of time are fair.
    threads = max(run.settings.n_jobs or 1 for run in design.runs)
    processes = 0 if scheduler else backends.processes_for(design, threads, jobs)
    with interruptible(), locked(folder.path):
        folder.claim(design, read.title)
        left = [run for run in design.runs if not folder.finished(run)]
        try:
            if left:
                name = _driver_name(folder.path)
                with (
                    backends.cluster(name, design, scheduler, threads)
                    if scheduler
                    else backends.local(name, design.inputs, min(len(left), processes)) as backend
                ):
                    _drive(left, name, backend, folder, log or (lambda _: None))
        finally:
            summary = folder.collect(design)
    return summary


def _driver_name(folder: Path) -> str:
    """Return a name that no other live driver has, since each holds the lock of its own folder.

    A driver that carries on has the same name, so it replaces what a killed one left on a cluster.
    """
    place = (platform.node(), folder.resolve(), folder.stat().st_dev, folder.stat().st_ino)
    return hashlib.sha256(repr(place).encode()).hexdigest()


def _drive(
    runs: list[Run],
    experiment: str,
    backend: backends.Backend,
    folder: ExperimentFolder,
    log: Callable[[str], None],
) -> None:
    """Keep the backend busy. Only this process writes to the folder, so no run is stored twice."""
    queue, ended = deque(runs), 0
    running: dict[Future[backends.Files], Run] = {}
    deaths: Counter[str] = Counter()
    while queue or running:
        slots = backend.slots()
        # A run that may have killed a local worker goes alone, so it takes no other down with it.
        while (
            queue
            and len(running) < slots
            and not (running and any(deaths[run.name] for run in (queue[0], *running.values())))
        ):
            run = queue.popleft()
            settings = replace(run.settings, n_jobs=run.settings.n_jobs or 1)
            place = str(folder.path / run.name)
            job = Job(experiment, run.source, settings, folder.checkpoint(run), place)
            running[backend.submit(job)] = run
        for future in wait(running, timeout=5, return_when=FIRST_COMPLETED).done:
            run, fault = running.pop(future), future.exception()
            deaths[run.name] += isinstance(fault, BrokenProcessPool)
            if isinstance(fault, BrokenProcessPool) and deaths[run.name] < _DEATHS:
                queue.appendleft(run)
                continue
            files = (
                {ERROR: f"{type(fault).__name__}: {fault}".encode()} if fault else future.result()
            )
            with locked(folder.path / run.name):
                folder.store(run, files)
            if fault or SUMMARY in files:
                ended += 1
                log(f"[{ended}/{len(runs)}] {run.name} {'failed' if fault else 'finished'}")
            else:
                queue.appendleft(run)
