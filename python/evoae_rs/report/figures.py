"""The figures of runs and experiments. They use no pyplot, and so no display."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from evoae_rs.arrays import Array
from evoae_rs.report.tables import headline, title_of

#: Users' names are drawn as they are, never as mathematics.
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "date.converter": "concise",
    "axes.grid": True,
    "grid.alpha": 0.25,
}
_COLOURS = mpl.colormaps["tab10"]
_MOST_POINTS = 5000
_DASHES = ("-", "--", "-.", ":")


def png(figure: Figure) -> bytes:
    """Render a figure."""
    figure.savefig(content := BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return content.getvalue()


def _plot(x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((8.5, 4.4), layout="constrained")
    return figure, figure.add_subplot(xlabel=x, ylabel=y)


def _logarithmic(axes: Axes, which: str) -> None:
    """Put an axis on a log scale with plain labels, if its values allow and span enough."""
    axis, (low, high) = getattr(axes, f"{which}axis"), getattr(axes.dataLim, f"interval{which}")
    if 0 < 3 * low < high < np.inf:
        getattr(axes, f"set_{which}scale")("log")
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())


def _finish(figure: Figure, axes: Axes, summary: pl.DataFrame | None = None) -> Figure:
    """Add the legend, and the baselines if the losses are mean squared errors on one data set."""
    if summary is not None:
        scored = summary.drop_nulls("mean_mse")
        one_set = "data" not in scored.schema
        if (
            len(scored)
            and one_set
            and np.allclose(scored["test_loss"], scored["test_mse"], rtol=1e-3)
        ):
            axes.axhline(
                scored["mean_mse"].to_numpy().mean(),
                color="0.35",
                linestyle=":",
                label="mean (test)",
            )
            errors = scored["pca_mse"].to_numpy()
            if errors.min() > 1e-6 * scored["mean_mse"].to_numpy().mean():
                axes.axhline(
                    errors.min() if "layers" in scored.schema else errors.mean(),
                    color="0.35",
                    linestyle="--",
                    label="best PCA (test)" if "layers" in scored.schema else "PCA (test)",
                )
    _logarithmic(axes, "y")
    lines = [line for line in axes.get_lines() if not str(line.get_label()).startswith("_child")]
    figure.legend(
        lines,
        [str(line.get_label()) for line in lines],
        loc="outside right upper",
        frameon=False,
        fontsize=9,
    )
    return figure


def curves(history: pl.DataFrame, summary: pl.DataFrame) -> Figure:
    """Draw one run's training and validation loss."""
    figure, axes = _plot("generation", "loss")
    axes.plot(history["generation"], history["train_loss"], alpha=0.6, label="training (batch)")
    axes.plot(history["generation"], history["validation_loss"], label="validation")
    return _finish(figure, axes, summary)


def diversity(history: pl.DataFrame) -> Figure:
    """Draw the mean range of a gene over the population."""
    figure, axes = _plot("generation", "range of a gene / span")
    shown = history.filter(pl.col("diversity") > 0)
    axes.plot(shown["generation"], shown["diversity"], label="diversity")
    return _finish(figure, axes)


def reconstructions(originals: Array, rebuilt: Array) -> Figure:
    """Draw images in a row, each above its reconstruction."""
    figure = Figure((0.72 * len(originals), 1.5), layout="constrained")
    low, high = float(originals.min()), float(originals.max())
    for row, images in zip(
        figure.subplots(2, len(originals), squeeze=False), (originals, rebuilt), strict=True
    ):
        for axes, image in zip(row, images, strict=True):
            axes.imshow(
                ((image - low) / (high - low or 1)).clip(0, 1), cmap="gray_r", vmin=0, vmax=1
            )
            axes.set_axis_off()
    return figure


