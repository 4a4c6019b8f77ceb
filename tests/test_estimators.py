import copy
import pickle
from itertools import pairwise

import joblib
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from evoae_rs import AnomalyDetector, Autoencoder, Classifier
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from support import ACTIVATIONS, METHODS, bits, python, sensors, summary_of


@pytest.mark.parametrize("kind", [Autoencoder, AnomalyDetector, Classifier])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_check_estimator(kind):
    assert all(result["status"] != "failed" for result in check_estimator(kind()))


def test_grid_search_over_a_pipeline(digits):
    pipeline = make_pipeline(Autoencoder(generations=100), LogisticRegression(max_iter=1000))
    search = GridSearchCV(pipeline, {"autoencoder__layers": [(1,), (12,)]}, cv=2).fit(*digits)
    assert search.best_params_ == {"autoencoder__layers": (12,)}


@pytest.mark.parametrize(
    ("library", "frame_type"), [("polars", pl.DataFrame), ("pandas", pd.DataFrame)]
)
def test_frames_go_in_and_come_out_and_columns_are_matched_by_name(library, frame_type, table):
    frame = frame_type(table.to_dict(as_series=False))
    model = Autoencoder(generations=20).set_output(transform=library).fit(frame)
    codes = model.transform(frame)
    assert isinstance(codes, frame_type)
    assert list(codes.columns) == list(model.get_feature_names_out()) == ["code_0", "code_1"]
    assert (list(model.feature_names_in_), model.columns_) == (table.columns, table.columns[2:])
    assert model.transform(frame[table.columns[::-1]]).equals(codes)
    with pytest.raises(ValueError, match="no column 's5'"):
        model.transform(frame[table.columns[:-1]])


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda x: x.repeat(2, 0)[::2],
        lambda x: x[:, ::-1].copy()[:, ::-1],
        np.ndarray.tolist,
    ]
    + [
        lambda x, kind=kind: x.astype(kind)
        for kind in ("f2", "f4", ">f8", "i1", "i8", "u2", "O", np.longdouble)
    ],
)
def test_every_layout_and_type_gives_the_c_order_result(convert):
    rows = np.random.default_rng(0).integers(100, size=(40, 5)).astype(float)
    plain, other = (
        Autoencoder(generations=5).fit(rows),
        Autoencoder(generations=5).fit(convert(rows)),
    )
    assert bits(plain) == bits(other)
    np.testing.assert_array_equal(plain.transform(convert(rows)), plain.transform(rows))


def test_a_row_scores_the_same_alone_and_in_a_batch_and_is_not_modified(digits):
    rows = digits[0].copy()
    rows.flags.writeable = False
    model = Autoencoder(generations=50).fit(rows)
    alone = [model.reconstruction_error(rows[place : place + 1])[0] for place in range(200)]
    np.testing.assert_allclose(alone, model.reconstruction_error(rows)[:200], rtol=1e-5)
    assert (rows == digits[0]).all()


def test_constant_tiny_and_offset_columns_are_scaled_well():
    plain = sensors(400, 4)
    odd = np.c_[plain * [1, 1e-12, 1, 1e12] + [0, 0, 1e9, 0], np.full(400, 0.1)]
    model = Autoencoder(layers=(5,)).fit(odd)
    rebuilt = model.inverse_transform(model.transform(odd))
    assert (np.abs(rebuilt - odd).mean(0) < 0.05 * np.r_[odd.std(0)[:4], 1]).all()


def test_test_rows_change_nothing_but_their_own_score(rows):
    changed = rows.copy()
    changed[-30:] = changed[-30:] * 50 + 7
    first, second = (
        AnomalyDetector(chronological=True, split=(70, 15, 15), patience=30).fit(data)
        for data in (rows, changed)
    )
    assert (bits(first), first.threshold_) == (bits(second), second.threshold_)
    assert (first.reconstruction_error(rows) == second.reconstruction_error(rows)).all()
    assert summary_of(first)["generations"] == summary_of(second)["generations"]
    assert summary_of(first)["test_mse"] != summary_of(second)["test_mse"]
    given = [
        AnomalyDetector(generations=20, test=test).fit(rows) for test in (rows[:9], changed[-9:])
    ]
    assert bits(given[0]) == bits(given[1])
    assert summary_of(given[0])["test_rows"] == 9


