"""The commands that use a trained model."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evoae_rs.cli.notes import note
from evoae_rs.cli.options import READING, Data, Overwrite, Run, with_settings
from evoae_rs.errors import InputError
from evoae_rs.settings import Given, parse

if TYPE_CHECKING:
    import polars as pl

    from evoae_rs.inference.apply import Compute
    from evoae_rs.model import Model

Out = Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .parquet or .csv.")]
_ALARMS = ("false_alarm_rate", "persistence")
_common = with_settings("missing", "na_values", "n_jobs", READING)


class _Job:
    """A model, and the options of a command that applies it."""

    def __init__(
        self, run: Path, options: dict[str, Any], *, classifier: bool | None = False
    ) -> None:
        from evoae_rs.storage.model_file import load_model
        from evoae_rs.system.cores import threads_for

        self.settings = Given(**parse(options))
        model, na_values = load_model(run), self.settings.na_values or ()
        alarms = parse({name: options.get(name) for name in _ALARMS})
        #: The model as it is stored, under any new rate and persistence.
        self.stored = model = model.changed(settings=model.settings | alarms)
        columns = model.schema.columns
        columns = replace(columns, na_values=tuple(dict.fromkeys((*columns.na_values, *na_values))))
        self.model: Model = model.changed(schema=replace(model.schema, columns=columns))
        self.threads = threads_for(self.settings.n_jobs)
        self.missing = self.settings.missing or self.model.schema.missing
        # Rows that are dropped are still run, so that the windows around them keep their places.
        self.model = self.model.under("mean" if self.missing == "drop" else self.missing)
        if classifier not in (None, self.model.is_classifier):
            held = (
                "an autoencoder; use `encode` or `score`"
                if classifier
                else "a classifier; use `predict`"
            )
            raise InputError(f"{run} holds {held}")

    def stream(
        self, data: str, compute: "Compute", out: Path, reach: int | None = None
    ) -> "Iterator[pl.DataFrame]":
        """Apply the model. A result depends on `reach` earlier rows, or else on its window."""
        from evoae_rs.data.sources import open_source
        from evoae_rs.inference.apply import stream

        columns = self.model.schema.columns
        source = open_source(data, self.settings, columns)
        reach = self.model.schema.window - 1 if reach is None else reach
        batches = stream(self.model, source, self.missing, compute, note, reach)
        # A CSV file has no place for a list, and one that is a feature need not be repeated.
        lists = [own.name for own in columns.details if own.role == "vector"]
        if lists and out.suffix.lower() == ".csv":
            return (batch.drop(lists, strict=False) for batch in batches)
        return batches


def _write(batches: "Iterator[pl.DataFrame]", out: Path, data: str, overwrite: bool) -> None:
    """Write the rows, and say how many there were."""
    from evoae_rs.data.writing import write_rows

    _check_free(out, overwrite, data)
    sizes: list[int] = []
    write_rows((batch for batch in batches if not sizes.append(len(batch))), out)  # type: ignore[func-returns-value]
    print(f"wrote {sum(sizes):,} rows to {out}")


def _check_free(out: Path, overwrite: bool, data: str | None = None) -> None:
    if data and out.exists() and Path(data).exists() and out.samefile(data):
        raise InputError(f"{out} is the input; choose another --out")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists; choose another --out, or add --overwrite")


@_common
def evaluate(run: Run, data: Data, **options: Any) -> None:
    """Print a model's errors on DATA, beside those of the mean and of PCA.

    Of data that brings its own test rows, such as an IDX folder, those are used.
    """
    from evoae_rs.cli.display import print_figures
    from evoae_rs.data.rows import scaled_dataset
    from evoae_rs.data.sources import load
    from evoae_rs.training.results import measure

    job = _Job(run, options, classifier=None)
    dataset = load(data, job.settings, job.model.schema.columns)
    split = scaled_dataset(replace(job.model.schema, missing=job.missing), dataset.test or dataset)
    print_figures({"rows": len(split[0]), **asdict(measure(job.model, split, job.threads))})


@_common
def encode(
    run: Run,
    data: Data,
    out: Out,
    packed: Annotated[
        bool, typer.Option("--packed", help="Write binary codes as bytes: byte_0, byte_1, ...")
    ] = False,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Write the code of each row: code_0, code_1, ..."""
    from evoae_rs.inference.apply import Encoder

    job = _Job(run, options)
    encoder = Encoder(job.model, job.threads, packed)
    _write(job.stream(data, encoder, out), out, data, overwrite)
    if job.model.has_binary_code:
        print(encoder.describe())


