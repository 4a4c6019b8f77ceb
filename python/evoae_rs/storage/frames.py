"""Parquet files of results."""

from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING

from evoae_rs.errors import reading
from evoae_rs.storage.files import write_bytes
from evoae_rs.storage.versions import FORMAT_VERSION, check_version

if TYPE_CHECKING:
    import polars as pl


def write_frame(path: Path, frame: "pl.DataFrame") -> None:
    """Write a Parquet file whole."""
    frame.write_parquet(content := BytesIO(), metadata={"format_version": str(FORMAT_VERSION)})
    write_bytes(path, content.getvalue())


def frame_metadata(path: Path) -> dict[str, str]:
    """Read a Parquet file's metadata. Ours has `format_version`."""
    import polars as pl

    with reading(path, OSError, ValueError, pl.exceptions.PolarsError):
        return pl.read_parquet_metadata(path)


def read_frame(path: Path) -> "pl.DataFrame":
    """Read a Parquet file of results."""
    import polars as pl

    with reading(path, OSError, ValueError, pl.exceptions.PolarsError):
        check_version(int(frame_metadata(path).get("format_version", 1)), path)
        return pl.read_parquet(path, glob=False)
