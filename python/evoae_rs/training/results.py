"""A run's history and summary."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from evoae_rs import __version__
from evoae_rs.data.rows import Split
from evoae_rs.levels import packed_size
from evoae_rs.model import Model, bit_balance, identity
from evoae_rs.storage.records import HISTORY_COLUMNS, SUMMARY_COLUMNS, Record, Summary
from evoae_rs.training.trainer import Trainer

if TYPE_CHECKING:
    import polars as pl

#: After an interrupt, the time that scoring each split may take. A slower one is left null.
_HURRIED_SECONDS = 0.1


@dataclass(frozen=True)
class Results:
    """What a run made. Frames are built on demand, since polars' threads do not survive a fork."""

    model: Model
    history: list[Record]
    summary: Summary

    def history_frame(self) -> "pl.DataFrame":
        """Return a row per logged generation."""
        import polars as pl

        return pl.DataFrame(self.history, HISTORY_COLUMNS)

    def summary_frame(self) -> "pl.DataFrame":
        """Return the summary as one row."""
        import polars as pl

        return pl.DataFrame([self.summary], SUMMARY_COLUMNS)


@dataclass(frozen=True)
class Figures:
    """A classifier's accuracy, or an autoencoder's error, its baselines' and its bits' use."""

    accuracy: float | None = None
    mse: float | None = None
    mean_mse: float | None = None
    pca_mse: float | None = None
    distinct_codes: int | None = None
    bit_balance: float | None = None


def measure(model: Model, split: Split, threads: int) -> Figures:
    """Return a model's figures on scaled rows."""
    rows, error = split[0], model.split_error(split, threads)
    if model.baselines is None:
        return Figures(accuracy=1 - error)
    figures = Figures(None, error, *model.baselines.errors(split))
    if not model.has_binary_code:
        return figures
    codes = model.network.run(rows, identity(rows.shape[1]), (0, model.code_depth), False, threads)
    return replace(
        figures,
        distinct_codes=len(np.unique(np.packbits(codes > 0, axis=1), axis=0)),
        bit_balance=bit_balance(codes.mean(axis=0, dtype=np.float64)),
    )


def conclude(trainer: Trainer, model: Model, stop_reason: str) -> Results:
    """Score the best model on whole splits."""
    plan, now, hurried = trainer.plan, trainer.status(), stop_reason == "interrupted"
    splits = plan.splits

    def loss_on(split: Split | None) -> float | None:
        if split and not trainer.preparing:
            with suppress(TimeoutError):
                loss = trainer.stage.session.evaluate(split, _HURRIED_SECONDS if hurried else None)
                return loss if math.isfinite(loss) else None
        return None

    train, validation, test = map(loss_on, (splits.train, splits.validation, splits.test))
    figures = Figures()
    if splits.test and (test is not None or not hurried):
        figures = measure(model, splits.test, trainer.threads)
    held_out = test if splits.test else None if splits.validation is splits.train else validation
    summary = Summary(
        method=plan.settings.method.name,
        seed=plan.settings.seed,
        genes=plan.shape.genes,
        generations=now["generation"],
        evaluations=now["evaluations"],
        flops=now["flops"],
        seconds=now["seconds"],
        stop_reason=stop_reason,
        train_loss=train,
        validation_loss=validation,
        test_loss=test,
        test_mse=figures.mse,
        mean_mse=figures.mean_mse,
        pca_mse=figures.pca_mse,
        # The thesis's bias is the training error, and its variance is held-out less training error.
        bias=train,
        variance=None if train is None or held_out is None else held_out - train,
        test_accuracy=figures.accuracy,
        bit_balance=figures.bit_balance,
        distinct_codes=figures.distinct_codes,
        train_rows=len(splits.train[0]),
        validation_rows=len(splits.validation[0]),
        test_rows=len(splits.test[0]) if splits.test else 0,
        version=__version__,
        data_hash=splits.data_hash,
        bytes=packed_size(model.widths, model.weight_levels),
    )
    return Results(model, trainer.history(), summary)
