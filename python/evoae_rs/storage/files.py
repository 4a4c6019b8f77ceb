"""Writing whole files or none, and locking folders. Hidden names of ours all hold `evoae-rs`."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evoae_rs.errors import InputError
from evoae_rs.system.signals import interruptible

_LOCK, _PARTIAL = ".evoae-rs-lock", ".evoae-rs-partial"


def sync_folder(folder: Path) -> None:
    """Put a folder's renames on disk, where its file system can be asked to."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as fault:
        if fault.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EACCES):
            raise


def make_folder(folder: Path) -> None:
    """Make a folder and any missing ones above it, and put them on disk."""
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync_folder(each.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` once it is whole and on disk."""
    try:
        make_folder(path.parent)
        # A folder also catches any temporary file that a library makes beside its target.
        with interruptible(), TemporaryDirectory(_PARTIAL, ".", path.parent) as folder:
            partial = Path(folder, path.name)
            partial.touch()
            mode = partial.stat().st_mode
            yield partial
            partial.chmod(mode)
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(path)
        sync_folder(path.parent)
    except OSError as fault:
        raise OSError(f"cannot write {path}: {fault.strerror or fault}") from fault


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file whole."""
    with replacing(path) as partial:
        partial.write_bytes(content)


def remove_partials(folder: Path) -> None:
    """Remove what writers that were killed have left in a folder."""
    for left in folder.glob(f".*{_PARTIAL}"):
        shutil.rmtree(left, ignore_errors=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other writers. The lock dies with its process."""
    from filelock import FileLock, Timeout

    make_folder(folder)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    with held:
        remove_partials(folder)
        yield


def contents(folder: Path) -> list[Path]:
    """Return what a folder holds, apart from locks and other hidden files."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, not a folder")
    return [path for path in folder.glob("*") if not path.name.startswith(".")]
