"""IDX files, the format of MNIST."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from evoae_rs.arrays import Array
from evoae_rs.errors import InputError, listing, reading
from evoae_rs.limits import check_unpacked

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
#: Deflate cannot pack more than this many bytes into one.
DEFLATE_RATIO = 1032
_PIECE = 2**22


def is_idx(path: Path) -> bool:
    """Whether the name is that of an IDX file, such as t10k-images-idx3-ubyte.gz or rows.idx."""
    return bool(re.search(r"(idx\d?|ubyte)(\.gz)?$", path.name.lower()))


def read_idx(path: Path) -> Array:
    """Read an IDX file, gzipped or not."""
    packed = path.suffix.lower() == ".gz"
    with (
        reading(path, OSError, EOFError, zlib.error, struct.error),
        gzip.open(path) if packed else path.open("rb") as file,
    ):
        zeros, kind, dimensions = struct.unpack(">HBB", file.read(4))
        if zeros or kind not in _TYPES or not 1 <= dimensions <= 8:
            raise InputError(f"{path} is not an IDX file: its first four bytes are wrong")
        shape, dtype = (
            struct.unpack(f">{dimensions}I", file.read(4 * dimensions)),
            np.dtype(_TYPES[kind]),
        )
        size = math.prod(shape) * dtype.itemsize
        truncated = InputError(
            f"{path} is truncated: its header claims {size:,} bytes, more than it holds"
        )
        if size > path.stat().st_size * (DEFLATE_RATIO if packed else 1):
            raise truncated
        if not size:
            raise InputError(f"{path} holds no values")
        check_unpacked(size, path)
        raw = np.empty(size, np.uint8)
        for start in range(0, size, _PIECE):
            if file.readinto(raw[start : start + _PIECE].data) < min(_PIECE, size - start):
                raise truncated
        if file.read(1):
            raise InputError(f"{path} holds more than the {size:,} bytes that its header claims")
    return raw.view(dtype).reshape(shape)


def find_idx(folder: Path, kind: str, *, test: bool) -> Path | None:
    """Return a folder's file of `images` or `labels`, for training or for testing."""
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.is_file() and is_idx(path)
        if ("label" in path.name.lower()) == (kind == "labels")
        if bool(re.search("t10k|test", path.name.lower())) == test
    ]
    if len({path.name.removesuffix(".gz") for path in files}) > 1:
        raise InputError(
            f"{folder} holds several sets of {kind} ({listing(path.name for path in files)}); "
            "name one file"
        )
    return files[0] if files else None
