"""Few-level weights: the levels and scales that floats stand for, and their size when packed."""

from collections.abc import Sequence

import numpy as np

from evoae_rs.arrays import Array, Floats
from evoae_rs.errors import InputError


def per_byte(count: int) -> int:
    """Return how many weights of `count` levels a byte holds, as its digits in that base."""
    return next(digits for digits in range(8, 0, -1) if count**digits <= 256)


def packed_size(widths: Sequence[int], count: int | None) -> int:
    """Return the bytes of a network: floats, or packed levels and a 16-bit scale a neuron."""
    weights = [-(-inputs // per_byte(count)) + 2 if count else 4 * inputs for inputs in widths[:-1]]
    return sum((own + 4) * neurons for own, neurons in zip(weights, widths[1:], strict=True))


def split_levels(weight: Floats, count: int) -> tuple[Array, Floats]:
    """Return each weight's place among `count` levels, from 0, and each neuron's scale."""
    top, largest = (count - 1) / 2, np.abs(weight).max(axis=1)
    places = np.full(weight.shape, count // 2, np.uint8)
    scales, left = np.zeros(len(weight), np.float32), np.flatnonzero(largest)
    # A neuron need not use the outermost levels.
    for highest in np.arange(top, 0, -1, dtype=np.float32):
        found = weight[left] / (largest[left, None] / highest) + top
        fits = (np.abs(found - found.round()) < 1e-3).all(axis=1)
        places[left[fits]], scales[left[fits]] = found[fits].round(), largest[left[fits]] / highest
        left = left[~fits]
    if len(left):
        raise InputError(f"the weights have been changed, and no longer take {count} levels")
    return places, scales


def packed(places: Array, count: int) -> Array:
    """Return each neuron's places as bytes, with the first in the lowest digit."""
    digits = per_byte(count)
    padded = np.pad(places, ((0, 0), (0, -places.shape[1] % digits)))
    found: Array = padded.reshape(len(places), -1, digits) @ count ** np.arange(digits)
    return found


def shortened(values: Array, towards: int = 0) -> Floats:
    """Return floats that 16 bits hold: the nearest, or the next `towards` the sign of that."""
    values = np.asarray(values, np.float32)
    up = np.where(values * towards > 0, 0xFFFF, 0) if towards else 0x8000
    return ((values.view(np.uint32) + np.uint32(up)) & np.uint32(0xFFFF0000)).view(np.float32)
