"""Rows in memory, and the choice of their columns. Plain arrays never touch polars here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from evoae_rs.arrays import Array, as_rows, chunks
from evoae_rs.errors import InputError, listing, nearest
from evoae_rs.limits import check_columns

if TYPE_CHECKING:
    import polars as pl

    from evoae_rs.data.table import Table

LABELS = "labels"


@dataclass(frozen=True)
class Columns:
    """The columns that a model was trained on, among all that its data had."""

    features: tuple[str, ...]
    everything: tuple[str, ...]
    named: bool

    @property
    def passed(self) -> list[str]:
        """The columns that are not features."""
        features = set(self.features)
        return [name for name in self.everything if name not in features]

    def find_in(self, names: Sequence[str], named: bool) -> list[str]:
        """Return what other data calls the features: by name if both have names, else by place."""
        if named and self.named:
            return match_names(self.features, names)
        if len(names) == len(self.features):
            return list(names)
        if len(names) == len(self.everything):
            places = dict(zip(self.everything, names, strict=True))
            return [places[name] for name in self.features]
        raise InputError(
            f"the data has {len(names)} columns to match by place, "
            f"and the model takes {len(self.features)}"
        )


def match_names(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Return the column for each wanted name. Letter case counts only where it tells two apart."""
    exact, claimed = set(names), set(wanted)
    loose: dict[str, list[str]] = {}
    for name in names:
        if name not in claimed:
            loose.setdefault(name.strip().casefold(), []).append(name)
    found = [[name] if name in exact else loose.pop(name.strip().casefold(), []) for name in wanted]
    if absent := [name for name, matches in zip(wanted, found, strict=True) if len(matches) != 1]:
        hint = nearest(absent[0], [name for name in names[:1000] if name not in claimed])
        raise InputError(f"the data has no column {listing(map(repr, absent))}{hint}")
    return [matches[0] for matches in found]


@dataclass
class Dataset:
    """Rows as they were read: an array, or a table whose features have yet to be chosen."""

    array: Array | None = None
    frame: "pl.DataFrame | None" = None
    named: bool = False
    decimal: str = "."
    labels: Array | None = None
    #: What `--scale auto` divides by, where the source fixes it.
    divisor: float | None = None
    image_shape: tuple[int, ...] | None = None
    test: "Dataset | None" = None
    names: list[str] = field(default_factory=list)
    #: How many rows came before these, when a file is read in batches.
    first_row: int = 0

    @classmethod
    def of_array(cls, values: Array, labels: Array | None = None) -> "Dataset":
        """Take an array whose first axis is the rows."""
        rows = as_rows(values)
        check_columns(rows.shape[1])
        if labels is not None and labels.shape not in ((len(rows),), (len(rows), 1)):
            raise InputError(
                f"there are {len(rows):,} rows, but the labels have the shape {labels.shape}"
            )
        return cls(
            array=rows,
            labels=None if labels is None else labels.ravel(),
            divisor=255.0 if values.dtype == np.uint8 else None,
            image_shape=values.shape[1:] if values.ndim > 2 else None,
            names=[f"x{index}" for index in range(rows.shape[1])],
        )

    @classmethod
    def of_table(
        cls, table: "Table", frame: "pl.DataFrame | None" = None, first_row: int = 0
    ) -> "Dataset":
        """Read a whole table, or take one batch of it."""
        from evoae_rs.data.features import check_rows

        frame = table.collect() if frame is None else frame
        if frame.is_empty():
            raise InputError(f"{table.origin} holds no rows")
        check_rows(frame)
        return cls(
            frame=frame,
            named=table.named,
            decimal=table.decimal,
            names=table.names(),
            first_row=first_row,
        )

    @property
    def nbytes(self) -> int:
        """The memory that the rows take."""
        own = 0 if self.array is None else self.array.nbytes
        own += 0 if self.frame is None else int(self.frame.estimated_size())
        return own + (self.test.nbytes if self.test else 0)

    def choose(
        self, wanted: Sequence[str] | None, excluded: Sequence[str], target: str | None
    ) -> Columns:
        """Choose the features."""
        left_out = set(match_names(excluded, self.names))
        if target is not None and self.labels is None:
            left_out |= set(match_names([target], self.names))
        if wanted:
            features = match_names(wanted, self.names)
            if both := left_out.intersection(features):
                raise InputError(
                    f"column {listing(map(repr, sorted(both)))} cannot be a feature and also be "
                    "excluded or the target"
                )
        else:
            features = [name for name in self.names if name not in left_out]
            if self.frame is not None:
                from evoae_rs.data.features import default_features

                features = default_features(self.frame, features, self.decimal)
        if not features:
            raise InputError(
                f"none of the columns ({listing(self.names)}) holds measurements; "
                "choose with --columns, or check --separator"
            )
        return Columns(tuple(features), tuple(self.names), self.named)

    def values(self, columns: Columns, missing: str) -> tuple[Array, Array | None]:
        """Return the features, and a mask of the rows with gaps if `missing` allows any."""
        names = columns.find_in(self.names, self.named)
        if self.array is None:
            from evoae_rs.data.features import feature_values

            assert self.frame is not None
            values = as_rows(feature_values(self.frame, names, self.decimal, self.first_row))
        elif len(names) == len(self.names):
            values = self.array
        else:
            values = self.array.take([int(name[1:]) for name in names], axis=1)
        incomplete = None
        for part in chunks(*values.shape) if values.dtype.kind == "f" else ():
            if np.isfinite(values[part]).all():
                continue
            refused = ~np.isfinite(values[part]) if missing == "error" else np.isinf(values[part])
            for row, column in np.argwhere(refused)[:1]:
                absent = np.isnan(values[part][row, column])
                fault = (
                    "a missing value (NaN); use --missing drop or --missing mean"
                    if absent
                    else "an infinite value (inf)"
                )
                raise InputError(
                    f"{self._place(part.start + int(row))}, column {names[column]!r} holds {fault}"
                )
            incomplete = np.zeros(len(values), bool) if incomplete is None else incomplete
            incomplete[part] = np.isnan(values[part]).any(axis=1)
        return values, incomplete

    def labels_of(self, target: str) -> Array:
        """Return the class of each row."""
        if self.labels is not None:
            if target.lower() not in (LABELS, "label", "target", "y"):
                raise InputError(
                    f"this data has no column {target!r}; its classes are under --target {LABELS}"
                )
            return self.labels
        if self.frame is None:
            raise InputError("this data has no labels")
        text = self.frame[match_names([target], self.names)[0]].cast(str).str.strip_chars()
        for row in (text.is_null() | text.is_in(["", "NaN"])).arg_true()[:1]:
            raise InputError(f"{self._place(row)} has no value in the target column {target!r}")
        return text.to_numpy().astype(str)

    def _place(self, row: int) -> str:
        if self.frame is None:
            return f"row {self.first_row + row + 1} (index {self.first_row + row})"
        from evoae_rs.data.features import place_of

        return place_of(self.frame, row, self.first_row)
