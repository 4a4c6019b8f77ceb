"""The rows from which a run's anomaly score and its threshold are made."""

from dataclasses import dataclass

import numpy as np

from evoae_rs.arrays import Array, Floats, chunks
from evoae_rs.data.rows import Split
from evoae_rs.data.schema import Schema
from evoae_rs.detection.jumps import Jumps
from evoae_rs.detection.threshold import MOST_SCORES

#: The rows and the values that are taken from the training rows: the most, and the fewest rows.
_MOST_ROWS, _MOST_VALUES, _LEAST_ROWS = 10_000, 2**21, 2000
#: A row that recurs more often than this is a state that the data returns to, and no duplicate.
_MOST_COPIES = 20


@dataclass(frozen=True)
class Sample:
    """Training rows and then validation rows, scaled, with NaN for gaps and wild values."""

    rows: Floats
    #: The same rows as the score takes them.
    watched: Floats
    jumps: Jumps | None
    #: How many are training rows.
    trained: int
    #: A number that duplicates share, and whether the training rows lack each row.
    groups: Array
    fresh: Array
    #: Each feature's least and greatest value in all the training rows.
    extremes: Floats

    @classmethod
    def of(cls, schema: Schema, train: Split, validation: Split, *, drift: bool) -> "Sample":
        """Take rows from both splits, and with `drift` find the features that drift."""
        width = train[0].shape[1]
        most = min(_MOST_ROWS, max(_LEAST_ROWS, _MOST_VALUES // width)), MOST_SCORES
        splits = [train] if validation is train else [train, validation]
        places = [
            np.arange(len(split[0]))[:: -(-len(split[0]) // limit)]
            for split, limit in zip(splits, most, strict=False)
        ]

        rows, jumps = _taken(splits, places), None
        watched, features = rows, schema.encoding.outputs
        if drift:
            later = [own[1:] for own in places]
            now, before = (_taken(splits, [own - back for own in later]) for back in (0, 1))
            # A filled gap is no step away from its neighbours.
            for own in (now, before) if schema.missing == "mean" else ():
                own[own == schema.fills] = np.nan
            jumps = Jumps.find(now[:, -features:], before[:, -features:], schema.encoding.measured)
        if jumps:
            places, rows, watched = later, _taken(splits, later), jumps.of(now, before)
            if schema.missing == "mean":
                watched = schema.filled(watched)
        known = _groups([split[0] for split in splits])
        seen, trained = known[: len(train[0])], len(places[0])
        groups = known[np.concatenate([places[0], *(own + len(seen) for own in places[1:])])]
        steps = train[0].reshape(-1, features)
        extremes = np.array([steps.min(axis=0), steps.max(axis=0)])
        return cls(rows, watched, jumps, trained, groups, ~np.isin(groups, seen), extremes)


def _taken(splits: list[Split], places: list[Array]) -> Floats:
    parts = zip(splits, places, strict=True)
    return np.concatenate(
        [(inputs if targets is None else targets)[own] for (inputs, targets), own in parts]
    )


def _groups(matrices: list[Floats]) -> Array:
    """Return a number for each row, which only its duplicates share."""
    mixers = np.random.default_rng(0).integers(2**64, size=matrices[0].shape[1], dtype=np.uint64)
    hashes = np.concatenate(
        [
            rows[part].view(np.uint32) @ mixers
            for rows in matrices
            for part in chunks(len(rows), rows.shape[1], 2**17)
        ]
    )
    _, groups, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return np.where(counts[groups] > _MOST_COPIES, len(counts) + np.arange(len(groups)), groups)
