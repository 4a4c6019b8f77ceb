"""A network's shape, and the defaults that follow from it and from the data's."""

import math
from dataclasses import dataclass
from itertools import pairwise

from evoae_rs.settings import Settings

#: With fewer training rows, a second hidden layer mostly learns the noise.
_FEW_ROWS = 700


@dataclass(frozen=True)
class Shape:
    """The width of the input and of each layer, and each layer's activation."""

    widths: tuple[int, ...]
    activations: tuple[str, ...]

    @property
    def genes(self) -> int:
        """The number of weights and biases."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.widths))


def default_layers(settings: Settings, rows: int, width: int) -> tuple[int, ...]:
    """Return layers for data of this shape. The code is the power of two nearest √width."""
    code = min(32, 2 ** math.floor(math.log2(width) / 2 + 0.49))
    if settings.method == "hebbian":
        return (code,)
    hidden: tuple[int, ...] = (512, 256) if width > 256 else (128, 64) if width > 32 else (64, 32)
    if rows < _FEW_ROWS:
        hidden = (max(128, hidden[0]),)
    return hidden if settings.target is not None else (*hidden, code)


def batch_rows(settings: Settings, rows: int) -> int:
    """Return the rows in a batch."""
    return min(rows, settings.batch_size) if isinstance(settings.batch_size, int) else rows


def default_generations(settings: Settings, shape: Shape, rows: int) -> int:
    """Return 300 epochs within limits, and at most about a minute's work for two cores."""
    batch = batch_rows(settings, rows)
    wanted = min(max(300 * rows / batch, 1000), 6000 * max(1, 256 / batch)) * (
        10 if settings.method == "ssga" else 1
    )
    return round(max(100, min(wanted, 2e12 / (shape.genes * max(batch, 32)))))


def default_rate(settings: Settings, shape: Shape, rows: int) -> float:
    """Return the starting learning rate."""
    if settings.method == "hebbian":
        return 1.0
    small_batch = min(1.0, math.sqrt(batch_rows(settings, rows) / 256))
    if settings.method == "adam":
        narrow = min(3.0, max(1.0, 256 / max(shape.widths)))
        wide = min(1.0, 512 / max(shape.widths[1:-1], default=1))
        return float(f"{0.003 * small_batch * narrow * wide:.3g}")
    # A loss is a mean over the outputs, so the more there are, the smaller each one's gradient.
    outputs = shape.widths[-1]
    if settings.target is not None:
        rate = 0.4
    elif shape.activations[-1] == "logistic":
        # The larger the hidden outputs can grow, the lower the rate that they bear.
        hidden = set(shape.activations[:-1]) - {"linear"}
        most = 60 if not hidden else 240 if hidden == {"logistic"} else 15
        rate = min(0.3 * outputs, most) / (5 if settings.loss == "cross-entropy" else 1)
    else:
        # Nothing bounds these outputs' errors, so one outlier in a small batch can blow a run up.
        rate = min(0.003 * outputs, 0.15) * math.sqrt(small_batch)
    damping = 3 * (1 - (settings.momentum or 0)) if settings.method == "bpm" else 1
    return float(f"{rate * small_batch * min(1, damping):.3g}")
