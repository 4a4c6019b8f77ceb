"""The genetic algorithm's operators, one call at a time. Genes are 32-bit floats."""

from evoae_rs.optimize.operators import blx, mmx, select

__all__ = ["blx", "mmx", "select"]
