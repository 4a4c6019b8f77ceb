"""The anomaly score: what it is, what it finds and which column it blames."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import AnomalyDetector, Autoencoder
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score
from support import ACTIVATIONS, METHODS, facts_of, faulty, plant, scored, sensors

TASKS = pytest.mark.parametrize("task", ["codes", "anomaly"])


def numpy_scores(path, rows):
    """Return scores as docs/files.md describes them, of rows within the limits."""
    tensors, facts = load_file(path), facts_of(path)
    scaled, window = (rows - tensors["scaler.offset"]) / tensors["scaler.scale"], facts["window"]
    signals = [np.hstack([scaled[step : len(rows) - window + 1 + step] for step in range(window)])]
    for index, name in enumerate(facts["activations"]):
        nets = signals[-1] @ tensors[f"layers.{index}.weight"].T + tensors[f"layers.{index}.bias"]
        signals.append(ACTIVATIONS[name](nets))
    steps = (signals[-1] - signals[0]).reshape(len(signals[0]), window, -1)
    parts = [steps.mean(axis=1), np.sqrt(np.mean(steps**2, axis=1))][: min(2, window)]
    centred = np.hstack([signals[len(signals) // 2], *parts]) - tensors["score.centre"]
    whitened = centred @ tensors["score.matrix"]
    return np.abs(centred**2 @ tensors["score.weights"] - np.sum(whitened**2, axis=1))


@pytest.mark.parametrize(("columns", "window"), [(1, 1), (7, 1), (7, 4), (401, 1)])
def test_the_score_is_the_distance_that_the_file_describes(tmp_path, columns, window):
    train, fresh = np.split(sensors(770, columns), [700])
    detector = AnomalyDetector(window=window, generations=60).fit(train)
    detector.save(path := tmp_path / "model.safetensors")
    scores = -detector.score_samples(fresh)
    np.testing.assert_allclose(scores[window - 1 :], numpy_scores(path, fresh), rtol=2e-3)
    assert load_file(path)["score.weights"].any() == (columns > 400)
    assert np.median(-detector.score_samples(train)) == pytest.approx(1, rel=0.1)
    for twin in (AnomalyDetector.load(path), pickle.loads(pickle.dumps(detector))):
        assert (twin.score_samples(fresh) == -scores).all()
        assert twin.threshold_ == detector.threshold_


@pytest.mark.parametrize("method", METHODS)
def test_every_method_makes_a_detector(method):
    detector = AnomalyDetector(method=method, generations=200).fit(plant(3000))
    assert np.mean(detector.predict(plant(1000, seed=1)) == -1) < 0.03
    assert np.mean(detector.predict(faulty(200)) == -1) > 0.95


def test_broken_correlations_between_ordinary_values_are_found():
    train, fresh = np.split(sensors(3000), [2000])
    fresh[:200, :3] = fresh[200:400, :3]
    scores = -AnomalyDetector().fit(train).score_samples(fresh)
    assert roc_auc_score(np.arange(1000) < 200, scores) > 0.98


def test_wide_rows_with_a_few_broken_values_are_found():
    train, fresh = np.split(sensors(2400, 500), [2000])
    fresh[:100, :20] = fresh[100:200, :20]
    scores = -AnomalyDetector(generations=200).fit(train).score_samples(fresh)
    assert roc_auc_score(np.arange(400) < 100, scores) > 0.95


@TASKS
def test_one_wild_cell_is_named_and_blinds_nothing(cli, task):
    train = plant(2000)
    train[700, "flow"] = -9999.0
    scores, printed = scored(cli, train, faulty(300), f"--task {task}")
    assert scores["is_anomaly"].mean() > 0.95
    assert (scores["top_feature"] == "flow").mean() > 0.9
    assert "-9999 in row 701" in printed.err


@TASKS
def test_one_outlier_among_the_validation_rows_sets_no_threshold(cli, task):
    train = pl.concat([plant(440), faulty(1).with_columns(flow=20.0), plant(59, seed=3)])
    scores, _ = scored(cli, train, faulty(300), f"--task {task} --chronological --split 80,20,0")
    assert scores["is_anomaly"].mean() > 0.95


@pytest.mark.parametrize("share", [0.01, 0.06])
def test_faults_in_the_training_rows_do_not_become_normal(share):
    train = pl.concat([plant(2000), faulty(int(2000 * share), seed=5)]).sample(2000, seed=0)
    detector = AnomalyDetector().fit(train.sample(fraction=1, shuffle=True, seed=0))
    assert np.mean(detector.predict(faulty(300)) == -1) > 0.95
    assert np.mean(detector.predict(plant(2000, seed=1)) == -1) < 0.02


def test_a_rare_level_or_amount_that_is_normal_raises_no_standing_alarm():
    def table(rows, seed):
        rng = np.random.default_rng(seed)
        return plant(rows, seed).with_columns(
            shift=rng.choice(["day", "night", "weekend"], rows, p=[0.6, 0.37, 0.03]),
            toll=(rng.random(rows) < 0.04) * rng.normal(6, 0.5, rows),
            batch=np.char.add("lot ", (rng.zipf(1.5, rows) % 400).astype(str)),
        )

    detector = AnomalyDetector().fit(table(3000, 0))
    assert np.mean(detector.predict(table(3000, 1)) == -1) < 0.02


@TASKS
@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_a_change_in_a_constant_column_is_flagged_whatever_its_unit(cli, task, unit):
    train, fresh = (plant(rows, rows).with_columns(leak=0.001 * unit) for rows in (800, 200))
    fresh = fresh.with_columns(leak=pl.col("leak") * pl.Series([1.0, 1 + 1e-7, 1.01, 50] * 50))
    scores, _ = scored(cli, train, fresh, f"--task {task} --generations 200")
    alarms = scores["is_anomaly"].to_numpy().reshape(50, 4).mean(axis=0)
    assert (alarms[:2] < 0.1).all()
    assert (alarms[2:] == 1).all()
    assert set(scores["top_feature"][3::4]) == {"leak"}


def test_constants_do_not_count_where_fresh_rows_often_leave_one():
    rng = np.random.default_rng(0)
    words = (rng.random((1300, 300)) < 0.3 / np.arange(1, 301) ** 1.3).astype(float)
    detector = AnomalyDetector(generations=200).fit(words[:300])
    assert (words[300:, ~words[:300].any(axis=0)].any(axis=1)).mean() > 0.05
    assert np.mean(detector.predict(words[300:]) == -1) < 0.04


@TASKS
def test_one_column_is_judged_by_how_far_out_it_is(cli, task):
    train = pl.DataFrame({"value": np.random.default_rng(0).normal(50, 2, 1500)})
    fresh = pl.DataFrame({"value": [50.0, 50.01, 49, 20, 70]})
    scores, _ = scored(cli, train, fresh, f"--task {task}")
    assert scores["is_anomaly"].to_list() == [False, False, False, True, True]


def test_an_extreme_value_takes_the_blame_even_if_it_is_rebuilt_well():
    train, fresh = np.split(np.random.default_rng(0).normal(size=(2200, 5)), [2000])
    fresh[:, 2] = 7
    assert np.mean(AnomalyDetector().fit(train).top_feature(fresh) == "x2") > 0.99


@TASKS
def test_an_overload_value_is_flagged_with_its_column(cli, task):
    fresh = plant(40, seed=1)
    for row, name in enumerate(fresh.columns):
        fresh[row, name] = 9.9e37 * (-1) ** row
    scores, _ = scored(cli, plant(1000), fresh, f"--task {task} --generations 200")
    assert scores["top_feature"][:6].to_list() == fresh.columns
    assert scores["is_anomaly"][:6].all()
    assert scores["is_anomaly"].sum() < 9
    assert scores["score"].is_finite().all()


@pytest.mark.parametrize("missing", ["mask", "mean"])
def test_the_commands_columns_are_the_detectors(cli, missing):
    fresh = plant(100, seed=1)
    fresh[3, "flow"], fresh[5, "temp"] = None, 1e6
    scores, _ = scored(cli, plant(500), fresh, f"--task anomaly --missing {missing}")
    detector = AnomalyDetector.load("run")
    np.testing.assert_array_equal(scores["score"], -detector.score_samples(fresh))
    np.testing.assert_array_equal(scores["error"], detector.reconstruction_error(fresh))
    np.testing.assert_array_equal(scores["is_anomaly"], detector.predict(fresh) == -1)
    np.testing.assert_array_equal(scores["top_feature"], detector.top_feature(fresh))


def test_the_score_can_be_the_error_and_changes_no_weight(rows):
    plain, joint = (AnomalyDetector(scoring=own, generations=30) for own in ("error", "auto"))
    errors = plain.fit(rows).reconstruction_error(rows)
    assert (plain.score_samples(rows) == -errors).all()
    assert (joint.fit(rows).reconstruction_error(rows) == errors).all()
    assert (joint.score_samples(rows) != -errors).all()


def test_a_model_of_format_1_keeps_its_scores_and_its_threshold(cli):
    shutil.copytree(Path(__file__).parent / "fixtures/format-1", "old")
    cli("score old/genewise old/table.csv --out scores.parquet")
    scores, stored = pl.read_parquet("scores.parquet"), facts_of("old/genewise/model.safetensors")
    assert (scores["score"] == scores["error"]).all()
    assert (scores["is_anomaly"] == (scores["error"] > stored["threshold"])).all()
    AnomalyDetector.load("old/genewise").save("again.safetensors")
    assert AnomalyDetector.load("again.safetensors").threshold_ == stored["threshold"]


def test_swapping_noise_teaches_a_network_to_mend_a_wrong_value():
    train, fresh = np.split(sensors(2500, 12), [2000])
    broken, errors = np.c_[np.roll(fresh[:, :1], 1), fresh[:, 1:]], []
    for noise in ({}, {"noise": 0.15, "noise_kind": "swap"}):
        model = Autoencoder(layers=(64, 24), generations=600, **noise).fit(train)
        errors.append(np.mean((model.inverse_transform(model.transform(broken)) - fresh) ** 2))
    assert errors[1] < 0.4 * errors[0]


def test_the_report_shows_the_scores_and_the_worst_rows(cli):
    train = plant(600, times=True).rename({"flow": "<b>flow"})
    train[99, "<b>flow"] = 300.0
    train.write_csv("train.csv")
    cli("train train.csv --task anomaly --generations 100 --out run")
    cli("report run")
    assert {"scores.png", "scores-in-time.png", "columns.md"} < {
        path.name for path in Path("run/report").iterdir()
    }
    worst = Path("run/report/worst-rows.md").read_text().splitlines()[2]
    assert all(cell in worst for cell in ("row 100 (line 101)", "flow", "300.0", "01:39"))
    assert "<b>" not in Path("run/report.html").read_text()
