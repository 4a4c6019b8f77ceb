import os
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest
from evoae_rs.experiments import backends
from evoae_rs.experiments.design import make_design
from evoae_rs.experiments.spec import BUILT_IN, read_spec
from evoae_rs.report.statistics import compare, holm, interval
from support import assert_same_run, sensors, start, wait_for

SPEC = """
data = "rows.npy"
seeds = [0, 1, 2]
[base]
layers = [16, 3]
generations = 1500
checkpoint_seconds = 0.05
[grid]
method = ["ssga", "adam"]
population = [8, 12]
"""


@pytest.fixture
def spec(cli):
    np.save("rows.npy", sensors(400, 10))
    Path("spec.toml").write_text(SPEC)


def finished():
    return {path: path.stat().st_mtime_ns for path in Path("out").glob("*/summary.parquet")}


def check_results(cli):
    summary, history = (
        pl.read_parquet("out/summary.parquet"),
        pl.read_parquet("out/history.parquet"),
    )
    assert summary["method", "population", "seed"].rows() == [
        (*group, seed) for group in (("ssga", 8), ("ssga", 12), ("adam", None)) for seed in range(3)
    ]
    assert summary["generations"].to_list() == [1500] * 9
    assert history["run", "generation"].is_unique().all()
    assert history["run"].n_unique() == 9
    for name, options in (
        ("ssga-population-12-seed1", "--method ssga --population 12 --seed 1"),
        ("adam-seed2", "--method adam --seed 2"),
    ):
        cli(f"train rows.npy --layers 16,3 --generations 1500 {options} --out {name}")
        assert_same_run(name, f"out/{name}")


def test_a_killed_driver_loses_no_run_and_a_grid_equals_train(cli, spec):
    driver = start("experiment spec.toml --out out")
    wait_for(finished)
    workers = psutil.Process(driver.pid).children()
    driver.kill()
    driver.communicate()
    wait_for(
        lambda: not any(worker.is_running() and worker.status() != "zombie" for worker in workers)
    )
    before = finished()
    assert "9 of 9 runs finished" in cli("experiment spec.toml --out out").out
    assert before.items() <= finished().items()
    check_results(cli)
    Path("spec.toml").write_text(SPEC.replace("1500", "1501"))
    assert "another spec" in cli("experiment spec.toml --out out", 2).err


def test_a_killed_local_worker_loses_no_run(cli, spec):
    driver = start("experiment spec.toml --out out")
    wait_for(finished)
    next(
        child
        for child in psutil.Process(driver.pid).children()
        if "spawn_main" in " ".join(child.cmdline())
    ).kill()
    assert "9 of 9 runs finished" in driver.communicate()[0]
    check_results(cli)


def test_a_dask_cluster_needs_no_shared_data_and_survives_a_killed_worker(cli, spec):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        driver = start(f"experiment spec.toml --out out --scheduler {cluster.scheduler_address}")
        wait_for(finished)
        Path("rows.npy").rename("hidden.npy")
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        assert "9 of 9 runs finished" in driver.communicate()[0]
    Path("hidden.npy").rename("rows.npy")
    check_results(cli)


