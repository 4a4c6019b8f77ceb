"""Where jobs run: in local processes, or on a Dask cluster."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, Protocol

from evoae_rs.errors import InputError, extra
from evoae_rs.experiments.design import Design
from evoae_rs.experiments.worker import Inputs, Job, install, uninstall, work
from evoae_rs.system.cores import default_threads
from evoae_rs.system.memory import shared_memory

Files = dict[str, bytes]
_LOG = logging.getLogger("evoae_rs")
#: What a worker process takes before it has any data.
_INTERPRETER_BYTES = 150e6


class Backend(Protocol):
    """Takes jobs."""

    def slots(self) -> int:
        """Return how many jobs can run at a time."""

    def submit(self, job: Job) -> "Future[Files]":
        """Start a job."""


def _start_process(experiment: str, inputs: Inputs) -> None:
    """Prepare a local worker, which leaves Ctrl-C to the driver and does not outlive it."""

    def follow_driver() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_driver, daemon=True).start()
    install(experiment, inputs)


class _Local:
    def __init__(self, experiment: str, inputs: Inputs, processes: int) -> None:
        self._arguments, self._processes = (experiment, inputs), processes
        self._others = set(multiprocessing.active_children())
        self._pool = self._start()

    def _start(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(
            self._processes, multiprocessing.get_context("spawn"), _start_process, self._arguments
        )

    def slots(self) -> int:
        return self._processes

    def submit(self, job: Job) -> "Future[Files]":
        try:
            return self._pool.submit(work, job)
        except BrokenProcessPool:
            self._pool = self._start()
            return self._pool.submit(work, job)

    def close(self) -> None:
        for process in set(multiprocessing.active_children()) - self._others:
            process.kill()
        self._pool.shutdown(cancel_futures=True)


def processes_for(design: Design, threads: int, jobs: int | None) -> int:
    """Return how many runs go at a time here. They share the cores, and the memory."""
    each, free = design.run_memory + design.input_memory + _INTERPRETER_BYTES, shared_memory()
    room = max(1, int(free / each))
    if jobs and min(jobs, len(design.runs)) > room:
        raise InputError(
            f"{jobs} jobs need about {each / 2**30:,.1f} GiB of memory each and "
            f"{free / 2**30:,.1f} GiB is free; lower --jobs to {room}"
        )
    return jobs or min(room, max(1, default_threads() // threads))


@contextmanager
def local(experiment: str, inputs: Inputs, processes: int) -> Iterator[Backend]:
    """Run jobs in processes on this machine, each of which gets the data once."""
    backend = _Local(experiment, inputs, processes)
    try:
        yield backend
    finally:
        backend.close()


class _Cluster:
    def __init__(self, client: Any, threads: int, run_memory: float) -> None:
        self._client, self._executor = client, client.get_executor(pure=False)
        self._threads, self._run_memory, self._waiting = threads, run_memory, False

    def slots(self) -> int:
        workers = self._client.run_on_scheduler(
            lambda dask_scheduler: [
                (worker.nthreads, worker.memory_limit) for worker in dask_scheduler.workers.values()
            ]
        )
        if not workers and not self._waiting:
            _LOG.warning(
                "the Dask scheduler has no workers; waiting for `dask worker %s`",
                self._client.scheduler.address,
            )
        self._waiting = not workers
        # One job is sent even so: it is what makes an adaptive cluster start workers.
        return max(
            1,
            sum(
                min(threads // self._threads, max(1, int((memory or 2**62) / self._run_memory)))
                for threads, memory in workers
            ),
        )

    def submit(self, job: Job) -> "Future[Files]":
        future: Future[Files] = self._executor.submit(work, job)
        return future


@contextmanager
def cluster(experiment: str, design: Design, address: str, threads: int) -> Iterator[Backend]:
    """Run jobs on a Dask cluster. Each worker gets the data once, also one that joins later."""
    distributed, inputs = extra("distributed", "cluster"), design.inputs

    class Installer(distributed.WorkerPlugin):  # type: ignore[name-defined, misc]
        def setup(self, worker: object) -> None:
            install(experiment, inputs)

        def teardown(self, worker: object) -> None:
            uninstall(experiment)

    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as fault:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {fault}") from fault
    with client:
        client.register_plugin(Installer(), name=f"evoae-{experiment}")
        try:
            yield _Cluster(client, threads, design.run_memory)
        finally:
            client.unregister_worker_plugin(f"evoae-{experiment}")
