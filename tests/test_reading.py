"""Text files and sheets as people save them."""

import gzip
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from evoae_rs import Autoencoder, Classifier
from evoae_rs.data import plain_text, text
from evoae_rs.data.times import parse_time
from evoae_rs.inference import apply
from support import COMMAND, read

VALUES = np.round(np.random.default_rng(0).normal(size=(30, 3)), 3)


def lines(separator=",", form="{}", before="", after=""):
    return "".join(before + separator.join(map(form.format, row)) + after + "\n" for row in VALUES)


CLEAN = "Temp °C,b,c\n" + lines()
NAMED = ["Temp °C", "b", "c"]
PLACES = ["column_1", "column_2", "column_3"]
R_ROWS = "".join(f'"{501 + place}" {line}\n' for place, line in enumerate(lines(" ").splitlines()))
FILES = {
    "windows-1252.csv": (CLEAN.replace("\n", "\r\n").encode("cp1252"), NAMED),
    "unicode-text.txt": (CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"), NAMED),
    "big-endian.csv": (("\ufeff" + CLEAN).encode("utf-16-be"), NAMED),
    "packed.csv.gz": (gzip.compress(CLEAN.encode()), NAMED),
    "packed-1252.gz": (gzip.compress(CLEAN.encode("cp1252")), NAMED),
    "uci.data": (lines(), PLACES),
    "no-extension": (CLEAN, NAMED),
    "savetxt.txt": (lines(" ", "{:.18e}"), PLACES),
    "savetxt-header.txt": ("# a b c\n" + lines(" ", "{:.18e}"), list("abc")),
    "trailing.txt": (lines(" ", after="  "), PLACES),
    "aligned.txt": (lines("", "{:16.7e}"), PLACES),
    "aligned-title.txt": (
        "Readings of the old plant\n\n a  b  c\n" + lines("", "{:9}"),
        list("abc"),
    ),
    "aligned-commas.txt": ("a b c\n" + lines("  ").replace(".", ","), list("abc")),
    "r.txt": ('"a" "b b" "c"\n' + R_ROWS, ["a", "b b", "c"]),
    "r.tsv": ("a\tb\tc\n" + R_ROWS.replace(" ", "\t"), list("abc")),
    "caret.csv": ("x^2,b,c\n" + lines(), ["x^2", "b", "c"]),
    "years.csv": ("2018,2019,2020\n" + lines(), ["2018", "2019", "2020"]),
    "late-trailing-commas.csv": (CLEAN[:-1] + ",,,\n", NAMED),
}


@pytest.mark.parametrize("name", FILES)
def test_ordinary_files_read_as_the_clean_one(name, tmp_path):
    content, wanted = FILES[name]
    names, values = read(tmp_path / name, content)
    assert names == wanted
    np.testing.assert_array_equal(values, VALUES)


@pytest.fixture
def short_samples(monkeypatch):
    """Makes most of a small file lie beyond what its layout is found from."""
    monkeypatch.setattr(text, "_SAMPLE_CHARACTERS", 10)
    monkeypatch.setattr(text, "_SAMPLE_LINES", 4)
    monkeypatch.setattr(plain_text, "_BLOCK", 64)
    monkeypatch.setattr(apply, "BATCH_VALUES", 20)


NOTES = {
    "ditto marks": (['"', "ok", '"'], ['"', "ok", '"']),
    "neighbouring ditto marks": (['"', '"', "ok"], ['"', '"', "ok"]),
    "an inch mark": (['2" pipe', "ok", "ok"], ['2" pipe', "ok", "ok"]),
    "a quote left open": (['"big', "ok", '3"'], ['"big', "ok", '3"']),
    "both kinds": (['2" pipe', '"a, ""b"""', '"two\nlines"'], ['2" pipe', 'a, "b"', "two\nlines"]),
    "lines with commas": (['"a,b\nc,d,e,f"', "ok", "ok"], ["a,b\nc,d,e,f", "ok", "ok"]),
    "a late umlaut": (["Köln", "ok", "ok"], ["Köln", "ok", "ok"]),
    "surplus empty cells": (["ok,,,,", "ok", "ok"], ["ok", "ok", "ok"]),
}


@pytest.mark.parametrize("name", NOTES)
@pytest.mark.parametrize("start", [1, 20])
def test_every_row_is_scored_and_its_text_is_unchanged(name, start, cli, short_samples):
    written, wanted = (["ok"] * start + own + ["ok"] * (27 - start) for own in NOTES[name])
    rows = "".join(f"{line},{note}\n" for line, note in zip(lines().split(), written, strict=True))
    Path("t.csv").write_text("a,b,c,note\n" + rows, encoding="cp1252")
    cli("train t.csv --generations 2 --out run")
    cli("score run t.csv --out scores.parquet")
    scores = pl.read_parquet("scores.parquet")
    assert scores["note"].to_list() == wanted
    assert (
        scores["error"].to_list() == Autoencoder.load("run").reconstruction_error(VALUES).tolist()
    )


@pytest.mark.parametrize("start", [1, 20])
def test_a_surplus_cell_after_empty_ones_is_named(start, cli, short_samples):
    Path("clean.csv").write_text(CLEAN)
    rows = CLEAN.splitlines()
    rows[start + 1] += ",,,lost"
    Path("t.csv").write_text("\n".join(rows))
    cli("train clean.csv --generations 2 --out run")
    for line in ("train t.csv", "score run t.csv --out scores.csv"):
        assert f"line {start + 2} has more cells" in cli(line, 2).err


MONTHS = "".join(f"{month:02}.2026;{month},597;1,{month + 400}\n" for month in range(1, 13))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Monat;a;b\n" + MONTHS, "--decimal"),
        ("Monat\ta\tb\n" + MONTHS.replace(";", "\t"), "--decimal"),
        ("version;a\n1.5;5,597\n2.25;1,200\n", "--decimal"),
        ("400.0,400.5,401.0\n" + lines(), "--header"),
        ("1000.3,998.1,991.7\n" + lines(), "--header"),
        ("first,1.1,-2.1,0.1\n" + lines(before="p1,"), "--header"),
        ("n,a,b,c\n" + lines(before="x,") + "Total,9,9,9\nStd dev,1,1,1\n", "line 32 .*sum up"),
        ("n,a,b,c\n" + lines(before="x,") + "Min,1,1,1\nSource: ours\n", "line 32 .*sum up"),
        ("a,b,c,mass\n" + "".join(f"1.5,2,3,{kg}kg\n" for kg in range(9)), "unit.*'0kg'"),
        ("a,b,c,lead\n" + lines(after=",<0.01") + "1,2,3,0.02\n", "a sign.*'<0.01'"),
        (bytes(range(256)) * 4, "cannot tell what"),
        (gzip.compress(CLEAN.encode())[:-20], "not a whole gzip file"),
    ],
    ids=range(12),
)
def test_what_could_be_misread_is_refused_by_name(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "t.csv", content)


