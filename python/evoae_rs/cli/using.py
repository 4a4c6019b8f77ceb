"""The commands that use a trained model."""

from collections.abc import Iterator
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
        columns = model.schema.columns
        columns = replace(columns, na_values=tuple(dict.fromkeys((*columns.na_values, *na_values))))
        self.model: Model = replace(model, schema=replace(model.schema, columns=columns))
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

    def stream(self, data: str, compute: "Compute", out: Path) -> "Iterator[pl.DataFrame]":
        from evoae_rs.data.sources import open_source
        from evoae_rs.inference.apply import stream

        columns = self.model.schema.columns
        source = open_source(data, self.settings, columns)
        batches = stream(self.model, source, self.missing, compute, note)
        # A CSV file has no place for a list, and one that is a feature need not be repeated.
        lists = [own.name for own in columns.details if own.role == "vector"]
        if lists and out.suffix.lower() == ".csv":
            return (batch.drop(lists, strict=False) for batch in batches)
        return batches


def _write(batches: "Iterator[pl.DataFrame]", out: Path, data: str, overwrite: bool) -> None:
    """Write the rows, and say how many there were."""
    from evoae_rs.data.writing import write_rows

    if out.exists() and Path(data).exists() and out.samefile(data):
        raise InputError(f"{out} is the input; choose another --out")
    _check_free(out, overwrite)
    sizes: list[int] = []
    write_rows((batch for batch in batches if not sizes.append(len(batch))), out)  # type: ignore[func-returns-value]
    print(f"wrote {sum(sizes):,} rows to {out}")


def _check_free(out: Path, overwrite: bool) -> None:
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


@with_settings("false_alarm_rate", "missing", "na_values", "n_jobs", READING)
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
    """Write each row's error, is_anomaly and top_feature.

    Without --false-alarm-rate or --missing, those that the model was trained with apply.
    """
    from evoae_rs.inference.apply import scorer

    job = _Job(run, options)
    threshold, flagged = job.model.threshold(job.settings.false_alarm_rate), []

    def counted() -> "Iterator[pl.DataFrame]":
        for batch in job.stream(data, scorer(job.model, threshold, per_feature, job.threads), out):
            flagged.append(int(batch["is_anomaly"].sum()))
            yield batch

    _write(counted(), out, data, overwrite)
    print(f"{sum(flagged):,} anomalies, with an error above {threshold:.6g}")


@_common
def predict(run: Run, data: Data, out: Out, overwrite: Overwrite = False, **options: Any) -> None:
    """Write a classifier's prediction for each row, and its probability."""
    from evoae_rs.inference.apply import predictor

    job = _Job(run, options, classifier=True)
    _write(job.stream(data, predictor(job.model, job.threads), out), out, data, overwrite)


def export(
    run: Run,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    part: Annotated[str, typer.Option(help="autoencoder, encoder or decoder.")] = "autoencoder",
    overwrite: Overwrite = False,
) -> None:
    """Write a model as ONNX, with its scaling inside."""
    from evoae_rs.inference.export import export_onnx

    _check_free(out, overwrite)
    export_onnx(_Job(run, {}, classifier=None).model, out, part)
    print(f"wrote {out}")
