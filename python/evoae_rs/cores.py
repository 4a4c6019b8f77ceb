"""How many threads to use."""

import os
from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def default_threads() -> int:
    """Return the cores that this process may use.

    That honours CPU affinity, container quotas, and the `OMP_NUM_THREADS` by which joblib and
    cluster schedulers share a machine among processes.
    """
    from evoae_rs import _core

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(_core.cores(), int(limit)) if limit.isdigit() and int(limit) else _core.cores()


def threads_for(n_jobs: int | None) -> int:
    """Return a thread count. As in scikit-learn, -1 is every core and -2 all but one."""
    if n_jobs is None:
        return default_threads()
    return max(1, default_threads() + 1 + n_jobs) if n_jobs < 0 else n_jobs


def one_blas_thread() -> AbstractContextManager[Any]:
    """Hold BLAS to one thread, which also makes its sums the same on any number of cores."""
    from threadpoolctl import threadpool_limits

    limit: AbstractContextManager[Any] = threadpool_limits(1, user_api="blas")
    return limit
