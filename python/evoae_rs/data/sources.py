"""What DATA names: a built-in set, a download, a folder of IDX files or a file."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from evoae_rs.data.dataset import Dataset
from evoae_rs.data.downloads import DOWNLOADS, fetch
from evoae_rs.data.idx import find_idx, is_idx, read_idx
from evoae_rs.data.npy import read_npy, read_npz
from evoae_rs.errors import InputError, nearest
from evoae_rs.settings.options import Reading

if TYPE_CHECKING:
    from evoae_rs.data.table import Table

NAMES = ("digits", *DOWNLOADS)
_TEXT = (".csv", ".tsv", ".txt", ".tab")
_GRID = ("decimal", "header", "skip_rows")
_OPTIONS = {
    **dict.fromkeys(_TEXT, ("separator", *_GRID)),
    ".xlsx": ("sheet", *_GRID),
    ".npz": ("sheet",),
}


def locate(data: str, base: Path = Path()) -> str:
    """Return a set's name, or an absolute path. `./mnist` is a folder and `mnist` the download."""
    return data if data in NAMES else str((base / Path(data).expanduser()).absolute())


def open_source(data: str, options: Reading) -> "Dataset | Table":
    """Read an array, or open a table."""
    path = Path(data)
    if data not in NAMES and not path.exists():
        raise InputError(f"no such file or folder: {data}{nearest(path.name, NAMES)}")
    suffix = path.suffix.lower() if path.is_file() else ""
    for option in fields(Reading):
        if getattr(options, option.name) is not None and option.name not in _OPTIONS.get(
            suffix, ()
        ):
            raise InputError(f"{option.name.replace('_', '-')} would do nothing for {data}")
    if data == "digits":
        return _digits()
    if data in DOWNLOADS or path.is_dir():
        return _idx_folder(fetch(data) if data in DOWNLOADS else path)
    if is_idx(path):
        return Dataset.of_array(read_idx(path))
    if suffix == ".npy":
        return Dataset.of_array(read_npy(path))
    if suffix == ".npz":
        rows, labels, test, test_labels = read_npz(path, options.sheet)
        dataset = Dataset.of_array(rows, labels)
        dataset.test = None if test is None else Dataset.of_array(test, test_labels)
        return dataset
    from evoae_rs.data import table

    if suffix in (".parquet", ".pq"):
        return table.open_parquet(path)
    if suffix == ".xlsx":
        return table.open_workbook(path, options)
    if suffix in _TEXT:
        return table.open_text(path, options)
    raise InputError(
        f"cannot tell what {data} holds: use a csv, tsv, parquet, xlsx, npy, npz or IDX file"
    )


def load(data: str, options: Reading) -> Dataset:
    """Read all of a source."""
    source = open_source(data, options)
    return source if isinstance(source, Dataset) else Dataset.of_table(source)


def load_with_test(data: str, test: str | None, options: Reading) -> Dataset:
    """Read a source, with other test rows in place of its own if they are named."""
    dataset = load(data, options)
    if test is not None:
        alike = Path(test).suffix.lower() == Path(data).suffix.lower()
        other = load(test, options if alike else Reading())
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
