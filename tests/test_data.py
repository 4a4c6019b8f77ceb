import hashlib
import struct
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from evoae_rs.data import downloads
from evoae_rs.data.sources import load
from evoae_rs.settings.options import Reading
from support import idx_bytes, read

VARIATIONS = {
    "clean": lambda text: text,
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "byte-order mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,,,,,,\n", 5) + "\n \n",
    "title": lambda text: 'Plant 7, line "B"\nExported,today\n\n' + text,
    "padded title": lambda text: "Plant 7,,,,,,,\n,,,,,,,\n" + text,
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "spaces": lambda text: text.replace(",", " , "),
    "quotes": lambda text: "".join(
        '"' + line.replace(",", '","') + '"\n' for line in text.splitlines()
    ),
    "trailing separators": lambda text: text.replace("\n", ",\n"),
    "row index": lambda text: "".join(
        f"{place - 1 if place else ''},{line}\n" for place, line in enumerate(text.splitlines())
    ),
    "no last newline": str.strip,
}


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_table_as_people_save_it_reads_as_the_clean_one(name, table, tmp_path):
    names, values = read(tmp_path / "t.CSV", VARIATIONS[name](table.write_csv()))
    assert names == table.columns[2:]
    np.testing.assert_array_equal(values, table[:, 2:])


def test_a_table_without_a_header_loses_no_row_and_is_matched_by_place(cli, table):
    table.write_csv("named.csv")
    table.write_csv("bare.csv", include_header=False)
    table.rename(str.upper).write_csv("upper.csv")
    np.testing.assert_array_equal(read(Path("bare.csv"))[1], table[:, 2:])
    cli("train named.csv --generations 5 --out run")
    for name in ("named", "bare", "upper"):
        cli(f"score run {name}.csv --out {name}.parquet")
        assert pl.read_parquet(f"{name}.parquet").rows() == pl.read_parquet("named.parquet").rows()


def test_a_workbook_with_a_title_reads_exactly(table, tmp_path):
    table = table.with_columns(pl.col("s0") * 1e-13, pl.col("s1") / 7)
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet("log")
        sheet.write(1, 1, "Plant 7")
        for place, row in enumerate([table.columns, *table.rows()]):
            sheet.write_row(place + 3 + (place > 9), 1, row)
        book.add_worksheet("older").write_column(0, 0, ["s0", 1, 2])
    with pytest.raises(ValueError, match=r"log, older.*--sheet"):
        read(tmp_path / "t.xlsx")
    names, values = read(tmp_path / "t.xlsx", sheet="log")
    assert names == table.columns[2:]
    np.testing.assert_allclose(values, table[:, 2:], rtol=1e-14)


def test_types_come_from_the_whole_column(tmp_path):
    names, values = read(tmp_path / "t.csv", "a,b,c\n" + "1,,3.5\n7,,2\n" * 40_000 + "2.5,4,NA\n")
    assert names == ["a", "b", "c"]
    np.testing.assert_array_equal(values[-1], [2.5, 4, np.nan])


def test_ids_times_and_labels_are_not_features(table, tmp_path):
    extras = {
        "n": range(120),
        "stamp": range(10**9, 10**9 + 7200, 60),
        "label": [0, 1] * 60,
        "sensor_id": [7, 3] * 60,
        "rpm": [900, 950] * 60,
    }
    assert read(tmp_path / "t.csv", table.hstack(pl.DataFrame(extras)).write_csv())[0] == [
        *table.columns[2:],
        "rpm",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1.5,2\n3,4\n5,6x\n", r"row 3 \(line 4\), column 'b': '6x'"),
        ("a;b\n1,234;2\n3,100;5\n", "--decimal"),
        ("a;b\n1.234;2\n3.100;5\n", "--decimal"),
        ("a;b\n1,5;2,5\n3,5;5,5\n0.5;1\n", "'0.5' is not a number"),
        ("a,b\n1.5,2\n3,4,5\n1,1\n2,2\n", "line 3 has more cells"),
        ("a,a\n1,2\n", "named 'a'"),
        ("a,b\n1.5,2%\n3,4%\n", "unit"),
        ("a,b\n1.5,2-\n3,4-\n1,7\n", "a sign, such as '2-'"),
        ("n,a,b\nx,1,2.5\ny,3,4\nTotal,4,6.5\n", "sum up"),
        ("400,410,420\n.1,.2,.3\n.2,.3,.1\n", "--header"),
        ("x\n1,5\n2,5\n3,5\n", "--skip-rows"),
        ("a,b\n1.5,inf\n", "infinite"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        ("a,b\nx,y\nz,w\n", "none of the columns"),
    ],
)
def test_what_is_ambiguous_or_wrong_is_named(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "t.csv", content)


