import numpy as np
import pytest
from evoae_rs import operators
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

LARGEST = float(np.finfo(np.float32).max)
GENES = st.floats(width=32, allow_nan=False, allow_infinity=False) | st.floats(-2, 2, width=32)
SEEDS = st.integers(0, 2**63 - 1)


@st.composite
def matings(draw, counts):
    parents = draw(arrays(np.float32, (draw(counts), draw(st.integers(1, 70))), elements=GENES))
    if draw(st.booleans()):
        parents[:] = parents[0]
    shape = draw(st.sampled_from([(2,), (2, parents.shape[1])]))
    bounds = draw(
        st.none()
        | arrays(np.float32, shape, elements=GENES).map(
            lambda ends: tuple(np.sort(ends, axis=0).astype(float))
        )
    )
    return parents, bounds


def check_children(children, parents, margin, bounds):
    low, high = parents.min(0).astype(float), parents.max(0).astype(float)
    least, most = bounds or (-LARGEST, LARGEST)
    middle = (low + high) / 2
    left, right = (
        np.clip(end, least, most)
        for end in (np.minimum(low - margin, middle), np.maximum(high + margin, middle))
    )
    rounding = 1e-6 * (np.abs(low) + np.abs(high) + np.abs(margin)) + 1e-37
    assert children.shape == (2, parents.shape[1])
    assert ((children >= least) & (children <= most)).all()
    assert ((children >= left - rounding) & (children <= right + rounding)).all()
    assert (
        np.abs(children.sum(0, dtype=float) - (left + right))
        <= 2 * rounding + 1e-6 * (np.abs(left) + np.abs(right))
    ).all()


@settings(max_examples=400)
@given(matings(st.integers(1, 12)), st.none() | st.floats(1e-6, 1e6), SEEDS)
def test_mmx_keeps_to_its_interval_its_mirror_and_its_bounds(mating, span, seed):
    parents, bounds = mating
    children = operators.mmx(parents, span, bounds, seed)
    span = span or (np.clip(bounds[1] - bounds[0], 1e-38, LARGEST) if bounds else 1.0)
    g = np.minimum(np.ptp(parents.astype(float), axis=0) / span, 1)
    phi = np.where(g < 0.54, -0.001 + g * -0.132 / 0.54, 0.226 * (g - 0.54) / 0.46)
    check_children(children, parents, -span * phi, bounds)


@settings(max_examples=400)
@given(matings(st.just(2)), st.floats(0, 2, width=32), SEEDS)
def test_blx_keeps_to_its_interval_its_mirror_and_its_bounds(mating, alpha, seed):
    parents, bounds = mating
    check_children(
        operators.blx(parents, alpha, bounds, seed),
        parents,
        alpha * np.ptp(parents.astype(float), axis=0),
        bounds,
    )


def test_children_are_uniform_and_independent_over_the_interval():
    parents = np.array([[0.0], [1.0]]).repeat(100_000, axis=1)
    first, other = (operators.blx(parents, 0.5, seed=seed)[0] for seed in (0, 1))
    np.testing.assert_allclose(np.histogram(first, 10, (-0.5, 1.5))[0], 10_000, rtol=0.04)
    assert abs(np.corrcoef(first[1:], first[:-1])[0, 1]) < 0.015
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.015


def test_an_inverted_interval_shrinks_to_its_midpoint():
    assert operators.mmx([[0.0], [1.0]], phi=(0, 0, 0.5, 5)).tolist() == [[0.5], [0.5]]


def test_bounds_that_32_bits_cannot_hold_are_still_kept():
    assert (operators.blx([[0.2], [0.3]], bounds=(0, 0.1)).astype(float) <= 0.1).all()


LOSSES = np.array([3.0, 1.0, 4.0, 2.0, 6.0])
RANKS = LOSSES.argsort().argsort()
SHARES = (6 - LOSSES + 0.05) / (6 - LOSSES + 0.05).sum()
BEST_OF_TWO = (2 * (4 - RANKS) + 1) / 25


@pytest.mark.parametrize(
    ("selection", "options", "expected"),
    [
        ("roulette", {}, SHARES),
        ("sus", {}, SHARES),
        ("tournament", {"tournament_size": 3}, ((5 - RANKS) ** 3 - (4 - RANKS) ** 3) / 125),
        (
            "tournament",
            {"tournament_size": 2, "tournament_probability": 0.7},
            0.7 * BEST_OF_TWO + 0.3 * (2 * RANKS + 1) / 25,
        ),
    ],
)
def test_selection_frequencies_match_their_formulas(selection, options, expected):
    chosen = operators.select(LOSSES, 200_000, selection, **options)
    np.testing.assert_allclose(np.bincount(chosen) / len(chosen), expected, atol=0.004)


@given(SEEDS)
def test_universal_sampling_is_within_one_of_each_share(seed):
    assert (
        np.abs(np.bincount(operators.select(LOSSES, 7, "sus", seed), minlength=5) - 7 * SHARES) < 1
    ).all()


def test_nan_ranks_last():
    assert set(operators.select([np.nan, 1.0, 1.0], 1000, "roulette")) == {1, 2}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: operators.mmx([[np.nan], [1]]), "finite"),
        (lambda: operators.mmx([1.0, 2.0]), "shape"),
        (lambda: operators.mmx([[0], [1]], span=0), "span"),
        (lambda: operators.mmx([[0], [1]], bounds=(1, 0)), "low <= high"),
        (lambda: operators.mmx([[0], [1]], bounds=([0, 0], [1, 1])), "per gene"),
        (lambda: operators.blx([[0], [1], [2]]), "two parents"),
        (lambda: operators.blx([[0], [1]], alpha=-1), "alpha"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
