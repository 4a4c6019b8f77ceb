"""What each method achieves, under budgets of generations."""

from itertools import product

import numpy as np
import pytest
from evoae_rs import Autoencoder, Classifier, _core
from support import ACTIVATIONS, METHODS, bits, numpy_errors, sensors, summary_of

SQUARE = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize(
    ("method", "precision"), [*product(METHODS[:-1], ["int8", "float32"]), ("hebbian", None)]
)
def test_one_seed_gives_the_same_bits_at_any_thread_count(method, precision):
    rows = np.maximum(sensors(700, 150), 0)
    state = np.random.get_state()[1].copy()
    extra = {} if method == "hebbian" else {"layers": (230, 170, 5), "dropout": 0.1}
    if precision:
        extra["precision"] = precision
    fits = [
        Autoencoder(
            method=method, generations=12, batch_size=300, noise=0.1, n_jobs=threads, **extra
        ).fit(rows)
        for threads in (1, 2, 5, 16)
    ]
    assert len({bits(fit) for fit in [*fits, fits[0].fit(rows)]}) == 1
    assert all(
        fit.history_.drop("seconds").equals(fits[0].history_.drop("seconds")) for fit in fits
    )
    assert (np.random.get_state()[1] == state).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"generations": 60}, "generations"),
        ({"seconds": 0.02}, "seconds"),
        ({"target_loss": 5.0}, "target_loss"),
        ({"patience": 1, "generations": 10**6}, "patience"),
    ],
)
def test_reported_losses_are_the_saved_models(method, rule, reason, rows, tmp_path):
    model = Autoencoder(
        method=method, chronological=True, split=(60, 20, 20), out=tmp_path, **rule
    ).fit(rows)
    summary, squares = summary_of(model), numpy_errors(tmp_path / "model.safetensors", rows) ** 2
    assert summary["stop_reason"] == reason
    for name, part in zip(
        ("train_loss", "validation_loss", "test_loss"), np.split(squares, [120, 160]), strict=True
    ):
        assert summary[name] == pytest.approx(part.mean(), rel=1e-4)
    assert summary["validation_loss"] == model.history_["validation_loss"].min()
    assert (summary["bias"], summary["variance"]) == (
        summary["train_loss"],
        summary["test_loss"] - summary["train_loss"],
    )


def test_patience_and_convergence_stop_a_run(rows):
    assert summary_of(Autoencoder(patience=5).fit(rows))["stop_reason"] == "patience"
    closing = Autoencoder(method="ssga", layers=(1,), crossover="blx", stop_on_convergence=True)
    assert summary_of(closing.fit(rows))["stop_reason"] == "converged"


def test_defaults_halve_pcas_error_on_digits_and_on_nonlinear_sensors(digits):
    for rows, share in ((digits[0], 0.6), (sensors(4000, seed=5), 0.5)):
        summary = summary_of(Autoencoder().fit(rows))
        assert summary["test_mse"] < share * summary["pca_mse"]


def test_defaults_come_near_pca_on_linear_data():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(3000, 4)) @ rng.normal(size=(4, 25)) + rng.normal(0, 0.3, (3000, 25))
    for count, share in ((3000, 1.1), (300, 1.2)):
        summary = summary_of(Autoencoder().fit(rows[:count]))
        assert summary["test_mse"] < share * summary["pca_mse"]


@pytest.mark.parametrize("method", ["genewise", "adam"])
@pytest.mark.parametrize(
    "options",
    [{"activation": name} for name in ACTIVATIONS]
    + [{"code_activation": name} for name in ACTIVATIONS]
    + [{"output_activation": name} for name in ("linear", "relu", "tanh")]
    + [
        {"loss": "l1"},
        {"loss": "cross-entropy"},
        {"noise": 0.2},
        {"dropout": 0.1},
        {"pretrain": True},
        {"batch_size": "all"},
        {"batch_size": 5},
        {"precision": "int8"},
        {"precision": "int8", "batch_size": 5, "dropout": 0.1, "activation": "tanh"},
    ],
    ids=str,
)
def test_every_activation_loss_and_remedy_learns(method, options, digits):
    summary = summary_of(
        Autoencoder(method=method, layers=(37, 9), generations=600, **options).fit(digits[0][:700])
    )
    assert summary["test_mse"] < 0.8 * summary["mean_mse"]


