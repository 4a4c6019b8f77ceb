"""Training, validation and test rows, scaled and ready for the core."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, chunks
from evoae_rs.data.columns import Columns
from evoae_rs.data.dataset import Dataset
from evoae_rs.data.encoding import fit_encoding
from evoae_rs.data.fences import Fences
from evoae_rs.data.roles import ASKED, assign_roles, time_columns
from evoae_rs.data.rows import Rows, Split, describe_dropped, gaps_by_column, scaled_dataset
from evoae_rs.data.scaling import Features, Scaler, fit_scaler
from evoae_rs.data.schema import Schema
from evoae_rs.data.series import Timeline, find_timeline
from evoae_rs.errors import InputError
from evoae_rs.limits import check_columns, check_memory
from evoae_rs.settings.resolved import DataSettings

MAX_CLASSES = 10_000
#: By default: (fewer rows than this, the shares). A handful of rows is too few to hold any out.
_SHARES = (
    (20, (100, 0, 0)),
    (1_000, (70, 15, 15)),
    (10_000, (80, 10, 10)),
    (50_000, (85, 10, 5)),
    (200_000, (96, 2, 2)),
)


@dataclass(frozen=True)
class Splits:
    """The three splits. With no validation share, the training rows choose the model."""

    schema: Schema
    train: Split
    validation: Split
    test: Split | None
    shares: tuple[float, ...]
    data_hash: str
    #: The test rows' classes, if the data came with any. They only colour a report.
    test_labels: Array | None
    #: What the user should know of the rows, and the numeric columns that were left out unasked.
    notes: tuple[str, ...] = ()
    left_out: tuple[str, ...] = ()
    #: Whether they were split by time, and whether each row depends on those before it.
    chronological: bool = False
    dependent: bool = False

    @property
    def nbytes(self) -> int:
        """The memory that the rows take."""
        parts = (*self.train, *self.validation, *(self.test or ()))
        return sum(part.nbytes for part in parts if part is not None)


def default_shares(rows: int, settings: DataSettings) -> tuple[float, ...]:
    """Return the training, validation and test shares. A detector has folds, and holds out less."""
    shares = next((shares for below, shares in _SHARES if rows < below), (98, 1, 1))
    fewer = settings.task == "anomaly" and rows >= 20 * settings.window
    return max(shares, (85, 10, 5)) if fewer else shares


def _cut(
    rows: Array, shares: Sequence[float], settings: DataSettings, own_test: bool
) -> list[Array]:
    shares = (*shares[:2], 0 if own_test else shares[2])
    validation, test = (
        max(1, round(len(rows) * share / sum(shares))) if share else 0 for share in shares[1:]
    )
    if validation + test >= len(rows):
        raise InputError(
            f"{len(rows)} usable rows are too few to split as "
            f"{shares[0]:g},{shares[1]:g},{shares[2]:g}"
        )
    if not settings.chronological:
        rows = np.random.default_rng(settings.random_state).permutation(rows)
    parts = np.split(rows.astype(np.uint32), [len(rows) - validation - test, len(rows) - test])
    return [parts[0][-(settings.max_rows or 0) :], *parts[1:]]


def _note_dropped(data: Rows, columns: Columns, settings: DataSettings, known: bool) -> list[str]:
    """Say which rows are dropped. A new model is not trained on what is left of most."""
    if data.dropped is None:
        return []
    dropped, rows = int(data.dropped.sum()), len(data.dropped)
    gaps = gaps_by_column(columns, data.values[data.dropped]) if settings.missing == "drop" else {}
    incomplete = int(data.incomplete.sum()) if gaps and data.incomplete is not None else 0
    gaps |= {str(settings.target): dropped - incomplete} if dropped > incomplete else {}
    note = describe_dropped(dropped, rows, gaps)
    if 2 * incomplete > rows and not known:
        raise InputError(
            f"{note}, which is most of them; "
            "use --missing mask, or leave a column out with --exclude"
        )
    return [note]


def _divisor(dataset: Dataset, values: Array, rows: Array, task: str) -> float | None:
    """Return what all values are divided by, if they seem to be images, which have one scale."""
    if dataset.named or (task == "anomaly" and dataset.image_shape is None):
        return None
    low, high, most = np.inf, -np.inf, dataset.divisor or 1.0
    for part in chunks(len(rows), values.shape[1]):
        block = values[rows[part]]
        low, high = (
            np.fmin(low, np.fmin.reduce(block, None)),
            np.fmax(high, np.fmax.reduce(block, None)),
        )
        if low < 0 or high > most:
            return None
    if dataset.divisor and 2 * high >= most:
        return most
    return 1.0 if low <= 0.5 <= high <= 1 else None


def _fit(
    dataset: Dataset, columns: Columns, values: Array, rows: Array, settings: DataSettings
) -> tuple[Columns, Scaler]:
    """Fit the columns' encoding and the scaler to the training rows."""
    auto, classifier = settings.scale == "auto", settings.target is not None
    divisor = 1.0 if settings.scale == "none" else None
    if auto and columns.all_numbers:
        divisor = _divisor(dataset, values, rows, settings.task)
    # A wild value may tell a class, so a classifier keeps it, and draws it in by a transform.
    robust = auto and not divisor
    skew, wild = robust and settings.task == "anomaly", robust and classifier
    columns = fit_encoding(columns, values, rows, classifier=classifier, skew=skew, wild=wild)
    kind = divisor or ("robust" if robust and not classifier else settings.scale)
    return columns, fit_scaler(Features(columns, values), rows, kind)