def test_two_drivers_of_one_spec_share_a_cluster_and_say_when_it_has_no_workers(cli, spec):
    from distributed import LocalCluster

    Path("spec.toml").write_text(SPEC.replace("[0, 1, 2]", "[0]"))
    with LocalCluster(
        n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        line = f"experiment spec.toml -q --scheduler {cluster.scheduler_address} --out"
        drivers = [start(f"{line} {name}") for name in ("first", "second")]
        assert all("has no workers" in driver.stderr.readline() for driver in drivers)
        # The first is held back until the second has ended and has removed its own data.
        drivers[0].send_signal(signal.SIGSTOP)
        try:
            cluster.scale(1)
            assert "3 of 3 runs finished" in drivers[1].communicate()[0]
        finally:
            drivers[0].send_signal(signal.SIGCONT)
        assert "3 of 3 runs finished" in drivers[0].communicate()[0]


def test_parallel_runs_share_the_free_memory(cli, spec, monkeypatch):
    design = make_design(read_spec("spec.toml", None, False))
    monkeypatch.setattr(backends, "default_threads", lambda: 8)
    assert backends.processes_for(design, 1, None) > 2
    monkeypatch.setattr(backends, "shared_memory", lambda: 2.5e9)
    assert backends.processes_for(replace(design, run_memory=1e9), 1, None) == 2
    monkeypatch.setattr(backends, "shared_memory", lambda: 4e8)
    assert "lower --jobs to 2" in cli("experiment spec.toml --out out --jobs 3", 2).err
    assert not Path("out").exists()


def test_a_changed_starting_model_is_noticed_and_a_damaged_checkpoint_is_named(cli, spec):
    Path("spec.toml").write_text('data = "rows.npy"\nbase = {generations = 5, from = "start"}')
    cli("train rows.npy --generations 5 --out start")
    cli("experiment spec.toml --out out")
    Path("out/genewise-seed0/summary.parquet").unlink()
    Path("out/genewise-seed0/checkpoint.safetensors").write_bytes(b"damaged")
    printed = cli("experiment spec.toml --out out", 1).err
    assert "cannot read out/genewise-seed0/checkpoint.safetensors" in printed
    cli("train rows.npy --generations 6 --out start --overwrite")
    assert "another starting model" in cli("experiment spec.toml --out out", 2).err


def test_a_failed_run_is_recorded_and_names_stay_text_in_the_report(cli, spec):
    Path("spec.toml").write_text("""
data = "rows.npy"
seeds = 2
base = {generations = 20}
variant = [
    {name = "<script>$a_{ & |", method = "adam"},
    {name = "_plain"},
    {name = "overflow", init = "uniform", init_range = [-1e18, 1e18]},
]""")
    assert "4 of 6 runs finished" in cli("experiment spec.toml --out out", 1).out
    assert (
        pl.read_parquet("out/summary.parquet")["error"].is_not_null().to_list()
        == [False] * 4 + [True] * 2
    )
    cli("report out")
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert page.count("data:image/png") == len(list(Path("out/report").glob("*.png"))) == 3
    assert r"\textless{}script\textgreater{}\$a\_\{ \&" in Path("out/report/errors.tex").read_text()
    assert r"\<script\>" in Path("out/report/errors.md").read_text()


def test_a_runs_report_shows_its_figures_and_a_script_column_as_text(cli, table):
    cli("train --generations 30 --out images")
    cli("report images")
    assert {path.stem for path in Path("images/report").glob("*.png")} == {
        "curves",
        "diversity",
        "reconstructions",
        "codes",
        "scores",
        "scores-in-time",
    }
    table.rename({"s0": "<script>"}).write_csv("t.csv")
    cli("train t.csv --method adam --generations 30 --out table")
    Path("t.csv").unlink()
    cli("report table")
    page = Path("table/report.html").read_text()
    assert "&lt;script&gt;, s1" in page
    assert "<script>" not in page
    assert "are not shown" in page


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("population =", "populaton =", "did you mean 'population'"),
        ('"ssga", "adam"', '"genewise", "adam"', "population would do nothing in any run"),
        ("[8, 12]", "[8, 1]", "population must be"),
        ("[0, 1, 2]", "[0, 0]", "seeds must be"),
        ("[base]", "[bass]", "did you mean 'base'"),
        ('"adam"', '"hebbian"', "one code layer"),
        ("rows.npy", "absent.npy", "no such file"),
    ],
)
def test_a_spec_is_checked_in_full_before_anything_runs(cli, spec, old, new, message):
    Path("spec.toml").write_text(SPEC.replace(old, new))
    assert message in cli("experiment spec.toml --out out", 2).err
    assert not Path("out").exists()


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_specs_are_sound_in_both_forms(name):
    full, quick = (make_design(read_spec(name, "digits", hurried)) for hurried in (False, True))
    assert len({run.settings.random_state for run in full.runs}) >= 5
    assert {run.group for run in quick.runs} == {run.group for run in full.runs}


def test_statistics_match_worked_examples():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])
    first, _, last = compare(
        {"a": np.arange(5.0), "b": np.arange(5.0) + 10, "c": np.arange(5.0) + 10}
    )
    assert (first.delta, first.p, first.adjusted_p) == pytest.approx((-1, 2 / 252, 6 / 252))
    assert (last.delta, last.adjusted_p) == (0, 1)
    values = np.random.default_rng(0).normal(size=400)
    np.testing.assert_allclose(
        interval(values), values.mean() + np.array([-1.96, 1.96]) * values.std() / 20, atol=0.01
    )
