"""The run folder."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from evoae_rs.data.sources import locate
from evoae_rs.errors import InputError, OccupiedError
from evoae_rs.settings import as_mapping, parse, read_toml
from evoae_rs.storage.files import contents, locked, write_bytes
from evoae_rs.storage.frames import frame_metadata
from evoae_rs.storage.model_file import MODEL
from evoae_rs.storage.report_files import PARTS, report_files
from evoae_rs.storage.swap import finish_swap, swap
from evoae_rs.storage.tensors import has_our_facts
from evoae_rs.storage.versions import FORMAT_VERSION, check_version, upgrade_settings

CONFIG, COLUMNS, HISTORY, SUMMARY, CHECKPOINT = (
    "config.toml",
    "columns.parquet",
    "history.parquet",
    "summary.parquet",
    "checkpoint.safetensors",
)
#: In the order of writing. A summary comes last, so it vouches for the others.
FILES = (CONFIG, CHECKPOINT, MODEL, COLUMNS, HISTORY, SUMMARY)
#: Where a run that is to replace another is kept until it has ended.
_NEXT = ".evoae-rs-next"


def located(values: dict[str, Any], base: Path = Path()) -> dict[str, Any]:
    """Make the paths among parsed settings absolute."""
    paths = {
        name: locate(values[name], base)
        for name in ("data", "test", "from_run")
        if isinstance(values.get(name), str)
    }
    return values | paths


def read_config(path: Path) -> dict[str, Any]:
    """Read settings from a TOML file. Relative paths in it start from its own folder."""
    values = read_toml(path)
    check_version(version := values.pop("format_version", FORMAT_VERSION), path)
    return located(upgrade_settings(parse(values), version), path.parent)


@dataclass(frozen=True)
class RunFolder:
    """The files of one run."""

    path: Path

    def check_free(self, *, overwrite: bool) -> None:
        """Refuse a folder that holds anything, or with `overwrite`, anything but a run."""
        if not contents(self.path):
            return
        if not overwrite:
            raise OccupiedError(f"{self.path} already exists and is not empty")
        config = self.path / CONFIG
        if not config.is_file() or "format_version" not in read_toml(config):
            raise InputError(f"{self.path} is not a run folder, so it will not be overwritten")
        for path in (self.path / name for name in FILES[1:]):
            if is_foreign(path):
                raise InputError(f"{path} was not written by evoae-rs; move it away first")

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the folder against other writers, and complete a replacement that was cut short."""
        with locked(self.path):
            finish_swap(self.path)
            yield

    @contextmanager
    def for_new_run(self) -> Iterator["RunFolder"]:
        """Yield where a new run is written: here, or aside while an old run is here."""
        aside = self.path / _NEXT
        shutil.rmtree(aside, ignore_errors=True)
        try:
            yield RunFolder(aside) if contents(self.path) else self
        finally:
            if not (aside / CHECKPOINT).exists():
                shutil.rmtree(aside, ignore_errors=True)

    def latest(self) -> "RunFolder":
        """Return where the run is that was started last."""
        return RunFolder(self.path / _NEXT) if (self.path / _NEXT / CONFIG).exists() else self

    def publish(self) -> None:
        """Put an ended run that was written aside in the place of the old run and its report."""
        if self.path.name == _NEXT:
            home = self.path.parent
            finish_swap(home)
            if self.path.exists():
                swap(home, self.path, FILES, stale := report_files(home))
                if stale:
                    with suppress(OSError):
                        (home / PARTS).rmdir()

    def write_config(self, applied: Mapping[str, Any]) -> None:
        """Write the settings, from which `train --config` repeats the run."""
        values = {"format_version": FORMAT_VERSION, **as_mapping(applied)}
        write_bytes(self.path / CONFIG, tomli_w.dumps(values).encode())

    def read_config(self) -> dict[str, Any]:
        """Read the settings."""
        if not (self.path / CONFIG).is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {CONFIG}")
        return read_config(self.path / CONFIG)


def is_foreign(path: Path) -> bool:
    """Whether another program wrote what has a run file's name. A damaged file counts as ours."""
    if path.is_file():
        with suppress(InputError):
            if path.suffix == ".parquet":
                return "format_version" not in frame_metadata(path)
            return not has_our_facts(path)
    return path.is_dir()
