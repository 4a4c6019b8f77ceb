"""One session of the core: a whole run, or a layer's share of pretraining."""

import json
import math
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from evoae_rs import _core
from evoae_rs.cores import one_blas_thread
from evoae_rs.data.splits import Split
from evoae_rs.settings import Settings, core
from evoae_rs.training.shape import Shape, batch_rows

Record = dict[str, Any]


@dataclass(frozen=True)
class Budget:
    """Generations and seconds, of which either may be unlimited."""

    generations: int | None
    seconds: float | None

    @classmethod
    def of(cls, settings: Settings, rows: int) -> "Budget":
        """Return a run's budget, with epochs turned into generations."""
        counts = [settings.generations] if settings.generations else []
        if settings.epochs:
            batches = math.ceil(settings.epochs * rows / batch_rows(settings, rows))
            counts.append(min(batches * (settings.batch_generations or 1), 2**60))
        return cls(min(counts, default=None), settings.seconds)

    def part(self, share: float) -> "Budget":
        """Return a share of the budget."""
        return Budget(
            self.generations and int(self.generations * share),
            self.seconds and self.seconds * share,
        )

    def less(self, spent: Record) -> "Budget":
        """Return what is left."""
        return Budget(
            self.generations and max(0, self.generations - spent["generation"]),
            self.seconds and max(0.0, self.seconds - spent["seconds"]),
        )


class Stage:
    """A session with the rows that it learns from."""

    def __init__(
        self,
        settings: Settings,
        shape: Shape,
        rows: tuple[Split, Split],
        budget: Budget,
        start: _core.Network | None,
        threads: int,
    ) -> None:
        self.rows, self._uses_blas = rows, settings.method == "hebbian"
        if self._uses_blas:
            _core.install_blas()
        self.session = _core.Session(
            json.dumps([shape.widths, shape.activations]),
            json.dumps(_for_core(settings, shape, rows[0], budget)),
            rows[0],
            start,
            settings.loss if callable(settings.loss) else None,
            threads,
        )

    def advance(self, seconds: float, generations: int) -> None:
        """Train for at most about this long."""
        with one_blas_thread() if self._uses_blas else nullcontext():
            self.session.advance(*self.rows, seconds, generations)

    def status(self) -> tuple[Record, Record, float, str | None]:
        """Return the latest record, the best, the share of the budget spent, and why it ended."""
        now, best, spent, reason = json.loads(self.session.status())
        return now, best, spent, reason


def _for_core(settings: Settings, shape: Shape, train: Split, budget: Budget) -> dict[str, Any]:
    inputs, targets = train
    dropout = [settings.dropout or 0.0] * (len(shape.activations) - 1)
    if targets is None and len(dropout) > 1:
        dropout[len(dropout) // 2] = 0.0
    means = (inputs if targets is None else targets).mean(axis=0, dtype=np.float64)
    return {
        "seed": settings.random_state,
        "loss": "mse" if callable(settings.loss) else settings.loss,
        "start": {
            "init": settings.init or "auto",
            "range": settings.init_range or (-1, 1),
            "output_means": means.tolist() if settings.output_bias == "mean" else None,
        },
        "batch_size": batch_rows(settings, len(inputs)),
        "batch_generations": settings.batch_generations or 1,
        "disturbance": {
            "noise": settings.noise,
            "noise_kind": settings.noise_kind or "gaussian",
            "dropout": dropout,
        },
        "limits": {
            "generations": budget.generations,
            "seconds": budget.seconds,
            "target_loss": settings.target_loss,
            "patience": settings.patience,
            "convergence": bool(settings.stop_on_convergence),
        },
        "method": core.method(settings),
    }
