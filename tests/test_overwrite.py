"""Replacing a run: the old one stays whole until the new one is, and users' files stay put."""

import errno
import os
import resource
import shutil
import subprocess
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import Autoencoder
from safetensors.numpy import save_file
from support import COMMAND, assert_same_run, start, summary_of, visible, wait_for

AGAIN = "train rows.npy --generations 9 --seed 1 --overwrite --out"
MINE = ("notes.txt", ".lock", ".draft.partial", ".tmpABCDEF", "report/mine.png", ".git/HEAD")
RUN = (
    "config.toml",
    "checkpoint.safetensors",
    "columns.parquet",
    "model.safetensors",
    "history.parquet",
    "summary.parquet",
)


@pytest.fixture
def old(cli, data):
    """A run with a report and with files of its user's, as the contents of its visible files."""
    cli("train rows.npy --generations 5 --out run")
    cli("report run")
    for name in MINE:
        Path("run", name).parent.mkdir(exist_ok=True)
        Path("run", name).write_text(name)
    return visible("run")


def assert_is_new(folder):
    assert visible(folder).keys() == {*RUN, "notes.txt", "report/mine.png"}
    assert all(Path(folder, name).read_text() == name for name in MINE)
    assert_same_run("new", folder)
    assert visible(folder)["config.toml"] == visible("new")["config.toml"]


def assert_is_tidy(folder):
    assert not any(path.is_symlink() for path in Path(folder).rglob("*"))
    assert {path.name for path in Path(folder).rglob("*evoae-rs*")} <= {".evoae-rs-lock"}


@pytest.mark.parametrize("links", [True, False])
def test_the_old_run_and_its_report_go_and_nothing_else_does(cli, old, monkeypatch, links):
    def refuse(*_, **__):
        raise OSError(errno.EPERM, "this file system has no links")

    if not links:
        monkeypatch.setattr(os, "symlink", refuse)
    cli(f"{AGAIN} new")
    cli(f"{AGAIN} run")
    assert_is_new("run")
    assert_is_tidy("run")


def test_a_kill_at_any_moment_leaves_the_old_run_or_the_new(cli, old, monkeypatch):
    """What a kill would leave is copied before each call that changes the folder."""
    cli(f"{AGAIN} new")
    moments, copying = count(), []

    def copy_before(change):
        def wrapped(*arguments, **options):
            if not copying:
                copying.append(True)
                shutil.copytree("run", f"killed-{next(moments)}", symlinks=True)
                copying.clear()
            return change(*arguments, **options)

        return wrapped

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "rmdir", "mkdir", "link", "symlink"):
            patch.setattr(os, name, copy_before(getattr(os, name)))
        cli(f"{AGAIN} run")
    folders = [f"killed-{moment}" for moment in range(next(moments))]
    still_old = [visible(folder) == old for folder in folders]
    assert still_old == sorted(still_old, reverse=True)
    assert 20 < sum(still_old) < len(folders) - 10
    for folder, is_old in zip(folders, still_old, strict=True):
        if not is_old:
            assert_is_new(folder)
        begun = not is_old or any(Path(folder).glob(".evoae-rs-[nr]e*/config.toml"))
        cli(f"resume {folder}")
        if begun:
            assert_is_new(folder)
            assert_is_tidy(folder)
        else:
            assert visible(folder)["model.safetensors"] == old["model.safetensors"]


def test_a_killed_replacement_goes_on_from_its_own_checkpoint(cli, old):
    process = start("train rows.npy --seconds 600 --checkpoint-seconds 0.05 --overwrite --out run")
    wait_for(Path("run/.evoae-rs-next/checkpoint.safetensors").exists)
    process.kill()
    process.communicate()
    assert visible("run") == old
    Autoencoder(out="run", callback=lambda _: True).resume(np.load("rows.npy"))
    assert summary_of("run")["seconds"] > 0.05
    assert_is_tidy("run")


def test_a_run_that_fails_leaves_the_old_one(cli, old):
    assert "overflow" in cli(f"{AGAIN} run --init uniform --init-range -1e9,1e9", 2).err
    done = subprocess.run(
        [*COMMAND, *f"{AGAIN} run".split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
        capture_output=True,
        text=True,
        check=False,
    )
    assert "error: cannot write" in done.stderr
    assert visible("run") == old
    assert not Path("run/.evoae-rs-next").exists()


@pytest.mark.parametrize(
    ("name", "write", "line"),
    [
        ("summary.parquet", pl.DataFrame({"mine": [1]}).write_parquet, f"{AGAIN} run"),
        ("model.safetensors", lambda path: save_file({"w": np.ones(1)}, path), f"{AGAIN} run"),
        ("report.html", lambda path: Path(path).write_text("<p>mine"), "report run"),
    ],
)
def test_a_users_file_under_one_of_our_names_is_not_replaced(cli, old, name, write, line):
    write(f"run/{name}")
    before = visible("run")
    assert f"run/{name} was not written by evoae-rs" in cli(line, 2).err
    assert visible("run") == before


def test_a_users_page_and_figures_outlive_the_run(cli, data):
    cli("train rows.npy --generations 5 --out run")
    Path("run/report").mkdir()
    for name in ("report.html", "report/curves.png"):
        Path("run", name).write_text("mine")
    cli(f"{AGAIN} run")
    assert visible("run")["report.html"] == visible("run")["report/curves.png"] == b"mine"


def test_a_report_of_format_1_which_has_no_list_of_parts_goes_too(cli, old):
    for pattern in (".evoae-rs-parts", "scores*", "worst-rows.*"):
        for path in Path("run/report").glob(pattern):
            path.unlink()
    cli(f"{AGAIN} new")
    cli(f"{AGAIN} run")
    assert_is_new("run")
