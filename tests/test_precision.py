"""When `auto` takes int8 products, and that they cost no accuracy when it does."""

import numpy as np
import pytest
from evoae_rs import Autoencoder, _core
from support import bits, facts_of, numpy_errors, sensors, summary_of

#: Large enough for int8 to be the faster.
WIDE = {"layers": (256, 128, 8)}
needs_int8 = pytest.mark.skipif(
    _core.simd_level() not in ("avx2", "avx512"), reason="auto is float32 on this processor"
)


def fit(rows, folder, **options):
    """Return a fit, its last precision, and the generation from which that held."""
    model = Autoencoder(out=folder, overwrite=True, **WIDE | options).fit(rows)
    return model, *facts_of(folder / "checkpoint.safetensors")["progress"]["precision"]


@needs_int8
@pytest.mark.parametrize("method", ["genewise", "adam", "ssga"])
def test_noisy_data_trains_in_int8_as_well_as_in_float32(method, tmp_path):
    rows = sensors(3000, 40) + np.random.default_rng(0).normal(0, 0.2, (3000, 40))
    options = {"method": method, "generations": 400, "chronological": True}
    exact = summary_of(fit(rows, tmp_path, precision="float32", **options)[0])
    model, precision, _ = fit(rows, tmp_path, **options)
    assert precision == "int8"
    assert summary_of(model)["test_mse"] < 1.03 * exact["test_mse"]
    squares = numpy_errors(tmp_path / "model.safetensors", rows[-300:]) ** 2
    assert summary_of(model)["test_loss"] == pytest.approx(squares.mean(), rel=1e-5)


@needs_int8
@pytest.mark.parametrize("method", ["genewise", "adam"])
def test_a_table_that_reconstructs_to_a_ten_thousandth_ends_in_float32(method, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 40)) + rng.normal(0, 0.015, (5000, 40))
    options = {"method": method, "generations": 1500}
    exact = summary_of(fit(rows, tmp_path, precision="float32", **options)[0])["test_mse"]
    model, precision, since = fit(rows, tmp_path, **options)
    assert (precision, since > 0) == ("float32", True)
    assert summary_of(model)["test_mse"] < 1.15 * exact < 3e-4


@pytest.mark.parametrize("tails", ["student", "one wild value"])
def test_heavy_tails_are_never_rounded(tails, tmp_path):
    rows = sensors(3000, 40)
    if tails == "student":
        rows *= np.random.default_rng(0).standard_t(2, rows.shape)
    else:
        rows[7, 3] = -9999
    options = {"generations": 5, "chronological": True, "scale": "standard"}
    exact = bits(fit(rows, tmp_path, precision="float32", **options)[0])
    assert bits(fit(rows, tmp_path, **options)[0]) == exact
    assert bits(fit(rows, tmp_path, precision="int8", **options)[0]) != exact


@pytest.mark.parametrize("options", [{"layers": (16, 4)}, {"batch_size": 8}], ids=str)
def test_small_work_is_not_rounded(options, tmp_path):
    assert fit(sensors(500, 40), tmp_path, generations=5, **options)[1:] == ("float32", 0)


def test_a_population_that_has_closed_up_is_scored_in_float32_through_blas(tmp_path):
    before = _core.blas_calls()
    options = {"method": "ssga", "crossover": "blx", "layers": (300, 200, 8), "generations": 200}
    assert fit(sensors(500, 40), tmp_path, **options)[1] == "float32"
    assert _core.blas_calls() - before > 100 * 2 * 6
