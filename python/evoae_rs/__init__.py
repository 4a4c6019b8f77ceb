"""Train autoencoders by evolution."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evoae_rs import operators
    from evoae_rs.estimators import AnomalyDetector, Autoencoder, Classifier
    from evoae_rs.optimize import SteadyStateGA, minimize

__version__ = "0.1.0"
__all__ = ["AnomalyDetector", "Autoencoder", "Classifier", "SteadyStateGA", "minimize", "operators"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that the command line starts without NumPy or scikit-learn."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "operators":
        return import_module("evoae_rs.operators")
    home = "optimize" if name in ("SteadyStateGA", "minimize") else "estimators"
    return getattr(import_module(f"evoae_rs.{home}"), name)
