"""Detectors outside Python: C headers and ONNX graphs give Python's scores and alarms."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import pytest
from evoae_rs import AnomalyDetector, Autoencoder, Classifier
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.rows import windows
from evoae_rs.data.times import WEEK
from support import ACTIVATIONS, minutes, plant, sensors

FLAGS = "-std=c99 -pedantic -Wall -Wextra -Wshadow -Wdouble-promotion -Werror -O2"


def compiled(source, folder):
    """Compile C into a library, and return it."""
    (folder / "main.c").write_text(source)
    line = f"cc {FLAGS} -shared -fPIC main.c -o main.so -lm"
    done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return ctypes.CDLL(str(folder / "main.so"))


def library_of(estimator, folder):
    estimator.export(folder / "model.h")
    return compiled(
        """#include "model.h"
        void score(const float *row, float *out) { *out = evoae_score(row); }
        void encode(const float *row, float *out) { evoae_encode(row, out); }
        void decode(const float *code, float *out) { evoae_decode(code, out); }
        void alarm_of(const float *score, float *out) {
            static int run = 0;
            *out = (float)evoae_alarm(*score, &run);
        }""",
        folder,
    )


def each_row(function, rows, width=1):
    rows, out = np.ascontiguousarray(rows, np.float32), np.zeros((len(rows), width), np.float32)
    for row, result in zip(rows, out, strict=True):
        function(*(ctypes.c_void_p(own.ctypes.data) for own in (row, result)))
    return out


def mixed(rows, seed=0):
    """Return every role of column, with gaps, a constant and one that drifts."""
    rng = np.random.default_rng(seed)
    amounts, start = rng.lognormal(0, 1, rows), minutes(17 * rows)[::17]
    return plant(rows, seed).with_columns(
        pl.when(rng.random(rows) > 0.05).then("flow"),
        start=start,
        end=start + (600 * amounts).astype("m8[s]"),
        amount=amounts,
        shift=rng.choice(["day", "night", "*/ ??/"], rows),
        open=rng.random(rows) < 0.3,
        pair=rng.normal(size=(rows, 2)),
        leak=0.001,
        level=np.cumsum(rng.normal(size=rows)),
    )


def wide(rows):
    return pl.DataFrame(sensors(rows, 400)).hstack(plant(rows))


def with_faults(frame):
    frame = frame.clone()
    frame[20, "temp"], frame[40, "pressure"], frame[60, "speed"] = 9.9e37, 3.9, -1e4
    if "leak" in frame.columns:
        frame[80, "leak"], frame[100, "shift"] = 0.05, "unseen"
    return frame


def as_floats(frame):
    return frame.with_columns(pl.col(pl.Float64).cast(pl.Float32).cast(pl.Float64))


CASES = {
    "numbers": (plant, {}),
    "persistence": (plant, {"window": 3, "persistence": 2}),
    "every role": (mixed, {"missing": "mask"}),
    "windows": (mixed, {"missing": "mean", "window": 3}),
    "error": (plant, {"scoring": "error"}),
    "masked error": (mixed, {"scoring": "error", "missing": "mask", "window": 2}),
    "wide": (wide, {}),
    "wide, on 3 levels": (wide, {"weight_levels": 3}),
    "2 levels": (plant, {"weight_levels": 2}),
    "6 levels": (mixed, {"weight_levels": 6, "missing": "mask", "method": "adam"}),
    "254 levels": (plant, {"weight_levels": 254}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request):
    """A detector, fresh rows as a frame, and their values."""
    make, options = CASES[request.param]
    frame = make(1150)
    detector = AnomalyDetector(generations=100, **options).fit(frame[:1000])
    fresh, schema = as_floats(with_faults(frame[1000:])), detector.model_.schema
    dataset = Dataset(frame=fresh, named=True, names=fresh.columns)
    return detector, fresh, dataset.values(schema.columns, schema.missing)[0]


def test_a_header_scores_alarms_encodes_and_decodes_as_python_does(case, tmp_path):
    detector, fresh, values = case
    model, library = detector.model_, library_of(detector, tmp_path)
    columns, values = model.schema.columns, values.copy()
    if "start" in columns.features:
        times = [columns.places()[name] for name in ("start", "end")]
        values[:, times] -= values[:, times[:1]] // WEEK * WEEK
    scores = each_row(library.score, windows(values, model.reach + 1))
    np.testing.assert_allclose(scores[:, 0], -detector.score_samples(fresh)[model.reach :], 1e-4)
    alarms = each_row(library.alarm_of, scores)[:, 0] == 1
    assert 0 < alarms.sum() < 40
    assert (alarms[1:] == (detector.predict(fresh) == -1)[model.reach + 1 :]).all()

    detector.save(tmp_path / "model.safetensors")
    coder, window = Autoencoder.load(tmp_path / "model.safetensors"), model.schema.window
    wanted = coder.transform(fresh)[window - 1 :][110:]
    codes = each_row(library.encode, windows(values, window)[110:], wanted.shape[1])
    np.testing.assert_allclose(codes, wanted, atol=1e-4)
    rebuilt, wanted = (
        each_row(library.decode, codes, values.shape[1]),
        coder.inverse_transform(codes),
    )
    if "start" in columns.features:
        assert np.isnan(rebuilt[:, times]).all()
        levels = {level: float(place) for place, level in enumerate(columns["shift"].levels)}
        wanted = wanted.with_columns(pl.col("shift").replace_strict(levels))
        wanted = np.column_stack([column.to_numpy() for column in wanted])
        rebuilt = np.delete(rebuilt, times, axis=1)
    np.testing.assert_allclose(rebuilt, wanted, rtol=1e-4, atol=1e-4)


def test_onnxruntime_scores_and_alarms_as_python_does(case, tmp_path):
    detector, fresh, values = case
    detector.export(tmp_path / "detector.onnx", "detector")
    session, reach = onnxruntime.InferenceSession(tmp_path / "detector.onnx"), detector.model_.reach
    dtype = np.float64 if "double" in session.get_inputs()[0].type else np.float32
    rows = windows(values, reach + 1).astype(dtype)
    scores, alarms = session.run(["score", "is_anomaly"], {"rows": rows})
    np.testing.assert_allclose(scores, -detector.score_samples(fresh)[reach:], rtol=1e-4)
    assert (alarms == (detector.decision_function(fresh) < 0)[reach:]).all()
    facts = session.get_modelmeta().custom_metadata_map
    assert float(facts["threshold"]) == detector.threshold_
    assert [own["name"] for own in json.loads(facts["columns"])] == detector.columns_


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_header_has_every_activation(rows, activation, tmp_path):
    model = Autoencoder(layers=(5, 3), code_activation=activation, generations=5).fit(rows)
    codes = each_row(library_of(model, tmp_path).encode, rows, 3)
    np.testing.assert_allclose(codes, model.transform(rows), atol=1e-5)


def test_a_machine_sound_detector_on_three_levels_is_under_80_kb(tmp_path):
    options = {"layers": (128, 128, 128, 128, 8), "weight_levels": 3, "generations": 4}
    detector = AnomalyDetector(**options).fit(10 * sensors(300, 640) - 30)
    library_of(detector, tmp_path)
    subprocess.run(["cc", "-Os", "-c", "main.c"], cwd=tmp_path, check=True)
    sizes = subprocess.run(["size", "main.o"], cwd=tmp_path, capture_output=True, check=True)
    stated = re.search(r"Flash: (\d+)", (tmp_path / "model.h").read_text())[1]
    assert detector.summary_["bytes"][0] < int(stated) < int(sizes.stdout.split()[6]) < 80_000
    detector.export(tmp_path / "model.onnx", "detector")
    assert (tmp_path / "model.onnx").stat().st_size < 1.5 * detector.summary_["genes"][0]


def test_a_gap_that_the_model_does_not_take_gives_no_score(rows, tmp_path):
    library = library_of(AnomalyDetector(generations=5).fit(rows), tmp_path)
    rows[0, 3] = np.nan
    assert np.isnan(each_row(library.score, rows[:2])).tolist() == [[True], [False]]
    assert np.isnan(each_row(library.encode, rows[:1], 32)).all()


def test_two_headers_share_a_program_and_text_stays_in_its_comment(cli, tmp_path):
    names = ["*/ #error out /*", "line\n#error out", "slash\\", "??/", "Δp", "{{ 1 / 0 }}"]
    frame = pl.DataFrame(plant(300).to_numpy(), names)
    labels = np.where(frame[:, 0] > 70, "*/ hot", "cold\\")
    AnomalyDetector(generations=5).fit(frame).save("detector.safetensors")
    (classifier := Classifier(generations=50).fit(frame, labels)).save("classifier.safetensors")
    cli("export detector.safetensors --out a.h")
    cli("export classifier.safetensors --out b.h --prefix Pump_2")
    library = compiled(
        """#include "a.h"
        #include "b.h"
        #include "a.h"
        void both(const float *row, float *out) {
            out[PUMP_2_CLASSES] = (float)Pump_2_predict(row, out);
            out[PUMP_2_CLASSES + 1] = evoae_score(row) / EVOAE_THRESHOLD;
        }""",
        tmp_path,
    )
    found = each_row(library.both, frame.to_numpy(), 4)
    np.testing.assert_allclose(found[:, :2], classifier.predict_proba(frame), atol=1e-5)
    assert (classifier.classes_[found[:, 2].astype(int)] == classifier.predict(frame)).all()
    assert 0.1 < np.median(found[:, 3]) < 1
    lines = Path("a.h").read_text("ascii").splitlines()
    assert [json.loads(line.split("] ", 1)[1]) for line in lines if " *   [" in line] == names


def test_a_model_of_format_1_exports_its_own_score(tmp_path):
    stored = Path(__file__).parent / "fixtures/format-1"
    detector, table = AnomalyDetector.load(stored / "adam"), pl.read_csv(stored / "table.csv")
    scores = each_row(library_of(detector, tmp_path).score, table[detector.columns_].to_numpy())
    np.testing.assert_allclose(scores[:, 0], detector.reconstruction_error(table), rtol=1e-4)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--out model.h --prefix 2nd", "prefix must be a letter"),
        ("--out model.h --prefix a;b", "prefix must be a letter"),
        ("--out model.onnx --prefix a", "would do nothing"),
        ("--out model.c", "must end in .onnx or .h"),
        ("--out model.h", "cannot hold the variation of column 'speed'"),
    ],
)
def test_exports_that_cannot_be_right_are_refused(cli, line, message):
    frame = plant(100).with_columns(pl.col("speed") + 1e9)
    Autoencoder(generations=1).fit(frame).save("model.safetensors")
    assert message in cli(f"export model.safetensors {line}", 2).err
    assert [path.name for path in Path().iterdir()] == ["model.safetensors"]