def test_missing_values_are_named_or_handled_on_request(rows):
    rows[4, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 5 .*column 'x2'.*missing"):
        Autoencoder().fit(rows)
    dropped = Autoencoder(missing="drop", generations=9).fit(rows)
    assert bits(dropped) == bits(Autoencoder(generations=9).fit(np.delete(rows, 4, 0)))
    with pytest.raises(ValueError, match="row 5"):
        dropped.transform(rows)
    assert np.isfinite(
        Autoencoder(missing="mean", generations=9).fit(rows).reconstruction_error(rows)
    ).all()


def test_every_way_of_keeping_a_model_gives_the_same_scores_in_a_new_process(
    rows, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    model = AnomalyDetector(generations=30).fit(rows).set_params(false_alarm_rate=0.2)
    np.save("rows.npy", rows)
    model.save("model.safetensors")
    joblib.dump(model, "model.joblib")
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(copy.deepcopy(model)))
    printed = python("""
import joblib, numpy, pickle, evoae_rs
saved = evoae_rs.AnomalyDetector.load("model.safetensors")
for model in saved, joblib.load("model.joblib"), pickle.load(open("model.pickle", "rb")):
    print(model.decision_function(numpy.load("rows.npy")).tolist())""")
    assert printed.splitlines() == [str(model.decision_function(rows).tolist())] * 3


@pytest.mark.parametrize(("first", "second"), list(pairwise([*METHODS, "genewise", "adam"])))
def test_a_loaded_estimator_refits_under_another_method_as_a_new_one_does(
    first, second, rows, tmp_path
):
    shared = {"layers": (3,), "generations": 10, "random_state": 2}
    Autoencoder(method=first, **shared).fit(rows).save(tmp_path / "model.safetensors")
    loaded = Autoencoder.load(tmp_path / "model.safetensors")
    assert bits(clone(loaded).set_params(method=first).fit(rows)) == bits(loaded)
    wanted = bits(Autoencoder(method=second, **shared).fit(rows))
    assert bits(clone(loaded).set_params(method=second).fit(rows)) == wanted
    assert bits(loaded.set_params(method=second).fit(rows)) == wanted


def test_a_loaded_setting_gives_way_and_a_chosen_one_does_not(rows, tmp_path):
    Autoencoder(method="ssga", generations=5).fit(rows).save(path := tmp_path / "m.safetensors")
    refit = Autoencoder.load(path).set_params(crossover="blx", layers=(2,)).fit(rows)
    assert not refit.settings_.keys() & {"parents", "activation"}
    with pytest.raises(ValueError, match="population would do nothing"):
        Autoencoder.load(path).set_params(method="adam", population=20).fit(rows)


def test_a_refit_into_its_folder_is_told_of_a_parameter_that_works(rows, tmp_path):
    model = Autoencoder(generations=5, out=tmp_path).fit(rows)
    with pytest.raises(ValueError, match="overwrite=True") as refusal:
        model.fit(rows)
    assert "--" not in str(refusal.value).replace(str(tmp_path), "")
    model.set_params(overwrite=True, generations=7).fit(rows)
    assert summary_of(tmp_path)["generations"] == 7


@pytest.mark.parametrize("n_jobs", [np.int64(-1), np.int32(2), -100])
def test_n_jobs_is_any_kind_of_whole_number(n_jobs, rows):
    model = Autoencoder(generations=3, n_jobs=n_jobs).fit(rows)
    assert model.score(rows) == Autoencoder(generations=3).fit(rows).score(rows)


def test_rows_of_ordinary_norm_that_break_a_correlation_are_found_and_explained():
    rng, table = np.random.default_rng(0), sensors(16_000, seed=2)
    train, clean, broken = np.split(table, [9000, 15_000])
    places = np.arange(len(broken)), rng.integers(20, size=len(broken))
    broken[places] -= np.copysign(1.0, broken[places])
    detector, pca = AnomalyDetector(split=(70, 30, 0)).fit(train), PCA(4).fit(train)
    rows, labels = table[9000:], np.arange(7000) >= 6000
    scores = [
        -detector.score_samples(rows),
        ((rows - pca.inverse_transform(pca.transform(rows))) ** 2).sum(1),
        ((rows - train.mean(0)) ** 2).sum(1),
    ]
    ours, linear, distance = (roc_auc_score(labels, score) for score in scores)
    assert ours > max(0.95, linear, distance + 0.3)
    assert np.mean(detector.top_feature(broken) == np.char.add("x", places[1].astype(str))) > 0.8
    assert np.mean(detector.predict(clean) == -1) == pytest.approx(0.01, abs=0.007)
    assert np.mean(detector.set_params(false_alarm_rate=0.1).predict(clean) == -1) == pytest.approx(
        0.1, abs=0.025
    )
    assert np.mean(detector.predict(broken) == -1) > 0.9


def test_binary_codes_are_packed_and_described(digits):
    model = Autoencoder(
        layers=(32, 12), code_activation="step", generations=400, test=digits[0][:300]
    ).fit(digits[0][300:])
    codes, summary = model.transform(digits[0][:300]), summary_of(model)
    assert (
        model.transform_packed(digits[0][:300]) == np.packbits(codes.astype(np.uint8), axis=1)
    ).all()
    assert summary["distinct_codes"] == len(np.unique(codes, axis=0)) > 60
    assert summary["bit_balance"] == pytest.approx(np.mean(1 - abs(2 * codes.mean(0) - 1)))


def test_windows_stay_within_their_split_and_give_a_score_per_row(rows):
    model = Autoencoder(window=5, split=(50, 25, 25), generations=10).fit(rows)
    assert [summary_of(model)[f"{name}_rows"] for name in ("train", "validation", "test")] == [
        96,
        46,
        46,
    ]
    errors = model.reconstruction_error(rows)
    assert len(errors) == len(rows)
    assert errors[154:].mean() == pytest.approx(summary_of(model)["test_mse"])
    assert model.inverse_transform(model.transform(rows)).shape == rows.shape


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("offset", [3, 1e9])
def test_onnxruntime_gives_our_codes_and_reconstructions(activation, offset, rows, tmp_path):
    rows = rows + offset
    model = Autoencoder(layers=(9, 3), activation=activation, generations=30).fit(rows)
    codes = model.transform(rows)
    rows, rebuilt = rows.astype("f4" if offset < 10 else "f8"), model.inverse_transform(codes)
    for part, given, wanted in (
        ("encoder", {"rows": rows}, codes),
        ("decoder", {"codes": codes}, rebuilt),
        ("autoencoder", {"rows": rows}, rebuilt),
    ):
        model.export(tmp_path / "model.onnx", part)
        np.testing.assert_allclose(
            onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, given)[0],
            wanted,
            rtol=0,
            atol=1e-4,
        )
