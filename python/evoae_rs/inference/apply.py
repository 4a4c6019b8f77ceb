"""A saved model applied to a file, a batch at a time: codes, scores, classes and decoded rows."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from evoae_rs.arrays import Array, chunks
from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.rows import describe_dropped, gaps_by_column
from evoae_rs.data.series import rows_in_time, times_of
from evoae_rs.data.table import Table
from evoae_rs.detection.scores import alarms, findings
from evoae_rs.errors import InputError
from evoae_rs.model import Model, bit_balance

#: The values in a batch. Memory follows this, and not the file's length.
BATCH_VALUES = 2**20

Source = Dataset | Table
Compute = Callable[[Array], pl.DataFrame]


def _batches(source: Source, least_rows: int, width: int = 1) -> Iterator[Dataset]:
    if isinstance(source, Dataset):
        assert source.array is not None
        rows, width = len(source.array), max(width, source.array.shape[1])
        for part in chunks(rows, width, max(BATCH_VALUES, least_rows * width)):
            labels = None if source.labels is None else source.labels[part]
            yield replace(source, array=source.array[part], labels=labels, first_row=part.start)
        return
    done = 0
    for batch in source.batches(max(least_rows, BATCH_VALUES // max(1, source.width(), width))):
        if len(batch[0]):
            yield Dataset.of_table(source, batch, done)
            done += len(batch[0])
    if not done:
        raise InputError(f"{source.origin} holds no rows")


def _beside(batch: Dataset, columns: Columns, results: pl.DataFrame) -> pl.DataFrame:
    """Put all but the number features before the results. One whose name is taken gets a suffix."""
    used = set(batch.names)
    if batch.array is None or len(batch.names) in (len(columns.features), len(columns.everything)):
        found = zip(columns.find_in(batch.names, batch.named), columns.features, strict=True)
        used = {
            name for name, own in found if columns[own].role == "number" and not columns[own].shown
        }
    others = [name for name in batch.names if name not in used]
    if batch.frame is not None:
        passed = [batch.frame[name] for name in others]
    else:
        assert batch.array is not None
        passed = [pl.Series(name, batch.array[:, int(name[1:])]) for name in others]
        if batch.labels is not None:
            passed.append(
                pl.Series("label", batch.labels.astype(batch.labels.dtype.newbyteorder("=")))
            )
    taken = {*results.columns, *others}
    for place, column in enumerate(passed):
        if column.name in results.schema:
            name = column.name
            while name in taken:
                name += "_input"
            passed[place] = column.alias(name)
    return pl.DataFrame([*passed, *results])


def _in_order(model: Model, source: Table) -> bool:
    """Whether a source's times never step back, or it has none. That takes a pass over a file."""
    schema, last = model.schema, -np.inf
    for batch in _batches(source, 1) if schema.order else ():
        times = times_of(batch, schema.columns, str(schema.order))
        if times is None:
            break
        if (np.diff(times, prepend=last) < 0).any():
            return False
        last = times[-1]
    return True


def stream(
    model: Model,
    source: Source,
    missing: str,
    compute: Compute,
    say: Callable[[str], None],
    reach: int,
) -> Iterator[pl.DataFrame]:
    """Yield the passed columns and `compute` of the features, for each batch of rows.

    A result depends on `reach` earlier rows, so with any, a table that is not in order of time is
    read whole. If rows were dropped, it ends by saying which.
    """
    columns, window = model.schema.columns, model.schema.window
    batches = _batches(source, reach + 1, model.schema.encoding.outputs)
    if shuffled := reach and isinstance(source, Table) and not _in_order(model, source):
        batches = iter([Dataset.of_table(source)])
    earlier: tuple[Array, Array] | None = None
    total, dropped, causes = 0, 0, Counter[str]()
    for batch in batches:
        rows, incomplete = batch.values(columns, missing)
        count, gaps = len(rows), np.zeros(len(rows), bool) if incomplete is None else incomplete
        if missing == "drop" and incomplete is not None:
            causes.update(gaps_by_column(columns, rows[incomplete]))
        order = rows_in_time(batch, model.schema, rows) if shuffled else None
        if order is not None:
            rows, gaps = rows[order], gaps[order]
        if earlier is not None:
            rows, gaps = np.concatenate([earlier[0], rows]), np.concatenate([earlier[1], gaps])
        earlier = (rows[-reach:], gaps[-reach:]) if reach else None
        results = compute(rows).tail(count)
        if window > 1:
            gaps = np.pad(sliding_window_view(gaps, window).any(axis=1), (window - 1, 0), "edge")
        gaps = gaps[-count:]
        if order is not None:
            results, gaps = results[back := np.argsort(order)], gaps[back]
        frame = _beside(batch, columns, results)
        frame = frame.filter(~gaps) if missing == "drop" else frame
        total, dropped = total + count, dropped + count - len(frame)
        yield frame
    if dropped:
        say(describe_dropped(dropped, total, causes))


