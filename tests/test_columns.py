"""Columns' roles, and what becomes of categories, times and vectors."""

import json

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from evoae_rs import AnomalyDetector, Autoencoder, Classifier
from evoae_rs.estimators.inputs import as_dataset
from sklearn.metrics import roc_auc_score
from support import ROOT, bits, python, sensors

pytestmark = pytest.mark.filterwarnings("ignore:numeric columns are left out")
RNG = np.random.default_rng(0)
N = 200
ROLES = {
    "Time (s)": (np.arange(N) / 10, "passed"),
    "unix_time": (1.7e9 + RNG.integers(10**6, size=N), "passed"),
    "ts": (1.7e9 + np.arange(N) / 2, "passed"),
    "is_fraud": (RNG.integers(2, size=N), "passed"),
    "isOutlier": (RNG.random(N) < 0.1, "passed"),
    "Outcome": (RNG.integers(2, size=N), "passed"),
    "y": (RNG.integers(3, size=N), "passed"),
    "CustomerID": (10_000 + RNG.integers(150, size=N), "passed"),
    "userId": (RNG.integers(50, size=N), "passed"),
    "n": (RNG.permutation(N), "passed"),
    "part": ([f"{code:04}" for code in RNG.integers(50, size=N)], "passed"),
    "comment": ([f"said {index}" for index in range(N)], "passed"),
    "colour": (RNG.choice(["red", "blue"], N), "passed"),
    "ragged": ([[1.0] * (1 + index % 2) for index in range(N)], "passed"),
    "price": (np.sort(RNG.choice(10**6, N, replace=False)), "number"),
    "T": (20 + 0.3 * np.arange(N), "number"),
    "response_time": (np.sort(RNG.exponential(size=N)), "number"),
    "heat_index": (RNG.integers(60, 110, N), "number"),
    "fault_count": (RNG.integers(5, size=N), "number"),
    "humid": (RNG.integers(100, size=N), "number"),
    "open": (RNG.random(N) < 0.5, "boolean"),
    "shut": (RNG.choice(["TRUE", "false"], N), "boolean"),
    "embedding": (RNG.normal(size=(N, 3)).tolist(), "vector"),
}
LIBRARIES = pytest.mark.parametrize("library", [pl, pd], ids=["polars", "pandas"])


def roles_of(estimator):
    return dict(estimator.column_roles_["name", "role"].iter_rows())


def frame_of(library, columns):
    return library.DataFrame({name: list(values) for name, values in columns.items()})


@LIBRARIES
@pytest.mark.parametrize("order", [np.arange(N), RNG.permutation(N)], ids=["sorted", "shuffled"])
def test_roles_follow_names_and_values_and_not_the_order_of_rows(library, order):
    columns = {name: [values[row] for row in order] for name, (values, _) in ROLES.items()}
    model = Autoencoder(generations=2).fit(frame_of(library, columns))
    assert roles_of(model) == {name: role for name, (_, role) in ROLES.items()}
    assert all(model.column_roles_["reason"])


def test_y_beside_x_or_with_fractions_is_a_measurement():
    rng = np.random.default_rng(0)
    for other, y in (("x", rng.integers(5, size=N)), ("a", rng.normal(size=N))):
        frame = pl.DataFrame({other: rng.normal(size=N), "y": y})
        assert Autoencoder(generations=2).fit(frame).columns_ == [other, "y"]


@pytest.mark.parametrize("header", [True, False])
def test_an_index_without_a_name_passes_and_train_says_so(header, cli):
    rng = np.random.default_rng(0)
    index = rng.choice(10**6, N, replace=False)
    pd.DataFrame(sensors(N, 3), index, list("abc")).to_csv("t.csv", header=header)
    printed = cli("train t.csv --generations 2 --out run").out
    roles = pl.read_parquet("run/columns.parquet")
    assert roles.equals(Autoencoder.load("run").column_roles_)
    assert roles["role"].to_list() == ["passed", "number", "number", "number"]
    assert f"column_1: {roles['reason'][0]}" in printed


def test_python_warns_of_a_numeric_column_left_out_unasked(recwarn):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame({"a": rng.normal(size=N), "b": rng.normal(size=N), "userId": range(N)})
    with pytest.warns(UserWarning, match="'userId'.*`exclude`") as caught:
        Autoencoder(generations=2).fit(frame)
    assert caught[0].filename == __file__
    Autoencoder(generations=2, exclude=["userId"]).fit(frame)
    assert not recwarn


