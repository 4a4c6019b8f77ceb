"""Autoencoders, for codes and for anomaly scores."""

import os
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, TransformerMixin
from sklearn.utils import check_array

from evoae_rs.arrays import Array, as_rows
from evoae_rs.detection.scores import alarms, findings, recalibrated, scores_of
from evoae_rs.detection.stream import Stream
from evoae_rs.errors import InputError
from evoae_rs.estimators.base import Estimator
from evoae_rs.estimators.inputs import library_of, restored, row_values
from evoae_rs.model import Model
from evoae_rs.settings import parse
from evoae_rs.storage.model_file import save_model
from evoae_rs.system.cores import threads_for


class _Reconstructing(Estimator):
    def reconstruction_error(self, X: Any) -> Array:
        """Return each row's mean squared error, in scaled units."""
        return self._apply(Model.errors, X)

    def feature_errors(self, X: Any) -> Array:
        """Return the squared error of each of `columns_` in scaled units. That of a gap is 0."""
        return self._apply(Model.feature_errors, X)

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the mean squared error, so that greater is better."""
        return -float(self.reconstruction_error(X).mean())

    def _with_rate(self) -> Model:
        """Return the model under the present `false_alarm_rate` and `persistence`."""
        now = parse({"false_alarm_rate": self.false_alarm_rate, "persistence": self.persistence})
        return self._model.changed(settings=self._model.settings | now)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a safetensors file, with its present threshold."""
        save_model(self._with_rate(), Path(path))

    def export(
        self, path: str | os.PathLike[str], part: str = "autoencoder", prefix: str | None = None
    ) -> None:
        """Write the `autoencoder`, `encoder`, `decoder` or `detector` as ONNX, with the scaling.

        A path that ends in .h gets all of them as C, under names that start with `prefix`.
        """
        from evoae_rs.inference.export import export_model

        export_model(self._with_rate(), Path(path), part, prefix)


class Autoencoder(TransformerMixin, _Reconstructing):  # type: ignore[misc]
    """An autoencoder, trained by evolution or by backpropagation.

    Its parameters are the options of `evoae-rs train`, with underscores; docs/options.md lists
    them. `seed` is `random_state`, `threads` is `n_jobs` and `from` is `from_run`.
    """

    def transform(self, X: Any) -> Array:
        """Return the codes."""
        return self._apply(Model.encode, X)

    def inverse_transform(self, X: Any) -> Any:
        """Return the columns that these codes stand for, in the data's own units and levels.

        They are a frame if the codes are one, or if the model was fitted on one.
        """
        codes, library = as_rows(check_array(X, input_name="X")), library_of(X)
        features = self._model.decode(codes, threads_for(self.n_jobs))
        index = X.index if library == "pandas" else None
        return restored(self._model, features, self._library or library, index)

    def transform_packed(self, X: Any) -> Array:
        """Return binary codes as bytes, packed as `numpy.packbits` does along each row."""
        if not self._model.has_binary_code:
            raise InputError("only a model with code_activation='step' has binary codes")
        return np.packbits(self._apply(Model.encode, X) > 0, axis=1)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return code_0, code_1 and so on."""
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}"
                )
            if list(getattr(self, "feature_names_in_", input_features)) != list(input_features):
                raise InputError("input_features is not equal to feature_names_in_")
        return np.array(self._model.code_names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class AnomalyDetector(OutlierMixin, _Reconstructing):  # type: ignore[misc]
    """A denoising autoencoder that calls a row an anomaly if its code or its residual is unusual.

    It takes the parameters of `Autoencoder`. `false_alarm_rate` is the share of normal rows that
    are flagged, and an alarm needs `persistence` such rows in a row. Both can change after `fit`.
    """

    _task = "anomaly"

    @property
    def threshold_(self) -> float:
        """The anomaly score above which a row is an anomaly."""
        return self._with_rate().threshold()

    @property
    def offset_(self) -> float:
        """`decision_function` is `score_samples` less this."""
        return -self.threshold_

    @property
    def drifting_columns_(self) -> list[str]:
        """The columns that are watched for jumps only."""
        distance = self._model.distance
        return distance.jumps.columns(self._model.schema) if distance and distance.jumps else []

    def score_samples(self, X: Any) -> Array:
        """Return minus each row's anomaly score: the lower, the more abnormal."""
        return -self._apply(scores_of, X)

    def decision_function(self, X: Any) -> Array:
        """Return a score that is below zero for anomalies."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """Return -1 for anomalies and 1 for normal rows."""
        threshold, persistence = self.threshold_, self._with_rate().persistence

        def verdicts(model: Model, rows: Array, threads: int) -> Array:
            return np.where(alarms(scores_of(model, rows, threads), threshold, persistence), -1, 1)

        return self._apply(verdicts, X, in_time=persistence > 1)

    def top_feature(self, X: Any) -> Array:
        """Return the name of the column that is most to blame for each row's score."""
        places = self._apply(lambda *arguments: findings(*arguments).blamed, X)
        names: Array = np.array(self.columns_, object)[places]
        return names

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Set the threshold from recent normal rows that were not trained on, and train nothing."""
        scores = self._apply(scores_of, X)
        self.model_ = recalibrated(self._model, scores)
        return self

    def stream(self) -> Stream:
        """Return an object whose `push(row)` gives that row's score and alarm."""
        model = self._with_rate().under(self._missing)
        return Stream(model, partial(row_values, model, self._missing))
