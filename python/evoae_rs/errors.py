"""Errors that name their cause."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
#: The characters of a name or a cell that a message shows.
_LONGEST = 100


class InputError(ValueError):
    """A setting, a file or some data cannot be used."""


class OccupiedError(InputError):
    """A run's folder is in use. Each interface adds the remedies that it has."""


def nearest(name: object, known: Iterable[str]) -> str:
    """Return a hint at the known name that was probably meant, or nothing."""
    by_case = {option.lower(): option for option in known}
    matches = get_close_matches(str(name).lower(), by_case, n=1)
    return f"; did you mean {quoted(by_case[matches[0]])}?" if matches else ""


def printable(text: str) -> str:
    """Spell out the control characters in some text, so that a terminal does not act on them."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _short(text: str) -> str:
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."


def quoted(value: object) -> str:
    """Return a name or a cell for a message, cutting a long one short."""
    return repr(_short(value) if isinstance(value, str) else value)


def listing(names: Iterable[object], most: int = 12, separator: str = ", ") -> str:
    """Join names for a message, cutting a long list short."""
    texts = list(names)
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return separator.join(printable(_short(str(name))) for name in texts[:most]) + rest


@contextmanager
def reading(what: object, *faults: type[BaseException], reason: str = "") -> Iterator[None]:
    """Turn complaints about a file into one message that names it.

    A `reason` takes the place of a library's words, though not of the operating system's.
    """
    try:
        yield
    except InputError:
        raise
    except faults as fault:
        said = f"{fault} is missing" if isinstance(fault, KeyError) else str(fault).strip()
        said = getattr(fault, "strerror", None) or reason or said or "it is damaged"
        raise InputError(f"cannot read {what}: {said.splitlines()[0]}") from fault


def extra(module: str, name: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as fault:
        raise InputError(
            f"this needs the {name!r} extra: run `pip install {module}`, "
            f"or `pip install '.[{name}]'` in a checkout"
        ) from fault
