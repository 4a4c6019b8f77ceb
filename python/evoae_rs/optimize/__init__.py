"""The genetic algorithm and its operators, for any function of real numbers."""

from evoae_rs.optimize.steady_state import Result, SteadyStateGA, minimize

__all__ = ["Result", "SteadyStateGA", "minimize"]
