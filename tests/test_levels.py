"""Few-level weights: they are what they say, they are learnt, and every promise of a run holds."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from evoae_rs import AnomalyDetector, Autoencoder, Classifier
from evoae_rs.levels import packed, packed_size, per_byte, shortened, split_levels
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file
from support import assert_same_run, bits, faulty, numpy_errors, plant, sensors, summary_of

METHODS = pytest.mark.parametrize("method", ["genewise", "adam"])


def assert_levels(weight, count):
    """Each neuron's weights are some of `count` evenly spaced values about zero."""
    for own in weight[np.abs(weight).max(axis=1) > 0].astype(float):
        tops = np.arange((count - 1) / 2, 0, -1)
        places = own / np.abs(own).max() * tops[:, None] + (count - 1) / 2
        assert np.abs(places - places.round()).max(axis=1).min() < 1e-4


@METHODS
@pytest.mark.parametrize("count", [2, 3, 4, 15, 255])
def test_the_saved_model_has_levels_and_the_losses_are_its_own(cli, data, method, count):
    line = f"--method {method} --weight-levels {count} --layers 70,5 --generations 80"
    printed = cli(f"train rows.npy {line} --chronological --out run").out
    for name, tensor in load_file("run/model.safetensors").items():
        if name.endswith(".weight"):
            assert_levels(tensor, count)
    summary, history = summary_of("run"), pl.read_parquet("run/history.parquet")
    errors = numpy_errors("run/model.safetensors", data[-180:]) ** 2
    assert errors[:90].mean() == pytest.approx(history["validation_loss"].min(), rel=1e-4)
    assert errors[90:].mean() == pytest.approx(summary["test_mse"], rel=1e-4)
    assert (history["generation"][0], summary["generations"]) == (40, 80)
    assert f"size in bytes     {summary['bytes']:,}" in printed


@METHODS
def test_training_on_levels_beats_rounding_afterwards(digits, method, tmp_path):
    options = {"method": method, "generations": 600}
    real = Autoencoder(layers=(96, 12), out=tmp_path / "real", **options).fit(digits[0])
    few = Autoencoder(from_run=tmp_path / "real", weight_levels=3, **options).fit(digits[0])
    assert few.history_["generation"][0] == 0
    rounded = []
    for weight, bias in real.model_.parameters:
        scales = 1.22 * weight.std(axis=1, keepdims=True)
        rounded.append(((weight / scales).round().clip(-1, 1) * scales, bias))
    real.model_.parameters = rounded
    real.save(tmp_path / "rounded.safetensors")
    error = -Autoencoder.load(tmp_path / "rounded.safetensors").score(digits[0])
    assert -few.score(digits[0]) < 0.7 * error


def test_more_levels_come_closer_to_real_weights(digits):
    errors = [
        summary_of(Autoencoder(layers=(96, 12), weight_levels=own).fit(digits[0]))["test_mse"]
        for own in (2, 3, 15, None)
    ]
    assert errors[0] > errors[1] > errors[2] < 1.1 * errors[3]


@METHODS
def test_classifiers_step_codes_and_detectors_take_levels(digits, method):
    options = {"method": method, "weight_levels": 3, "generations": 600}
    classifier = Classifier(**options).fit(*digits)
    assert summary_of(classifier)["test_accuracy"] > 0.93
    hasher = Autoencoder(layers=(96, 24), code_activation="step", **options).fit(digits[0])
    assert summary_of(hasher)["test_mse"] < 0.6 * summary_of(hasher)["mean_mse"]
    detector = AnomalyDetector(**options).fit(plant(1500))
    assert np.mean(detector.predict(plant(2000, seed=1)) == -1) < 0.03
    assert np.mean(detector.predict(faulty(200)) == -1) > 0.95
    for estimator in (classifier, hasher, detector):
        assert_levels(estimator.model_.parameters[1][0], 3)


@METHODS
@pytest.mark.parametrize(("stop", "pretrain"), [(5, True), (20, False), (50, False), (75, True)])
def test_a_run_stopped_in_any_phase_has_levels_and_resumes_exactly(
    cli, data, method, stop, pretrain
):
    options = {"method": method, "weight_levels": 3, "generations": 100, "pretrain": pretrain}
    Autoencoder(out="whole", **options).fit(data)
    Autoencoder(out="run", callback=lambda now: now["generation"] == stop, **options).fit(data)
    assert_levels(load_file("run/model.safetensors")["layers.1.weight"], 3)
    cli("resume run --data rows.npy")
    assert_same_run("whole", "run")


@METHODS
@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_the_same_bits_on_any_number_of_threads(method, precision):
    rows = sensors(400, 1100)
    options = {"method": method, "weight_levels": 4, "generations": 20, "precision": precision}
    first, *others = (Autoencoder(layers=(70,), n_jobs=n, **options).fit(rows) for n in (1, 2, 7))
    assert all(bits(own) == bits(first) for own in others)
    assert summary_of(first)["test_mse"] < summary_of(first)["mean_mse"]


@given(count=st.integers(2, 255), inputs=st.integers(1, 30), seed=st.integers(0, 99))
def test_levels_are_found_again_in_floats_and_packed_as_digits(count, inputs, seed):
    rng, top = np.random.default_rng(seed), (count - 1) / 2
    wanted = rng.integers(count, size=(4, inputs))
    weight = ((wanted - top) * shortened(rng.lognormal(0, 3, (4, 1)))).astype(np.float32)
    places, scales = split_levels(weight, count)
    np.testing.assert_allclose((places - top) * scales[:, None], weight, rtol=2e-3 / count)
    digits = packed(places, count)[..., None] // count ** np.arange(per_byte(count)) % count
    assert (digits.reshape(4, -1)[:, :inputs] == places).all()
    assert packed(places, count).max() < 256
    assert packed_size([inputs, 4], count) == packed(places, count).size + 4 * 6


def test_the_built_in_experiment_plots_error_against_bytes(cli):
    summary = cli("experiment levels --quick --out results").out
    assert "12 of 12 runs" in summary
    cli("report results")
    assert Path("results/report/bytes.png").exists()
    assert pl.read_parquet("results/summary.parquet")["bytes"].n_unique() == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_levels": 1}, "from 2 to 255"),
        ({"weight_levels": 256}, "from 2 to 255"),
        ({"weight_levels": 3, "method": "ssga"}, "it is for method genewise, adam"),
    ],
)
def test_levels_that_cannot_be_had_are_refused(rows, options, message):
    with pytest.raises(ValueError, match=message):
        Autoencoder(**options).fit(rows)