def test_an_encoding_can_be_named(tmp_path):
    content = ("Давление,b,c\n" + lines()).encode("cp1251")
    assert read(tmp_path / "t.csv", content, encoding="cp1251")[0][0] == "Давление"
    with pytest.raises(ValueError, match="--encoding"):
        read(tmp_path / "t.csv", content, encoding="utf-8")


@pytest.mark.parametrize("option", ["--decimal ,", ""])
def test_a_model_remembers_how_its_file_was_read(option, cli):
    rows = "".join(f"1.{row + 100}\t2.{row * 7 + 100}\t{row},5\n" for row in range(30))
    Path("old.tsv").write_text("400\t410\t420\n" + rows)
    Path("new.tsv").write_text("400\t410\t420\n1.500\t2.500\t50\n")
    cli(f"train old.tsv {option} --header yes --generations 2 --out run")
    cli("score run new.tsv --out scores.parquet")
    wanted = Autoencoder.load("run").reconstruction_error([[1500, 2500, 50]])
    assert pl.read_parquet("scores.parquet")["error"].to_list() == wanted.tolist()


def test_notes_are_passed_over_and_a_dash_costs_its_column_no_digit(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Saved in", 2024])
        sheet = book.add_worksheet()
        for place, row in enumerate([["a", "b"], [4.9e-11, 1.5], ["-", 2], [1 / 3, "2.5"]]):
            sheet.write_row(place, 0, row)
    np.testing.assert_array_equal(
        read(tmp_path / "t.xlsx")[1], [[4.9e-11, 1.5], [np.nan, 2], [1 / 3, 2.5]]
    )


def test_spellings_of_one_class_are_one_and_a_missing_one_is_none(cli):
    kinds = ["1", "0", "1.0", "NA", "none"] * 6
    pl.DataFrame(VALUES).with_columns(kind=pl.Series(kinds)).write_csv("t.csv")
    assert "row 4 (line 5) has a missing value" in cli("train t.csv --target kind", 2).err
    printed = cli("train t.csv --target kind --missing drop --generations 2 --out run").err
    assert "6 of 30 rows are dropped" in printed
    cli("predict run t.csv --out classes.parquet")
    assert pl.read_parquet("classes.parquet")["kind"].to_list() == kinds
    assert Classifier.load("run").classes_.tolist() == ["0", "1", "none"]


def test_names_that_the_terminal_lacks_or_would_obey_do_no_harm(tmp_path):
    (tmp_path / "t.csv").write_text("Δp,\x1b[2Jb,c\n" + lines(), encoding="utf-8")
    done = subprocess.run(
        [*COMMAND, "train", "t.csv", "--generations", "2"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=True,
    )
    assert rb"\u0394p, \x1b[2Jb, c" in done.stdout
    assert b"\x1b" not in done.stdout + done.stderr


def test_a_message_dumps_neither_a_long_cell_nor_a_library(cli):
    Path("long.csv").write_text(CLEAN + "1,2," + "x" * 5000 + "\n")
    assert len(cli("train long.csv", 2).err) < 400
    for name in ("t.parquet", "t.xlsx", "t.npy"):
        Path(name).write_text(CLEAN)
        assert f"{name}: it is damaged, or " in cli(f"train {name}", 2).err


@pytest.mark.parametrize(
    "cell",
    [
        *("2024-03-05T18:30:00", "2024/3/5 18:30", "05.03.2024 18:30", "5/3/24 6:30 PM"),
        *("5 March 2024, 18:30", "Tue, Mar 5, 2024 18:30:00.0", "05-Mar-24 18:30"),
        *("2024-03-05 20:30:00+02:00", "2024-03-05T18:30:00Z"),
    ],
)
def test_spellings_of_one_time(cell):
    assert parse_time(cell, True) == datetime(2024, 3, 5, 18, 30, tzinfo=UTC).timestamp()
