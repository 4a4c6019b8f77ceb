"""Text files of separated values."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from evoae_rs.data.columns import Columns
from evoae_rs.data.layout import Row, find_layout
from evoae_rs.data.numbers import MISSING, find_decimal, looks_numeric
from evoae_rs.data.plain_text import (
    File,
    as_utf8,
    lines_of,
    not_text,
    split_at_spaces,
    with_sound_quotes,
    with_tabs,
)
from evoae_rs.data.table import FAULTS, Grid, too_many_cells
from evoae_rs.errors import reading
from evoae_rs.settings.options import Reading

#: A file's layout is found from this many characters, and from this many lines more.
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 2**17, 20
#: A column's cells, a line each, if polars reads them as we do. Zero-padded ones must stay text.
_WHOLE = re.compile(r"(?:(?:-?[1-9]\d{0,17}|0)?\n)++", re.A)
_REAL = re.compile(r"(?:(?:-?(?:(?:[1-9]\d*+|0)(?:\.\d*+)?|\.\d++)(?:[eE][-+]?\d++)?)?\n)++", re.A)


@dataclass(frozen=True, kw_only=True)
class TextTable(Grid):
    """A text file. Its cells stay text in batches, so that those passed on are unchanged."""

    file: File
    separator: str
    about_rows: int
    #: Scans the file with the types that its first rows suggest, unless those cannot be trusted.
    scan_typed: Callable[[], pl.LazyFrame] | None
    #: The same as `frame`, but it cuts off a line's surplus cells where that raises an error.
    lenient: pl.LazyFrame

    def length(self) -> int:
        return self.about_rows

    def faults(self) -> AbstractContextManager[None]:
        reason = "it is not rows of cells; check its quotes, and --separator"
        return reading(self.origin, *FAULTS, OSError, csv.Error, reason=reason)

    def _read(self) -> pl.DataFrame:
        with suppress(*FAULTS):
            if self.scan_typed:
                return self.scan_typed().collect()
        with suppress(*FAULTS):
            return self.frame.collect()
        self._check_lines()
        return self.lenient.collect()

    def _read_batches(self, rows: int) -> Iterator[pl.DataFrame]:
        done = 0
        try:
            for frame in self.frame.collect_batches(chunk_size=rows):
                done += len(frame)
                yield frame
        except FAULTS:
            self._check_lines()
            yield from self.lenient.slice(done).collect_batches(chunk_size=rows)

    def _check_lines(self) -> None:
        """Refuse a line that is not UTF-8, or whose surplus cells are not all empty."""
        reader, width = csv.reader(lines_of(self.file), delimiter=self.separator), self.width()
        with _decoding(self.origin):
            for row in reader:
                if "".join(row[width:]).strip() and reader.line_num >= self.first_line:
                    raise too_many_cells(reader.line_num)


@contextmanager
def _decoding(path: object) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise not_text(path, "UTF-8") from None


def open_text(path: Path, options: Reading, habits: Columns | None) -> TextTable:
    """Open a file of separated values. `habits` settle what the file itself leaves open."""
    file, quotes = as_utf8(path, options.encoding)
    with _decoding(path):
        sample = _sample(file, options.skip_rows or 0)
        separator, rows, ends = _find_separator(sample, options)
        width = Counter(len(row) for row in rows[len(rows) // 2 :] if any(row)).most_common(1)
        before = file
        if separator == " " and width:
            fits = (place for place, row in enumerate(rows) if 0 <= width[0][0] - len(row) <= 1)
            titles = next(fits) if options.skip_rows is None else 0
            file, separator = with_tabs(file, path, titles), "\t"
        elif quotes and width:
            file = with_sound_quotes(file, path, separator, width[0][0])
        if file is not before:
            rows, ends = _split(sample := _sample(file, options.skip_rows or 0), separator)
    layout = find_layout(rows, options, habits)
    skipped, body = ends[layout.first - 1] if layout.first else 0, rows[layout.first :]
    # A spare column catches a cell beyond the table, so that a message can name its line.
    names, spare, cells = layout.columns(body, 1 + max([layout.width, *map(len, body)]))
    decimal = options.decimal or find_decimal(cells, separator, habits.decimal if habits else None)
    scan = partial(
        pl.scan_csv,
        file,
        has_header=False,
        separator=separator,
        skip_lines=skipped,
        quote_char='"' if quotes else None,
        eol_char="\n" if any(line.endswith("\n") for line in sample) else "\r",
        missing_columns="insert",
        raise_if_empty=False,
    )

    def scan_typed() -> pl.LazyFrame:
        # The first column stays text, as it tells an empty row from one that has only gaps.
        text = {names[0], *spare}
        types = [
            _type_of(() if name in text else own) for name, own in zip(names, cells, strict=True)
        ]
        schema = {name: dtype for name, (dtype, _) in zip(names, types, strict=True)}
        nulls = {name: word for name, (_, word) in zip(names, types, strict=True) if word}
        file.seek(0)
        return scan(schema=schema, null_values=nulls or None)

    file.seek(0)
    as_text = dict.fromkeys(names, pl.String)
    return TextTable(
        frame=scan(schema=as_text),
        lenient=scan(schema=as_text, truncate_ragged_lines=True),
        origin=str(path),
        named=layout.header is not None,
        decimal=decimal,
        spare=spare,
        first_line=skipped + 1,
        file=file,
        separator=separator,
        about_rows=os.fstat(file.fileno()).st_size * len(sample) // max(1, sum(map(len, sample))),
        scan_typed=None if decimal == "," else scan_typed,
    )


def _sample(file: File, skipped: int) -> list[str]:
    lines = lines_of(file)
    sample, size = list(islice(lines, skipped)), 0
    for line in lines:
        sample.append(line)
        if (size := size + len(line)) > _SAMPLE_CHARACTERS:
            return [*sample, *islice(lines, _SAMPLE_LINES)]
    return sample


def _type_of(cells: Row) -> tuple[type[pl.DataType], str | None]:
    """Return the type in which polars can read a column, and its word for a missing value."""
    text, word = "\n".join(cells) + "\n", None
    if not _REAL.fullmatch(text):
        word = next((cell for cell in cells if cell and cell.lower() in MISSING), None)
        text = "".join(f"{cell}\n" for cell in cells if cell != word)
        if word is None or word.lower() in ("none", "-", "--") or not _REAL.fullmatch(text):
            return pl.String, None
    if not text.strip():
        return pl.String, None
    return pl.Int64 if _WHOLE.fullmatch(text) else pl.Float64, word


def _split(sample: list[str], separator: str) -> tuple[list[list[str]], list[int]]:
    """Return the sample's rows, and the number of lines read at the end of each."""
    rows, ends = [], []
    try:
        if separator == " ":
            return list(map(split_at_spaces, sample)), list(range(1, len(sample) + 1))
        reader = csv.reader(sample, delimiter=separator)
        for row in reader:
            rows.append(list(map(str.strip, row)))
            ends.append(reader.line_num)
    except csv.Error:
        # Under the wrong separator a wide line is one cell, longer than the module allows.
        return (rows, ends) if len(rows) > 1 else ([], [])
    return rows, ends


