"""An experiment's TOML spec, and the runs that it stands for."""

import math
import re
from dataclasses import dataclass
from importlib.resources import files
from itertools import product
from pathlib import Path
from typing import Any

from evoae_rs.data.sources import locate
from evoae_rs.errors import InputError, listing, nearest
from evoae_rs.limits import MAX_RUNS
from evoae_rs.settings import KEYS, overridden, parse, read_toml
from evoae_rs.storage.run_folder import located

_SECTIONS = {
    "data": str,
    "seeds": list | int,
    "title": str,
    "base": dict,
    "grid": dict,
    "variant": list,
    "quick": dict,
}
BUILT_IN = {
    file.name.removesuffix(".toml"): Path(str(file))
    for file in (files(__package__) / "specs").iterdir()
}


@dataclass(frozen=True)
class Cell:
    """One variant at one point of the grid, before seeds."""

    variant: str
    #: The grid's own settings, and then every setting that the spec gives.
    point: dict[str, Any]
    values: dict[str, Any]


@dataclass(frozen=True)
class Spec:
    """A spec that has been checked setting by setting."""

    title: str
    seeds: tuple[int, ...]
    cells: list[Cell]


def read_spec(name: str, data: str | None, quick: bool) -> Spec:
    """Read a spec from a file, or a built-in one by its name."""
    path = BUILT_IN.get(name, Path(name))
    if not path.is_file():
        raise InputError(
            f"{name} is neither a file nor a built-in spec ({listing(sorted(BUILT_IN))})"
        )
    spec = read_toml(path)
    _check_sections(spec)
    if quick and "quick" not in spec:
        raise InputError(f"{name} has no [quick] table")
    hurry = dict(spec["quick"]) if quick else {}
    seeds = _seeds(hurry.pop("seeds", spec.get("seeds", [0])))

    def settings(table: dict[str, Any]) -> dict[str, Any]:
        values = located(parse(table), path.parent)
        if "random_state" in values:
            raise InputError("list the seeds under `seeds`, not as a setting")
        return values

    base, hurry = (
        settings({"data": spec.get("data", "digits"), **spec.get("base", {})}),
        settings(hurry),
    )
    base["data"] = locate(data) if data else hurry.pop("data", base["data"])
    hurry.pop("data", None)
    axes = []
    for key, choices in spec.get("grid", {}).items():
        if not isinstance(choices, list) or not choices:
            raise InputError(f"grid.{key} must be a list of values")
        axes.append([settings({key: choice}) for choice in choices])
    variants = _variants(spec.get("variant", []))
    if len(variants) * len(seeds) * math.prod(map(len, axes)) > MAX_RUNS:
        raise InputError(f"the spec has more runs than the limit of {MAX_RUNS:,}")
    cells = []
    for (variant, table), choices in product(variants.items(), product(*axes)):
        point, own = (
            {key: value for choice in choices for key, value in choice.items()},
            settings(table),
        )
        for both in own.keys() & point.keys():
            raise InputError(f"{KEYS[both]} is set both in the grid and in variant {variant!r}")
        cells.append(Cell(variant, point, overridden(base | own | point, hurry)))
    return Spec(spec.get("title", path.stem), seeds, cells)


def _check_sections(spec: dict[str, Any]) -> None:
    for key, value in spec.items():
        if key not in _SECTIONS:
            hint = "; settings go under [base]" if key in KEYS.values() else nearest(key, _SECTIONS)
            raise InputError(f"unknown key {key!r} in the spec{hint}")
        if not isinstance(value, _SECTIONS[key]):
            raise InputError(f"{key} has the wrong form in the spec: {value!r}")


def _seeds(given: Any) -> tuple[int, ...]:
    if type(given) is int and 0 < given <= MAX_RUNS:
        return tuple(range(given))
    seeds = (
        tuple(parse({"seed": seed})["random_state"] for seed in given)
        if isinstance(given, list)
        else ()
    )
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError(
            f"seeds must be a list of different whole numbers, or a count from 1 to {MAX_RUNS:,}"
        )
    return seeds


def _variants(tables: list[Any]) -> dict[str, dict[str, Any]]:
    variants: dict[str, dict[str, Any]] = {}
    for table in tables:
        name = table.get("name") if isinstance(table, dict) else None
        if not isinstance(name, str) or not name or name in variants:
            raise InputError("each [[variant]] needs a name of its own")
        variants[name] = {key: value for key, value in table.items() if key != "name"}
    return variants or {"": {}}


def shown(value: Any) -> str:
    """Return a setting's value as it would be typed."""
    return (
        ",".join(map(shown, value))
        if isinstance(value, tuple)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )


def slug(label: str) -> str:
    """Return a folder name for a label."""
    return re.sub(r"[^a-z0-9.]+", "-", label.lower())[:80].strip("-.") or "run"
