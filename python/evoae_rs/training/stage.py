"""One session of the core: a whole run, or a layer's share of pretraining."""

import json
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from evoae_rs import _core
from evoae_rs.data.rows import Split
from evoae_rs.settings.resolved import Resolved
from evoae_rs.storage.records import Record
from evoae_rs.system.cores import one_blas_thread
from evoae_rs.training.shape import Shape


@dataclass(frozen=True)
class StageStatus:
    """The core's `Status`. `spent` is a share of the stage's budget."""

    now: Record
    best_loss: float | None
    spent: float
    stop_reason: str | None


class Stage:
    """A session with the rows that it learns from."""

    def __init__(
        self,
        settings: Resolved,
        shape: Shape,
        rows: tuple[Split, Split],
        start: _core.Network | None,
        threads: int,
    ) -> None:
        self.rows, self._uses_blas = rows, settings.method.entry.uses_blas
        if self._uses_blas:
            _core.install_blas()
        (inputs, targets), network, means = rows[0], settings.network, None
        if network.output_bias == "mean":
            wanted = targets if shape.classifier and targets is not None else inputs
            means = wanted.mean(axis=0, dtype=np.float64).tolist()
        self.session = _core.Session(
            *_for_core(settings, shape, len(inputs), means),
            rows[0],
            start,
            network.loss if callable(network.loss) else None,
            threads,
        )

    def advance(self, seconds: float, generations: int) -> None:
        """Train for at most about this long."""
        with one_blas_thread() if self._uses_blas else nullcontext():
            self.session.advance(*self.rows, seconds, generations)

    def status(self) -> StageStatus:
        """Return where the stage stands."""
        return StageStatus(**json.loads(self.session.status()))

    def history(self) -> list[Record]:
        """Return a record per validation."""
        records: list[Record] = json.loads(self.session.progress())["history"]
        return records


def memory_needed(settings: Resolved, shape: Shape, rows: int, threads: int) -> float:
    """Return about how many bytes a stage takes at its peak, apart from its rows."""
    return _core.memory_needed(*_for_core(settings, shape, rows, None), threads)


def _for_core(
    settings: Resolved, shape: Shape, rows: int, output_means: list[float] | None
) -> tuple[str, str]:
    """Return the shape and the core's `Settings`, as JSON."""
    network, method = settings.network, settings.method
    dropout = [network.dropout] * (len(shape.activations) - 1)
    if not shape.classifier and len(dropout) > 1:
        dropout[len(dropout) // 2] = 0.0
    stopping = asdict(settings.budget.without_epochs(method, rows))
    del stopping["epochs"], stopping["checkpoint_seconds"]
    values: dict[str, Any] = {
        "seed": settings.seed,
        "loss": "mse" if callable(network.loss) else network.loss,
        "start": {"init": network.init, "range": network.init_range, "output_means": output_means},
        "batch_size": method.batch_rows(rows),
        "batch_generations": method.batch_generations,
        "disturbance": {
            "noise": network.noise,
            "noise_kind": network.noise_kind,
            "dropout": dropout,
        },
        "precision": method.precision,
        "stopping": stopping,
        "method": {method.entry.core: {**method.entry.fixed, **method.options}},
    }
    return json.dumps([shape.widths, shape.activations]), json.dumps(values)
