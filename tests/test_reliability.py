"""Interrupts, kills, locks, full disks, forks and memory."""

import _thread
import os
import random
import resource
import signal
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from evoae_rs import Autoencoder
from evoae_rs.storage.checkpoint import Checkpoint
from support import COMMAND, METHODS, assert_same_run, python, sensors, start, summary_of, wait_for

ENDLESS = "train rows.npy --generations 1000000000 --out run"


@pytest.fixture
def data(cli):
    rows = sensors(600, 30)
    np.save("rows.npy", rows)
    return rows


@pytest.mark.parametrize(
    "options",
    [{"method": method} for method in METHODS]
    + [{"pretrain": True, "generations": 300, "noise": 0.1}],
    ids=str,
)
def test_a_run_stopped_at_40_and_resumed_in_a_new_process_equals_an_unbroken_one(data, options):
    options = {"generations": 100, **options}
    Autoencoder(out="whole", **options).fit(data)
    Autoencoder(out="run", callback=lambda status: status["generation"] == 40, **options).fit(data)
    assert summary_of("run")["generations"] == 40
    assert start("resume run --data rows.npy").wait() == 0
    assert_same_run("whole", "run")


@pytest.mark.parametrize(
    ("method", "generations"), [("genewise", 2000), ("ssga", 5000), ("adam", 3000)]
)
def test_a_killed_run_resumes_to_the_same_bits(cli, data, method, generations):
    line = f"train rows.npy --method {method} --generations {generations} --checkpoint-seconds 0.01"
    cli(f"{line} --out whole")
    process = start(f"{line} --out run")
    wait_for(Path("run/checkpoint.safetensors").exists)
    time.sleep(random.Random(method).uniform(0, 0.1))
    process.kill()
    process.communicate()
    cli("resume run")
    assert_same_run("whole", "run")
    assert not list(Path("run").glob(".*partial"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_everything_and_a_second_writer_is_refused(cli, data, number):
    process = start(f"{ENDLESS} --checkpoint-seconds 0.05")
    wait_for(Path("run/checkpoint.safetensors").exists)
    assert "another process" in cli("resume run", 2).err
    assert "another process" in cli(f"{ENDLESS} --overwrite", 2).err
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, summary_of("run")["stop_reason"]) == (128 + number, "interrupted")
    generations = summary_of("run")["generations"] + 10
    cli(f"resume run --generations {generations}")
    assert summary_of("run")["generations"] == generations


def test_ctrl_c_cuts_into_a_generation_while_other_threads_run(tmp_path):
    """The one generation would take minutes, and only another Python thread can end it."""
    model = Autoencoder(
        method="ssga",
        population=1000,
        layers=(64, 64, 2),
        batch_size="all",
        generations=1,
        out=tmp_path,
    )

    def interrupt():
        wait_for((tmp_path / "config.toml").exists)
        time.sleep(0.5)
        _thread.interrupt_main()

    threading.Thread(target=interrupt).start()
    with pytest.warns(UserWarning, match="interrupted"):
        model.fit(sensors(400_000, 4))
    assert (summary_of(model)["generations"], summary_of(model)["stop_reason"]) == (
        0,
        "interrupted",
    )
    assert Checkpoint.load(tmp_path / "checkpoint.safetensors").model.widths == model.model_.widths


def test_resume_takes_a_longer_budget_and_refuses_changed_data_or_settings(cli, data):
    Autoencoder(generations=20, out="run").fit(data)
    assert summary_of(Autoencoder(generations=50, out="run").resume(data))["generations"] == 50
    with pytest.raises(ValueError, match="data has changed"):
        Autoencoder(out="run").resume(data + np.eye(*data.shape))
    Path("run/config.toml").write_text(
        Path("run/config.toml").read_text().replace("seed = 0", "seed = 1")
    )
    assert "when this run began" in cli("resume run --data rows.npy", 2).err


def test_a_run_killed_before_its_first_checkpoint_starts_again(cli, data):
    cli("train rows.npy --generations 20 --out whole")
    Path("run").mkdir()
    Path("run/config.toml").write_bytes(Path("whole/config.toml").read_bytes())
    cli("resume run")
    assert_same_run("whole", "run")


def test_a_full_disk_gives_a_clear_error_and_leaves_the_last_checkpoint_whole(cli, data):
    cli("train rows.npy --generations 20 --out run")
    before = Path("run/checkpoint.safetensors").read_bytes()
    done = subprocess.run(
        [*COMMAND, "resume", "run", "--generations", "40", "-q"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 2
    assert done.stderr.startswith("error: cannot write run/checkpoint.safetensors")
    assert Path("run/checkpoint.safetensors").read_bytes() == before
    cli("resume run")
    assert summary_of("run")["generations"] == 40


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
def test_narrower_instruction_sets_agree(cli, data, level):
    for method in ("genewise", "adam", "ssga"):
        line = f"train rows.npy --method {method} --layers 45,7 --generations 30"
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
