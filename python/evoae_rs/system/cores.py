"""How many threads to use."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from numbers import Integral
from typing import Any

from evoae_rs.settings import DECLARED


@cache
def default_threads() -> int:
    """Return the cores that this process may use.

    That honours CPU affinity, container quotas, and the `OMP_NUM_THREADS` by which joblib and
    cluster schedulers share a machine among processes.
    """
    from evoae_rs import _core

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_core.cores(), int(limit)) if limit.isdigit() and int(limit) else _core.cores()


def threads_for(n_jobs: object) -> int:
    """Return a thread count. As in scikit-learn, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return default_threads()
    if isinstance(n_jobs, Integral) and int(n_jobs) < 0:
        return max(1, default_threads() + 1 + int(n_jobs))
    threads: int = DECLARED["n_jobs"].parse(n_jobs, "n_jobs")
    return threads


class _BlasLimit:
    """BLAS's thread count is the whole process's, so calls that overlap share one limit."""

    def __init__(self) -> None:
        self.lock, self.holders = threading.Lock(), 0
        #: By its file, each limited library and the threads that it had.
        self.before: dict[str, tuple[Any, int]] = {}

    def restore(self) -> None:
        while self.before:
            _set_threads(*self.before.popitem()[1])

    def after_fork(self) -> None:
        self.lock = threading.Lock()


def _set_threads(library: Any, threads: int) -> None:
    # threadpoolctl 3.8 ignores all but one thread, and ours that ends last need not be the first.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(threads)
    release(force=True)


_LIMIT = _BlasLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_LIMIT.after_fork)


@lru_cache(maxsize=1)
def _blas_libraries(_modules: int) -> list[Any]:
    """Find the loaded libraries. That is slow, and only an import can have changed them."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Hold BLAS to one thread, which also makes its sums the same on any number of cores."""
    try:
        with _LIMIT.lock:
            _LIMIT.holders += 1
            for library in _blas_libraries(len(sys.modules)):
                _LIMIT.before.setdefault(library.filepath, (library, library.num_threads))
                _set_threads(library, 1)
        yield
    finally:
        with _LIMIT.lock:
            _LIMIT.holders -= 1
            if not _LIMIT.holders:
                _LIMIT.restore()
