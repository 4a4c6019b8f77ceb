"""Supervised networks."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from evoae_rs.arrays import Array
from evoae_rs.data.dataset import Dataset
from evoae_rs.errors import InputError
from evoae_rs.estimators.base import Estimator
from evoae_rs.estimators.inputs import as_dataset
from evoae_rs.model import Model


class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A softmax classifier, trained by evolution or by backpropagation.

    It takes the parameters of `Autoencoder`. Its `layers` are all hidden layers, and with
    `layers=()` it is a perceptron. `test` is a pair (X, y).
    """

    _supervised = True

    def _dataset(self, X: Any, y: Any) -> Dataset:
        if y is None:
            raise InputError("Classifier requires y to be passed, but the target y is None")
        labels = column_or_1d(y, warn=True)
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        dataset = as_dataset(X, np.array(labels.tolist()) if labels.dtype == object else labels)
        # As a category, the column that y was taken from would give the answer away.
        name = getattr(y, "name", None)
        if (
            dataset.named
            and name in dataset.names
            and dataset.cells(name).kind in ("text", "category")
        ):
            codes, cells = dataset.cells(name).distinct()
            if (np.array(cells)[codes] == labels.astype(str)).all():
                dataset.label_column = name
        return dataset

    @property
    def classes_(self) -> Array:
        """The classes, in the order of `predict_proba`."""
        return np.asarray(self._model.schema.classes)

    def predict_proba(self, X: Any) -> Array:
        """Return the chance of each class."""
        return self._apply(Model.probabilities, X)

    def predict(self, X: Any) -> Array:
        """Return the likeliest class."""
        places = self.predict_proba(X).argmax(axis=1)
        classes: Array = self.classes_[places]
        return classes
