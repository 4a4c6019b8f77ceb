"""Writing whole files or none, locking folders, and versioned tensor files."""

import json
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from evoae_rs import __version__
from evoae_rs.arrays import Array
from evoae_rs.errors import InputError, reading
from evoae_rs.limits import check_unpacked

if TYPE_CHECKING:
    import polars as pl

#: The version of every stored format. A release that changes one raises it and migrates the old.
FORMAT_VERSION = 1
#: One metadata key holds everything as JSON: several would be written in a random order.
_KEY = "evoae"
_PARTIAL = ".partial"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` once it is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{_PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except (OSError, SafetensorError) as fault:
        raise OSError(
            f"cannot write {path}: {getattr(fault, 'strerror', None) or fault}"
        ) from fault
    finally:
        if partial.exists():
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_frame(path: Path, frame: "pl.DataFrame") -> None:
    """Write a Parquet file whole."""
    from io import BytesIO

    frame.write_parquet(content := BytesIO(), metadata={"format_version": str(FORMAT_VERSION)})
    write_bytes(path, content.getvalue())


def read_frame(path: Path) -> "pl.DataFrame":
    """Read a Parquet file of results."""
    import polars as pl

    with reading(path, OSError, ValueError, pl.exceptions.PolarsError):
        check_version(int(pl.read_parquet_metadata(path).get("format_version", 1)), path)
        return pl.read_parquet(path, glob=False)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other writers. The lock dies with its process."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    with held:
        for left in (*folder.glob(f".*{_PARTIAL}"), *folder.glob(".tmp??????")):
            left.unlink()
        yield


def contents(folder: Path) -> list[Path]:
    """Return what a folder holds, apart from locks and other hidden files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    return [path for path in folder.glob("*") if not path.name.startswith(".")]


def check_version(version: object, path: Path, written_by: object = None) -> None:
    """Refuse a file of a format that this release does not know."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} has no valid format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, "
            f"from a newer evoae-rs{f' ({written_by})' if written_by else ''}; "
            f"this one ({__version__}) reads up to version {FORMAT_VERSION}, so upgrade it"
        )


def write_tensors(path: Path, kind: str, tensors: dict[str, Array], facts: dict[str, Any]) -> None:
    """Write a safetensors file whole."""
    header = {"format": kind, "format_version": FORMAT_VERSION, "version": __version__, **facts}
    with replacing(path) as partial:
        save_file(
            {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()},
            partial,
            {_KEY: json.dumps(header)},
        )


def damage_in(path: Path) -> AbstractContextManager[None]:
    """Name the file in whatever goes wrong while its contents are taken apart."""
    return reading(
        path,
        SafetensorError,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    )


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read a file of `write_tensors`."""
    with damage_in(path):
        check_unpacked(path.stat().st_size, path)
        with safe_open(path, "numpy") as file:
            facts = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if facts.get("format") != kind:
                raise InputError(f"{path} is not an evoae-rs {kind} file")
            check_version(facts["format_version"], path, facts.get("version"))
            return {name: file.get_tensor(name) for name in file.keys()}, facts  # noqa: SIM118
