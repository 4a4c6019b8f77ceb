"""Settings: their declarations, and their way from a mapping to a complete set and back."""

import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from evoae_rs.errors import InputError, nearest, reading
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.options import Settings as Settings

DECLARED = declarations(Settings)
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


def with_defaults(given: Settings, *, refuse_unused: bool = True) -> Settings:
    """Fill in the declared defaults, and refuse or drop each setting that would do nothing."""
    settings = replace(given)
    for name, declared in DECLARED.items():
        value = getattr(settings, name)
        if need := declared.unmet(settings):
            if refuse_unused and value is not None and value is not False:
                raise InputError(
                    f"{KEYS[name].replace('_', '-')} would do nothing under {settings.method}: "
                    f"{need.reason}"
                )
            value = None
        elif value is None:
            value = declared.default(settings) if callable(declared.default) else declared.default
        setattr(settings, name, value)
    return settings


def as_mapping(settings: Settings) -> dict[str, Any]:
    """Return the settings that are set and that a file can hold, under their TOML keys."""
    values = {key: getattr(settings, name) for name, key in KEYS.items()}
    if not isinstance(settings.test, str):
        del values["test"]
    return {
        key: value for key, value in values.items() if isinstance(value, str | int | float | tuple)
    }


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file."""
    with reading(path, OSError, ValueError, RecursionError):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
