"""Missing values, wild ones and round-off."""

import numpy as np
import polars as pl
import pytest
from evoae_rs import AnomalyDetector, Autoencoder, Classifier
from support import METHODS, bits, numpy_errors, sensors, summary_of


def with_gaps(rows, share=0.2):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, np.nan, rows)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "hebbian"])
def test_a_masked_loss_is_the_mean_over_the_values_that_are_there(method, rows, tmp_path):
    rows = with_gaps(rows)
    model = Autoencoder(method=method, missing="mask", chronological=True, generations=30).fit(rows)
    model.save(path := tmp_path / "model.safetensors")
    test = rows[-30:]
    errors = numpy_errors(path, np.where(np.isnan(test), model.model_.schema.scaler.fill, test))
    wanted = np.mean(errors[~np.isnan(test)] ** 2)
    assert summary_of(model)["test_loss"] == pytest.approx(wanted, rel=1e-4)
    assert summary_of(model)["test_mse"] == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("method", ["genewise", "adam"])
def test_training_under_a_mask_learns_what_belongs_in_a_gap(method):
    whole = sensors(2000, 12)
    rows, errors = with_gaps(whole, 0.3), {}
    for missing in ("mask", "mean"):
        model = Autoencoder(method=method, missing=missing, generations=600).fit(rows)
        rebuilt = model.set_params(missing="mean").inverse_transform(model.transform(rows))
        errors[missing] = np.mean((rebuilt - whole)[np.isnan(rows)] ** 2)
    assert errors["mask"] < 0.7 * errors["mean"]


def test_a_gap_raises_no_alarm_and_takes_no_blame():
    train, fresh = np.split(sensors(5000, 12), [4000])
    model = AnomalyDetector(missing="mask", generations=1000).fit(train)
    fresh[:, 3] = np.nan
    assert np.mean(model.predict(fresh) == -1) < 0.03
    assert not model.feature_errors(fresh)[:, 3].any()
    assert model.reconstruction_error(fresh[7:8]) == model.reconstruction_error(fresh)[7]
    assert np.mean(model.set_params(missing="mean").predict(fresh) == -1) > 0.1


def test_refusals_of_gaps_say_what_to_do_in_the_callers_terms(cli, rows):
    rows[4, 2] = np.nan
    np.save("rows.npy", rows)
    assert "--missing mask" in cli("train rows.npy", 2).err
    with pytest.raises(ValueError, match='missing="mask"') as refusal:
        Autoencoder().fit(rows)
    assert "--" not in str(refusal.value)
    with pytest.raises(ValueError, match=r"hebbian.*cannot mask"):
        Autoencoder(method="hebbian", missing="mask").fit(rows)


def test_dropped_rows_are_counted_and_losing_most_is_refused(cli, table):
    table.with_columns(s1=pl.when(pl.int_range(120) >= 20).then("s1")).write_csv("few.csv")
    table.with_columns(s2=pl.when(pl.int_range(120) >= 99).then("s2")).write_csv("most.csv")
    said = "20 of 120 rows are dropped for missing values in 's1'"
    assert said in cli("train few.csv --missing drop --generations 2 --out run").err
    assert said in cli("score run few.csv --out scores.csv").err
    printed = cli("train most.csv --missing drop", 2).err
    assert "99 of 120 rows" in printed
    assert "'s2'" in printed


def test_a_code_for_missing_is_wild_unless_it_is_named(cli):
    clean = sensors(600, 5) * 6 + 20
    coded = clean.copy()
    coded[17::20, 1] = -200
    pl.DataFrame(coded, list("abcde")).write_csv("t.csv")
    printed = cli("train t.csv --generations 300 --out wild").err
    assert "'b' has 30" in printed
    assert "-200 in row 18 (line 19)" in printed
    scale = Autoencoder.load("wild").model_.schema.scaler.scale
    np.testing.assert_allclose(scale, clean.std(axis=0), rtol=0.1)
    cli("score wild t.csv --out wild.parquet")
    assert pl.read_parquet("wild.parquet")["is_anomaly"][17::20].all()
    assert "row 18 (line 19), column 'b'" in cli("train t.csv --na-values=-200,ERR", 2).err
    cli("train t.csv --na-values=-200 --missing mask --generations 300 --out named")
    cli("score named t.csv --out named.parquet")
    assert pl.read_parquet("named.parquet")["is_anomaly"][17::20].mean() < 0.2


def test_a_wild_value_does_not_blind_a_classifier_to_its_column(rows):
    labels = rows[:, 0] > np.median(rows[:, 0])
    rows[::70, 0] = -1e6
    assert Classifier().fit(rows[:, :2], labels).score(rows[:, :2], labels) > 0.95


def test_a_heavy_tail_and_a_machine_that_is_off_are_not_wild(recwarn):
    rng = np.random.default_rng(0)
    speed = np.where(rng.random(2000) < 0.05, 0, rng.normal(1500, 20, 2000))
    rows = np.c_[rng.lognormal(0, 1.5, 2000), speed, rng.random(2000) < 0.004]
    assert bits(Autoencoder(generations=3).fit(rows)) == bits(
        Autoencoder(generations=3, scale="standard").fit(rows)
    )
    assert not recwarn


def test_round_off_is_constant(rows):
    train, fresh = np.c_[rows, [0.3, 0.1 + 0.2] * 100], np.c_[rows, [np.float32(0.3)] * 200]
    model = AnomalyDetector(generations=50).fit(train)
    np.testing.assert_allclose(model.score_samples(fresh), model.score_samples(train), rtol=1e-3)
