"""The runs of an experiment, each checked against its data before any starts."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from evoae_rs.data.dataset import Dataset
from evoae_rs.data.sources import load_with_test
from evoae_rs.errors import InputError
from evoae_rs.experiments.spec import Cell, Spec, shown, slug
from evoae_rs.model import Model
from evoae_rs.settings import DECLARED, KEYS, Given
from evoae_rs.settings.options import Reading
from evoae_rs.settings.resolved import with_defaults
from evoae_rs.storage.model_file import digest_of, load_model
from evoae_rs.training.plan import make_plan


@dataclass(frozen=True)
class Run:
    """One group's settings under one seed."""

    name: str
    group: str
    settings: Given
    #: The key of its data and starting model in `Design.inputs`.
    source: str
    #: The settings that differ between groups, as columns of the results.
    varying: dict[str, Any]


@dataclass(frozen=True)
class Design:
    """Every run, what they read, and a digest of all that fixes their results."""

    runs: list[Run]
    inputs: dict[str, tuple[Dataset, Model | None]]
    fingerprint: str
    #: A digest of the models that runs start from.
    starts: str
    #: About how many bytes the largest run takes, with its rows, and how many the inputs take.
    run_memory: float
    input_memory: float


def make_design(spec: Spec) -> Design:
    """Read the data and check each cell of a spec. Cells that come to the same run are merged."""
    inputs: dict[str, tuple[Dataset, Model | None]] = {}
    groups: dict[str, tuple[Cell, dict[str, Any], str]] = {}
    digest = hashlib.sha256(repr(spec.seeds).encode())
    starts, run_memory = hashlib.sha256(), 0.0
    for cell in spec.cells:
        given = Given(**cell.values, random_state=spec.seeds[0])
        source = repr(
            [
                given.data,
                given.test,
                given.from_run,
                *(getattr(given, option.name) for option in fields(Reading)),
            ]
        )
        if source not in inputs:
            start = load_model(Path(given.from_run)) if given.from_run else None
            habits = start.schema.columns if start else None
            inputs[source] = load_with_test(str(given.data), given.test, given, habits), start
            starts.update(digest_of(start).encode() if start else b"")
        try:
            plan = make_plan(given, *inputs[source], DECLARED)
        except InputError as fault:
            raise InputError(f"{_label(cell, cell.values)}: {fault}") from None
        run_memory = max(run_memory, plan.memory + plan.splits.nbytes)
        used = {name: value for name, value in cell.values.items() if name in plan.settings.applied}
        if groups.setdefault(_label(cell, used), (cell, used, source))[1] != used:
            raise InputError(f"two different runs would both be called {_label(cell, used)!r}")
        portable = {
            name: value
            for name, value in used.items()
            if name not in ("data", "test", "from_run", "n_jobs", "checkpoint_seconds")
        }
        digest.update(
            json.dumps(
                [_label(cell, used), portable, plan.splits.data_hash], sort_keys=True
            ).encode()
        )
    for name in {name for cell in spec.cells for name in cell.values} - {
        name for _, used, _ in groups.values() for name in used
    }:
        if any(cell.values.get(name) for cell in spec.cells):
            raise InputError(f"{KEYS[name]} would do nothing in any run of this spec")

    varying = [
        name for name in KEYS if len({repr(used.get(name)) for _, used, _ in groups.values()}) > 1
    ]
    resolved = [
        with_defaults(Given(**{"layers": (), **used}), DECLARED) for _, used, _ in groups.values()
    ]
    columns = {
        KEYS[name]: _column([applied.get(name) for applied in resolved])
        for name in varying
        if name != "method"
    }
    folders = Counter(map(slug, groups))
    runs = []
    for seed in spec.seeds:
        for place, (group, (_, used, source)) in enumerate(groups.items()):
            folder = slug(group) if folders[slug(group)] == 1 else f"{slug(group)}-{place}"
            settings = replace(Given(**used), random_state=seed)
            runs.append(
                Run(
                    f"{folder}-seed{seed}",
                    group,
                    settings,
                    source,
                    {key: values[place] for key, values in columns.items()},
                )
            )
    input_memory = sum(dataset.nbytes for dataset, _ in inputs.values())
    return Design(runs, inputs, digest.hexdigest(), starts.hexdigest(), run_memory, input_memory)


def _label(cell: Cell, used: dict[str, Any]) -> str:
    parts = [
        shown(value) if name == "method" else f"{KEYS[name]}={shown(value)}"
        for name, value in cell.point.items()
        if name in used
    ]
    return ", ".join(filter(None, [cell.variant, *parts])) or used.get("method", Given.method)


def _column(values: list[Any]) -> list[Any]:
    """Keep a column's values if they are of one plain type, and else spell them out."""
    plain = {type(value) for value in values} - {type(None)} in ({int}, {float}, {bool})
    return [value if plain or value is None else shown(value) for value in values]