def test_options_settle_what_is_ambiguous(tmp_path):
    path = tmp_path / "t.csv"
    assert read(path, "a;b\n1,234;2\n", decimal=",")[1].tolist() == [[1.234, 2]]
    assert read(path, "a;b\n1,234;2\n", decimal=".")[1].tolist() == [[1234, 2]]
    assert read(path, "a;b\n1.234,5;\u22122\n")[1].tolist() == [[1234.5, -2]]
    assert read(path, "400,410,420\n.1,.2,.3\n", header=True)[0] == ["400", "410", "420"]
    assert read(path, "p q\na b\n1.5 2\n", skip_rows=1, separator=" ")[0] == ["a", "b"]


def test_npz_files_and_their_test_rows(tmp_path, rows):
    np.savez(tmp_path / "one.npz", rows)
    np.savez_compressed(
        tmp_path / "keras.npz",
        x_train=rows,
        y_train=np.arange(200),
        x_test=rows[:7],
        y_test=np.arange(7),
    )
    np.savez(tmp_path / "two.npz", a=rows, b=rows[:3])
    assert (read(tmp_path / "one.npz")[1] == rows).all()
    assert len(load(str(tmp_path / "keras.npz"), Reading()).test.labels) == 7
    assert len(read(tmp_path / "two.npz", sheet="b")[1]) == 3
    with pytest.raises(ValueError, match="a, b; choose"):
        read(tmp_path / "two.npz")


def test_a_header_that_claims_too_much_is_refused_and_nothing_is_unpickled(tmp_path):
    with pytest.raises(ValueError, match="header claims"):
        read(tmp_path / "big.idx", struct.pack(">HBB3I", 0, 8, 3, 2**31, 2**31, 28) + bytes(100))
    with (tmp_path / "big.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 10**6)}
        )
    with pytest.raises(ValueError, match="header claims"):
        read(tmp_path / "big.npy")
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with pytest.raises(ValueError, match="never unpickled"):
        read(tmp_path / "objects.npy")


def test_a_named_set_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    contents = [
        idx_bytes(array, packed=True)
        for array in (np.ones((9, 2, 2)), np.ones(9), np.ones((4, 2, 2)), np.ones(4))
    ]
    for name, content in zip(downloads.FILES, contents, strict=True):
        (tmp_path / name).write_bytes(content)
    sums = tuple(f"md5:{hashlib.md5(content).hexdigest()}" for content in contents)
    monkeypatch.setenv("EVOAE_DATA", str(tmp_path / "cache"))
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        monkeypatch.setitem(downloads.DOWNLOADS, "mnist", downloads.Download(url, sums))
        monkeypatch.setitem(
            downloads.DOWNLOADS, "fashion-mnist", downloads.Download(url, sums[::-1])
        )
        assert load("mnist", Reading()).array.shape == (9, 4)
        with pytest.raises(ValueError, match="does not match"):
            load("fashion-mnist", Reading())
        server.shutdown()
    assert load("mnist", Reading()).test.array.shape == (4, 4)
