import signal
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from evoae_rs.cli import main
from hypothesis import HealthCheck, settings
from support import sensors

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A shell's `&` and nohup pass these on ignored, and the tests of signals would wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def digits():
    from sklearn.datasets import load_digits

    found = load_digits()
    return found.data / 16, found.target


@pytest.fixture
def rows():
    return sensors(200, 8)


@pytest.fixture
def table():
    """A sensor export: two columns that pass through, and six features."""
    values = np.round(sensors(120, 6) * 10 + 50, 2)
    return pl.DataFrame(
        {
            "id": [f"{index:04}" for index in range(120)],
            "when": [f"2024-01-{1 + index // 24:02} {index % 24:02}:00" for index in range(120)],
            **{f"s{index}": column for index, column in enumerate(values.T)},
        }
    )


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["evoae-rs", *line.split()])
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            main()
        out, err = capsys.readouterr()
        assert exit.value.code == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def data(cli):
    """Rows that are also in rows.npy, in the command line's folder."""
    np.save("rows.npy", rows := sensors(600, 30))
    return rows