def rides(rows, seed=0):
    """Return rides whose tip goes with their payment, and whose length with their distance."""
    rng = np.random.default_rng(seed)
    distance, card = rng.lognormal(0.5, 0.8, rows), rng.random(rows) < 0.7
    start = np.datetime64("2024-03-01") + rng.integers(40 * 86_400, size=rows).astype("m8[s]")
    seconds = 240 * distance * rng.lognormal(0, 0.2, rows)
    fare = 2.5 + 3 * distance * rng.lognormal(0, 0.05, rows)
    return pl.DataFrame(
        {
            "start": start.astype("M8[us]"),
            "end": (start + seconds.astype("m8[s]")).astype("M8[us]"),
            "distance": distance,
            "fare": fare,
            "tip": card * fare * rng.uniform(0.15, 0.25, rows),
            "payment": np.where(card, "card", "cash"),
            "zone": [f"zone {chr(65 + code % 26)}{code}" for code in rng.zipf(1.6, rows) % 60],
            "night": rng.random(rows) < 0.3,
        }
    )


@pytest.fixture(scope="module")
def detector():
    return AnomalyDetector(missing="mask").fit(rides(4000))


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        (pl.lit("cash").alias("payment"), {"payment", "tip"}),
        (pl.col("end") + pl.duration(hours=3), {"end"}),
        (pl.lit("cheque").alias("payment"), {"payment"}),
    ],
    ids=["a level that does not fit", "a long span", "an unseen level"],
)
def test_faults_in_categories_and_times_are_found_and_named(detector, change, blamed):
    clean = rides(1000, seed=1)
    broken = clean.filter(pl.col("payment") == "card")[:200].with_columns(change)
    scores = -detector.score_samples(pl.concat([clean, broken]))
    assert roc_auc_score(np.arange(1200) >= 1000, scores) > 0.9
    assert np.isin(detector.top_feature(broken), list(blamed)).mean() > 0.7


def test_alarms_do_not_simply_go_to_the_largest_amounts(detector):
    fresh = rides(4000, seed=2)
    largest = fresh["fare"].to_numpy() > fresh["fare"].quantile(0.99)
    assert largest[np.argsort(detector.score_samples(fresh))[:40]].mean() < 0.3


def test_a_category_and_a_time_each_weigh_as_one_column(detector):
    errors = detector.feature_errors(fresh := rides(50, seed=3))
    assert detector.columns_ == fresh.columns
    np.testing.assert_allclose(errors.mean(axis=1), detector.reconstruction_error(fresh), rtol=1e-5)
    model = detector.model_
    inputs = model.scaling.gather(values_of(model, rides(4000)), np.arange(4000, dtype=np.uint32))
    for column, block in zip(
        model.schema.encoding.columns, model.schema.encoding.blocks, strict=True
    ):
        assert inputs[:, block].var(axis=0).sum() == pytest.approx(1, abs=0.1), column.name


def values_of(model, frame):
    return as_dataset(frame).values(model.schema.columns, "mask")[0]


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p"]
)
def test_a_frame_of_either_library_and_a_file_score_alike(detector, layout, cli):
    fresh = rides(100, seed=4)
    wanted = detector.reconstruction_error(fresh)
    text = fresh.with_columns(
        pl.col("start", "end").dt.strftime(layout),
        pl.col("payment").str.to_uppercase(),
        pl.col("zone").str.replace(" ", "\u00a0"),
    )
    zoned = fresh.with_columns(
        pl.col("start", "end").dt.replace_time_zone("UTC").dt.convert_time_zone("Etc/GMT+3")
    )
    for frame in (fresh, text, zoned):
        np.testing.assert_array_equal(detector.reconstruction_error(frame), wanted)
        found = detector.reconstruction_error(pd.DataFrame(frame.to_dict(as_series=False)))
        np.testing.assert_array_equal(found, wanted)
    detector.save("model.safetensors")
    text.write_csv("t.csv")
    cli("score model.safetensors t.csv --per-feature --out scores.parquet")
    scores = pl.read_parquet("scores.parquet")
    np.testing.assert_array_equal(scores["error"], wanted)
    assert scores.columns[:5] == ["start", "end", "payment", "zone", "night"]
    assert scores.columns[-9:-1] == [f"error_{name}" for name in fresh.columns]


def test_dates_that_could_be_read_both_ways_are_not_guessed(detector):
    dates = pl.lit("03/04/2024 10:00")
    with pytest.raises(ValueError, match=r"'03/04/2024'.*day or the month"):
        detector.predict(rides(3).with_columns(start=dates, end=dates))


