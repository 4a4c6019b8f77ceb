"""NumPy's npy and npz files. Nothing is unpickled."""

import math
import tokenize
import zipfile
import zlib
from pathlib import Path
from typing import IO

from numpy.lib import format as npy

from evoae_rs.arrays import Array
from evoae_rs.data.idx import DEFLATE_RATIO
from evoae_rs.errors import InputError, listing, reading
from evoae_rs.limits import check_unpacked

_FAULTS = (OSError, ValueError, EOFError, SyntaxError, TypeError, tokenize.TokenError)
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, RuntimeError)
_DAMAGED = "it is damaged, or NumPy did not save it"
_ROWS = ("x_train", "x", "data", "images")
_LABELS = ("y_train", "y", "labels", "target")


def _read(file: IO[bytes], held: int, path: Path) -> Array:
    header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = header(file)
    size = math.prod(shape) * dtype.itemsize
    if dtype.hasobject:
        raise InputError(f"{path} holds Python objects, which are never unpickled; save numbers")
    if size > held:
        raise InputError(
            f"{path} is truncated: its header claims {size:,} bytes, more than it holds"
        )
    check_unpacked(size, path)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_npy(path: Path) -> Array:
    """Read an npy file."""
    with reading(path, *_FAULTS, reason=_DAMAGED), path.open("rb") as file:
        return _read(file, path.stat().st_size, path)


def read_npz(
    path: Path, chosen: str | None
) -> tuple[Array, Array | None, Array | None, Array | None]:
    """Return an npz file's rows and, where it has them, its labels, test rows and test labels."""
    with reading(path, *_FAULTS, *_ZIP_FAULTS, reason=_DAMAGED), zipfile.ZipFile(path) as archive:
        members = {info.filename.removesuffix(".npy").lower(): info for info in archive.infolist()}

        def first(*names: str) -> Array | None:
            info = next((members[name] for name in names if name in members), None)
            if info is None:
                return None
            with archive.open(info) as file:
                return _read(file, min(info.file_size, path.stat().st_size * DEFLATE_RATIO), path)

        rows = (
            first(chosen.lower()) if chosen else first(*(members if len(members) == 1 else _ROWS))
        )
        if rows is None:
            raise InputError(f"{path} holds the arrays {listing(members)}; choose one with --sheet")
        if chosen:
            return rows, None, None, None
        return rows, first(*_LABELS) if len(members) > 1 else None, first("x_test"), first("y_test")
