"""The anomaly score's constants, and how they are fitted to a trained network."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from evoae_rs import _core
from evoae_rs.arrays import Array, Floats
from evoae_rs.data.schema import Schema
from evoae_rs.detection.jumps import Jumps
from evoae_rs.detection.outliers import inliers
from evoae_rs.detection.whitening import Whitening, fit_whitening
from evoae_rs.levels import shortened

#: The least variance of a code and of a residual, as a share of the inputs'. Less is round-off.
_FLOORS = 1e-8, 1e-4
#: What a change in a constant feature adds to the score, of which a usual row has 1.
_CHANGE = 1e4
#: Larger codes and residuals would overflow when they are squared.
_LARGEST = 1e16
#: Constants count only if no more than this share of the rows is alone in leaving some value.
_LONE_SHARE = 0.005


@dataclass(frozen=True)
class Distance:
    """A Mahalanobis distance on the code and the residual. docs/detection.md describes it."""

    window: int
    #: Per feature: the least and the greatest value that the network is shown, and what a value
    #: beyond those adds to the score, or 0 if its excess goes to the residual.
    limits: Floats
    whitening: Whitening
    jumps: Jumps | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def core(self) -> _core.Distance:
        """The same in the core's layout."""
        own = self.whitening
        limits = np.tile(self.limits, self.window)
        return _core.Distance(self.window, limits, own.centre, own.weights, own.matrix)

    @classmethod
    def fit(
        cls,
        network: _core.Network,
        schema: Schema,
        training: tuple[Floats, Floats | None],
        jumps: Jumps | None,
        threads: int,
        *,
        compact: bool,
    ) -> "Distance":
        """Fit to training rows as the score takes them, given the extremes of any more.

        A `compact` one is for a device: if it is wide, it is diagonal and in 16 bits.
        """
        (rows, extremes), features, window = training, schema.encoding.outputs, schema.window
        joint = network.joint(rows, schema.scaling(window, "mask", scaled=True), window, threads)
        if not np.abs(joint).max() < _LARGEST:
            raise OverflowError
        rows = schema.filled(rows)
        joint, steps = joint[inliers(schema, rows)], rows.reshape(-1, features)
        code = joint.shape[1] - schema.residuals
        variance = float(steps.var(axis=0, dtype=np.float64).mean()) or 1.0
        blocks = (slice(code), _FLOORS[0] * variance), (slice(code, None), _FLOORS[1] * variance)
        whitening, distances = fit_whitening(joint, blocks, _huber, diagonal=compact)
        usual = max(1.0, float(np.median(distances)))
        ends = steps if extremes is None else np.concatenate([steps, extremes])
        limits = _limits(schema, steps, ends.min(axis=0), ends.max(axis=0), usual)
        whitening = whitening.times(1 / usual)
        if compact and whitening.weights.any():
            low, high, surprise = limits
            limits = np.array([shortened(low, -1), shortened(high, 1), shortened(surprise)])
            whitening = Whitening(*map(shortened, astuple(whitening)))
        return cls(window, limits, whitening, jumps)


def _huber(distances: Floats) -> Array:
    """Return weights under which no row sways a covariance more than a fifth of them would."""
    limit = max(float(np.quantile(distances, 0.8)), 1e-6)
    return limit / np.maximum(distances, limit)


def _limits(schema: Schema, steps: Floats, low: Floats, high: Floats, usual: float) -> Floats:
    """Return each feature's limits and its surprise. `usual` is the distance that scores 1."""
    scaler = schema.scaler
    # A value that has been through 32 bits is still the same value.
    round_off = 2.0**-22 * np.abs(low + scaler.offset / scaler.scale) + 1e-30
    constant = high - low <= 8 * round_off
    reach = np.where(constant, round_off, high - low)
    surprise = np.where(constant, _CHANGE, 0.0)
    if constant.any():
        # Good and Turing: a fresh row is about as likely to leave a constant as a row is to be the
        # only one that does.
        others = np.minimum((steps != low).sum(axis=0), (steps != high).sum(axis=0))
        if np.count_nonzero((others == 1) & ~constant) > _LONE_SHARE * len(steps):
            surprise[:] = 0
    for column, block in zip(schema.encoding.columns, schema.encoding.blocks, strict=True):
        if column.surprise:
            # An indicator that is set with a chance p has a squared distance of 1 / p.
            surprise[block.stop - 1] = np.exp(column.surprise / 2) / usual
    return np.array([low - reach, high + reach, surprise], np.float32)
