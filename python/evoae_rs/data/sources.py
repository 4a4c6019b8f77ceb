"""What DATA names: a built-in set, a download, a folder of IDX files or a file."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.downloads import DOWNLOADS, fetch
from evoae_rs.data.idx import find_idx, is_idx, read_idx
from evoae_rs.data.npy import read_npy, read_npz
from evoae_rs.errors import InputError, nearest
from evoae_rs.settings.options import Reading

if TYPE_CHECKING:
    from evoae_rs.data.table import Table

NAMES = ("digits", *DOWNLOADS)
_GRID = ("decimal", "header", "skip_rows")
#: The options that each kind of source takes. A file of any other extension is text.
_OPTIONS = {
    "text": ("separator", "encoding", *_GRID),
    "xlsx": ("sheet", *_GRID),
    "npz": ("sheet",),
}
_KINDS = {".npy": "npy", ".npz": "npz", ".parquet": "parquet", ".pq": "parquet"}
_KINDS |= {".xlsx": "xlsx", ".xlsm": "xlsx"}
#: Files that are not tables of separated values, though some are text.
_OTHERS = (".json", ".jsonl", ".ndjson", ".xml", ".html", ".xls", ".ods", ".zip", ".arff", ".pkl")


def locate(data: str, base: Path = Path()) -> str:
    """Return a set's name, or an absolute path. `./mnist` is a folder and `mnist` the download."""
    return data if data in NAMES else str((base / Path(data).expanduser()).absolute())


def _kind_of(data: str) -> str:
    path = Path(data)
    if data in NAMES or path.is_dir():
        return "set"
    if not path.exists():
        raise InputError(f"no such file or folder: {data}{nearest(path.name, NAMES)}")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix in _OTHERS:
        raise InputError(
            f"{data} cannot be read: save it as a csv, tsv, parquet, xlsx, npy, npz or IDX file"
        )
    return "idx" if is_idx(path) else _KINDS.get(path.suffix.lower(), "text")


def open_source(data: str, options: Reading, habits: Columns | None = None) -> "Dataset | Table":
    """Read an array, or open a table. A model's `habits` settle what a file leaves open."""
    path, kind = Path(data), _kind_of(data)
    for option in fields(Reading):
        if getattr(options, option.name) is not None and option.name not in _OPTIONS.get(kind, ()):
            raise InputError(f"{option.name.replace('_', '-')} would do nothing for {data}")
    if data == "digits":
        return _digits()
    if kind == "set":
        return _idx_folder(fetch(data) if data in DOWNLOADS else path)
    if kind in ("idx", "npy"):
        return Dataset.of_array(read_idx(path) if kind == "idx" else read_npy(path))
    if kind == "npz":
        rows, labels, test, test_labels = read_npz(path, options.sheet)
        dataset = Dataset.of_array(rows, labels)
        dataset.test = None if test is None else Dataset.of_array(test, test_labels)
        return dataset
    from evoae_rs.data import table, text, workbook

    if kind == "parquet":
        return table.open_parquet(path)
    return (workbook.open_workbook if kind == "xlsx" else text.open_text)(path, options, habits)


def load(data: str, options: Reading, habits: Columns | None = None) -> Dataset:
    """Read all of a source."""
    source = open_source(data, options, habits)
    return source if isinstance(source, Dataset) else Dataset.of_table(source)


def load_with_test(
    data: str, test: str | None, options: Reading, habits: Columns | None = None
) -> Dataset:
    """Read a source, with other test rows in place of its own if they are named."""
    dataset = load(data, options, habits)
    if test is not None:
        names, alike = tuple(dataset.names), _kind_of(test) == _kind_of(data)
        habits = Columns(names, names, dataset.named, decimal=dataset.decimal)
        other = load(test, options if alike else Reading(), habits)
        dataset.test = other.test or other
    return dataset


def _digits() -> Dataset:
    """Return the handwritten digits of Alpaydin and Kaynak that scikit-learn ships."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    dataset = Dataset.of_array(digits.images, digits.target)
    dataset.divisor = 16.0
    return dataset


def _idx_folder(folder: Path) -> Dataset:
    def part(*, test: bool) -> Dataset | None:
        images, labels = (find_idx(folder, kind, test=test) for kind in ("images", "labels"))
        if images is None:
            return None
        return Dataset.of_array(read_idx(images), None if labels is None else read_idx(labels))

    dataset = part(test=False)
    if dataset is None:
        raise InputError(
            f"{folder} holds no IDX file of training images, such as train-images-idx3-ubyte.gz"
        )
    dataset.test = part(test=True)
    return dataset
