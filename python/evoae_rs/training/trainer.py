"""A run from start to finish: any stages of pretraining, then the whole network."""

import json
from dataclasses import replace

import numpy as np

from evoae_rs import _core
from evoae_rs.baselines import Baselines
from evoae_rs.cores import threads_for
from evoae_rs.data.splits import Split
from evoae_rs.errors import InputError
from evoae_rs.model import Model, Parameters, identity
from evoae_rs.settings import as_mapping
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.training.plan import Plan
from evoae_rs.training.shape import Shape, default_rate
from evoae_rs.training.stage import Budget, Record, Stage

PRETRAINING_SHARE = 0.3
#: Settings that say where or how fast a run was made. A model file leaves them out.
_INCIDENTAL = ("data", "test", "from", "threads", "checkpoint_seconds")


class Trainer:
    """Trains a plan, from a model, from a checkpoint or from nothing."""

    def __init__(
        self, plan: Plan, start: Model | None = None, checkpoint: Checkpoint | None = None
    ) -> None:
        self.plan, self.threads = plan, threads_for(plan.settings.n_jobs)
        self._budget = Budget.of(plan.settings, len(plan.splits.train[0]))
        self._pretraining = len(plan.settings.layers or ()) if plan.settings.pretrain else 0
        self._number = 0
        self._spent: Record = {"generation": 0, "evaluations": 0, "seconds": 0.0, "flops": 0.0}
        #: The whole network's weights as the present stage began, unless it draws its own.
        self._parameters = start.parameters if start else None
        self._baselines = None
        if checkpoint:
            if checkpoint.data_hash != plan.splits.data_hash:
                raise InputError(
                    "the data has changed since this run began, so it cannot be resumed"
                )
            if not 0 <= checkpoint.stage <= self._pretraining:
                raise InputError("the checkpoint does not fit the run's settings")
            self._number, self._spent = checkpoint.stage, checkpoint.spent
            self._parameters, self._baselines = (
                checkpoint.model.parameters,
                checkpoint.model.baselines,
            )
        elif plan.settings.target is None:
            self._baselines = Baselines.fit(
                plan.splits.train[0], (plan.settings.layers or (1,))[-1]
            )
        if self._pretraining and self._parameters is None:
            self._parameters = self._whole(None).session.best().parameters()
        self.stage = self._begin(self._number, self._spent, self._parameters)
        if checkpoint:
            self.stage.session.restore(checkpoint.progress, checkpoint.vectors, checkpoint.losses)

    def _whole(self, parameters: Parameters | None, spent: Record | None = None) -> Stage:
        plan = self.plan
        start = (
            _core.Network(parameters, json.dumps(plan.shape.activations)) if parameters else None
        )
        budget = self._budget.less(spent) if spent else self._budget
        return Stage(
            plan.settings,
            plan.shape,
            (plan.splits.train, plan.splits.validation),
            budget,
            start,
            self.threads,
        )

    def _begin(self, number: int, spent: Record, parameters: Parameters | None) -> Stage:
        """Start a stage. In pretraining, a layer and its mirror learn to rebuild its input."""
        if number == self._pretraining or parameters is None:
            return self._whole(parameters, spent)
        plan, (widths, activations) = (
            self.plan,
            (self.plan.shape.widths, self.plan.shape.activations),
        )
        network = _core.Network(parameters, json.dumps(activations))

        def inputs(split: Split) -> Split:
            return (
                network.run(split[0], identity(widths[0]), (0, number), False, self.threads)
                if number
                else split[0]
            ), None

        mirror = "linear" if plan.settings.target is not None else activations[-1 - number]
        own_loss = number == 0 and plan.settings.target is None
        settings = replace(
            plan.settings, loss=plan.settings.loss if own_loss else "mse", target_loss=None
        )
        shape = Shape(
            (widths[number], widths[number + 1], widths[number]), (activations[number], mirror)
        )
        if settings.learning_rate and settings.method != "adam":
            # A plain gradient's size depends on the outputs, and this stage has its own.
            rows, settings.target = len(plan.splits.train[0]), None
            whole = default_rate(plan.settings, plan.shape, rows)
            settings.learning_rate *= default_rate(settings, shape, rows) / whole
        budget = self._budget.part(PRETRAINING_SHARE / self._pretraining)
        return Stage(
            settings,
            shape,
            (inputs(plan.splits.train), inputs(plan.splits.validation)),
            budget,
            None,
            self.threads,
        )

    @property
    def pretraining(self) -> bool:
        """Whether a single layer is being trained."""
        return self._number < self._pretraining

    def _best_parameters(self) -> Parameters:
        best = self.stage.session.best().parameters()
        if not self.pretraining:
            return best
        parameters = list(self._parameters or ())
        parameters[self._number] = best[0]
        if self.plan.settings.target is None:
            parameters[-1 - self._number] = best[1]
        return parameters

    def _overall(self, record: Record) -> Record:
        return record | {name: record[name] + spent for name, spent in self._spent.items()}

    def advance(self, seconds: float, generations: int = 2**60) -> Record:
        """Train for at most about this long, and return `status`."""
        if self.pretraining and self.stage.status()[3] not in (None, "diverged"):
            now, parameters = self._overall(self.stage.status()[0]), self._best_parameters()
            spent = {name: now[name] for name in self._spent}
            # Nothing changes until the next stage exists, so an interrupt here loses nothing.
            stage = self._begin(self._number + 1, spent, parameters)
            self.stage, self._number, self._spent, self._parameters = (
                stage,
                self._number + 1,
                spent,
                parameters,
            )
        self.stage.advance(seconds, generations)
        return self.status()

    def status(self) -> Record:
        """Return a row of the history with `best_loss`, `progress` (0 to 1) and `stop_reason`."""
        now, best, spent, reason = self.stage.status()
        before = PRETRAINING_SHARE * self._number / self._pretraining if self._pretraining else 0.0
        share = PRETRAINING_SHARE / self._pretraining if self.pretraining else 1 - before
        ended = reason if reason == "diverged" or not self.pretraining else None
        return self._overall(now) | {
            "best_loss": best["validation_loss"],
            "progress": before + share * spent,
            "stop_reason": ended,
        }

    def history(self) -> list[Record]:
        """Return the whole network's records. Pretraining shows in their counters alone."""
        return (
            []
            if self.pretraining
            else list(map(self._overall, json.loads(self.stage.session.progress())["history"]))
        )

    def model(self) -> Model:
        """Return the model with the least validation loss so far."""
        settings = {
            key: value
            for key, value in as_mapping(self.plan.settings).items()
            if key not in _INCIDENTAL
        }
        model = Model(
            self._best_parameters(),
            self.plan.shape.activations,
            self.plan.splits.schema,
            settings,
            self._baselines,
        )
        if not model.is_classifier:
            model.calibrate(self.plan.splits.validation, self.threads)
            if not np.isfinite(model.calibration).all():
                raise InputError(
                    "the network's outputs overflow from the start; "
                    "use --scale standard or a narrower --init-range"
                )
        return model

    def checkpoint(self, model: Model | None = None) -> Checkpoint:
        """Return all that is needed to go on."""
        session = self.stage.session
        return Checkpoint(
            model or self.model(),
            self.plan.splits.data_hash,
            self._number,
            self._spent,
            session.progress(),
            *session.state(),
        )