def code_plane(codes: Array, labels: Array | None) -> Figure:
    """Draw the codes; those wider than two on their first two principal components."""
    names: Sequence[str] = ("code_0", "code_1")
    if codes.shape[1] > 2:
        centred = codes - codes.mean(axis=0)
        codes, names = (
            centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T,
            ("first component", "second component"),
        )
    codes = np.pad(codes, ((0, 0), (0, 2 - codes.shape[1])))
    figure, axes = _plot(*names)
    if labels is None or len(np.unique(labels)) > 20:
        axes.plot(*codes.T, ".", markersize=4, alpha=0.6)
        return figure
    for place, label in enumerate(np.unique(labels)):
        axes.plot(
            *codes[labels == label].T, ".+"[place // 10], markersize=4, alpha=0.7, label=str(label)
        )
    figure.legend(loc="outside right upper", frameon=False, markerscale=3)
    return figure


def histogram(scores: Array, threshold: float) -> Figure:
    """Draw how many scores there are of each size, and the threshold."""
    figure, axes = _plot("score", "rows")
    scores = scores.clip(1e-6 * (threshold or 1))
    axes.hist(
        scores, np.geomspace(scores.min() / 1.1, 1.1 * max(scores.max(), threshold), 60).tolist()
    )
    axes.axvline(threshold, color=_COLOURS(3), label=f"threshold, {threshold:.4g}")
    _logarithmic(axes, "x")
    figure.legend(loc="outside right upper", frameon=False, fontsize=9)
    return figure


def scores_in_time(name: str, times: Array, scores: Array, threshold: float) -> Figure:
    """Draw scores against time. Of many, each point is the highest in its stretch."""
    figure, axes = _plot(name, "score")
    stretches = np.array_split(np.flatnonzero(scores > 0), _MOST_POINTS)
    shown = [own[scores[own].argmax()] for own in stretches if len(own)]
    axes.plot(times[shown], scores[shown], ".", markersize=3, label="score")
    axes.axhline(threshold, color=_COLOURS(3), label="threshold")
    return _finish(figure, axes)


def bands(history: pl.DataFrame, summary: pl.DataFrame, cost: str) -> Figure:
    """Draw each group's best validation loss against a cost: its median and range over seeds."""
    figure, axes = _plot(title_of(cost), "best validation loss")
    logged = (
        history.drop_nulls("validation_loss")
        .with_columns(best=pl.col("validation_loss").cum_min().over("run"))
        .filter(pl.col("generation") > 0)
    )
    for place, ((group,), rows) in enumerate(logged.group_by("group", maintain_order=True)):
        runs = [(run[cost].to_numpy(), run["best"].to_numpy()) for run in rows.partition_by("run")]
        grid = np.geomspace(
            max(1e-4, *(spent[0] for spent, _ in runs)),
            max(1e-4, *(spent[-1] for spent, _ in runs)),
            150,
        )
        losses = np.array([np.interp(grid, *run) for run in runs])
        axes.plot(
            grid,
            np.median(losses, axis=0),
            _DASHES[place // 10 % 4],
            color=_COLOURS(place % 10),
            label=group,
        )
        axes.fill_between(
            grid,
            losses.min(axis=0),
            losses.max(axis=0),
            color=_COLOURS(place % 10),
            alpha=0.2,
            linewidth=0,
        )
    _logarithmic(axes, "x")
    return _finish(figure, axes, summary)


def against_size(summary: pl.DataFrame, size: str) -> Figure:
    """Draw each method's error against a size, as a share of the mean's error if it can be."""
    column = headline(summary)
    relative = column == "test_mse"
    figure, axes = _plot(size, "test MSE / that of the mean" if relative else title_of(column))
    rows = summary.drop_nulls([column, size]).with_columns(
        value=pl.col(column) / (pl.col("mean_mse") if relative else 1)
    )
    lines = {method: part for (method,), part in rows.group_by("method", maintain_order=True)}
    for place, (method, part) in enumerate(lines.items()):
        points = part.group_by(size).agg(pl.col("value").median()).sort(size)
        axes.plot(points[size], points["value"], "o-", color=_COLOURS(place), label=method)
    if relative:
        points = (
            rows.group_by(size)
            .agg(value=(pl.col("pca_mse") / pl.col("mean_mse")).median())
            .sort(size)
        )
        axes.plot(points[size], points["value"], "--", color="0.35", label="PCA")
    _logarithmic(axes, "x")
    return _finish(figure, axes)
