"""Where jobs run: in local processes, or on a Dask cluster."""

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
from evoae_rs.experiments.worker import Inputs, Job, install, uninstall, work

Files = dict[str, bytes]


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


@contextmanager
def local(experiment: str, inputs: Inputs, processes: int) -> Iterator[Backend]:
    """Run jobs in processes on this machine, each of which gets the data once."""
    backend = _Local(experiment, inputs, processes)
    try:
        yield backend
    finally:
        backend.close()


class _Cluster:
    def __init__(self, client: Any, threads: int) -> None:
        self._client, self._executor, self._threads = (
            client,
            client.get_executor(pure=False),
            threads,
        )

    def slots(self) -> int:
        return max(1, sum(count // self._threads for count in self._client.nthreads().values()))

    def submit(self, job: Job) -> "Future[Files]":
        future: Future[Files] = self._executor.submit(work, job)
        return future


@contextmanager
def cluster(experiment: str, inputs: Inputs, address: str, threads: int) -> Iterator[Backend]:
    """Run jobs on a Dask cluster. Each worker gets the data once, also one that joins later."""
    distributed = extra("distributed", "cluster")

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
            yield _Cluster(client, threads)
        finally:
            client.unregister_worker_plugin(f"evoae-{experiment}")