@pytest.mark.parametrize("method", ["ssga", "bp", "bpm"])
def test_the_slower_methods_learn_at_their_defaults(method, digits):
    summary = summary_of(Autoencoder(method=method, layers=(8,)).fit(digits[0]))
    assert summary["test_mse"] < 0.6 * summary["mean_mse"]


def test_hebbian_comes_within_5_percent_of_pca_through_blas(digits):
    before = _core.blas_calls()
    summary = summary_of(Autoencoder(method="hebbian").fit(digits[0]))
    assert summary["test_mse"] < 1.05 * summary["pca_mse"]
    assert _core.blas_calls() - before >= 5 * summary["generations"]


@pytest.mark.parametrize("method", ["bpm", "adam"])
@pytest.mark.parametrize(("decay", "warm_up"), [(None, None), (0.5, 0.4)])
def test_ten_steps_match_a_plain_twin(method, decay, warm_up):
    """The batch is large enough to go through in parts."""
    rows, rate = sensors(2500, 5), 0.01
    shared = {
        "layers": (2,),
        "split": (100, 0, 0),
        "scale": "none",
        "batch_size": "all",
        "method": method,
        "schedule": "constant",
        "weight_decay": decay,
        "warm_up": warm_up,
    }
    weights = [
        part.astype(float)
        for layer in Autoencoder(target_loss=99, **shared).fit(rows).model_.parameters
        for part in layer
    ]
    first, second = [0] * 4, [0] * 4
    for step in range(1, 11):
        codes = rows @ weights[0].T + weights[1]
        errors = 2 * (codes @ weights[2].T + weights[3] - rows) / rows.size
        for place, slope in enumerate(
            [
                (errors @ weights[2]).T @ rows,
                (errors @ weights[2]).sum(0),
                errors.T @ codes,
                errors.sum(0),
            ]
        ):
            shrink = (decay or 0) * weights[place] * (place % 2 == 0)
            slope = slope + shrink * (method == "bpm")
            first[place], second[place] = (
                0.9 * first[place] + slope,
                0.999 * second[place] + 0.001 * slope**2,
            )
            adam = (
                0.1
                * first[place]
                / (1 - 0.9**step)
                / (np.sqrt(second[place] / (1 - 0.999**step)) + 1e-8)
            )
            share = min(1, (step - 1) / 10 / warm_up + 0.02) if warm_up else 1
            direction = adam + shrink if method == "adam" else first[place]
            weights[place] = weights[place] - rate * share * direction
    found = Autoencoder(learning_rate=rate, generations=10, **shared).fit(rows).model_.parameters
    for ours, theirs in zip((part for layer in found for part in layer), weights, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("option", ["dropout", "dropconnect"])
def test_dropping_is_scaled_rightly_at_test_time(option, digits):
    model = Autoencoder(
        method="adam",
        layers=(200,),
        output_activation="linear",
        generations=500,
        weight_decay=0,
        **{option: 0.4},
    ).fit(digits[0])
    rebuilt = model.inverse_transform(model.transform(digits[0]))
    assert np.polyfit(digits[0].ravel(), rebuilt.ravel(), 1)[0] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        ("glorot", 2 / 500),
        ("glorot-fan-in", 1 / 200),
        ("he", 2 / 200),
        ("auto", 2 / 200),
        ("uniform", 1 / 3),
    ],
)
def test_starting_weights_have_their_variance(init, variance):
    model = Autoencoder(layers=(300, 2), init=init, target_loss=1e18).fit(sensors(30, 200))
    assert model.model_.parameters[0][0].var() == pytest.approx(variance, rel=0.03)


def test_divergence_stops_the_run_and_keeps_the_last_good_model(rows):
    with pytest.warns(UserWarning, match="diverged"):
        model = Autoencoder(method="bp", learning_rate=1e3).fit(rows)
    assert summary_of(model)["stop_reason"] == "diverged"
    assert np.isfinite(model.reconstruction_error(rows)).all()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("adam", "genewise"),
        ("genewise", "adam"),
        ("adam", "ssga"),
        ("ssga", "bpm"),
        ("adam", "hebbian"),
    ],
)
def test_a_warm_start_begins_at_its_source_and_keeps_its_lead(first, second, rows, tmp_path):
    source = summary_of(
        Autoencoder(method=first, layers=(3,), generations=200, out=tmp_path).fit(rows)
    )
    warm = Autoencoder(method=second, from_run=tmp_path, generations=20).fit(rows)
    cold = Autoencoder(method=second, layers=(3,), generations=20).fit(rows)
    assert warm.history_["validation_loss"][0] == source["validation_loss"]
    # The last record is of the method's own state, which no choice of the best model can mend.
    assert warm.history_["validation_loss"][-1] < cold.history_["validation_loss"][-1]


