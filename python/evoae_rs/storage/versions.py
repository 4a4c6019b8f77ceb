"""Format versions, and every migration from an older one. No other module knows an old format."""

import json
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from evoae_rs import __version__
from evoae_rs.arrays import Array
from evoae_rs.errors import InputError

#: The version of every stored format. A release that changes one raises it and migrates the old.
FORMAT_VERSION = 2

#: What a report of version 1, which kept no list of its parts, may have written under report/.
UNLISTED_REPORT_PARTS = (
    *(f"{name}.png" for name in ("curves", "diversity", "reconstructions", "codes")),
    *(f"{name}.png" for name in ("genes", "seconds", "evaluations", "flops")),
    *(
        f"{name}.{suffix}"
        for name in ("summary", "columns", "settings", "failures", "errors", "costs", "tests")
        for suffix in ("md", "tex")
    ),
)
#: Version 1 stored each layer of a genome in panels of this many neurons.
_PANEL = 32


def check_version(version: object, path: Path, written_by: object = None) -> None:
    """Refuse a file of a format that this release does not know."""
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path} has no valid format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, "
            f"from a newer evoae-rs{f' ({written_by})' if written_by else ''}; "
            f"this one ({__version__}) reads up to version {FORMAT_VERSION}, so upgrade it"
        )


def has_checksum(facts: dict[str, Any]) -> bool:
    """Whether a tensor file must match a checksum. Those of version 1 have none."""
    return bool(facts["format_version"] > 1 or "checksum" in facts)


def upgrade_manifest(
    manifest: dict[str, Any], starts: str, runs_fit: Callable[[], bool]
) -> dict[str, Any]:
    """Return an experiment's manifest as the present version has it.

    Version 1 kept no digest of the starting models. It gets `starts` if its runs began from those.
    """
    if manifest["format_version"] > 1:
        return manifest
    return manifest | {"starts": starts if runs_fit() else None}


def upgrade_settings(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Return stored settings as the present version has them.

    Version 1 trained in float32 with no warm-up or weight decay and scored by the error, and its
    runs go on that way.
    """
    if version > 1:
        return settings
    method = settings.get("method", "genewise")
    added: dict[str, Any] = {} if "target" in settings else {"scoring": "error"}
    if method != "hebbian":
        added["precision"] = "float32"
    if method in ("bp", "bpm", "adam"):
        added |= {"warm_up": 0.0, "weight_decay": 0.0}
    return added | settings


def upgrade_tensors(
    tensors: dict[str, Array], facts: dict[str, Any]
) -> tuple[dict[str, Array], dict[str, Any]]:
    """Return a model file's or a checkpoint's contents as the present version has them."""
    facts = facts | {"settings": upgrade_settings(facts["settings"], facts["format_version"])}
    if facts["format_version"] == 1:
        facts |= {"columns": _described(facts["columns"], facts["settings"]), "robust": False}
        facts |= {"order": None, "tail": 0.0, "margin": 1.0}
    if facts["format_version"] == 1 and facts["format"] == "checkpoint":
        state = _named_state(tensors, facts)
        tensors = {name: each for name, each in tensors.items() if not name.startswith("state.")}
        tensors |= {f"state.{name}": each for name, each in state.items()}
        facts["progress"] = json.loads(facts["progress"]) | {"precision": ["float32", 0]}
    return tensors, facts


def _described(columns: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    """Return version 1's columns, of which every feature is a number."""
    # Given all the columns of an array in another order, it trained on them in their own.
    if not columns["named"] and len(columns["features"]) == len(columns["everything"]):
        columns = columns | {"features": columns["everything"]}
    return columns | {"details": [], "decimal": settings.get("decimal"), "na_values": []}


def _named_state(tensors: dict[str, Array], facts: dict[str, Any]) -> dict[str, Array]:
    """Name the numbered vectors of a version 1 checkpoint, and put their genes in plain order."""
    settings, stage = facts["settings"], facts["stage"]
    widths = [tensors["layers.0.weight"].shape[1]]
    widths += [len(tensors[f"layers.{index}.bias"]) for index in range(len(facts["activations"]))]
    if settings.get("pretrain") and stage < len(settings["layers"]):
        widths = [widths[stage], widths[stage + 1], widths[stage]]
    best, *vectors = (tensors[f"state.{index}"] for index in range(facts["vectors"]))
    state, losses = {"best": _plain([best], widths)}, tensors["state.losses"]
    if settings["method"] == "hebbian":
        return state | {"weights": vectors[0].reshape(widths[1], widths[0])}
    if settings["method"] == "ssga":
        return state | {"population": _plain(vectors, widths), "losses": losses}
    if settings["method"] == "genewise":
        schedule = zip(("smoothed_loss", "least_loss", "backoff"), losses[-3:, None], strict=True)
        return state | {
            "population": _plain(vectors, widths),
            "losses": losses[:-3],
            "loss_noise": np.zeros(1),
            **dict(schedule),
        }
    names = ("genome", "first_moment", "second_moment")
    return state | {name: _plain([own], widths) for name, own in zip(names, vectors, strict=False)}


def _plain(genomes: list[Array], widths: list[int]) -> Array:
    """Return genomes that are stored in panels as rows in plain order."""
    places, start = [], 0
    for inputs, outputs in pairwise(widths):
        panels = []
        for first in range(0, outputs, _PANEL):
            size = (inputs + 1) * min(_PANEL, outputs - first)
            panels.append(np.arange(start, start + size).reshape(inputs + 1, -1))
            start += size
        places.append(np.hstack(panels).ravel())
    order = np.concatenate(places)
    return np.stack([genome.reshape(start)[order] for genome in genomes])