def _find_separator(sample: list[str], options: Reading) -> tuple[str, list[list[str]], list[int]]:
    """Return the separator, where a space stands for any run of them, and `_split` by it."""
    last = "".join(sample[-_SAMPLE_LINES:])
    marks = options.separator or [mark for mark in "\t;|," if mark in last] or ","
    grids = {mark: _split(sample, mark) for mark in marks}
    best = max(grids, key=lambda mark: _regularity(grids[mark][0]))
    if not options.separator and " " in last:
        spaced, others = _split(sample, " "), grids[best][0]
        if _regularity(spaced[0]) >= max(0.5, _regularity(others)):
            ours, theirs = _numeric_share(spaced[0]), _numeric_share(others)
            if ours > theirs and (not theirs or (ours == 1 and best == ",")):
                return " ", *spaced
    return best, *grids[best]


def _regularity(rows: list[list[str]]) -> float:
    """Rate a separator by how many rows it cuts into one same number of cells, above one."""
    counts = Counter(len(row) for row in rows if any(row))
    most = max((count for width, count in counts.items() if width > 1), default=0)
    return min(most / max(counts.total(), 1), 0.6) if rows else -1


def _numeric_share(rows: list[list[str]]) -> float:
    """Return the share of the last rows' cells that are numbers."""
    cells = [cell for row in rows[max(1, len(rows) - 10) :] for cell in row[:100] if cell]
    return sum(map(looks_numeric, cells)) / max(1, len(cells))