@with_settings("n_jobs", READING)
def decode(
    run: Run,
    codes: Annotated[str, typer.Argument(metavar="CODES", help="A file that `encode` wrote.")],
    out: Out,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Write the rows that codes stand for, in the data's own units."""
    from evoae_rs.data.sources import open_source
    from evoae_rs.inference.apply import decoded

    job = _Job(run, options)
    _write(decoded(job.model, open_source(codes, job.settings), job.threads), out, codes, overwrite)


@with_settings(_ALARMS, "missing", "na_values", "n_jobs", READING)
def score(
    run: Run,
    data: Data,
    out: Out,
    per_feature: Annotated[
        bool, typer.Option("--per-feature", help="Add each feature column's squared error.")
    ] = False,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Write each row's error, is_anomaly, top_feature and score.

    Without --false-alarm-rate, --persistence or --missing, the model's own apply.
    """
    from evoae_rs.inference.apply import scorer

    job, flagged = _Job(run, options), []
    compute = scorer(model := job.model, per_feature, job.threads)

    def counted() -> "Iterator[pl.DataFrame]":
        for batch in job.stream(data, compute, out, model.reach + model.persistence - 1):
            flagged.append(int(batch["is_anomaly"].sum()))
            yield batch

    _write(counted(), out, data, overwrite)
    print(f"{sum(flagged):,} anomalies, with a score above {model.threshold():.6g}")


@with_settings(_ALARMS, "missing", "na_values", "n_jobs", READING)
def calibrate(
    run: Run,
    data: Data,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A new model file. Default: RUN's own.")
    ] = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> None:
    """Set a model's threshold from DATA: recent normal rows that it was not trained on.

    No weight changes. The model also keeps any --false-alarm-rate and --persistence.
    """
    import numpy as np

    from evoae_rs.detection.scores import recalibrated
    from evoae_rs.inference.apply import scorer
    from evoae_rs.storage.model_file import MODEL, save_model
    from evoae_rs.storage.run_folder import RunFolder

    if out is not None:
        _check_free(out, overwrite, data)
    with RunFolder(run).held() if run.is_dir() and out is None else nullcontext():
        job, path = _Job(run, options), out or (run / MODEL if run.is_dir() else run)
        batches = job.stream(data, scorer(job.model, False, job.threads), path, job.model.reach)
        scores = np.concatenate([batch["score"].to_numpy() for batch in batches])
        save_model(model := recalibrated(job.stored, scores), path)
    before = job.model.threshold()
    print(
        f"saved {path}: the threshold is {model.threshold():.6g}, from {len(scores):,} rows; "
        f"it was {before:.6g}, which {(scores > before).mean():.1%} of them exceed"
    )


@_common
def predict(run: Run, data: Data, out: Out, overwrite: Overwrite = False, **options: Any) -> None:
    """Write a classifier's prediction for each row, and its probability."""
    from evoae_rs.inference.apply import predictor

    job = _Job(run, options, classifier=True)
    _write(job.stream(data, predictor(job.model, job.threads), out), out, data, overwrite)


def export(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write: .onnx or .h.")],
    part: Annotated[
        str, typer.Option(help="autoencoder, encoder, decoder or detector. A header has them all.")
    ] = "autoencoder",
    prefix: Annotated[
        str | None, typer.Option(help="What a header's names start with. Default: evoae.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX or as a C header, with its scaling inside."""
    from evoae_rs.inference.export import export_model

    _check_free(out, overwrite)
    export_model(_Job(run, {}, classifier=None).model, out, part, prefix)
    print(f"wrote {out}")
