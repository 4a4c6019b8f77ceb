"""Thresholds hold their rate of false alarms on fresh rows."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import AnomalyDetector
from evoae_rs.detection.threshold import normal_scores, tail_index, threshold_for
from evoae_rs.training import calibration
from scipy import stats
from support import bits, faulty, plant, scored

TASKS = pytest.mark.parametrize("task", ["codes", "anomaly"])
FRESH = plant(4000, seed=99)


def alarms(detector, rows=FRESH):
    return np.mean(detector.predict(rows) == -1)


@pytest.mark.parametrize("law", [stats.chi2(6), stats.lognorm(1), stats.f(10, 6)])
@pytest.mark.parametrize(("count", "rate"), [(20, 0.01), (200, 0.01), (200, 1e-3), (1200, 1e-4)])
def test_a_rate_holds_on_average_even_below_one_in_n(law, count, rate):
    def exceeded(scores):
        scores = normal_scores(scores)
        return law.sf(threshold_for(rate, scores, tail_index(scores)))

    found = np.mean([exceeded(own) for own in law.rvs((300, count), random_state=0)])
    assert rate / 20 < found < 2 * rate


def test_a_lower_rate_always_gives_a_higher_threshold(rows):
    detector = AnomalyDetector(generations=30).fit(rows)
    found = [detector.set_params(false_alarm_rate=0.3**power).threshold_ for power in range(1, 9)]
    assert (np.diff(found) > 0).all()


@TASKS
@pytest.mark.parametrize("size", [19, 100])
def test_small_tables_keep_the_rate(task, size):
    detectors = [
        AnomalyDetector(task=task, generations=200).fit(plant(size, seed)) for seed in range(6)
    ]
    assert np.mean([alarms(own) for own in detectors]) < 0.03
    assert size < 20 or np.mean([alarms(own, faulty(100)) for own in detectors]) > 0.6


def test_two_thousand_rows_come_close_to_the_rate():
    found = [alarms(AnomalyDetector().fit(plant(2000, seed))) for seed in range(3)]
    assert 0.005 < np.mean(found) < 0.015


@TASKS
def test_duplicated_rows_keep_the_rate(cli, task):
    train = pl.concat([plant(200)] * 5).sample(fraction=1, shuffle=True, seed=0)
    scores, _ = scored(cli, train, pl.concat([FRESH, faulty(100)]), f"--task {task}")
    assert scores["is_anomaly"][:-100].mean() < 0.025
    assert scores["is_anomaly"][-100:].mean() > 0.95


@pytest.mark.parametrize("window", [None, 4])
def test_no_row_calibrates_a_network_that_saw_it_or_its_duplicate(monkeypatch, window):
    folds, real = [], calibration._out_of_fold

    def watching(model, plan, own, *rest):
        folds.extend((plan.sample.rows[trained], plan.sample.rows[held]) for trained, held in own)
        folds.append((plan.splits.train[0], plan.sample.rows[plan.sample.fresh]))
        return real(model, plan, own, *rest)

    monkeypatch.setattr(calibration, "_out_of_fold", watching)
    train = plant(300) if window else pl.concat([plant(200), plant(200)[:100]])
    AnomalyDetector(window=window, generations=5).fit(train)
    assert len(folds) == 5
    for trained, held in folds:
        seen, scored_rows = (set(map(bytes, own.reshape(-1, 6))) for own in (trained, held))
        assert seen and scored_rows and not seen & scored_rows


@pytest.mark.parametrize("missing", ["mask", "mean"])
def test_rows_with_gaps_are_calibrated_as_they_are_scored(missing):
    rows = plant(6000).to_numpy().copy()
    rows[np.random.default_rng(0).random(rows.shape) < 0.04] = np.nan
    assert alarms(AnomalyDetector(missing=missing).fit(rows[:2000]), rows[2000:]) < 0.02


def test_a_few_states_that_recur_are_no_duplicates():
    states = np.random.default_rng(0).integers(2, size=(2000, 3))
    rows = np.c_[states, states[:, 0] ^ states[:, 1]].astype(float)
    detector = AnomalyDetector().fit(rows)
    assert alarms(detector, rows) == 0
    assert alarms(detector, np.c_[rows[:, :3], 1 - rows[:, 3]]) == 1


def test_the_threshold_is_the_same_on_any_number_of_threads(rows):
    found = {AnomalyDetector(generations=40, n_jobs=n).fit(rows).threshold_ for n in (1, 2, 5)}
    assert len(found) == 1


def test_calibrate_renews_the_threshold_and_nothing_else(cli):
    def worn(rows, seed):
        return plant(rows, seed).with_columns(pl.col("flow") + 4)

    scores, _ = scored(cli, plant(1000), worn(2000, 1), "--task anomaly")
    before = AnomalyDetector.load("run")
    assert scores["is_anomaly"].mean() > 0.1
    worn(1500, 2).write_csv("recent.csv")
    cli("calibrate run recent.csv --out copy.safetensors --false-alarm-rate 0.2")
    assert AnomalyDetector.load("run").threshold_ == before.threshold_
    assert 0.15 < alarms(AnomalyDetector.load("copy.safetensors"), worn(2000, 1)) < 0.25
    assert "from 1,500 rows" in cli("calibrate run recent.csv").out
    after = AnomalyDetector.load("run")
    assert 0.003 < alarms(after, worn(2000, 1)) < 0.02
    assert bits(after) == bits(before)
    assert (after.score_samples(FRESH) == before.score_samples(FRESH)).all()
    assert before.calibrate(worn(1500, 2)).threshold_ == after.threshold_


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("few.csv", "at least 20 rows"),
        ("other.csv", "no column 'flow'"),
        ("train.csv --out train.csv --overwrite", "is the input"),
    ],
)
def test_a_refused_calibration_loses_nothing(cli, line, message):
    scored(cli, plant(100), plant(5), "--generations 5")
    plant(19).write_csv("few.csv")
    plant(50).drop("flow").write_csv("other.csv")
    before = [Path(name).read_bytes() for name in ("run/model.safetensors", "train.csv")]
    assert message in cli(f"calibrate run {line}", 2).err
    assert [Path(name).read_bytes() for name in ("run/model.safetensors", "train.csv")] == before
