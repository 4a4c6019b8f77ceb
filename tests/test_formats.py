"""Stored files: those of every released format open, and damaged ones fail in an ordinary way."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import Autoencoder, Classifier
from evoae_rs.data.sources import load
from evoae_rs.experiments.spec import BUILT_IN, read_spec
from evoae_rs.settings.options import Reading
from evoae_rs.storage.files import FORMAT_VERSION
from evoae_rs.storage.run_folder import read_config
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from support import METHODS, facts_of, idx_bytes, numpy_errors, summary_of

FIXTURES = Path(__file__).parent / "fixtures"
CURRENT = FIXTURES / f"format-{FORMAT_VERSION}"
VERSIONS = [FIXTURES / f"format-{version}" for version in range(1, FORMAT_VERSION + 1)]


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
@pytest.mark.parametrize("method", METHODS)
def test_stored_runs_open_score_and_resume(cli, stored, method):
    shutil.copytree(stored, "old")
    table, run = pl.read_csv("old/table.csv"), Path("old", method)
    errors = Autoencoder.load(run).reconstruction_error(table)
    np.testing.assert_allclose(
        errors,
        np.mean(numpy_errors(run / "model.safetensors", table[:, 2:].to_numpy()) ** 2, axis=1),
        rtol=1e-4,
    )
    before, history = summary_of(run), pl.read_parquet(run / "history.parquet")
    assert errors[-before["test_rows"] :].mean() == pytest.approx(before["test_mse"], rel=1e-4)
    cli(f"resume {run} --generations 31")
    after = pl.read_parquet(run / "history.parquet")
    assert after[:-1].equals(history)
    assert after["validation_loss"][-1] == pytest.approx(history["validation_loss"][-1], rel=0.2)


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
def test_stored_classifiers_and_experiments_open(cli, stored):
    shutil.copytree(stored, "old")
    table = pl.read_csv("old/table.csv")
    assert Classifier.load("old/classifier.safetensors").score(table, table["state"]) > 0.8
    cli("report old/experiment")
    assert "2 of 2 runs" in cli("experiment old/spec.toml --out old/experiment").out


def test_a_file_from_a_newer_version_is_refused_by_name(cli):
    shutil.copytree(CURRENT, "old")
    for name, command in (
        ("model", "evaluate old/ssga old/table.csv"),
        ("checkpoint", "resume old/ssga"),
    ):
        path = f"old/ssga/{name}.safetensors"
        save_file(
            load_file(path),
            path,
            {"evoae": json.dumps(facts_of(path) | {"format_version": 99, "version": "7.0"})},
        )
        assert (
            f"{name}.safetensors has format version 99, from a newer evoae-rs (7.0)"
            in cli(command, 2).err
        )
    Path("new.toml").write_text("format_version = 99")
    assert "format version 99" in cli("train --config new.toml", 2).err


@st.composite
def damaged(draw, content):
    content = bytearray(content)
    for _ in range(draw(st.integers(1, 3))):
        place = draw(st.integers(0, min(len(content), draw(st.sampled_from([40, 3000, 10**6])))))
        content[place : place + draw(st.sampled_from([0, 1, 1, 1, 4, 10**6]))] = draw(
            st.binary(max_size=2) | st.sampled_from([b"0", b"9", b"-", b'"'])
        )
    return bytes(content)


def saved(save, array):
    save(file := io.BytesIO(), array)
    return file.getvalue()


def use_data(path):
    dataset = load(str(path), Reading())
    return dataset.values(dataset.choose(None, (), None), "mean")


def use_model(path):
    return Autoencoder.load(path).reconstruction_error(np.ones((2, 4)))


def use_checkpoint(path):
    shutil.copy(CURRENT / "genewise/config.toml", path.parent)
    return Autoencoder(generations=33, out=path.parent).resume(pl.read_csv(CURRENT / "table.csv"))


IMAGES = np.arange(60).reshape(5, 4, 3)
READERS = {
    "rows.idx": (lambda: idx_bytes(IMAGES), use_data),
    "rows.idx.gz": (lambda: idx_bytes(IMAGES, packed=True), use_data),
    "rows.npy": (lambda: saved(np.save, IMAGES), use_data),
    "rows.npz": (lambda: saved(np.savez_compressed, IMAGES), use_data),
    "rows.csv": ((CURRENT / "table.csv").read_bytes, use_data),
    "model.safetensors": ((CURRENT / "genewise/model.safetensors").read_bytes, use_model),
    "checkpoint.safetensors": (
        (CURRENT / "genewise/checkpoint.safetensors").read_bytes,
        use_checkpoint,
    ),
    "config.toml": ((CURRENT / "ssga/config.toml").read_bytes, read_config),
    "spec.toml": (BUILT_IN["operators"].read_bytes, lambda path: read_spec(str(path), None, True)),
}


def works_or_raises_an_ordinary_error(use, path):
    try:
        assert use(path) is not None
    except ValueError as refusal:
        assert str(refusal)


@pytest.mark.parametrize("name", READERS)
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(data=st.data())
def test_damaged_bytes(name, data, tmp_path):
    content, use = READERS[name]
    (tmp_path / name).write_bytes(data.draw(damaged(content())))
    works_or_raises_an_ordinary_error(use, tmp_path / name)


JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-2, 5)
    | st.integers()
    | st.floats()
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=2)
    ),
    max_leaves=4,
)


@pytest.mark.parametrize("name", ["model.safetensors", "checkpoint.safetensors"])
@pytest.mark.filterwarnings("ignore")
@settings(max_examples=300)
@given(data=st.data())
def test_sound_files_with_wrong_contents(name, data, tmp_path):
    tensors, facts = load_file(CURRENT / "genewise" / name), facts_of(CURRENT / "genewise" / name)
    holder = data.draw(
        st.sampled_from(
            [tensors, facts, facts["settings"], facts["columns"], facts.get("spent", facts)]
        )
    )
    key = data.draw(st.sampled_from(sorted(holder)))
    if holder is tensors:
        own = tensors[key]
        tensors[key] = data.draw(
            st.sampled_from(
                [own[:0], own[1:], own[None], own * np.nan, own * 0, own * 1e30, own.astype("i4")]
            )
        ).copy()
    else:
        holder[key] = data.draw(JSON)
    save_file(tensors, tmp_path / name, {"evoae": json.dumps(facts)})
    works_or_raises_an_ordinary_error(READERS[name][1], tmp_path / name)