def _timeline(
    dataset: Dataset, columns: Columns, values: Array, settings: DataSettings, known: Schema | None
) -> Timeline | None:
    """Return the rows' order in time, if they are split by it."""
    if settings.chronological is False:
        return None
    names = list(filter(None, [known.order])) if known else time_columns(dataset, columns)
    return find_timeline(dataset, columns, values, names, asked=bool(settings.chronological))


def make_splits(dataset: Dataset, settings: DataSettings, known: Schema | None) -> Splits:
    """Split and scale data. A starting model brings its `known` columns and scaler."""
    window, missing, target = settings.window, settings.missing, settings.target
    columns = known.columns if known else assign_roles(dataset, settings)
    columns = replace(columns, na_values=settings.na_values or columns.na_values)
    data = Rows.of(dataset, columns, missing, target, known.classes if known else None)
    notes = _note_dropped(data, columns, settings, known is not None)
    timeline = _timeline(dataset, columns, data.values, settings, known)
    settings = replace(settings, chronological=timeline is not None)
    usable = timeline.order if timeline else np.arange(len(dataset))
    # Windows must know where the gaps are, so their rows are dropped after the split.
    if data.dropped is not None and window == 1:
        usable = usable[~data.dropped[usable]]
    classes = known.classes if known else None
    if data.labels is not None and classes is None:
        classes = np.unique(data.labels[usable])
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise InputError(
                f"the target has {len(classes):,} class(es), "
                f"and a classifier takes from 2 to {MAX_CLASSES:,}"
            )
    shares = tuple(map(float, settings.split or default_shares(len(usable), settings)))
    rows = _cut(usable, shares, settings, dataset.test is not None)
    columns, scaler = (
        (columns, known.scaler) if known else _fit(dataset, columns, data.values, rows[0], settings)
    )
    whole_images = window == 1 and not columns.details and not columns.passed
    image_shape = dataset.image_shape if whole_images else None
    order = timeline.column if timeline else None
    schema = Schema(columns, scaler, window, missing, target, classes, image_shape, order)
    check_columns(width := window * len(scaler.scale))
    size = len(dataset) * (4 * width + (0 if classes is None else 5 * len(classes)))
    check_memory(size, "the scaled data", "use fewer rows or columns, or a shorter window")

    fences = Fences(Features(columns, data.values), rows[0], scaler) if scaler.robust else None
    train, validation, test = (
        data.scaled(schema, part, own) if len(part) else None
        for part, own in zip(rows, (fences, fences, None), strict=True)
    )
    if fences and len(rows[2]):
        # Wild values in the test rows stay there, and are named too.
        fences.beyond(schema.scaling(1, "error").gather(data.values, rows[2]), rows[2])
    if dataset.test is not None:
        test = scaled_dataset(schema, dataset.test)
    assert train is not None
    if (
        data.values.dtype.kind == "f"
        and max(-train[0].min(), train[0].max()) >= 0.999 * _core.LARGEST
    ):
        raise InputError(f"a value is beyond {_core.LARGEST:g} once scaled; use --scale standard")
    digest = hashlib.sha256(str(data.values.shape).encode())
    hashed = [split[1] for split in (train, validation) if split and classes is not None]
    for array in (data.values, *hashed, *(test or ())):
        digest.update(b"" if array is None else array.data)
    tags = dataset.test.labels if dataset.test else dataset.labels
    tags = tags if tags is None or dataset.test else tags[rows[2]]
    whole = test is not None and tags is not None and len(tags) == len(test[0])
    unasked = (
        [] if known else [name for name in columns.passed if columns[name].reason not in ASKED]
    )
    return Splits(
        schema,
        train,
        validation or train,
        test,
        shares,
        digest.hexdigest(),
        tags if whole else None,
        (*notes, *(fences.notes(dataset, data.values) if fences else ())),
        tuple(name for name in unasked if dataset.cells(name).kind in ("number", "boolean")),
        timeline is not None,
        timeline is not None and (timeline.dependent or window > 1),
    )
