"""Threads, forks, memory and instruction sets."""

import os
import resource
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from evoae_rs.system import memory
from evoae_rs.system.cores import one_blas_thread
from support import COMMAND, python, summary_of
from threadpoolctl import threadpool_info, threadpool_limits

MB = 2**20


def test_a_forked_child_can_fit_after_its_parent():
    printed = python("""
import multiprocessing, numpy, sys, evoae_rs
rows = numpy.random.default_rng(0).normal(size=(2000, 100))
def fit(_):
    return evoae_rs.Autoencoder(generations=10, n_jobs=2).fit(rows).score(rows)
first = fit(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(fit, range(2)).get(100) == [first] * 2, "polars" in sys.modules)""")
    assert printed == "True False"


@pytest.mark.skipif(
    not Path("/proc/self/task").exists(), reason="counts threads through Linux's /proc"
)
def test_one_thread_means_one_worker():
    printed = python("""
import numpy, os, evoae_rs.estimators
rows, counts = numpy.random.default_rng(0).normal(size=(500, 100)), []
before = len(os.listdir("/proc/self/task"))
count = lambda _: counts.append(len(os.listdir("/proc/self/task")))
evoae_rs.Autoencoder(generations=5, n_jobs=1, callback=count).fit(rows)
print(max(counts) - before)""")
    assert printed == "1"


def test_memory_is_flat_over_generations_and_over_fits():
    printed = python("""
import numpy, psutil, evoae_rs
rows, sizes = numpy.random.default_rng(0).normal(size=(300, 60)), []
def note(status):
    if status["generation"] in (500, 5000):
        sizes.append(psutil.Process().memory_info().rss)
for method in "genewise", "ssga":
    evoae_rs.Autoencoder(method=method, generations=5000, callback=note).fit(rows)
for fit in range(35):
    evoae_rs.Autoencoder(generations=3).fit(rows)
    note({"generation": {5: 500, 34: 5000}.get(fit)})
print(max(numpy.diff(sizes)[::2]))""")
    assert int(printed) < 5e6


@pytest.mark.parametrize("level", ["avx2", "baseline"])
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_narrower_instruction_sets_agree(cli, data, level, precision):
    for method in ("genewise", "adam", "ssga"):
        line = f"train rows.npy --method {method} --layers 45,7 --generations 30"
        line += f" --precision {precision}"
        cli(f"{line} --out {method}")
        subprocess.run(
            [*COMMAND, *line.split(), "--out", f"{method}-{level}"],
            env=os.environ | {"EVOAE_SIMD": level},
            capture_output=True,
            check=True,
        )
        assert summary_of(f"{method}-{level}")["test_mse"] == pytest.approx(
            summary_of(method)["test_mse"], rel=0.1
        )


def test_blas_is_held_until_the_last_of_two_fits_ends_and_then_gets_its_threads_back():
    def counts():
        return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}

    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with one_blas_thread():
            entered.set()
            may_leave.wait()

    with threadpool_limits(2, user_api="blas"):
        before = counts()
        with one_blas_thread():
            (other := threading.Thread(target=second)).start()
            entered.wait()
        during = counts()
        may_leave.set()
        other.join()
        assert (before, during, counts()) == ({2}, {1}, {2})


@pytest.mark.parametrize(
    ("line", "folder", "names"),
    [
        ("0::", "", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:cpu,memory:",
            "memory",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_the_tightest_control_group_above_the_process_counts(tmp_path, line, folder, names):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(f"7:pids:/other\n{line}/slurm/job/step\n")
    for group, limit, use in (
        ("slurm", 900, 100),
        ("slurm/job", 100, 70),
        ("slurm/job/step", 0, 5),
    ):
        (place := tmp_path / "sys/fs/cgroup" / folder / group).mkdir(parents=True)
        (place / names[0]).write_text(f"{limit * MB or 'max'}\n")
        (place / names[1]).write_text(f"{use * MB}\n")
        (place / "memory.stat").write_text(f"anon 1\n{names[2]} {4 * MB}\n")
    assert memory.shared_memory(tmp_path) == (100 - 70 + 4) * MB


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
@pytest.mark.parametrize(("size", "message"), [(2000, "GiB of memory"), (500, "libraries alone")])
def test_a_run_beyond_ulimit_is_refused(data, limit, size, message):
    done = subprocess.run(
        [*COMMAND, *["train", "rows.npy", "--method", "ssga", "--layers", "3000,3000"]],
        preexec_fn=lambda: resource.setrlimit(limit, (size * MB, size * MB)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce this limit")
def test_memory_that_the_estimate_missed_is_an_exception_and_no_abort():
    printed = python("""
import numpy, psutil, resource, evoae_rs, evoae_rs.limits
evoae_rs.limits.available_memory = lambda: 2**60
rows = numpy.random.default_rng(0).normal(size=(50, 30))
evoae_rs.Autoencoder(generations=1).fit(rows)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29,) * 2)
try:
    evoae_rs.Autoencoder(method="ssga", layers=(3000, 3000), generations=1).fit(rows)
except MemoryError:
    print(evoae_rs.Autoencoder(generations=1).fit(rows).score(rows) < 0)""")
    assert printed == "True"
