"""Messages in Python's terms: they name parameters, where the command line's name options."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from evoae_rs.errors import InputError
from evoae_rs.settings import DECLARED, spelt

_NAMES = {spelt(name): name for name in DECLARED} | {"out": "out"}
_VALUES = {"inf", *(value for declared in DECLARED.values() for value in declared.parser.choices)}
#: Text in quotes is the user's own, or a command, and is left as it is.
_OPTION = re.compile(
    r"""(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|"""
    r"(?<![\w/.-])(--)?([a-z]+(?:-[a-z]+)*)(?![\w/-]|\.\w)(?=(?: ([a-z-]+))?)"
)


def in_python(message: str) -> str:
    """Return a message with missing="mask" for --missing mask, and batch_size for batch-size."""
    pieces, done = [], 0
    for found in _OPTION.finditer(message):
        dashes, option, value = found.groups()
        if option in _NAMES and (dashes or "-" in option) and found.start() >= done:
            name, end = _NAMES[option], found.end()
            if dashes and value in _VALUES:
                name, end = f'{name}="{value}"', end + 1 + len(value)
            pieces += [
                message[done : found.start()],
                f"`{name}`" if dashes and "=" not in name else name,
            ]
            done = end
    return "".join(pieces) + message[done:]


@contextmanager
def naming_parameters() -> Iterator[None]:
    """Put the refusals of some work in Python's terms."""
    try:
        yield
    except InputError as fault:
        fault.args = (in_python(str(fault)),)
        raise
