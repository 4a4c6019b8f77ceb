"""The run folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from evoae_rs.data.sources import locate
from evoae_rs.errors import InputError
from evoae_rs.settings import Settings, as_mapping, parse, read_toml
from evoae_rs.storage.files import FORMAT_VERSION, check_version, contents, write_bytes
from evoae_rs.storage.model_file import MODEL

CONFIG, HISTORY, SUMMARY, CHECKPOINT = (
    "config.toml",
    "history.parquet",
    "summary.parquet",
    "checkpoint.safetensors",
)
#: In the order of writing. A summary comes last, so it vouches for the others.
FILES = (CONFIG, CHECKPOINT, MODEL, HISTORY, SUMMARY)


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
    check_version(values.pop("format_version", FORMAT_VERSION), path)
    return located(parse(values), path.parent)


@dataclass(frozen=True)
class RunFolder:
    """The files of one run."""

    path: Path

    def check_free(self, *, overwrite: bool) -> None:
        """Refuse a folder that holds anything, or with `overwrite`, anything but a run."""
        if not contents(self.path):
            return
        if not overwrite:
            raise InputError(
                f"{self.path} already exists and is not empty; choose another --out, "
                "add --overwrite, or use `evoae-rs resume`"
            )
        if not (self.path / CONFIG).is_file() or "format_version" not in read_toml(
            self.path / CONFIG
        ):
            raise InputError(f"{self.path} is not a run folder, so it will not be overwritten")

    def clear(self) -> None:
        """Remove an earlier run's files."""
        for name in ("report.html", *reversed(FILES[1:])):
            (self.path / name).unlink(missing_ok=True)

    def write_config(self, settings: Settings) -> None:
        """Write the settings, from which `train --config` repeats the run."""
        write_bytes(
            self.path / CONFIG,
            tomli_w.dumps({"format_version": FORMAT_VERSION, **as_mapping(settings)}).encode(),
        )

    def read_config(self) -> dict[str, Any]:
        """Read the settings."""
        if not (self.path / CONFIG).is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {CONFIG}")
        return read_config(self.path / CONFIG)
