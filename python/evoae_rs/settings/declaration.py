"""How a setting is declared, so that the CLI, TOML, estimators and docs can all draw on it."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from evoae_rs.errors import InputError
from evoae_rs.settings.parsers import Parser


@dataclass(frozen=True)
class Need:
    """A condition on the other settings, without which a setting would do nothing."""

    holds: Callable[[Any], bool]
    reason: str


@dataclass(frozen=True)
class Declaration:
    """A setting. `default` is a value, or a function of the settings declared before this one."""

    parser: Parser
    help: str
    default: Any
    needs: tuple[Need, ...]
    key: str
    #: The value at which it has no effect, for a run to which it does not apply.
    unused: Any

    def parse(self, value: object, name: str) -> Any:
        """Return the canonical value, or raise an error that names the setting."""
        try:
            return self.parser(value)
        except ValueError as fault:
            raise InputError(f"{(self.key or name).replace('_', '-')} {fault}") from None

    def unmet(self, settings: object) -> str | None:
        """Return the reason of the first need that these settings do not meet."""
        return next((need.reason for need in self.needs if not need.holds(settings)), None)


def setting(
    parser: Parser,
    help: str,
    default: Any = None,
    *needs: Need,
    key: str = "",
    preset: bool = False,
    unused: Any = None,
) -> Any:
    """Declare a dataclass field. It is None until it is set or resolved, unless it is `preset`.

    `key` is its name on the command line and in TOML, where that is not its name in Python.
    `unused` is the value at which it has no effect, where that is not its default.
    """
    unused = default if unused is None and not callable(default) else unused
    declaration = Declaration(parser, help, default, needs, key, unused)
    return field(default=default if preset else None, metadata={"declaration": declaration})


@cache
def declarations(holder: Any) -> dict[str, Declaration]:
    """Return a dataclass's settings by their Python names, in order."""
    return {each.name: each.metadata["declaration"] for each in fields(holder) if each.metadata}
