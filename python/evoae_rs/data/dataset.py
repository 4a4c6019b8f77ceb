"""Rows in memory, and their values as a matrix. Arrays and pandas frames never touch polars."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from evoae_rs.arrays import Array, as_rows, chunks
from evoae_rs.data.cells import Cells, Parsed
from evoae_rs.data.columns import Column, match_names
from evoae_rs.data.columns import Columns as Columns
from evoae_rs.data.frames import PandasCells, PolarsCells
from evoae_rs.data.numbers import Spelling
from evoae_rs.errors import InputError, quoted
from evoae_rs.limits import check_columns

if TYPE_CHECKING:
    from evoae_rs.data.table import Batch, Table

LABELS = "labels"
_WANTED = {"number": "a number", "boolean": "true or false", "time": "a date or a time"}


@dataclass
class Dataset:
    """Rows as they were read: an array, or a polars or pandas frame."""

    array: Array | None = None
    frame: Any = None
    named: bool = False
    #: A file's decimal mark, if it showed one, and the line of each of its rows.
    decimal: str | None = None
    lines: Array | None = None
    labels: Array | None = None
    #: The frame's column of text that those were taken from.
    label_column: str | None = None
    #: What `--scale auto` divides by, where the source fixes it.
    divisor: float | None = None
    image_shape: tuple[int, ...] | None = None
    test: "Dataset | None" = None
    names: list[str] = field(default_factory=list)
    #: How many rows came before these, when a file is read in batches.
    first_row: int = 0
    _cells: dict[str, Cells] = field(default_factory=dict, init=False, repr=False)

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
        cls, table: "Table", batch: "Batch | None" = None, first_row: int = 0
    ) -> "Dataset":
        """Read a whole table, or take one batch of it."""
        frame, lines = batch or table.collect()
        if frame.is_empty():
            raise InputError(f"{table.origin} holds no rows")
        return cls(
            frame=frame,
            named=table.named,
            decimal=table.decimal,
            lines=lines,
            names=frame.columns,
            first_row=first_row,
        )

    def __len__(self) -> int:
        return len(self.frame if self.array is None else self.array)

    def __bool__(self) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        """The memory that an array's or a file's rows take."""
        own = int(self.frame.estimated_size()) if self.array is None else self.array.nbytes
        return own + (self.test.nbytes if self.test else 0)

    def spelling(self, na_values: tuple[str, ...]) -> Spelling:
        """Return how the cells are written."""
        return Spelling(self.decimal or ".", na_values)

    def cells(self, name: str) -> Cells:
        """Return a column."""
        if self.array is not None:
            return Cells(name, len(self), "number", self.array[:, int(name[1:])])
        if not self._cells:
            if hasattr(self.frame, "iloc"):
                series = zip(self.names, self.frame.items(), strict=True)
                self._cells = {own: PandasCells(own, column) for own, (_, column) in series}
            else:
                self._cells = {column.name: PolarsCells(column) for column in self.frame}
        return self._cells[name]

    def values(self, columns: Columns, missing: str) -> tuple[Array, Array | None]:
        """Return the feature columns as a matrix, and a mask of the rows with gaps if any may be.

        A category is its level's place, a time is in seconds, and a vector is as many columns.
        """
        names, values = self._matrix(columns)
        incomplete = None
        for part in chunks(*values.shape) if values.dtype.kind == "f" else ():
            if np.isfinite(values[part]).all():
                continue
            refused = ~np.isfinite(values[part]) if missing == "error" else np.isinf(values[part])
            for row, place in np.argwhere(refused)[:1]:
                fault = (
                    "a missing value (NaN); use --missing mask, which leaves such values out, "
                    "or --missing drop or --missing mean"
                    if np.isnan(values[part][row, place])
                    else "an infinite value (inf); mend it, or call it missing with --na-values inf"
                )
                where = self.place(part.start + int(row))
                raise InputError(f"{where}, column {quoted(names[place])} holds {fault}")
            incomplete = np.zeros(len(values), bool) if incomplete is None else incomplete
            incomplete[part] = np.isnan(values[part]).any(axis=1)
        return values, incomplete

    def _matrix(self, columns: Columns) -> tuple[Sequence[str], Array]:
        """Return the values, after the name of each one's column."""
        spelling = self.spelling(columns.na_values)
        own = [] if columns.all_numbers else [columns[name] for name in columns.features]
        if self.array is not None and all(each.role != "category" for each in own):
            spread = len(own) < len(self.names) == sum(each.length for each in own)
            names = self.names if spread else columns.find_in(self.names, False)
            values = self.array
            if len(names) < len(self.names):
                values = values.take([int(name[1:]) for name in names], axis=1)
            return names, Cells("", len(values), "vector", values).numbers(spelling).values
        names = columns.find_in(self.names, self.named)
        parts = [
            self._column(name, columns[feature], spelling)
            for name, feature in zip(names, columns.features, strict=True)
        ]
        first = [part(slice(0, 1)) for part in parts]
        lengths = [own.size for own in first]
        exact = np.float32 if all(own.dtype == np.float32 for own in first) else np.float64
        values = np.empty((len(self), sum(lengths)), exact)
        # Some rows at a time, so that no column is copied whole and the rows stay in the cache.
        for rows in chunks(len(values), values.shape[1], max(2**18, 4096 * len(parts))):
            block = values[rows]
            np.concatenate(
                [part(rows).reshape(len(block), -1) for part in parts], axis=1, out=block
            )
        return np.repeat(np.array(names, object), lengths).tolist(), values

    def _column(self, name: str, column: Column, spelling: Spelling) -> Callable[[slice], Array]:
        """Check a column, and return what gives its values in some rows."""
        cells = self.cells(name)
        if column.role == "category":
            return cells.codes(column.levels, spelling).values.__getitem__
        if (cells.kind == "vector") != (column.role == "vector"):
            wanted = "lists of numbers" if column.role == "vector" else "single values"
            raise InputError(f"column {quoted(name)} must hold {wanted}, as it did in training")
        if column.role == "vector":
            return self._vectors(cells, column.length, spelling).__getitem__
        if column.role == cells.kind and not spelling.na_numbers:
            return cells.some
        if column.role == "time":
            parsed = cells.times(spelling, column.day_first)
        else:
            parsed = (cells.booleans if column.role == "boolean" else cells.numbers)(spelling)
        self._check(name, column.role, parsed)
        return parsed.values.__getitem__

    def _vectors(self, cells: Cells, length: int, spelling: Spelling) -> Array:
        try:
            values = cells.numbers(spelling).values
            if values.shape[1] == length or np.isnan(values).all():
                return np.broadcast_to(values, (len(values), length))
        except ValueError:
            pass
        raise InputError(f"every list of column {quoted(cells.name)} must hold {length:,} numbers")

    def _check(self, name: str, role: str, parsed: Parsed) -> None:
        if parsed.unclear:
            raise InputError(
                f"column {quoted(name)}: {quoted(parsed.unclear)} could have the day or the month "
                "first; save dates as year-month-day"
            )
        if parsed.bad:
            advice = "call it missing with --na-values, "
            if role == "number":
                advice += "check --decimal and --skip-rows, " if self.lines is not None else ""
                advice += "name the column in --categories, "
            raise InputError(
                f"{self.place(parsed.bad[0])}, column {quoted(name)}: {quoted(parsed.bad[1])} is "
                f"not {_WANTED[role]}; mend it, {advice}or leave the column out with --exclude"
            )

    def labels_of(
        self, target: str, known: Array | None, columns: Columns, missing: str
    ) -> tuple[Array, Array | None]:
        """Return the class of each row, and a mask of the rows without one if any may be."""
        if self.labels is not None:
            if target.lower() not in (LABELS, "label", "target", "y"):
                raise InputError(
                    f"this data has no column {target!r}; its classes are under --target {LABELS}"
                )
            return self.labels, None
        if self.frame is None:
            raise InputError("this data has no labels")
        cells = self.cells(match_names([target], self.names)[0])
        spelling = self.spelling(columns.na_values)
        classes = cells.levels(spelling)[0] if known is None else known.astype(str).tolist()
        parsed = cells.codes(classes, spelling)
        if parsed.bad:
            raise unknown_class(parsed.bad[1])
        absent = np.isnan(parsed.values)
        if absent.any() and (missing not in ("drop", "mask") or absent.all()):
            raise InputError(
                f"{self.place(int(absent.argmax()))} has a missing value in the target column "
                f"{quoted(target)}; --missing drop or --missing mask leaves such rows out"
            )
        labels = np.array(classes)[np.nan_to_num(parsed.values).astype(np.intp)]
        return labels, absent if absent.any() else None

    def place(self, row: int) -> str:
        """Name a row, counting from 1, with its line in a text file or its index in an array."""
        number = self.first_row + row + 1
        if self.lines is not None:
            return f"row {number} (line {self.lines[row]})"
        return f"row {number}" + ("" if self.array is None else f" (index {number - 1})")


def unknown_class(label: object) -> InputError:
    """Return the refusal of a class that a model has no output for."""
    return InputError(f"the class {quoted(label)} is not among those that the model is trained on")
