"""Time series: their order, their drift, their windows and their alarms."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from evoae_rs import AnomalyDetector, Autoencoder, Classifier
from evoae_rs.inference import apply
from support import bits, faulty, minutes, plant, scored

TASKS = pytest.mark.parametrize("task", ["codes", "anomaly"])


def drifting(rows, seed=0):
    """Return the plant, with a temperature that rises for ever and a level that wanders."""
    rng = np.random.default_rng(seed)
    return plant(rows, seed, times=True).with_columns(
        bearing=40 + 0.01 * np.arange(rows) + rng.normal(0, 0.02, rows),
        level=np.cumsum(rng.normal(size=rows)),
    )


def sawtooth(rows, seed=0):
    values = np.arange(rows) % 24 / 24 + np.random.default_rng(seed).normal(0, 0.02, rows)
    return pl.DataFrame({"when": minutes(rows), "value": values})


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


@TASKS
def test_drift_raises_no_standing_alarm_but_a_jump_or_a_fault_does(cli, task):
    series = drifting(4000)
    series[3000, "bearing"] += 1.0
    series[3500, "flow"] -= 30.0
    scores, printed = scored(cli, series[:2000], series[2000:], f"--task {task}")
    assert "split in order of 'when'" in printed.out
    assert "jumps only, since they drift: bearing, level" in printed.out
    assert scores["is_anomaly"].mean() < 0.03
    assert scores[[1000, 1500]].select("is_anomaly", "top_feature").rows() == [
        (True, "bearing"),
        (True, "flow"),
    ]


def test_drift_changes_the_score_alone():
    series = drifting(600)
    jumps, plain = (
        AnomalyDetector(scoring=own, generations=50).fit(series) for own in ("auto", "error")
    )
    assert (jumps.drifting_columns_, plain.drifting_columns_) == (["bearing", "level"], [])
    assert (jumps.reconstruction_error(series) == plain.reconstruction_error(series)).all()
    assert jumps.predict(series[300:301]) == 1


def test_a_meter_that_rises_evenly_raises_no_alarm_as_it_grows():
    rows = plant(20_000).with_columns(energy=0.37 * pl.int_range(20_000) + 0.1)
    detector = AnomalyDetector(chronological=True, generations=100).fit(rows[:500])
    assert np.mean(detector.predict(rows[-5000:]) == -1) < 0.03


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        (drifting(400), True),
        (drifting(400).drop("when"), True),
        (shuffled(drifting(400)), True),
        (plant(400, times=True).reverse(), True),
        (plant(400).with_columns(pl.Series("Time (s)", np.arange(400) / 4)), True),
        (shuffled(plant(400, times=True)), False),
        (plant(400), False),
        (plant(400).sort("flow"), False),
        (plant(100).sort("flow"), False),
        (plant(400).with_columns(energy=0.37 * pl.int_range(400)), True),
        (plant(400).sort(pl.int_range(400) % 3, "flow"), False),
        (pl.concat([plant(100, group).select(pl.all() + 9 * group) for group in range(4)]), False),
    ],
)
@pytest.mark.filterwarnings("ignore:numeric columns are left out")
def test_rows_are_split_by_time_if_they_are_a_series(rows, wanted):
    assert Autoencoder(generations=1).fit(rows).settings_["chronological"] is wanted


def test_a_classifier_and_a_user_who_says_so_keep_the_shuffled_split(cli):
    series = drifting(300)
    assert not Classifier(generations=1).fit(series, np.arange(300) % 2).settings_["chronological"]
    _, printed = scored(cli, series, series, "--no-chronological --generations 1")
    assert "split in order" not in printed.out
    assert not AnomalyDetector.load("run").drifting_columns_


@pytest.mark.parametrize("arrange", [pl.DataFrame.reverse, shuffled])
def test_training_rows_are_put_in_order_of_time(arrange):
    first, second = (
        AnomalyDetector(window=3, generations=9).fit(own)
        for own in (sawtooth(300), arrange(sawtooth(300)))
    )
    assert (bits(first), first.threshold_) == (bits(second), second.threshold_)


@TASKS
@pytest.mark.parametrize("arrange", [pl.DataFrame.reverse, shuffled])
def test_windows_follow_the_time_column_and_the_output_the_input(cli, monkeypatch, task, arrange):
    monkeypatch.setattr(apply, "BATCH_VALUES", 100)
    fresh = sawtooth(400, seed=1)
    wanted, _ = scored(cli, sawtooth(1000), fresh, f"--task {task} --window 12 --generations 300")
    assert wanted["is_anomaly"].mean() < 0.05
    arrange(fresh).write_parquet("mixed.parquet")
    cli("score run mixed.parquet --out mixed-scores.parquet")
    assert pl.read_parquet("mixed-scores.parquet").drop("when").equals(arrange(wanted).drop("when"))
    scores = -AnomalyDetector.load("run").score_samples(arrange(fresh))
    np.testing.assert_array_equal(scores, arrange(wanted)["score"])


@pytest.mark.parametrize("rows", [80, 239, 240])
def test_a_short_series_leaves_a_window_in_each_split(rows):
    detector = AnomalyDetector(window=12, generations=50).fit(sawtooth(rows))
    assert np.mean(detector.predict(sawtooth(400, seed=1)) == -1) < 0.1


def test_dates_that_could_be_read_both_ways_still_order_the_rows():
    days = pl.Series(
        [f"{day:02}/{month:02}/2024" for month in range(1, 13) for day in range(1, 13)]
    )
    series = sawtooth(144).with_columns(when=days)
    detector = AnomalyDetector(window=3, generations=9).fit(series)
    assert (detector.score_samples(series.reverse())[::-1] == detector.score_samples(series)).all()


def test_logs_that_stand_end_to_end_are_not_mixed():
    logs = pl.concat([drifting(300), drifting(300, seed=1).with_columns(pl.col("bearing") + 9)])
    with_times, without = (
        Autoencoder(window=3, generations=9).fit(own) for own in (logs, logs.drop("when"))
    )
    assert bits(with_times) == bits(without)


@TASKS
def test_rows_before_the_first_whole_window_raise_no_alarm(cli, task):
    fresh = pl.concat([plant(4, seed=1), faulty(1).with_columns(flow=400.0), plant(7, seed=2)])
    scores, _ = scored(cli, plant(1000), fresh, f"--task {task} --window 5 --generations 300")
    assert scores["is_anomaly"].to_list() == [False] * 4 + [True] * 5 + [False] * 3
    assert set(scores["top_feature"][4:9]) == {"flow"}


def test_an_alarm_can_need_several_rows_in_a_row(cli, monkeypatch):
    monkeypatch.setattr(apply, "BATCH_VALUES", 30)
    faults = np.array([0, 1, 0, 1, 1, 0, 1, 1, 1, 1, 0, 0] * 3, bool)
    fresh = plant(36, seed=1).with_columns(flow=pl.col("flow") + 99 * faults)
    scores, _ = scored(cli, plant(500), fresh, "--persistence 3 --false-alarm-rate 0.0001")
    wanted = [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 0, 0] * 3
    assert scores["is_anomaly"].to_list() == wanted
    detector = AnomalyDetector.load("run")
    assert (detector.predict(fresh) == -1).tolist() == wanted
    assert ((detector.set_params(persistence=1).predict(fresh) == -1) == faults).all()
    cli("score run new.csv --persistence 1 --out each.parquet")
    assert (pl.read_parquet("each.parquet")["is_anomaly"].to_numpy() == faults).all()


ONE_AT_A_TIME = {
    "dicts": lambda frame: frame.iter_rows(named=True),
    "tuples": lambda frame: frame.iter_rows(),
    "frames": lambda frame: frame.iter_slices(1),
    "series": lambda frame: (row for _, row in pd.DataFrame(frame.to_dicts()).iterrows()),
    "arrays": lambda frame: frame.drop("when").to_numpy(),
}


@pytest.mark.parametrize("form", ONE_AT_A_TIME)
@pytest.mark.parametrize("window", [None, 4])
def test_a_stream_gives_each_row_what_a_table_does(form, window):
    series = drifting(460)
    series[420, "flow"], series[421, "flow"], series[440, "level"] = 0.0, 0.0, None
    if form != "arrays":
        series = series.with_columns(shift=pl.Series(["day", "night"] * 230))
    options = {"window": window, "persistence": 2, "missing": "mask", "generations": 50}
    detector, fresh = AnomalyDetector(**options).fit(series[:400]), series[400:]
    stream = detector.stream()
    scores, alarms = zip(*map(stream.push, ONE_AT_A_TIME[form](fresh)), strict=True)
    np.testing.assert_allclose(scores, -detector.score_samples(fresh), rtol=1e-6)
    assert list(alarms) == (detector.predict(fresh) == -1).tolist()
    assert alarms[21] and not alarms[20]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.0, 2.0], "2 values"),
        ({"temp": 70}, "no column 'pressure'"),
        (np.full(6, np.nan), "missing value"),
        (np.ones((2, 6)), "one row"),
    ],
)
def test_a_stream_refuses_a_bad_row_and_goes_on(row, message):
    rows = plant(200)
    detector = AnomalyDetector(window=2, generations=5).fit(rows)
    stream = detector.stream()
    stream.push(rows.row(0))
    with pytest.raises(ValueError, match=message):
        stream.push(row)
    assert stream.push(rows.row(1)).score == -detector.score_samples(rows)[1]
