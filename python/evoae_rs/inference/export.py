"""A model as a file for other programs: ONNX, or a C header."""

from pathlib import Path

from evoae_rs.errors import InputError
from evoae_rs.model import Model
from evoae_rs.settings.parsers import choice
from evoae_rs.storage.files import write_bytes

PARTS = choice("autoencoder", "encoder", "decoder", "detector")


def export_model(model: Model, path: Path, part: str, prefix: str | None) -> None:
    """Write a part of a model as ONNX, or all of it as C whose names start with `prefix`."""
    try:
        part = PARTS(part)
    except ValueError as fault:
        raise InputError(f"part {fault}") from None
    if model.is_classifier and part != "autoencoder":
        raise InputError(f"a classifier has no {part}")
    if path.suffix.lower() == ".h":
        from evoae_rs.inference.to_c import header

        # A header has every part, and a linker leaves out those that are not called.
        content = header(model, "evoae" if prefix is None else prefix).encode()
    elif path.suffix.lower() != ".onnx":
        raise InputError(f"{path} must end in .onnx or .h")
    elif prefix is not None:
        raise InputError("a prefix would do nothing for ONNX: it is for a C header")
    else:
        from evoae_rs.inference.to_onnx import serialised

        content = serialised(model, part)
    write_bytes(path, content)
