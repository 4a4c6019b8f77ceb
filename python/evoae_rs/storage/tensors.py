"""Safetensors files with a version, a checksum and facts in JSON."""

import hashlib
import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from evoae_rs import __version__
from evoae_rs.arrays import Array
from evoae_rs.errors import InputError, reading
from evoae_rs.limits import check_unpacked
from evoae_rs.storage.files import replacing
from evoae_rs.storage.versions import FORMAT_VERSION, check_version, has_checksum, upgrade_tensors

#: One metadata key holds everything as JSON: several would be written in a random order.
_KEY = "evoae"
#: A header may take 100 MB, and quoting can double the facts. Above this size the large ones move
#: to a tensor of UTF-8 bytes, under the same key.
_HEADER_BYTES, _LARGE_FACT = 40_000_000, 100_000


def checksum(tensors: dict[str, Array], facts: dict[str, Any]) -> str:
    """Return the SHA-256 of some facts and of each tensor's name, type, shape and values."""
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(json.dumps([name, tensor.dtype.name, tensor.shape]).encode())
        digest.update(np.ascontiguousarray(tensor).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_tensors(path: Path, kind: str, tensors: dict[str, Array], facts: dict[str, Any]) -> None:
    """Write a safetensors file whole."""
    header = {"format": kind, "format_version": FORMAT_VERSION, "version": __version__, **facts}
    tensors = {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()}
    sizes = {name: len(json.dumps(fact)) for name, fact in header.items()}
    if sum(sizes.values()) > _HEADER_BYTES:
        large = {name: header.pop(name) for name, size in sizes.items() if size > _LARGE_FACT}
        tensors[_KEY] = np.frombuffer(json.dumps(large).encode(), np.uint8)
    header["checksum"] = checksum(tensors, header)
    with replacing(path) as partial:
        try:
            save_file(tensors, partial, {_KEY: json.dumps(header)})
        except SafetensorError as fault:
            raise OSError(str(fault)) from fault


def damage_in(path: object) -> AbstractContextManager[None]:
    """Name the file in whatever goes wrong while its contents are taken apart."""
    return reading(
        path,
        SafetensorError,
        OSError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        OverflowError,
        RecursionError,
    )


def has_our_facts(path: Path) -> bool:
    """Whether a safetensors file is one of ours, and not another program's."""
    with damage_in(path), safe_open(path, "numpy") as file:
        return _KEY in (file.metadata() or {})


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """Read a file of `write_tensors`, of any version, as the present version has it."""
    with damage_in(path):
        check_unpacked(path.stat().st_size, path)
        with safe_open(path, "numpy") as file:
            facts = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if facts.get("format") != kind:
                raise InputError(f"{path} is not an evoae-rs {kind} file")
            check_version(facts["format_version"], path, facts.get("version"))
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if has_checksum(facts) and facts.pop("checksum") != checksum(tensors, facts):
            raise ValueError("it is damaged or has been edited: its checksum does not match")
        if _KEY in tensors:
            facts |= json.loads(tensors.pop(_KEY).tobytes())
        return upgrade_tensors(tensors, facts)
