"""The scikit-learn estimators."""

from evoae_rs.estimators.autoencoder import AnomalyDetector, Autoencoder
from evoae_rs.estimators.classifier import Classifier

__all__ = ["AnomalyDetector", "Autoencoder", "Classifier"]
