"""The one place where each column gets its role, and the reason. docs/data.md has the rules."""

import re
from dataclasses import dataclass

from evoae_rs.data.cells import Cells
from evoae_rs.data.columns import Column, Columns, match_names
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.numbers import Spelling, parse_number
from evoae_rs.data.roles.names import Name, read_name
from evoae_rs.data.roles.numbers import (
    A_TIME,
    is_timely,
    may_be_key,
    plainly_measured,
    why_not_measured,
)
from evoae_rs.data.roles.text import kind_of
from evoae_rs.data.roles.times import judge_times
from evoae_rs.errors import InputError, listing, quoted
from evoae_rs.settings.resolved import DataSettings

#: The reasons of columns that the user has left out.
ASKED = TARGET, EXCLUDED, NOT_CHOSEN = "the target", "excluded", "not among the columns chosen"
_PADDED = re.compile(r"0\d+")
#: Longer text is prose, even if it repeats.
_LONGEST_LEVEL = 80


def assign_roles(dataset: Dataset, settings: DataSettings) -> Columns:
    """Give every column a role. What a category or a transform needs is fitted later."""
    names, wanted = dataset.names, match_names(settings.columns or (), dataset.names)
    auto = settings.categories == "auto"
    categories = [] if auto else match_names(settings.categories, names)
    left_out = dict.fromkeys(match_names(settings.exclude, names), EXCLUDED)
    if settings.target is not None and dataset.labels is None:
        left_out[match_names([settings.target], names)[0]] = TARGET
    if dataset.label_column and dataset.label_column not in (*wanted, *categories):
        left_out[dataset.label_column] = TARGET
    if both := left_out.keys() & {*wanted, *categories}:
        raise InputError(
            f"column {listing(map(repr, sorted(both)))} cannot be a feature and also be "
            "excluded or the target"
        )
    chosen = dict.fromkeys((*wanted, *categories))
    judge = _Judge(dataset, dataset.spelling(settings.na_values), settings)
    columns = {}
    for name in names:
        if name in left_out or (wanted and name not in chosen):
            columns[name] = Column(name, "passed", left_out.get(name, NOT_CHOSEN))
        elif name in categories:
            columns[name] = judge.category(dataset.cells(name), "named as a category")
        elif dataset.array is None:
            columns[name] = judge.column(dataset.cells(name), chosen=name in chosen)
    times = [name for name, own in columns.items() if own.role == "time"]
    columns |= judge_times(
        {name: dataset.cells(name).times(judge.spelling, None) for name in times}, set(chosen)
    )
    # Data without names is matched by place, so all of its columns can have only their own order.
    order = chosen if wanted and (dataset.named or len(chosen) < len(names)) else names
    features = [name for name in order if name not in columns or columns[name].role != "passed"]
    if not features:
        reasons = listing((f"{own.name}: {own.reason}" for own in columns.values()), 4, "; ")
        hint = ", or check --separator" if dataset.lines is not None and len(names) == 1 else ""
        raise InputError(
            f"none of the columns holds measurements ({reasons}); choose with --columns{hint}"
        )
    details = tuple(own for own in columns.values() if own != Column(own.name))
    return Columns(
        tuple(features), tuple(names), dataset.named, details, dataset.decimal, settings.na_values
    )


def time_columns(dataset: Dataset, columns: Columns) -> list[str]:
    """Return the columns that hold times, whether they are features, passed or left out."""
    spelling = dataset.spelling(columns.na_values)

    def holds_times(column: Column) -> bool:
        if column.reason not in (EXCLUDED, NOT_CHOSEN):
            return column.role == "time" or column.reason.startswith((A_TIME, "times"))
        cells, name = dataset.cells(column.name), read_name(column.name, dataset)
        kind = kind_of(cells, spelling)
        if kind == "number" and is_timely(name):
            return why_not_measured(name, cells.numbers(spelling)) == A_TIME
        return kind == "time"

    details = columns.details if dataset.array is None else ()
    return [column.name for column in details if holds_times(column)]


@dataclass(frozen=True)
class _Judge:
    dataset: Dataset
    spelling: Spelling
    settings: DataSettings

    @property
    def categories(self) -> bool:
        """Whether text and categorical types become categories."""
        return self.settings.categories == "auto"

    def column(self, cells: Cells, *, chosen: bool) -> Column:
        """Judge a column by its name and its values, or if it is `chosen` by its values alone."""
        name, kind = cells.name, cells.kind
        words = read_name(name, self.dataset)
        if (
            kind == "number"
            and not self.spelling.na_numbers
            and plainly_measured(words, cells.some(slice(0, 32)))
        ):
            return Column(name)
        sample = cells.sample(self.spelling) if kind in ("text", "category") else {}
        kind = kind_of(cells, self.spelling)
        if not chosen and (reason := self._why_passed(cells, words, kind, sample)):
            return Column(name, "passed", reason)
        if kind == "boolean":
            return Column(name, "boolean", "true or false, as 1 or 0")
        if kind == "time":
            return Column(name, "time")
        if kind == "vector":
            return self._vector(cells, chosen=chosen)
        if kind == "quantity":
            example = next(cell for cell in sample if parse_number(cell, ".") is None)
            raise InputError(
                f"column {quoted(name)} holds numbers with a unit or a sign, such as "
                f"{quoted(example)}; save them as plain numbers, leave the column out with "
                "--exclude, or name it in --categories"
            )
        if kind in ("text", "category") and self.categories:
            return self.category(cells, "a few values that repeat")
        if (
            kind == "number"
            and not chosen
            and may_be_key(name, cells.numbers(self.spelling).values)
        ):
            return Column(name, reason="numbers in order, which also reach the output", shown=True)
        # What is chosen and is no number is refused when it is read, with its first such cell.
        return Column(name)

    def category(self, cells: Cells, reason: str) -> Column:
        """Make a column a category. Where gaps are refused, an empty cell is one more level."""
        if cells.kind in ("vector", "other"):
            raise InputError(f"column {quoted(cells.name)} is of a type that cannot be a category")
        levels, gaps = cells.levels(self.spelling)
        empty = [""] if gaps and self.settings.missing == "error" else []
        return Column(cells.name, "category", reason, levels=(*levels, *empty))

    def _vector(self, cells: Cells, *, chosen: bool) -> Column:
        try:
            length = cells.typed().shape[1]
        except ValueError:
            if chosen:
                raise InputError(f"the lists of {quoted(cells.name)} differ in length") from None
            return Column(cells.name, "passed", "lists that differ in length")
        return Column(cells.name, "vector", f"lists of {length:,} numbers", length=length)

    def _why_passed(
        self, cells: Cells, name: Name, kind: str, sample: dict[str, int]
    ) -> str | None:
        """Return why a column is no feature unless it is asked for."""
        if kind == "number":
            if any(map(_PADDED.fullmatch, sample)):
                return "zero-padded numbers, as in a code"
            return why_not_measured(name, cells.numbers(self.spelling))
        if kind == "other":
            return "a type that is not a number, a category or a time"
        if kind in ("time", "vector"):
            return A_TIME if kind == "time" and self.settings.task != "anomaly" else None
        if name.is_id or name.is_label:
            return "named as an id" if name.is_id else "named as a label"
        if kind in ("boolean", "quantity"):
            return None
        total = sum(sample.values())
        if kind == "text" and (2 * len(sample) > total or max(map(len, sample)) > _LONGEST_LEVEL):
            return "free text, or an id"
        if not sample:
            return "empty"
        if self.categories:
            return None
        return "a category, which could be a label; `categories` can make it a feature"