def test_times_give_only_the_cycles_that_they_cover():
    rng = np.random.default_rng(0)

    def reason(step, rows):
        times = np.datetime64("2024-01-01", "us") + np.arange(rows) * np.timedelta64(step, "m")
        frame = pl.DataFrame({"when": times, "a": rng.normal(size=rows)})
        return AnomalyDetector(generations=2).fit(frame).column_roles_.row(0)[1:]

    assert reason(1, 600)[0] == "passed"
    assert reason(60, 200) == ("time", "its hour")
    assert reason(60, 900) == ("time", "its hour and weekday")
    assert reason(1440, 100) == ("time", "its weekday")


def test_levels_of_test_rows_change_nothing():
    frame = rides(300).drop("start", "end")
    other = frame.with_columns(zone=pl.Series([*frame["zone"][:-30], *["Aa", "zz"] * 15]))
    first, second = (
        AnomalyDetector(chronological=True, split=(80, 10, 10), generations=9).fit(own)
        for own in (frame, other)
    )
    assert (bits(first), first.threshold_) == (bits(second), second.threshold_)


@LIBRARIES
def test_a_classifier_learns_from_booleans_and_categories(library):
    rng = np.random.default_rng(0)
    on, kind = rng.random(400) < 0.5, rng.choice(["a", "b", "c"], 400)
    frame = frame_of(library, {"noise": rng.normal(size=400), "on": on, "kind": kind})
    labels = on ^ (kind == "b")
    assert Classifier(generations=200).fit(frame, labels).score(frame, labels) == 1
    assert (
        Classifier(generations=200, categories="none").fit(frame, labels).score(frame, labels) < 0.8
    )


@LIBRARIES
def test_the_text_that_labels_came_from_is_not_a_feature(library):
    rng = np.random.default_rng(0)
    frame = frame_of(library, {"a": rng.normal(size=N), "state": rng.choice(["on", "off"], N)})
    assert Classifier(generations=2).fit(frame, frame["state"]).columns_ == ["a"]
    assert Classifier(generations=2).fit(frame, frame["state"] == "on").columns_ == ["a", "state"]


def test_every_column_but_a_plain_measurement_reaches_the_output(cli):
    frame_of(pl, {name: values for name, (values, _) in ROLES.items()}).write_parquet("t.parquet")
    cli("train t.parquet --generations 2 --out run")
    cli("encode run t.parquet --out codes.parquet")
    absent = ROLES.keys() - pl.read_parquet_schema("codes.parquet").keys()
    assert absent == {"response_time", "heat_index", "fault_count", "humid"}


def test_a_model_of_format_1_keeps_the_columns_that_it_has():
    stored = ROOT / "tests/fixtures/format-1"
    table, model = pl.read_csv(stored / "table.csv"), AnomalyDetector.load(stored / "genewise")
    assert list(roles_of(model).values()) == ["passed"] * 2 + ["number"] * 4
    assert model.score(table.with_columns(on=True, state=None)) == model.score(table[:, 2:])


@LIBRARIES
def test_decoding_gives_back_levels_and_units_in_the_frame_that_went_in(library):
    rng = np.random.default_rng(0)
    columns = rides(1500).select("fare", "payment", "night").to_dict(as_series=False)
    columns |= {"gear": rng.choice([1, 2, 5], 1500), "pair": rng.normal(5, 1, (1500, 2)).tolist()}
    frame = frame_of(library, columns)
    model = Autoencoder(
        task="anomaly", categories=["payment", "gear"], layers=(32, 8), noise=0
    ).fit(frame)
    rebuilt = model.inverse_transform(model.transform(frame))
    assert isinstance(rebuilt, library.DataFrame)
    assert list(rebuilt.columns) == list(columns)
    assert [list(rebuilt[name]) for name in ("payment", "night")] == [
        columns["payment"],
        columns["night"],
    ]
    assert list(rebuilt["gear"]) == list(map(str, columns["gear"]))
    np.testing.assert_allclose(rebuilt["fare"], columns["fare"], rtol=0.1)
    np.testing.assert_allclose(rebuilt["pair"].to_list(), columns["pair"], atol=0.2)


def test_a_list_column_trains_as_its_array_does_and_reaches_the_output(cli, rows):
    pl.DataFrame({"id": range(200), "embedding": rows.tolist()}).write_parquet("t.parquet")
    cli("train t.parquet --generations 20 --out run")
    model = Autoencoder.load("run")
    assert bits(model) == bits(Autoencoder(generations=20).fit(rows))
    cli("encode run t.parquet --out codes.parquet")
    codes = pl.read_parquet("codes.parquet")
    assert codes.columns[:2] == ["id", "embedding"]
    np.testing.assert_array_equal(codes[:, 2:], model.transform(rows))
    cli("score run t.parquet --out scores.csv")
    assert pl.read_csv("scores.csv").columns == [
        "id",
        "error",
        "is_anomaly",
        "top_feature",
        "score",
    ]
    with pytest.raises(ValueError, match="must hold 8 numbers"):
        model.transform(pl.DataFrame({"embedding": [[1.0, 2.0]]}))


