"""Interrupts, kills, locks, full disks and resuming."""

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
from evoae_rs.inference import apply
from evoae_rs.storage.checkpoint import Checkpoint
from support import (
    COMMAND,
    METHODS,
    assert_same_run,
    sensors,
    start,
    summary_of,
    visible,
    wait_for,
)

ENDLESS = "train rows.npy --generations 1000000000 --out run"


@pytest.mark.parametrize(
    "options",
    [{"method": method} for method in METHODS]
    + [{"method": method, "precision": "int8"} for method in ("genewise", "ssga", "adam")]
    + [{"method": method, "layers": (300, 150, 4)} for method in ("genewise", "ssga")]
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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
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


@pytest.mark.parametrize("later", [signal.SIGINT, signal.SIGTERM])
def test_no_later_signal_cuts_the_saving_short(cli, data, monkeypatch, later):
    sync, sent = os.fsync, []

    def signalling(file):
        if Path("run/checkpoint.safetensors").exists():
            sent.append(later if sent else signal.SIGINT)
            signal.raise_signal(sent[-1])
        sync(file)

    monkeypatch.setattr(os, "fsync", signalling)
    cli(f"{ENDLESS} --checkpoint-seconds 0.01", 128 + later)
    assert len(sent) > 8
    assert summary_of("run")["stop_reason"] == "interrupted"
    assert Autoencoder.load("run").score(data) < 0
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_run_is_saved_when_its_terminal_closes(data):
    terminal, device = os.openpty()
    process = subprocess.Popen(
        [*COMMAND, *ENDLESS.split(), "--checkpoint-seconds", "0.05"], stdout=device, stderr=device
    )
    os.close(device)
    wait_for(Path("run/checkpoint.safetensors").exists)
    os.close(terminal)
    written = Path("run/checkpoint.safetensors").stat().st_mtime_ns
    wait_for(lambda: Path("run/checkpoint.safetensors").stat().st_mtime_ns > written + 1e8)
    process.send_signal(signal.SIGHUP)
    process.wait()
    assert summary_of("run")["stop_reason"] == "interrupted"


def test_sigterm_ends_a_program_once_its_fit_is_saved(data):
    script = """
import numpy, signal, evoae_rs
def end(status):
    if status["generation"] == 5:
        signal.raise_signal(signal.SIGTERM)
evoae_rs.Autoencoder(out="run", callback=end).fit(numpy.load("rows.npy"))"""
    assert subprocess.run([COMMAND[0], "-c", script], check=False).returncode == -signal.SIGTERM
    assert summary_of("run")["generations"] == 5


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("name", ["scores.csv", "scores.parquet"])
def test_a_signal_leaves_nothing_behind_score(cli, data, monkeypatch, number, name):
    cli("train rows.npy --generations 2 --out run")
    before, compute, calls = set(Path().rglob("*")), apply.findings, []

    def signalling(*arguments):
        calls.append(set(Path().rglob("*")))
        if len(calls) == 3:
            signal.raise_signal(number)
        return compute(*arguments)

    monkeypatch.setattr(apply, "BATCH_VALUES", 300)
    monkeypatch.setattr(apply, "findings", signalling)
    cli(f"score run rows.npy --out {name}", 128 + number)
    assert len(calls) == 3
    assert calls[-1] > before == set(Path().rglob("*"))


def test_a_folder_is_put_on_disk_after_each_rename(cli, data, monkeypatch):
    events, sync, replace = [], os.fsync, os.replace
    monkeypatch.setattr(
        os, "fsync", lambda file: events.append(os.fstat(file).st_ino) or sync(file)
    )
    monkeypatch.setattr(os, "replace", lambda *paths: events.append("rename") or replace(*paths))
    cli("train rows.npy --generations 2 --out run")
    after = [events[place + 1] for place, event in enumerate(events) if event == "rename"]
    assert after == [Path("run").stat().st_ino] * 6
    assert Path().stat().st_ino in events


@pytest.mark.parametrize("method", ["genewise", "ssga", "adam"])
def test_an_interrupt_in_mid_generation_and_a_resume_equal_an_unbroken_run(cli, method):
    """Nearly all of the time is spent within generations. The Rust tests stop at every point."""
    rows = sensors(20_000, 8)
    options = {"method": method, "batch_size": "all", "generations": 40, "split": (99, 1, 0)}
    whole = Autoencoder(out="whole", **options).fit(rows)
    delay = whole.summary_["seconds"][0] / 100

    def interrupt_soon(status):
        if status["generation"] == 3:
            threading.Timer(delay, _thread.interrupt_main).start()
        time.sleep(delay * max(0, status["generation"] - 10))

    with pytest.warns(UserWarning, match="interrupted"):
        Autoencoder(out="run", callback=interrupt_soon, **options).fit(rows)
    assert 3 <= summary_of("run")["generations"] < 40
    Autoencoder(out="run").resume(rows)
    assert_same_run("whole", "run")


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


@pytest.mark.parametrize(
    ("budget", "remove", "message"),
    [
        ("", "checkpoint.safetensors", "train --from run"),
        ("--generations 19", "", "already spent 20 generations"),
        ("--epochs 1", "", "already spent"),
        ("--seconds 1e-9", "", "already spent"),
    ],
)
def test_a_resume_that_cannot_go_on_changes_nothing(cli, data, budget, remove, message):
    cli("train rows.npy --generations 20 --out run")
    if remove:
        Path("run", remove).unlink()
    before = visible("run")
    assert message in cli(f"resume run {budget}", 2).err
    assert visible("run") == before


def test_a_run_that_has_ended_resumes_under_its_own_budget_of_time(cli, data):
    cli("train rows.npy --seconds 0.02 --out run")
    before = visible("run")
    cli("resume run --seconds 0.02")
    assert visible("run")["model.safetensors"] == before["model.safetensors"]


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
