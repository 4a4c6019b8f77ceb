"""Replacing several files of a folder at one stroke, and leaving the rest of it alone.

A rename replaces one file. So each old file first becomes a link to itself through one shared
link, a rename turns that link to the new files, and those then take the places of their links.
Whoever looks, at whatever moment, finds all of the old files or all of the new.
"""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from evoae_rs.storage.files import sync_folder, write_bytes

#: The folder of new files, from the moment at which the swap is bound to happen.
_READY = ".evoae-rs-ready"
_PLAN, _OLD, _SHARED, _SPARE = ".plan.json", ".old", ".current", ".link"


def swap(folder: Path, source: Path, new: Sequence[str], stale: Sequence[str]) -> None:
    """Move the files `new` from `source`, a folder that is used up, and remove those of `stale`."""
    write_bytes(source / _PLAN, json.dumps({"new": new, "stale": stale}).encode())
    source.rename(folder / _READY)
    sync_folder(folder)
    finish_swap(folder)


def finish_swap(folder: Path) -> None:
    """Carry out whatever is left of a swap. The caller holds the folder's lock."""
    ready = folder / _READY
    if (ready / _PLAN).exists():
        plan = json.loads((ready / _PLAN).read_bytes())
        names = [*plan["new"], *plan["stale"]]
        if any(
            not (folder / name).parent.resolve().is_relative_to(folder.resolve()) for name in names
        ):
            raise OSError(f"{ready / _PLAN} names a file outside {folder}")
        # On a file system without links the files change one by one, and this is run again.
        with suppress(OSError):
            _turn_links(folder, names)
        for name in plan["stale"]:
            (folder / name).unlink(missing_ok=True)
        for name in plan["new"]:
            if (ready / name).exists():
                (ready / name).replace(folder / name)
        sync_folder(folder)
        (ready / _PLAN).unlink()
    shutil.rmtree(ready, ignore_errors=True)


def _turn_links(folder: Path, names: Sequence[str]) -> None:
    ready = folder / _READY
    old, shared = ready / _OLD, ready / _SHARED
    if not shared.is_symlink():
        shutil.rmtree(old, ignore_errors=True)
        for name in names:
            if (folder / name).exists():
                (old / name).parent.mkdir(parents=True, exist_ok=True)
                (old / name).hardlink_to((folder / name).resolve())
                sync_folder((old / name).parent)
        shared.symlink_to(_OLD)
        sync_folder(ready)
    if shared.readlink() == Path(_OLD):
        for name in names:
            _link(ready, folder / name, os.path.relpath(shared / name, (folder / name).parent))
        _link(ready, shared, ".")


def _link(ready: Path, path: Path, target: str) -> None:
    """Put a symbolic link in the place of `path`."""
    spare = ready / _SPARE
    spare.unlink(missing_ok=True)
    spare.symlink_to(target)
    spare.replace(path)
    sync_folder(path.parent)
