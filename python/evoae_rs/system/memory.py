"""How much memory this process can still take."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

#: By a line's controllers in /proc/self/cgroup: the folder, and its files of limit and use.
_CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}
#: Address space for the libraries that are loaded, and the threads that they start, to save a run.
_LATE_MAPPINGS = 2**29
_LEAST_ULIMIT = 900 * 2**20


def shared_memory(root: Path = Path("/")) -> int:
    """Return the bytes left for this process and its children together."""
    import psutil

    return max(0, min([int(psutil.virtual_memory().available), *_cgroup_room(root)]))


def available_memory() -> int:
    """Return the bytes left for this process, which `ulimit` may hold to less."""
    return max(0, min([shared_memory(), *_ulimit_room()]))


def _cgroup_room(root: Path) -> Iterator[int]:
    """Yield what is left in the process's control group and in each one above it."""
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, own = line.split(":", 2)
        for controller in _CGROUPS.keys() & controllers.split(","):
            mount, limit, use, prefix = _CGROUPS[controller]
            group = PurePosixPath(own.lstrip("/"))
            for folder in (root / mount / level for level in (group, *group.parents)):
                # A level may be hidden by a container, or have the limit `max`.
                with suppress(OSError, ValueError):
                    room = int((folder / limit).read_text()) - int((folder / use).read_text())
                    yield room + _file_cache(folder, prefix)


def _file_cache(folder: Path, prefix: str) -> int:
    """Return the part of a group's use that the kernel takes back before it kills anything."""
    path = folder / "memory.stat"
    counts = dict(map(str.split, path.read_text().splitlines() if path.exists() else ()))
    return sum(int(counts.get(f"{prefix}{name}", 0)) for name in ("active_file", "inactive_file"))


def _ulimits() -> dict[str, int]:
    """Return the limits of `ulimit` that are set, by psutil's name for what each one limits."""
    if sys.platform != "linux":
        return {}
    import resource

    kinds = {"vms": resource.RLIMIT_AS, "data": resource.RLIMIT_DATA}
    limits = {name: resource.getrlimit(kind)[0] for name, kind in kinds.items()}
    return {name: limit for name, limit in limits.items() if limit != resource.RLIM_INFINITY}


def _ulimit_room() -> Iterator[int]:
    import psutil

    for name, limit in _ulimits().items():
        yield limit - getattr(psutil.Process().memory_info(), name) - _LATE_MAPPINGS


def fit_within_ulimit() -> None:
    """Prepare a process of our own for `ulimit`, under which polars would abort it if short."""
    if limits := _ulimits():
        if min(limits.values()) < _LEAST_ULIMIT:
            raise MemoryError(
                f"ulimit allows {min(limits.values()) // 2**20:,} MiB, and the libraries alone "
                f"need {_LEAST_ULIMIT // 2**20:,}; raise it"
            )
        import ctypes

        # glibc would reserve 64 MiB for each thread. -8 is its M_ARENA_MAX.
        getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(-8, 1)
