import warnings

import numpy as np
import pytest
from evoae_rs import Autoencoder, Classifier
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.options import Options
from hypothesis import given, settings
from hypothesis import strategies as st
from support import METHODS, bits, sensors

ROWS = sensors(300, 8)
#: A value other than the default, and what else the setting needs, for each that shapes training.
CHANGES = {
    "crossover": ("blx", {}),
    "population": (9, {}),
    "parents": (3, {}),
    "pairs": (2, {}),
    "span": (0.7, {}),
    "phi": ((-0.01, -0.2, 0.5, 0.3), {}),
    "alpha": (0.1, {"crossover": "blx-alpha"}),
    "selection": ("sus", {}),
    "replacement": ("oldest", {}),
    "tournament_size": (5, {}),
    "tournament_probability": (0.6, {}),
    "mutation_rate": (0.1, {}),
    "mutation": ("uniform", {"mutation_rate": 0.1}),
    "mutation_scale": (0.5, {"mutation_rate": 0.1}),
    "layers": ((1,), {}),
    "activation": ("tanh", {}),
    "code_activation": ("tanh", {}),
    "output_activation": ("leaky-relu", {}),
    "loss": ("l1", {}),
    "weight_levels": (3, {}),
    "init": ("glorot-fan-in", {}),
    "init_range": ((-0.1, 0.1), {"init": "uniform"}),
    "output_bias": ("zero", {"scale": "minmax"}),
    "pretrain": (True, {}),
    "bounds": ((-0.2, 0.2), {}),
    "learning_rate": (0.0123, {}),
    "schedule": ("constant", {}),
    "warm_up": (0.5, {}),
    "weight_decay": (0.3, {}),
    "precision": ("int8", {}),
    "momentum": (0.5, {}),
    "noise": (0.2, {}),
    "noise_kind": ("mask", {"noise": 0.2}),
    "dropout": (0.2, {}),
    "dropconnect": (0.2, {}),
    "batch_size": (17, {}),
    "batch_generations": (3, {}),
    "generations": (7, {}),
    "epochs": (0.2, {}),
    "seconds": (1e-9, {}),
    "target_loss": (99, {}),
    "split": ((50, 25, 25), {}),
    "max_rows": (50, {}),
    "chronological": (True, {}),
    "window": (2, {}),
    "scale": ("none", {}),
    "columns": (("x0", "x1", "x5"), {}),
    "exclude": (("x0",), {}),
    "random_state": (1, {}),
}
TESTED_ELSEWHERE = {
    "task",
    "categories",
    "na_values",
    "method",
    "from_run",
    "patience",
    "stop_on_convergence",
    "checkpoint_seconds",
    "test",
    "missing",
    "false_alarm_rate",
    "scoring",
    "persistence",
    "n_jobs",
}


def test_the_list_of_changes_is_complete():
    assert CHANGES.keys() | TESTED_ELSEWHERE == declarations(Options).keys()


@pytest.mark.parametrize("name", CHANGES)
def test_each_option_changes_the_result_or_is_refused(name):
    (value, needs), accepted = CHANGES[name], []
    for method in METHODS:
        base = {
            "method": method,
            "generations": 60,
            "layers": (3,) if method == "hebbian" else (6, 2),
            **needs,
        }
        try:
            changed = Autoencoder(**base | {name: value}).fit(ROWS)
        except ValueError as refusal:
            assert method in str(refusal)
            continue
        assert bits(changed) != bits(Autoencoder(**base).fit(ROWS)), method
        accepted.append(method)
    assert accepted


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": (8, 0)}, "layers must be"),
        ({"method": "genwise"}, "did you mean 'genewise'"),
        ({"crossover": "blx"}, "never leave the founder"),
        ({"phi": (0, -0.133, 0.54, 0.226)}, "a below 0"),
        ({"phi": (0.01, -0.133, 0.54, 0.226)}, "a below 0"),
        ({"n_jobs": 0}, "threads must be"),
        ({"dropconnect": 0.1}, "cannot judge a gene"),
        ({"loss": max}, "needs method ssga"),
        ({"method": "hebbian", "layers": (4, 2)}, "one code layer"),
        ({"output_activation": "logistic"}, "cannot reach"),
        ({"loss": "cross-entropy"}, "needs a logistic output"),
        ({"method": "ssga", "population": 4, "pairs": 3}, "more children"),
        ({"method": "ssga", "population": 10**7}, "100,000"),
        ({"layers": (10**6, 10**6)}, "the limit is 500,000,000"),
        (
            {"method": "ssga", "population": 100_000, "layers": (3000, 3000)},
            "GiB of memory.*lower `layers`",
        ),
        ({"window": 3, "chronological": False}, "both sides"),
        ({"split": (50, 10, 10)}, "add up to 100"),
    ],
)
def test_what_cannot_be_honoured_is_refused_with_the_reason(options, message):
    with pytest.raises(ValueError, match=message):
        Autoencoder(**options).fit(ROWS)


def test_signed_data_gets_a_linear_output_and_pixels_a_logistic_one():
    pixels = np.random.default_rng(0).integers(256, size=(30, 4), dtype=np.uint8)
    outputs = [
        Autoencoder(generations=1).fit(rows).settings_["output_activation"]
        for rows in (ROWS, pixels, pixels / 255, pixels * 2.0)
    ]
    assert outputs == ["linear", "logistic", "logistic", "linear"]


def test_a_checkpoint_interval_shorter_than_a_generation_still_lets_the_run_advance():
    model = Autoencoder(method="hebbian", generations=4, checkpoint_seconds=1e-30).fit(ROWS)
    assert model.summary_["generations"][0] == 4


SMALL = st.integers(-2, 40) | st.floats() | st.sampled_from([1e-30, 1e18, 2**63, 2**64, 0.5, 0.999])
ANYTHING = (
    SMALL
    | st.booleans()
    | st.text("al1,. -", max_size=4)
    | st.lists(SMALL, max_size=4)
    | st.just({})
)


@st.composite
def arbitrary_options(draw):
    declared, options = declarations(Options), {"method": draw(st.sampled_from(METHODS))}
    for name in draw(
        st.lists(st.sampled_from(sorted(declared.keys() - {"generations", "method"})), max_size=4)
    ):
        sound = [*declared[name].parser.choices, *CHANGES.get(name, [None])[:1]]
        options[name] = draw(st.sampled_from(sound) | ANYTHING)
    return options


@settings(max_examples=1000)
@given(st.sampled_from([Autoencoder, Classifier]), arbitrary_options())
def test_arbitrary_settings_work_or_raise_an_ordinary_error(kind, options):
    try:
        with warnings.catch_warnings(action="ignore"):
            model = kind(generations=4, **options).fit(ROWS[:40], np.arange(40) % 3)
    except ValueError as refusal:
        assert str(refusal)
    else:
        assert all(np.isfinite(part).all() for layer in model.model_.parameters for part in layer)