@pytest.mark.parametrize(
    "convert", [np.uint8, bool, scipy.sparse.csr_array, scipy.sparse.coo_matrix]
)
def test_zeros_and_ones_train_alike_in_any_form(convert):
    rng = np.random.default_rng(0)
    rows = (rng.random((60, 9)) < 0.3).astype(np.float32)
    other = rows.astype(convert) if convert in (np.uint8, bool) else convert(rows)
    plain, model = Autoencoder(generations=9).fit(rows), Autoencoder(generations=9).fit(other)
    assert bits(model) == bits(plain)
    np.testing.assert_array_equal(model.transform(other), plain.transform(rows))


def test_a_sparse_matrix_that_would_not_fit_is_refused():
    with pytest.raises(ValueError, match="dense copy"):
        Autoencoder().fit(scipy.sparse.coo_array((10**7, 10**6)))


def test_a_table_in_the_unit_range_gives_one_detector_as_an_array_and_as_a_frame():
    rng = np.random.default_rng(0)
    rows = rng.random((300, 4)) ** [1, 2, 5, 9] * [1, 0.1, 0.01, 1]
    models = (AnomalyDetector(generations=9).fit(own) for own in (rows, pl.DataFrame(rows)))
    assert len(set(map(bits, models))) == 1


def test_all_the_columns_of_an_array_in_another_order_keep_their_names():
    rows = sensors(1000, 8)
    model = AnomalyDetector(columns=[f"x{7 - place}" for place in range(8)]).fit(rows)
    assert np.mean(model.top_feature(rows[:50] + np.eye(8)[0]) == "x0") > 0.6


def test_a_forked_child_can_fit_a_pandas_frame_after_its_parent():
    printed = python("""
import multiprocessing, numpy, pandas, evoae_rs
frame = pandas.DataFrame(numpy.random.default_rng(0).normal(size=(900, 3)), columns=list("abc"))
frame["kind"], frame["text"] = ["x", "y", "z"] * 300, frame["a"].astype(str)
frame["when"] = pandas.date_range("2024-01-01", periods=900, freq="h").astype(str)
def fit(_):
    model = evoae_rs.AnomalyDetector(generations=10).fit(frame)
    return model.score(frame), model
first, model = fit(0)
model.history_.sort("generation")
with multiprocessing.get_context("fork").Pool(2) as pool:
    print([score for score, _ in pool.map_async(fit, range(2)).get(100)] == [first] * 2)""")
    assert printed == "True"


@pytest.mark.parametrize("options", [{"missing": "mask"}, {"missing": "mean", "window": 3}])
def test_onnxruntime_encodes_fills_and_decodes_as_we_do(options, tmp_path):
    frame = rides(1500).with_columns(pair=pl.concat_list("distance", "tip").list.to_array(2))
    model = Autoencoder(task="anomaly", layers=(16, 6), generations=100, **options).fit(frame)
    fresh = (
        frame[:60]
        .sort("start")
        .with_columns(
            fare=pl.when(pl.int_range(60) % 3 > 0).then("fare"),
            payment=pl.Series(["cash", None, "cheque", "card"] * 15),
        )
    )
    window, values = options.get("window", 1), values_of(model.model_, fresh)
    rows = np.hstack([values[step : 61 - window + step] for step in range(window)])
    codes = model.transform(fresh)[window - 1 :]
    sessions = {}
    for part in ("encoder", "autoencoder"):
        model.export(tmp_path / f"{part}.onnx", part)
        sessions[part] = onnxruntime.InferenceSession(tmp_path / f"{part}.onnx")
    np.testing.assert_allclose(sessions["encoder"].run(None, {"rows": rows})[0], codes, atol=2e-4)
    found = sessions["autoencoder"].run(None, {"rows": rows})[0][:, -8:]
    rebuilt = model.inverse_transform(codes)
    described = json.loads(sessions["encoder"].get_modelmeta().custom_metadata_map["columns"])
    assert [described[5]["levels"][int(code)] for code in found[:, 3]] == rebuilt[
        "payment"
    ].to_list()
    np.testing.assert_allclose(
        found[:, :3], rebuilt["distance", "fare", "tip"], rtol=1e-3, atol=1e-3
    )
    np.testing.assert_array_equal(found[:, 5], rebuilt["night"])
