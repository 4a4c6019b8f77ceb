"""What the three estimators share: parameters, input, fitting and files."""

import os
import signal
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_array

from evoae_rs.arrays import NATIVE, Array
from evoae_rs.cores import threads_for
from evoae_rs.data.dataset import LABELS, Dataset
from evoae_rs.data.sources import load
from evoae_rs.errors import InputError
from evoae_rs.model import Model
from evoae_rs.settings import BUDGETS, Settings, parse
from evoae_rs.settings.declaration import declarations
from evoae_rs.settings.options import Options, Reading
from evoae_rs.storage.model_file import load_model, save_model
from evoae_rs.storage.run_folder import located
from evoae_rs.training import run
from evoae_rs.training.results import Results
from evoae_rs.training.stage import Record

if TYPE_CHECKING:
    import polars as pl


def as_dataset(X: Any, labels: Array | None = None) -> Dataset:
    """Take an array of any layout and numeric type, or a polars or pandas frame."""
    if hasattr(X, "columns") and (hasattr(X, "lazy") or hasattr(X, "iloc")):
        from evoae_rs.data.table import from_frame

        table = from_frame(X)
        if table.named:
            dataset = Dataset.of_table(table)
            if (
                labels is not None
                and dataset.frame is not None
                and len(labels) != len(dataset.frame)
            ):
                raise InputError(
                    f"there are {len(dataset.frame):,} rows and {len(labels):,} labels"
                )
            return replace(dataset, labels=labels)
    if np.ma.isMaskedArray(X):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    return Dataset.of_array(
        check_array(X, ensure_all_finite=False, allow_nd=True, input_name="X"), labels
    )


class _Callback(run.Observer):
    generations = 1

    def __init__(self, function: Callable[[Record], bool | None]) -> None:
        self._function, self._seen = function, -1

    def update(self, status: Record) -> str | None:
        fresh, self._seen = status["generation"] > self._seen, status["generation"]
        return "callback" if fresh and self._function(status) else None


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(Options, BaseEstimator):  # type: ignore[misc]
    """An estimator whose parameters are the options of `evoae-rs train`, with two more.

    `out` is a run folder to write as `train` does, checkpoints included. `callback` is called
    after each generation with a dict of the history's columns, and stops the run by returning
    True. A parameter left at None takes its default; `settings_` holds what was used.
    """

    out: str | os.PathLike[str] | None = None
    callback: Callable[[Record], bool | None] | None = None

    _supervised = False

    def _settings(self) -> Settings:
        values = {name: getattr(self, name) for name in declarations(Options)}
        if isinstance(self.n_jobs, int):
            values["n_jobs"] = threads_for(self.n_jobs)
        if isinstance(self.random_state, np.random.RandomState):
            values["random_state"] = self.random_state.randint(2**31)
        return Settings(**located(parse(values)), target=LABELS if self._supervised else None)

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

    def _observer(self) -> run.Observer:
        return run.Observer() if self.callback is None else _Callback(self.callback)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Train. Ctrl-C ends the fit early with a warning, and keeps the best model so far."""
        settings, out = self._settings(), None if self.out is None else Path(self.out)
        return self._take(
            lambda: run.train(
                settings, lambda _: self._with_test(X, y, settings.test), out, self._observer()
            )
        )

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

        def read(saved: Settings) -> Dataset:
            return self._with_test(X, y, saved.test if settings.test is None else settings.test)

        return self._take(lambda: run.resume(out, changes, read, self._observer()))

    def _take(self, work: Callable[[], Results]) -> Self:
        try:
            results = work()
        except run.Interrupted as interrupt:
            if interrupt.terminated:
                signal.raise_signal(signal.SIGTERM)
            results = interrupt.results
            warnings.warn("training was interrupted; the best model so far is kept", stacklevel=3)
        if results.summary["stop_reason"] == "diverged":
            warnings.warn(run.DIVERGED, ConvergenceWarning, stacklevel=3)
        self.model_, self._results = results.model, results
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
    def n_features_in_(self) -> int:
        """The number of columns seen in `fit`."""
        return len(self._model.schema.columns.everything)

    @property
    def feature_names_in_(self) -> Array:
        """The names of the columns seen in `fit`, if they had names."""
        if not self._model.schema.columns.named:
            raise AttributeError("the data had no column names")
        return np.array(self._model.schema.columns.everything, object)

    def _apply(self, compute: Callable[[Model, Array, int], Array], X: Any) -> Array:
        """Run one of the model's methods on the caller's rows."""
        model, threads = self._model, threads_for(self.n_jobs)
        columns = model.schema.columns
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (len(columns.features),)
            and X.dtype in NATIVE
            and len(X)
        ):
            try:
                return compute(model, X, threads)
            except (TypeError, ValueError):
                pass  # The core refused the layout or a value. The general path mends or names it.
        dataset = as_dataset(X)
        if not (dataset.named and columns.named) and len(dataset.names) not in (
            len(columns.features),
            len(columns.everything),
        ):
            raise InputError(
                f"X has {len(dataset.names)} features, "
                f"but {type(self).__name__} is expecting {self.n_features_in_} features as input"
            )
        return compute(
            model, model.rows_of(dataset, "mean" if self.missing == "mean" else "error")[0], threads
        )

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
        estimator = cls(
            **{
                name: value
                for name, value in parse(model.settings).items()
                if name in declarations(Options)
            }
        )
        estimator.model_ = model
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "mean"
        tags.non_deterministic = self.seconds is not None
        return tags
