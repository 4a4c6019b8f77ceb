from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import Autoencoder
from evoae_rs.inference import apply
from support import assert_same_run, idx_bytes, numpy_errors, python, summary_of


@pytest.fixture
def trained(cli, table):
    table.write_csv("t.csv")
    return cli("train t.csv --generations 40 --out run")


def test_train_with_no_arguments_beats_pca_and_its_config_repeats_it(cli):
    printed = cli("train")
    (run,) = Path("runs").iterdir()
    summary = summary_of(run)
    assert summary["test_mse"] < summary["pca_mse"] < summary["mean_mse"]
    assert all(
        f"{summary[name]:.6g}" in printed.out for name in ("test_mse", "pca_mse", "mean_mse")
    )
    assert "gen/s" in printed.err
    cli(f"train --config {run}/config.toml --out again")
    assert_same_run(run, "again")


def test_help_imports_nothing_heavy():
    assert (
        python(
            "import sys, evoae_rs.cli; print([name for name in ('numpy', 'polars', "
            "'sklearn') if name in sys.modules])"
        )
        == "[]"
    )


def test_the_command_and_the_estimator_give_the_same_model(cli, rows):
    np.save("rows.npy", rows)
    cli("train rows.npy --generations 20 --seed 4 --out run")
    Autoencoder(generations=20, random_state=4, out="api").fit(rows)
    assert_same_run("run", "api")


def test_an_idx_folder_brings_its_own_test_rows_and_labels(cli, digits):
    images, labels = (digits[0] * 255).astype("u1").reshape(-1, 8, 8), digits[1]
    Path("set").mkdir()
    for stem, part in (("train", slice(1500)), ("t10k", slice(1500, None))):
        Path(f"set/{stem}-images-idx3-ubyte.gz").write_bytes(idx_bytes(images[part], packed=True))
        Path(f"set/{stem}-labels-idx1-ubyte").write_bytes(idx_bytes(labels[part]))
    cli("train set --method ssga --layers 8 --generations 50 --out run")
    error = np.mean(numpy_errors("run/model.safetensors", images[1500:].reshape(-1, 64)) ** 2)
    assert summary_of("run")["test_mse"] == pytest.approx(error, rel=1e-5)
    assert f"{summary_of('run')['test_mse']:.6g}" in cli("evaluate run set").out
    assert "test accuracy" in cli("train set --target labels --generations 100 --out classes").out
    cli("predict classes set/t10k-images-idx3-ubyte.gz --out p.parquet")
    assert np.mean(
        pl.read_parquet("p.parquet")["prediction"].to_numpy() == labels[1500:]
    ) == pytest.approx(summary_of("classes")["test_accuracy"])


def test_a_classifier_of_a_table_predicts_its_own_labels(cli, table):
    table = table.with_columns(
        state=pl.when(pl.col("s0") > 50).then(pl.lit("high")).otherwise(pl.lit("low"))
    )
    table.write_csv("t.csv")
    cli("train t.csv --target state --out run")
    cli("predict run t.csv --out p.csv")
    assert pl.read_csv("p.csv").select(pl.col("prediction") == pl.col("state")).mean().item() > 0.9
    assert "use `predict`" in cli("encode run t.csv --out c.csv", 2).err


def test_codes_scores_and_rows_keep_the_passed_columns(cli, trained, table):
    assert "features (6): s0, s1" in trained.out
    assert "passed through: id, when" in trained.out
    model = Autoencoder.load("run")
    table.select(table.columns[::-1]).write_parquet("reversed.parquet")
    cli("encode run reversed.parquet --out codes.csv")
    cli("decode run/model.safetensors codes.csv --out rows.parquet")
    rebuilt = pl.read_parquet("rows.parquet")
    assert rebuilt[:, :2].equals(table["when", "id"])
    np.testing.assert_allclose(
        rebuilt[:, 2:], model.inverse_transform(model.transform(table)), rtol=1e-6
    )
    cli("score run t.csv --out scores.parquet --per-feature --false-alarm-rate 0.3")
    scores = pl.read_parquet("scores.parquet")
    assert scores.columns[:6] == ["id", "when", "error", "is_anomaly", "top_feature", "error_s0"]
    assert scores["error"].to_list() == model.reconstruction_error(table).tolist()
    assert 0.1 < scores["is_anomaly"].mean() < 0.5
    cli("export run --out encoder.onnx --part encoder")
    assert Path("encoder.onnx").stat().st_size


