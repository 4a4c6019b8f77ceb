"""Stated limits, and the check of a job's size against free memory."""

from evoae_rs.errors import InputError
from evoae_rs.system.memory import available_memory

MAX_GENES = 500_000_000
MAX_POPULATION = 100_000
MAX_PARENTS = 256
MAX_COLUMNS = 1_000_000
MAX_LAYERS = 64
MAX_UNPACKED_BYTES = 256 * 2**30
MAX_RUNS = 100_000


def check_memory(size: float, what: str, advice: str) -> None:
    """Refuse a job before it allocates more than there is."""
    if size > 2**26 and size > (free := available_memory()):
        raise InputError(
            f"{what} needs about {size / 2**30:,.1f} GiB of memory and {free / 2**30:,.1f} GiB is "
            f"free; {advice}"
        )


def check_unpacked(size: int, what: object) -> None:
    """Refuse a file whose contents would be too large."""
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{what} claims {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES // 2**30} GiB"
        )
    check_memory(size, f"reading {what}", "use fewer rows or columns")


def check_columns(count: int) -> None:
    """Refuse data that is too wide."""
    if count > MAX_COLUMNS:
        raise InputError(f"the data has {count:,} columns, and the limit is {MAX_COLUMNS:,}")
