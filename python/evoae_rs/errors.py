"""Errors that name their cause."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """A setting, a file or some data cannot be used."""


class OccupiedError(InputError):
    """A run's folder is in use. Each interface adds the remedies that it has."""


def nearest(name: object, known: Iterable[str]) -> str:
    """Return a hint at the known name that was probably meant, or nothing."""
    by_case = {option.lower(): option for option in known}
    matches = get_close_matches(str(name).lower(), by_case, n=1)
    return f"; did you mean {by_case[matches[0]]!r}?" if matches else ""


def listing(names: Iterable[object], most: int = 12) -> str:
    """Join names for a message, cutting a long list short."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


@contextmanager
def reading(what: object, *faults: type[BaseException]) -> Iterator[None]:
    """Turn a library's complaints about a file into one message that names the file."""
    try:
        yield
    except InputError:
        raise
    except faults as fault:
        reason = f"{fault} is missing" if isinstance(fault, KeyError) else str(fault).strip()
        raise InputError(
            f"cannot read {what}: {reason.splitlines()[0] if reason else 'it is damaged'}"
        ) from fault


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as fault:
        raise InputError(
            f"this needs the {name!r} extra: run `pip install {module}`, "
            f"or `pip install '.[{name}]'` in a checkout"
        ) from fault