@pytest.mark.parametrize("method", METHODS[:-1])
def test_pretraining_improves_the_start_and_is_paid_from_the_budget(method, digits):
    plain, trained = (
        Autoencoder(method=method, layers=(16, 8), generations=1000, pretrain=flag)
        .fit(digits[0])
        .history_
        for flag in (False, True)
    )
    assert trained["validation_loss"][0] < plain["validation_loss"][0]
    assert (trained["generation"][0], trained["generation"][-1]) == (300, 1000)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("count", [3, 15, 17])
def test_fewer_rows_than_a_batch_still_train(method, count):
    history = (
        Autoencoder(method=method, batch_size=16, generations=300).fit(sensors(count, 5)).history_
    )
    assert history["validation_loss"].min() < 0.9 * history["validation_loss"][0]


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("activation", ["relu", "logistic"])
def test_inputs_that_never_vary_do_not_blow_the_weights_up(precision, activation):
    rows, labels = np.full((300, 5), 0.7), np.arange(300) % 3 == 0
    seen = []
    model = Classifier(
        layers=(9,), activation=activation, scale="none", precision=precision, callback=seen.append
    ).fit(rows, labels)
    assert summary_of(model)["stop_reason"] == "generations"
    assert max(status["train_loss"] for status in seen[-100:]) < 0.7


@pytest.mark.parametrize("generations", [1, 25])
def test_logged_evaluations_equal_those_made(generations, rows):
    sizes = []
    model = Autoencoder(
        method="ssga",
        population=12,
        batch_size=7,
        batch_generations=10,
        generations=generations,
        loss=lambda wanted, _: sizes.append(len(wanted)) or 1.0,
    )
    summary = summary_of(model.fit(rows))
    # The history's first row costs one more call of that size.
    assert (
        summary["evaluations"] == sizes.count(7) - 1 == 12 * -(-generations // 10) + 2 * generations
    )
    assert summary["flops"] == summary["evaluations"] * 2 * 7 * summary["genes"]


def test_a_loss_of_ones_own_is_minimised_and_its_exception_arrives_intact(rows):
    shared = {"method": "ssga", "layers": (2,), "generations": 100}
    own = Autoencoder(
        loss=lambda wanted, got: np.abs(wanted - got).mean(dtype=float), **shared
    ).fit(rows)
    assert summary_of(own)["test_loss"] == pytest.approx(
        summary_of(Autoencoder(loss="l1", **shared).fit(rows))["test_loss"]
    )
    fault = KeyError("mine")

    def failing(*_):
        raise fault

    with pytest.raises(KeyError) as raised:
        Autoencoder(loss=failing, **shared).fit(rows)
    assert raised.value is fault


def test_a_callback_sees_each_generation_and_can_stop_the_run(rows):
    seen = []
    summary = summary_of(
        Autoencoder(
            callback=lambda status: seen.append(status["generation"]) or len(seen) == 5
        ).fit(rows)
    )
    assert (seen, summary["generations"], summary["stop_reason"]) == (
        [1, 2, 3, 4, 5],
        5,
        "callback",
    )


@pytest.mark.parametrize("method", ["genewise", "adam", "bpm"])
def test_classifiers_reach_95_percent_on_digits(method, digits):
    assert summary_of(Classifier(method=method).fit(*digits))["test_accuracy"] >= 0.95


def test_ssga_solves_xor_and_a_perceptron_learns_only_and():
    xor, both = SQUARE[:, 0] ^ SQUARE[:, 1], SQUARE[:, 0] & SQUARE[:, 1]
    assert (
        Classifier(method="ssga", layers=(4,), activation="tanh")
        .fit(SQUARE, xor)
        .score(SQUARE, xor)
        == 1
    )
    for method in ("genewise", "ssga", "bp"):
        assert Classifier(method=method, layers=()).fit(SQUARE, both).score(SQUARE, both) == 1
        # The best that a perceptron can do on xor is to give every corner even chances.
        chances = Classifier(method=method, layers=()).fit(SQUARE, xor).predict_proba(SQUARE)
        np.testing.assert_allclose(chances, 0.5, atol=0.05)
