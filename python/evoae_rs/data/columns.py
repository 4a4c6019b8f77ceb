"""What a model knows of its data's columns: each one's role, and how it becomes features."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Self

from evoae_rs.errors import InputError, listing, nearest

if TYPE_CHECKING:
    import polars as pl

ROLES = ("number", "boolean", "category", "time", "vector", "passed")


@dataclass(frozen=True)
class Column:
    """One input column."""

    name: str
    role: str = "number"
    reason: str = "numbers"
    #: Whether a number also goes to the output, as every other kind of column does.
    shown: bool = False
    #: The values in a vector.
    length: int = 1
    #: A category's levels, the most frequent first. The last indicator stands for all the rest.
    levels: tuple[str, ...] = ()
    indicators: int = 0
    #: The squared error of a level that is not among them. At 0 that has no indicator of its own.
    surprise: float = 0.0
    #: With a knee, a number or a gap between times is taken as asinh((x - centre) / knee).
    centre: float = 0.0
    knee: float = 0.0
    #: A time's cycles in seconds, the time column that it is measured from, and its dates' order.
    periods: tuple[int, ...] = ()
    since: str | None = None
    day_first: bool | None = None

    @property
    def measured(self) -> bool:
        """Whether it holds measurements."""
        return self.role in ("number", "vector")


@dataclass(frozen=True)
class Columns:
    """The columns that a model was trained on, among all that its data had."""

    features: tuple[str, ...]
    everything: tuple[str, ...]
    named: bool
    #: Every column that is more than a plain number, or that has a reason of its own.
    details: tuple[Column, ...] = ()
    #: The decimal mark that the data's file showed, and the values that were called missing.
    decimal: str | None = None
    na_values: tuple[str, ...] = ()

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        passed = {name: Column(name, "passed", "not trained on") for name in self.passed}
        return passed | {column.name: column for column in self.details}

    def __getitem__(self, name: str) -> Column:
        return self._by_name.get(name) or Column(name)

    @property
    def passed(self) -> list[str]:
        """The columns that are not features."""
        features = set(self.features)
        return [name for name in self.everything if name not in features]

    @property
    def of_array(self) -> bool:
        """Whether these are an array's, and not a table's with or without a header."""
        return not self.named and self.everything[0] == "x0"

    @cached_property
    def all_numbers(self) -> bool:
        """Whether every feature is a number column."""
        return all(column.role in ("number", "passed") for column in self.details)

    def places(self) -> dict[str, int]:
        """Return where each feature column starts in a row of values."""
        starts = accumulate((self[name].length for name in self.features), initial=0)
        return dict(zip(self.features, starts, strict=False))

    def updated(self, changed: Iterable[Column]) -> Self:
        """Return these with some columns replaced."""
        details = {column.name: column for column in (*self.details, *changed)}
        return replace(self, details=tuple(details.values()))

    def grouped(self) -> list[tuple[str, str, list[str]]]:
        """Return each role and reason, in the order of `ROLES`, with the columns that have them."""
        groups: dict[tuple[str, str], list[str]] = {}
        for column in map(self.__getitem__, self.everything):
            groups.setdefault((column.role, column.reason), []).append(column.name)
        return [(*key, groups[key]) for key in sorted(groups, key=lambda key: ROLES.index(key[0]))]

    def roles(self) -> "pl.DataFrame":
        """Return a row per column: its name, its role and the reason."""
        import polars as pl

        columns = [self[name] for name in self.everything]
        return pl.DataFrame(
            {key: [getattr(own, key) for own in columns] for key in ("name", "role", "reason")}
        )

    def find_in(self, names: Sequence[str], named: bool, wanted: Sequence[str] = ()) -> list[str]:
        """Return what other data calls some columns, or else the features.

        They are matched by name if both have names, and else by place.
        """
        if named and self.named:
            return match_names(wanted or self.features, names)
        if len(names) == len(self.features) and not wanted:
            return list(names)
        if len(names) == len(self.everything):
            places = dict(zip(self.everything, names, strict=True))
            return [places[name] for name in wanted or self.features]
        raise InputError(
            f"the data has {len(names)} columns to match by place, "
            f"and the model takes {len(self.features)}"
        )


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the column for each wanted name. Letter case counts only where it tells two apart."""
    exact, claimed = set(names), set(wanted)
    if claimed <= exact:
        return list(wanted)
    loose: dict[str, list[str]] = {}
    for name in names:
        if name not in claimed:
            loose.setdefault(loosely(name), []).append(name)
    found = [[name] if name in exact else loose.pop(loosely(name), []) for name in wanted]
    if absent := [name for name, matches in zip(wanted, found, strict=True) if len(matches) != 1]:
        hint = nearest(absent[0], [name for name in names[:1000] if name not in claimed])
        raise InputError(f"the data has no column {listing(map(repr, absent))}{hint}")
    return [matches[0] for matches in found]


def loosely(text: str) -> str:
    """Return text without its letter case, its kinds of space and its choice of Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())
