"""Settings: their declarations, and their way from a mapping to `Given` values and back."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evoae_rs.errors import InputError, nearest, reading
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.options import Given as Given

DECLARED = declarations(Given)
KEYS = {name: declared.key or name for name, declared in DECLARED.items()}
BUDGETS = ("generations", "epochs", "seconds")
_NAMES = {key: name for name, key in KEYS.items()} | {name: name for name in KEYS}


def parse(values: Mapping[str, Any]) -> dict[str, Any]:
    """Check settings one by one, and return those that are set under their Python names."""
    parsed = {}
    for key, value in values.items():
        name = _NAMES.get(key.replace("-", "_"))
        if name is None:
            raise InputError(f"unknown setting {key!r}{nearest(key, KEYS.values())}")
        if value is not None:
            parsed[name] = DECLARED[name].parse(value, name)
    return parsed


def overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return parsed settings with changes. A budget among the changes replaces all the old ones."""
    replaced = BUDGETS if changes.keys() & BUDGETS else ()
    return {name: value for name, value in values.items() if name not in replaced} | dict(changes)


def spelt(name: str) -> str:
    """Return a setting's name as the command line and messages spell it."""
    return KEYS[name].replace("_", "-")


def as_mapping(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of some parsed settings that a file can hold, under their TOML keys."""
    return {
        key: values[name]
        for name, key in KEYS.items()
        if isinstance(values.get(name), str if name == "test" else str | int | float | tuple)
    }


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file."""
    with reading(path, OSError, ValueError, RecursionError):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
