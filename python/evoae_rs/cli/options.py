"""Command-line options made from the settings' declarations."""

from collections.abc import Callable, Iterable
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from evoae_rs.settings import DECLARED, spelt
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.methods import METHODS
from evoae_rs.settings.options import Reading
from evoae_rs.settings.parsers import FLAG

Command = TypeVar("Command", bound=Callable[..., None])
#: A command's exit status after any signal. `main` turns it into that signal's own.
INTERRUPTED = 130
READING = tuple(declarations(Reading))

Run = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or a model file.")]
Data = Annotated[str, typer.Argument(metavar="DATA", help=DECLARED["data"].help)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is at --out.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]


def flag_of(name: str) -> str:
    """Return a setting's option."""
    return "--" + spelt(name)


def _shown(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value)


def help_of(name: str) -> str:
    """Return a setting's help, with its choices and its default."""
    declared = DECLARED[name]
    text, default = declared.help, declared.default
    if declared.parser.choices:
        text += f" One of: {', '.join(declared.parser.choices)}."
    if default is not None and default is not False and not callable(default):
        own = [
            f"{_shown(entry.defaults[name])} for {method}, "
            for method, entry in METHODS.items()
            if name in entry.defaults
        ]
        text += f" Default: {''.join(own)}{'else ' if own else ''}{_shown(default)}."
    return text


def with_settings(*names: str | Iterable[str]) -> Callable[[Command], Command]:
    """Give a command an option for each setting. They arrive as text in its keyword arguments."""

    def decorate(command: Command) -> Command:
        parameters = [
            own
            for own in signature(command).parameters.values()
            if own.kind != Parameter.VAR_KEYWORD
        ]
        for name in (
            name for group in names for name in ([group] if isinstance(group, str) else group)
        ):
            parser = DECLARED[name].parser
            annotation: Any = bool | None if parser is FLAG else str | None
            either_way = parser is FLAG and callable(DECLARED[name].default)
            option = typer.Option(
                None,
                flag_of(name) + (f"/--no-{spelt(name)}" if either_way else ""),
                help=help_of(name),
                metavar=parser.metavar or None,
                show_default=False,
            )
            parameters.append(
                Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=annotation)
            )
        command.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        return command

    return decorate
