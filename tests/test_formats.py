"""Stored files: those of every released format open, and damaged ones fail in an ordinary way."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import Autoencoder, Classifier
from evoae_rs.experiments.spec import BUILT_IN, read_spec
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.storage.run_folder import read_config
from evoae_rs.storage.tensors import checksum
from evoae_rs.storage.versions import FORMAT_VERSION
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from support import METHODS, facts_of, idx_bytes, numpy_errors, read, summary_of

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


@pytest.mark.parametrize("stored", VERSIONS, ids=lambda path: path.name)
@pytest.mark.parametrize("method", METHODS)
def test_a_stored_config_repeats_its_run(cli, stored, method):
    cli(f"train --config {stored / method}/config.toml --out again")
    before, after = summary_of(stored / method), summary_of("again")
    assert (after["data_hash"], after["generations"]) == (before["data_hash"], 30)
    assert after["validation_loss"] == pytest.approx(before["validation_loss"], rel=0.2)


def plain(parameters):
    return np.concatenate([np.vstack([weight.T, bias]).ravel() for weight, bias in parameters])


@pytest.mark.parametrize("name", ["genewise", "ssga", "adam", "pretraining"])
def test_wide_layers_of_format_1_come_out_of_their_panels(cli, name):
    """These runs were stopped early, and have layers of over 32 neurons."""
    shutil.copytree(FIXTURES / "format-1-wide", "old")
    shutil.copy(VERSIONS[0] / "table.csv", "old")
    checkpoint = Checkpoint.load(Path("old", name, "checkpoint.safetensors"))
    layers = checkpoint.model.parameters
    best = plain([layers[0], layers[-1]] if name == "pretraining" else layers)
    np.testing.assert_array_equal(checkpoint.state["best"], [best])
    for genome in checkpoint.state.get("population", checkpoint.state.get("genome")):
        assert np.corrcoef(genome, best)[0, 1] > 0.9
    cli(f"resume old/{name}")
    history = pl.read_parquet(f"old/{name}/history.parquet")
    assert history["generation"][-1] == 60
    assert history["validation_loss"][-1] < history["validation_loss"][0]


def test_an_estimator_pickled_by_the_first_release_scores_and_refits():
    model = pickle.loads((FIXTURES / "format-1-wide/estimator.pickle").read_bytes())
    table = pl.read_csv(VERSIONS[0] / "table.csv")
    summary = summary_of(model)
    errors = model.reconstruction_error(table)[-summary["test_rows"] :]
    assert errors.mean() == pytest.approx(summary["test_mse"], rel=1e-4)
    assert summary_of(model.fit(table))["generations"] == summary["generations"]


def test_an_experiment_of_format_1_is_held_to_its_starting_model(cli):
    shutil.copytree(FIXTURES / "format-1-wide", "old")
    shutil.copy(VERSIONS[0] / "table.csv", "old")
    shutil.copytree("old", "changed")
    assert "1 of 1 runs" in cli("experiment old/spec.toml --out old/experiment").out
    shutil.copy("old/ssga/model.safetensors", "changed/adam")
    printed = cli("experiment changed/spec.toml --out changed/experiment", 2).err
    assert "another starting model" in printed


def test_a_checkpoint_names_its_state_and_holds_genes_in_plain_order(rows, tmp_path):
    model = Autoencoder(method="adam", layers=(70, 33), generations=9, out=tmp_path).fit(rows)
    tensors = load_file(tmp_path / "checkpoint.safetensors")
    names = {name.removeprefix("state.") for name in tensors if name.startswith("state.")}
    assert names == {"best", "genome", "first_moment", "second_moment"}
    np.testing.assert_array_equal(tensors["state.best"], [plain(model.model_.parameters)])


@pytest.mark.parametrize("name", ["model", "checkpoint"])
@pytest.mark.parametrize("damage", ["zeros", "one bit", "a fact", "the version"])
def test_damage_that_leaves_a_file_well_formed_is_caught(cli, name, damage):
    cli("train --layers 64,8 --generations 2 --out run")
    content = bytearray((path := Path(f"run/{name}.safetensors")).read_bytes())
    if damage == "zeros":
        content[-20_000:-15_904] = bytes(4096)
    elif damage == "one bit":
        content[-20_000] ^= 1
    elif damage == "a fact":
        content = content.replace(b"relu", b"tanh")
    else:
        content = content.replace(b'format_version\\": 2', b'format_version\\": 1')
    path.write_bytes(content)
    printed = cli("evaluate run digits" if name == "model" else "resume run", 2).err
    assert f"run/{name}.safetensors: it is damaged" in printed


def test_names_that_would_overflow_the_header_are_saved_whole(tmp_path):
    names = [f"{index}" + 'é"' * 4000 for index in range(1500)]
    frame = pl.DataFrame(np.random.default_rng(0).normal(size=(5, 1500)), names)
    model = Autoencoder(layers=(2,), generations=1).fit(frame)
    model.save(path := tmp_path / "model.safetensors")
    assert path.stat().st_size > 90e6
    assert (Autoencoder.load(path).transform(frame) == model.transform(frame)).all()
    assert Autoencoder.load(path).columns_ == names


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


def use_model(path):
    return Autoencoder.load(path).reconstruction_error(np.ones((2, 4)))


def use_checkpoint(path):
    shutil.copy(CURRENT / "genewise/config.toml", path.parent)
    return Autoencoder(generations=33, out=path.parent).resume(pl.read_csv(CURRENT / "table.csv"))


IMAGES = np.arange(60).reshape(5, 4, 3)
READERS = {
    "rows.idx": (lambda: idx_bytes(IMAGES), read),
    "rows.idx.gz": (lambda: idx_bytes(IMAGES, packed=True), read),
    "rows.npy": (lambda: saved(np.save, IMAGES), read),
    "rows.npz": (lambda: saved(np.savez_compressed, IMAGES), read),
    "rows.csv": ((CURRENT / "table.csv").read_bytes, read),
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
    facts.pop("checksum")
    facts["checksum"] = checksum(tensors, facts)
    save_file(tensors, tmp_path / name, {"evoae": json.dumps(facts)})
    works_or_raises_an_ordinary_error(READERS[name][1], tmp_path / name)
