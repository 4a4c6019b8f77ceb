"""A run from start to finish: any stages of pretraining or with real weights, then the last."""

import json
from contextlib import suppress
from dataclasses import replace

from evoae_rs import _core
from evoae_rs.baselines import Baselines
from evoae_rs.data.rows import Split
from evoae_rs.errors import InputError
from evoae_rs.model import Model, Parameters, identity
from evoae_rs.settings import as_mapping
from evoae_rs.settings.methods import Problem
from evoae_rs.settings.resolved import Budget, Resolved
from evoae_rs.storage.checkpoint import Checkpoint
from evoae_rs.storage.records import Counters, Record, Status
from evoae_rs.storage.tensors import damage_in
from evoae_rs.system.cores import threads_for
from evoae_rs.training.calibration import calibrated
from evoae_rs.training.plan import Plan
from evoae_rs.training.shape import REAL_SHARE, Shape, default_rate
from evoae_rs.training.stage import Stage

PRETRAINING_SHARE = 0.3
#: Settings that say where or how fast a run was made. A model file leaves them out.
_INCIDENTAL = ("data", "test", "from", "threads", "checkpoint_seconds")


class Trainer:
    """Trains a plan, from a model, from a checkpoint or from nothing."""

    def __init__(
        self, plan: Plan, start: Model | None = None, checkpoint: Checkpoint | None = None
    ) -> None:
        self.plan, self.threads = plan, threads_for(plan.settings.n_jobs)
        network, rows = plan.settings.network, len(plan.splits.train[0])
        self.budget = plan.settings.budget.without_epochs(plan.settings.method, rows)
        self._pretraining = len(network.layers) if network.pretrain else 0
        #: The share of the budget that each stage before the last one takes.
        self._shares = [PRETRAINING_SHARE / self._pretraining for _ in range(self._pretraining)]
        if plan.settings.method.weight_levels and "from_run" not in plan.settings.applied:
            self._shares.append(REAL_SHARE * (1 - sum(self._shares)))
        self._number, self._spent = 0, Counters()
        #: The whole network's weights as the present stage began, unless it draws its own.
        self._parameters = start.parameters if start else None
        self._baselines = None
        if checkpoint:
            if checkpoint.data_hash != plan.splits.data_hash:
                raise InputError(
                    "the data has changed since this run began, so it cannot be resumed"
                )
            if not 0 <= checkpoint.stage <= len(self._shares):
                raise InputError(f"{checkpoint.path} does not fit the run's settings")
            self._number, self._spent = checkpoint.stage, checkpoint.spent
            self._parameters, self._baselines = (
                checkpoint.model.parameters,
                checkpoint.model.baselines,
            )
        elif not plan.shape.classifier:
            self._baselines = Baselines.fit(plan.splits.train[0], network.layers[-1])
        if self._pretraining and self._parameters is None:
            real = plan.settings.real_valued()
            self._parameters = self._whole(None, real, self.budget).session.best().parameters()
        self.stage = self._begin(self._number, self._spent, self._parameters)
        if checkpoint:
            with damage_in(checkpoint.path):
                self.stage.session.restore(checkpoint.progress, checkpoint.state)

    def _whole(self, parameters: Parameters | None, settings: Resolved, budget: Budget) -> Stage:
        plan = self.plan
        start = (
            _core.Network(parameters, json.dumps(plan.shape.activations)) if parameters else None
        )
        rows = plan.splits.train, plan.splits.validation
        return Stage(replace(settings, budget=budget), plan.shape, rows, start, self.threads)

    def _begin(self, number: int, spent: Counters, parameters: Parameters | None) -> Stage:
        """Start a stage. In pretraining, a layer and its mirror learn to rebuild its input."""
        settings = self.plan.settings
        if number == len(self._shares):
            return self._whole(
                parameters, settings, self.budget.less(spent.generation, spent.seconds)
            )
        if number == self._pretraining or parameters is None:
            return self._whole(parameters, settings.real_valued(), self._part(number))
        splits, whole = self.plan.splits, self.plan.shape
        widths, activations = whole.widths, whole.activations
        network = _core.Network(parameters, json.dumps(activations))

        def inputs(split: Split) -> Split:
            if not number:
                return split[0], None if whole.classifier else split[1]
            return network.run(
                split[0], identity(widths[0]), (0, number), False, self.threads
            ), None

        mirror = "linear" if whole.classifier else activations[-1 - number]
        shape = Shape(
            (widths[number], widths[number + 1], widths[number]), (activations[number], mirror)
        )
        rows = inputs(splits.train), inputs(splits.validation)
        return Stage(self._for_layer(number, shape), shape, rows, None, self.threads)

    def _part(self, number: int) -> Budget:
        """Return the budget of a stage before the last."""
        return replace(self.budget.part(self._shares[number]), target_loss=None)

    def _for_layer(self, number: int, shape: Shape) -> Resolved:
        """Return the settings of a stage of pretraining."""
        settings, whole = self.plan.settings.real_valued(), self.plan.shape
        method, loss = settings.method, settings.network.loss
        own_loss = loss if number == 0 and not whole.classifier else "mse"
        if method.entry.rate_follows_shape:
            batch = method.batch_rows(len(self.plan.splits.train[0]))
            own, usual = (
                default_rate(method.entry, Problem(*case, batch, method.options))
                for case in ((shape, own_loss), (whole, loss))
            )
            rate = method.options["learning_rate"] * (own / usual)
            method = method.with_options(learning_rate=rate)
        return replace(
            settings,
            network=replace(settings.network, loss=own_loss),
            method=method,
            budget=self._part(number),
        )

    @property
    def preparing(self) -> bool:
        """Whether a stage before the last is under way."""
        return self._number < len(self._shares)

    def _best_parameters(self) -> Parameters:
        best = self.stage.session.best().parameters()
        if self._number >= self._pretraining:
            return best
        parameters = list(self._parameters or ())
        parameters[self._number] = best[0]
        if not self.plan.shape.classifier:
            parameters[-1 - self._number] = best[1]
        return parameters

    def advance(self, seconds: float, generations: int = 2**60) -> Status:
        """Train for at most about this long, and return `status`."""
        if self.preparing and self.stage.status().stop_reason not in (None, "diverged"):
            spent, parameters = Counters.of(self.status()), self._best_parameters()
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

    def status(self) -> Status:
        """Return where the whole run stands."""
        stage = self.stage.status()
        before = sum(self._shares[: self._number])
        share = self._shares[self._number] if self.preparing else 1 - before
        ended = stage.stop_reason == "diverged" or not self.preparing
        return {
            **self._spent.before(stage.now),
            "best_loss": stage.best_loss,
            "progress": before + share * stage.spent,
            "stop_reason": stage.stop_reason if ended else None,
        }

    def history(self) -> list[Record]:
        """Return the last stage's records. Earlier stages show in their counters alone."""
        return [] if self.preparing else list(map(self._spent.before, self.stage.history()))

    def model(self, *, final: bool = False) -> Model:
        """Return the model with the least validation loss so far.

        If it is `final` and has few held-out rows, networks of other folds add to its calibration.
        """
        settings = {
            key: value
            for key, value in as_mapping(self.plan.settings.applied).items()
            if key not in _INCIDENTAL
        }
        parameters = self._best_parameters()
        if self.preparing and self.plan.settings.method.weight_levels:
            parameters = (
                self._whole(parameters, self.plan.settings, self.budget).session.best().parameters()
            )
        model = Model(
            parameters,
            self.plan.shape.activations,
            self.plan.splits.schema,
            settings,
            self._baselines,
        )
        status = self.stage.status()
        if status.stop_reason != "diverged" or status.best_loss is not None:
            with suppress(OverflowError):
                if model.is_classifier:
                    return model
                generations = self.status()["generation"] if final else 0
                return calibrated(model, self.plan, generations, self.threads)
        raise InputError(
            "the network's outputs overflow from the start; "
            "use --scale standard or a narrower --init-range"
        )

    def checkpoint(self, model: Model | None = None) -> Checkpoint:
        """Return all that is needed to go on."""
        session = self.stage.session
        model = model or self.model()
        return Checkpoint(
            # The stages to come start from real weights, and not from the levels nearest them.
            replace(model, parameters=self._best_parameters()) if self.preparing else model,
            self.plan.splits.data_hash,
            self._number,
            self._spent,
            session.progress(),
            session.state(),
        )