def _frame(values: Array, names: list[str]) -> pl.DataFrame:
    return pl.from_numpy(values, names, orient="row")


@dataclass
class Encoder:
    """Computes codes, and keeps count of binary ones."""

    model: Model
    threads: int
    packed: bool = False
    _rows: int = 0
    _ones: Array | int = 0
    _distinct: list[pl.Series] = field(default_factory=list)

    def __call__(self, rows: Array) -> pl.DataFrame:
        if self.packed and not self.model.has_binary_code:
            raise InputError("--packed needs a model trained with --code-activation step")
        codes = self.model.encode(rows, self.threads)
        if not self.model.has_binary_code:
            return _frame(codes, self.model.code_names)
        packed = np.packbits(codes > 0, axis=1)
        self._rows, self._ones = (
            self._rows + len(codes),
            self._ones + codes.sum(axis=0, dtype=np.float64),
        )
        self._distinct.append(pl.Series(packed.view(f"S{packed.shape[1]}").ravel()).hash().unique())
        if self.packed:
            return _frame(packed, [f"byte_{index}" for index in range(packed.shape[1])])
        return _frame(codes.astype(np.uint8), self.model.code_names)

    def describe(self) -> str:
        """Say how well the binary codes so far use their bits."""
        balance = bit_balance(np.asarray(self._ones) / self._rows)
        return f"{pl.concat(self._distinct).n_unique():,} distinct codes; bit balance {balance:.3f}"


def scorer(model: Model, per_feature: bool, threads: int) -> Compute:
    """Return what computes each row's error, its verdict, its worst column and its score."""
    names, threshold = pl.Series("top_feature", model.schema.columns.features), model.threshold()

    def compute(rows: Array) -> pl.DataFrame:
        found = findings(model, rows, threads)
        frame = pl.DataFrame(
            {
                "error": found.errors,
                "is_anomaly": alarms(found.scores, threshold, model.persistence),
                names.name: names.gather(found.blamed),
            }
        )
        if per_feature:
            frame = frame.hstack(_frame(found.column_errors, [f"error_{name}" for name in names]))
        return frame.with_columns(score=found.scores)

    return compute


def predictor(model: Model, threads: int) -> Compute:
    """Return what computes each row's likeliest class and its chance."""
    classes = pl.Series("prediction", np.asarray(model.schema.classes).tolist())

    def compute(rows: Array) -> pl.DataFrame:
        chances = model.probabilities(rows, threads)
        return pl.DataFrame(
            {
                classes.name: classes.gather(chances.argmax(axis=1)),
                "probability": chances.max(axis=1),
            }
        )

    return compute


def restored_frame(model: Model, features: Array) -> pl.DataFrame:
    """Return decoded features as the columns that they stand for."""
    encoding = model.schema.encoding
    if not encoding.columns:
        return _frame(features, list(model.schema.columns.features))
    return pl.DataFrame(
        [
            pl.Series(name, own.tolist(), pl.String)
            if own.dtype == object
            else pl.Series(name, own)
            for name, own in encoding.restored(features).items()
        ]
    )


def decoded(model: Model, source: Source, threads: int) -> Iterator[pl.DataFrame]:
    """Yield the rows that a file of codes, packed or not, stands for."""
    names = tuple(model.code_names)
    packed = tuple(f"byte_{index}" for index in range(-(-len(names) // 8)))
    for batch in _batches(source, 1):
        unpack = model.has_binary_code and packed[0] in batch.names
        columns = Columns(packed, packed, True) if unpack else Columns(names, names, True)
        codes = batch.values(columns, "error")[0]
        if unpack:
            if (codes != codes.clip(0, 255).round()).any():
                raise InputError("packed codes must be whole numbers from 0 to 255")
            codes = np.unpackbits(codes.astype(np.uint8), axis=1, count=len(names))
        # Decoding widens the rows, so a batch of codes is cut again.
        for part in chunks(len(codes), model.widths[-1]):
            piece = replace(
                batch,
                frame=None if batch.frame is None else batch.frame[part],
                array=None if batch.array is None else batch.array[part],
                labels=None,
            )
            yield _beside(piece, columns, restored_frame(model, model.decode(codes[part], threads)))
