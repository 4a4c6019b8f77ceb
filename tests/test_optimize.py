import numpy as np
import pytest
from evoae_rs import Autoencoder, SteadyStateGA, minimize


def sphere(x):
    return np.sum(x**2, axis=-1)


def rastrigin(x):
    return np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x), axis=-1)


def rosenbrock(x):
    return np.sum(100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2, axis=-1)


@pytest.mark.parametrize("f", [sphere, rastrigin, rosenbrock])
def test_mmx_beats_random_search_by_a_wide_margin(f):
    result = minimize(f, (np.full(10, -3.0), 6.0))
    random = f(np.random.default_rng(0).uniform(-3, 6, (result.nfev, 10))).min()
    assert result.fun == f(result.x) < random / 10


def test_mmx_solves_the_8_3_8_encoder():
    rows = np.eye(8)
    model = Autoencoder(
        method="ssga",
        layers=(3,),
        code_activation="logistic",
        bounds=(-25, 25),
        init="uniform",
        population=20,
        generations=200_000,
        target_loss=1e-4,
    ).fit(rows)
    assert model.reconstruction_error(rows).mean() <= 1e-4
    assert (model.inverse_transform(model.transform(rows)).round() == rows).all()


def test_every_call_is_counted_and_within_bounds():
    calls = []
    result = minimize(
        lambda x: calls.append(x) or sphere(x - 1e9),
        ([1e9, 5], [1e9 + 1, 5]),
        3,
        population=10,
        pairs=2,
        mutation_rate=1,
    )
    assert result.nfev == len(calls) == 10 + 3 * 4
    assert all(1e9 <= first <= 1e9 + 1 and second == 5 for first, second in calls)
    assert len({first for first, _ in calls}) > 10


def test_ask_and_tell_equal_minimize():
    ga = SteadyStateGA((-1, 1), genes=4, seed=3)
    with pytest.raises(ValueError, match="ask before tell"):
        ga.tell([0])
    for _ in range(51):
        assert (ga.ask() == ga.ask()).all()
        ga.tell(sphere(ga.ask()))
    assert ga.fun == minimize(sphere, (-1, 1), 50, 3, genes=4).fun == ga.losses.min()
    np.testing.assert_array_equal(sphere(ga.population), ga.losses)


def test_tied_and_nan_losses_are_repeatable():
    first, second = (
        minimize(lambda x: np.nan if x[0] < 0 else 1.0, (-1, 1), 50, genes=3) for _ in range(2)
    )
    assert first.fun == 1
    assert (first.x == second.x).all()


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        ({"target_loss": 1e-3}, "target_loss"),
        ({"patience": 20}, "patience"),
        ({"stop_on_convergence": True}, "converged"),
    ],
)
def test_stopping_rules(rule, reason):
    assert minimize(sphere, (-1, 1), genes=3, **rule).stop_reason == reason


def test_a_name_means_the_same_in_any_letter_case():
    results = [
        minimize(sphere, (-1, 1), 50, genes=3, **options).fun
        for options in ({}, {"crossover": "MMX"}, {"crossover": "Mmx", "n_jobs": np.int64(-1)})
    ]
    assert len(set(results)) == 1


def test_a_misspelt_option_gets_the_nearest_name():
    with pytest.raises(TypeError, match="'population'"):
        minimize(sphere, (-1, 1), populaton=3)
