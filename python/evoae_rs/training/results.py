"""A run's history and summary."""

import math
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evoae_rs import __version__
from evoae_rs.data.splits import Split
from evoae_rs.model import Model, describe_bits, identity
from evoae_rs.training.stage import Record
from evoae_rs.training.trainer import Trainer

if TYPE_CHECKING:
    import polars as pl

HISTORY_COLUMNS = {
    "generation": int,
    "seconds": float,
    "evaluations": int,
    **dict.fromkeys(("flops", "train_loss", "validation_loss", "mean_loss", "diversity"), float),
}
SUMMARY_COLUMNS = {
    "method": str,
    **dict.fromkeys(("seed", "genes", "generations", "evaluations"), int),
    **dict.fromkeys(("flops", "seconds"), float),
    "stop_reason": str,
    **dict.fromkeys(
        (
            "train_loss",
            "validation_loss",
            "test_loss",
            "test_mse",
            "mean_mse",
            "pca_mse",
            "bias",
            "variance",
        ),
        float,
    ),
    **dict.fromkeys(("test_accuracy", "bit_balance"), float),
    **dict.fromkeys(("distinct_codes", "train_rows", "validation_rows", "test_rows"), int),
    "version": str,
    "data_hash": str,
}
#: After an interrupt, the time that scoring each split may take. A slower one is left null.
_HURRIED_SECONDS = 0.1


@dataclass(frozen=True)
class Results:
    """What a run made. Frames are built on demand, since polars' threads do not survive a fork."""

    model: Model
    history: list[Record]
    summary: Record

    def history_frame(self) -> "pl.DataFrame":
        """Return a row per logged generation."""
        import polars as pl

        return pl.DataFrame(self.history, HISTORY_COLUMNS)

    def summary_frame(self) -> "pl.DataFrame":
        """Return the summary as one row."""
        import polars as pl

        return pl.DataFrame([self.summary], SUMMARY_COLUMNS)


def measure(model: Model, split: Split, threads: int) -> Record:
    """Return a model's accuracy on scaled rows, or its error beside the baselines'."""
    error = float(model.split_errors(split, threads).mean())
    if model.baselines is None:
        return {"accuracy": 1 - error}
    mean, pca = model.baselines.errors(split[0])
    figures: Record = {"mse": error, "mean_mse": mean, "pca_mse": pca}
    if model.has_binary_code:
        figures |= describe_bits(
            model.network.run(
                split[0], identity(split[0].shape[1]), (0, model.code_depth), False, threads
            )
        )
    return figures


def conclude(trainer: Trainer, model: Model, stop_reason: str) -> Results:
    """Score the best model on whole splits."""
    plan, now, hurried = trainer.plan, trainer.status(), stop_reason == "interrupted"
    summary: Record = dict.fromkeys(SUMMARY_COLUMNS) | {
        name: now[name] for name in ("evaluations", "flops", "seconds")
    }
    summary |= {
        "method": plan.settings.method,
        "seed": plan.settings.random_state,
        "genes": plan.shape.genes,
        "generations": now["generation"],
        "stop_reason": stop_reason,
        "version": __version__,
        "data_hash": plan.splits.data_hash,
    }
    for name in ("train", "validation", "test"):
        split = getattr(plan.splits, name)
        summary[f"{name}_rows"] = len(split[0]) if split else 0
        if split and not trainer.pretraining:
            with suppress(TimeoutError):
                loss = trainer.stage.session.evaluate(split, _HURRIED_SECONDS if hurried else None)
                summary[f"{name}_loss"] = loss if math.isfinite(loss) else None
    if plan.splits.test and (summary["test_loss"] is not None or not hurried):
        figures = measure(model, plan.splits.test, trainer.threads)
        summary |= {
            name if name in summary else f"test_{name}": value for name, value in figures.items()
        }
    # The thesis's bias is the training error, and its variance is held-out less training error.
    summary["bias"], held_out = (
        summary["train_loss"],
        summary["test_loss" if plan.splits.test else "validation_loss"],
    )
    if None not in (summary["bias"], held_out) and (
        plan.splits.test or plan.splits.validation is not plan.splits.train
    ):
        summary["variance"] = held_out - summary["bias"]
    return Results(model, trainer.history(), summary)
