"""Resolved settings, in the form that the Rust core reads."""

from typing import Any

from evoae_rs.errors import InputError
from evoae_rs.settings.options import Settings


def selector(settings: Settings) -> dict[str, Any]:
    """Return the core's `Selector`."""
    probability = settings.tournament_probability
    return {
        "rule": settings.selection,
        "tournament_size": settings.tournament_size or 1,
        "tournament_probability": 1.0 if probability is None else probability,
    }


def operators(settings: Settings) -> dict[str, Any]:
    """Return the core's `Operators`."""
    if 2 * (settings.pairs or 1) > (settings.population or 0):
        raise InputError(
            f"pairs {settings.pairs} gives more children than a population of "
            f"{settings.population} has places"
        )
    return {
        "population": settings.population,
        "parents": settings.parents or 2,
        "pairs": settings.pairs,
        "selection": selector(settings),
        "crossover": {"mmx": settings.phi}
        if settings.crossover == "mmx"
        else {"blx": settings.alpha or 0.0},
        "mutation": {
            "rate": settings.mutation_rate,
            "scale": settings.mutation_scale or 0.0,
            "distribution": settings.mutation or "gaussian",
        },
        "replacement": settings.replacement,
    }


def method(settings: Settings) -> dict[str, Any]:
    """Return the core's `MethodSettings`."""
    rate = {"initial": settings.learning_rate, "schedule": settings.schedule}
    if settings.method == "ssga":
        return {
            "ssga": {
                "operators": operators(settings),
                "span": settings.span,
                "bounds": settings.bounds,
            }
        }
    if settings.method == "genewise":
        return {
            "genewise": {"parents": settings.parents, "phi": settings.phi, "span": settings.span}
        }
    if settings.method == "hebbian":
        return {"hebbian": {"rate": rate}}
    optimizers = {
        "bp": "plain",
        "bpm": {"momentum": settings.momentum},
        "adam": {"adam": settings.momentum},
    }
    return {
        "gradient": {
            "optimizer": optimizers[settings.method],
            "rate": rate,
            "dropconnect": settings.dropconnect,
        }
    }