def test_text_that_a_spreadsheet_would_run_is_defused_in_csv_alone(cli, trained, table):
    notes = ["=1+1", "+cmd", "-x", "@SUM(A1)", " =2", "-3.5", "plain", "a=b"]
    table[:8].with_columns(pl.Series("=note", notes), error=pl.lit("mine")).write_parquet(
        "in.parquet"
    )
    cli("score run in.parquet --out out.csv")
    cli("score run in.parquet --out out.parquet")
    assert (
        pl.read_csv("out.csv")["'=note"].to_list() == ["'" + note for note in notes[:5]] + notes[5:]
    )
    assert pl.read_parquet("out.parquet")["=note", "error_input"].rows() == [
        (note, "mine") for note in notes
    ]


@pytest.mark.parametrize("options", ["", "--window 4"])
def test_small_batches_give_the_result_of_one_batch(cli, table, monkeypatch, options):
    table[50, "s1"] = None
    table.write_parquet("t.parquet")
    cli(f"train t.parquet --generations 10 --missing drop {options} --out run")
    cli("score run t.parquet --out whole.parquet")
    monkeypatch.setattr(apply, "BATCH_VALUES", 8 * 7)
    cli("score run t.parquet --out parts.parquet")
    assert pl.read_parquet("parts.parquet").equals(pl.read_parquet("whole.parquet"))
    assert len(pl.read_parquet("whole.parquet")) == (116 if options else 119)
    assert (
        "row 51, column 's1'" in cli("score run t.parquet --missing error --out no.parquet", 2).err
    )
    assert not list(Path().glob("*no.parquet*"))


def test_packed_codes_decode_as_plain_ones_do(cli):
    cli("train --layers 20,11 --code-activation step --generations 50 --out run")
    assert "distinct codes" in cli("encode run digits --out bits.parquet").out
    cli("encode run digits --packed --out bytes.parquet")
    plain, packed = (
        pl.read_parquet(f"{name}.parquet").drop("label").to_numpy() for name in ("bits", "bytes")
    )
    assert (np.packbits(plain, axis=1) == packed).all()
    for name in ("bits", "bytes"):
        cli(f"decode run {name}.parquet --out {name}-rows.parquet")
    assert pl.read_parquet("bits-rows.parquet").equals(pl.read_parquet("bytes-rows.parquet"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train absent.csv --out run --overwrite", "no such file"),
        ("train cut-idx3-ubyte.gz --out run --overwrite", "cut-idx3-ubyte.gz"),
        ("train nan.npy --out run --overwrite", "row 2"),
        ("train --layers 8,0 --out run --overwrite", "layers must be"),
        (
            "train --population 9 --out run --overwrite",
            "population would do nothing under genewise",
        ),
        ("train --config typo.toml --out run --overwrite", "did you mean 'generations'"),
        ("train t.csv --columns s0,s11 --out run --overwrite", "no column 's11'"),
        ("train t.csv --from run --out run --overwrite", "starts from"),
        ("train t.csv --from run --layers 3", "cannot change"),
        ("train --separator ;", "would do nothing for digits"),
        ("train --out run", "already exists"),
        ("train --out . --overwrite", "not a run folder"),
        ("train --out t.csv", "is a file"),
        ("evaluate run digits", "64 columns"),
        ("evaluate t.csv digits", "cannot read t.csv"),
        ("encode run t.csv --out t.csv --overwrite", "is the input"),
        ("encode run t.csv --out run/summary.parquet", "already exists"),
        ("encode run t.csv --out codes.json", "must end in"),
        ("resume nowhere", "not a run folder"),
        ("report .", "no summary.parquet"),
    ],
)
def test_a_mistake_gives_one_message_and_harms_no_earlier_run(cli, trained, line, message):
    Path("cut-idx3-ubyte.gz").write_bytes(
        idx_bytes(np.arange(600).reshape(6, 10, 10), packed=True)[:-30]
    )
    np.save("nan.npy", [[1, 2], [3, np.nan]])
    Path("typo.toml").write_text("generation = 3")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    printed = cli(line, 2).err
    assert message in printed
    assert len(printed.splitlines()) == 1
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
