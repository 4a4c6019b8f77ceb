"""What the three estimators share: parameters, input, fitting and files."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from evoae_rs.arrays import NATIVE, Array
from evoae_rs.data.dataset import LABELS, Dataset
from evoae_rs.data.series import rows_in_time
from evoae_rs.data.sources import load
from evoae_rs.errors import InputError, OccupiedError, listing, quoted
from evoae_rs.estimators.inputs import as_dataset, library_of
from evoae_rs.estimators.messages import in_python, naming_parameters
from evoae_rs.model import Model
from evoae_rs.settings import BUDGETS, Given, parse
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.methods import METHODS, takers
from evoae_rs.settings.options import Options, Reading
from evoae_rs.storage.model_file import load_model, save_model
from evoae_rs.storage.records import Status
from evoae_rs.storage.run_folder import located
from evoae_rs.system.cores import threads_for
from evoae_rs.system.signals import interruptible
from evoae_rs.training import run
from evoae_rs.training.results import Results
from evoae_rs.training.trainer import Trainer

if TYPE_CHECKING:
    import polars as pl


#: The settings of `missing` under which a row with gaps has a result.
_WITH_GAPS = ("mean", "mask")
#: How many frames lie between a watcher and the line that called `fit`.
_CALLER = 7


class _Watcher(run.Observer):
    """Warns of what a run leaves out, and calls the user's function after each generation."""

    def __init__(self, function: Callable[[Status], bool | None] | None) -> None:
        self._function, self._seen = function, -1
        self.generations = self.generations if function is None else 1

    def begin(self, trainer: Trainer) -> None:
        splits = trainer.plan.splits
        notes = list(splits.notes)
        if splits.left_out:
            columns = splits.schema.columns
            reasons = (f"{quoted(name)} ({columns[name].reason})" for name in splits.left_out)
            notes.append(
                f"numeric columns are left out: {listing(reasons)}; "
                "name the features in --columns, or these in --exclude"
            )
        for note in notes:
            warnings.warn(in_python(note), stacklevel=_CALLER)

    def update(self, status: Status) -> str | None:
        fresh, self._seen = status["generation"] > self._seen, status["generation"]
        return "callback" if fresh and self._function and self._function(status) else None


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Options, BaseEstimator):  # type: ignore[misc]
    """An estimator whose parameters are the options of `evoae-rs train`, with three more.

    `out` is a run folder to write as `train` does, checkpoints included, and `overwrite` lets
    `fit` replace a run that is there. `callback` is called after each generation with a dict of
    the history's columns, and stops the run by returning True.
    A parameter left at None takes its default; `settings_` holds what was used.
    """

    out: str | os.PathLike[str] | None = None
    overwrite: bool = False
    callback: Callable[[Status], bool | None] | None = None

    _supervised = False
    #: Its task unless it is given one, and the library of the frame that it was fitted on.
    _task = cast("str | None", None)
    _library = cast("str | None", None)

    def _settings(self) -> Given:
        values = {name: getattr(self, name) for name in declarations(Options)}
        if self.n_jobs is not None:
            values["n_jobs"] = threads_for(self.n_jobs)
        if isinstance(self.random_state, np.random.RandomState):
            values["random_state"] = self.random_state.randint(2**31)
        values["task"] = self.task or self._task
        with naming_parameters():
            return Given(**located(parse(values)), target=LABELS if self._supervised else None)

    def _inherited(self) -> set[str]:
        """Return the parameters that are still as `load` set them, and so were nobody's choice."""
        loaded: dict[str, Any] = getattr(self, "_loaded", {})
        now = parse({name: getattr(self, name) for name in loaded})
        return {name for name, value in loaded.items() if now.get(name) == value}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as scikit-learn's estimators do."""
        super().set_params(**params)
        if hasattr(self, "_loaded"):
            self._loaded: dict[str, Any] = {
                name: own
                for name, own in self._loaded.items()
                if name not in params.keys() - {"method"}
            }
        return self

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        if hasattr(self, "_loaded"):
            twin._loaded = self._loaded
        return twin

    def _dataset(self, X: Any, y: Any) -> Dataset:
        return as_dataset(X)

    def _with_test(self, X: Any, y: Any, test: Any) -> Dataset:
        dataset = self._dataset(X, y)
        if isinstance(test, str):
            other = load(test, Reading())
            dataset.test = other.test or other
        elif test is not None:
            dataset.test = (
                self._dataset(*test) if isinstance(test, tuple) else self._dataset(test, None)
            )
        return dataset

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train. Ctrl-C ends the fit early with a warning, and keeps the best model so far."""
        settings, out = self._settings(), None if self.out is None else Path(self.out)
        inherited = self._inherited()
        if "method" not in inherited:
            # What suited the loaded model's method is no guide to another's.
            tuned = {name for entry in METHODS.values() for name in entry.defaults}
            unset: dict[str, Any] = {
                name: None for name in inherited if takers(name) or name in tuned
            }
            settings = replace(settings, **unset)

        def train() -> Results:
            return run.train(
                settings,
                lambda *_: self._with_test(X, y, settings.test),
                out,
                _Watcher(self.callback),
                overwrite=self.overwrite,
                optional=inherited,
            )

        try:
            return self._take(train, X)
        except OccupiedError as fault:
            raise InputError(
                f"{fault}; choose another `out`, set overwrite=True, or call `resume`"
            ) from None

    def resume(self, X: Any, y: Any = None) -> Self:
        """Go on with the run in `out`, on the same data. A budget set here replaces the run's."""
        if self.out is None:
            raise InputError("resume needs the run folder, as the parameter `out`")
        settings, out = self._settings(), Path(self.out)
        changes = {
            name: value
            for name in (*BUDGETS, "n_jobs", "loss")
            if (value := getattr(settings, name)) and (name != "loss" or callable(value))
        }

        def read(saved: Given, _: object) -> Dataset:
            return self._with_test(X, y, saved.test if settings.test is None else settings.test)

        return self._take(lambda: run.resume(out, changes, read, _Watcher(self.callback)), X)

    def _take(self, work: Callable[[], Results], X: Any) -> Self:
        with interruptible(), naming_parameters():
            try:
                results, interrupted = work(), False
            except run.Interrupted as interrupt:
                results, interrupted = interrupt.results, True
        if interrupted:
            warnings.warn("training was interrupted; the best model so far is kept", stacklevel=3)
        if results.summary["stop_reason"] == "diverged":
            warnings.warn(run.DIVERGED, ConvergenceWarning, stacklevel=3)
        self.model_, self._results = results.model, results
        self._library = library_of(X) if results.model.schema.columns.named else None
        return self

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(
                f"this {type(self).__name__} is not fitted yet; call fit first"
            ) from None

    def _record(self) -> Results:
        if self._model and not hasattr(self, "_results"):
            raise AttributeError(
                "a model file holds no history or summary; they are in its run folder"
            )
        return self._results

    @property
    def history_(self) -> "pl.DataFrame":
        """A row per logged generation."""
        return self._record().history_frame()

    @property
    def summary_(self) -> "pl.DataFrame":
        """One row: the costs, and the losses of the kept model beside the baselines'."""
        return self._record().summary_frame()

    @property
    def settings_(self) -> dict[str, Any]:
        """The settings that applied, with their defaults filled in."""
        return parse(self._model.settings)

    @property
    def columns_(self) -> list[str]:
        """The columns that are features. Those of an array are x0, x1 and so on."""
        return list(self._model.schema.columns.features)

    @property
    def column_roles_(self) -> "pl.DataFrame":
        """A row per column seen in `fit`: its `name`, its `role` and the `reason`."""
        return self._model.schema.columns.roles()

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return len(self._model.schema.columns.everything)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns seen in `fit`, if they had names."""
        if not self._model.schema.columns.named:
            raise AttributeError("the data had no column names")
        return np.array(self._model.schema.columns.everything, object)

    @property
    def _missing(self) -> str:
        return self.missing if self.missing in _WITH_GAPS else "error"

    def _apply(
        self, compute: Callable[[Model, Array, int], Array], X: Any, *, in_time: bool = False
    ) -> Array:
        """Run one of the model's methods on the caller's rows.

        They are put in order of time if the model or `in_time` needs that, and then put back.
        """
        model, threads = self._model.under(self._missing), threads_for(self.n_jobs)
        columns = model.schema.columns
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (len(columns.features),)
            and X.dtype in NATIVE
            and len(X)
            and columns.all_numbers
            and not columns.na_values
        ):
            try:
                return compute(model, X, threads)
            except (TypeError, ValueError):
                pass  # The core refused the layout or a value. The general path mends or names it.
        with naming_parameters():
            dataset = as_dataset(X)
            widths = len(columns.features), len(columns.everything), model.schema.encoding.width
            if not (dataset.named and columns.named) and len(dataset.names) not in widths:
                raise InputError(
                    f"X has {len(dataset.names)} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input"
                )
            rows = dataset.values(columns, self._missing)[0]
            order = rows_in_time(dataset, model.schema, rows) if in_time or model.reach else None
            if order is None:
                return compute(model, rows, threads)
            return compute(model, rows[order], threads)[np.argsort(order)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a safetensors file."""
        save_model(self._model, Path(path))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model file or a run folder."""
        model = load_model(Path(path))
        if model.is_classifier != cls._supervised:
            raise InputError(
                f"{path} holds {'a classifier' if model.is_classifier else 'an autoencoder'}, "
                f"which {cls.__name__} cannot load"
            )
        saved = parse(model.settings)
        loaded = {name: value for name, value in saved.items() if name in declarations(Options)}
        estimator = cls(**loaded)
        estimator.model_, estimator._loaded = model, loaded
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing in _WITH_GAPS
        tags.input_tags.sparse = True
        tags.non_deterministic = self.seconds is not None
        return tags
