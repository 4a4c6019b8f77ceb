"""Tables of an experiment's results, as Markdown and LaTeX."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from evoae_rs.arrays import Doubles
from evoae_rs.report.statistics import compare, interval

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_MARKDOWN = re.compile(r"[\\`*|<>&]|\](?=[(\[])|(?<![a-z])_|_(?![a-z])", re.I)
_INTERVALS = "Means over seeds, with 95% bootstrap intervals."


@dataclass(frozen=True)
class TextTable:
    """Cells of plain text. Each format escapes them in its own way."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        """Return a pipe table."""
        cells = [
            [_MARKDOWN.sub(r"\\\g<0>", " ".join(cell.split())) for cell in row]
            for row in (self.header, *self.rows)
        ]
        widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
        cells.insert(1, ["-" * width for width in widths])
        return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in cells)

    def latex(self) -> str:
        """Return a tabular environment that needs no package."""
        head, *body = (
            "{}" + " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        columns = "l" + "r" * (len(self.header) - 1)
        return "\n".join(
            [
                rf"\begin{{tabular}}{{{columns}}}",
                r"\hline",
                head,
                r"\hline",
                *body,
                r"\hline",
                r"\end{tabular}",
                "",
            ]
        )


def by_group(summary: pl.DataFrame, column: str) -> dict[str, Doubles]:
    """Return each group's values of a column, for the groups that have any."""
    rows = summary.select("group", pl.col(column).cast(pl.Float64)).drop_nulls()
    return {
        str(group): part[column].to_numpy()
        for (group,), part in rows.group_by("group", maintain_order=True)
    }


def headline(summary: pl.DataFrame) -> str:
    """Return the column by which runs are ranked: one that does not depend on the loss, if any."""
    known = (name for name in ("test_mse", "test_accuracy", "test_loss") if summary[name].count())
    return next(known, "validation_loss")


def title_of(column: str) -> str:
    """Return a column's name in words."""
    return (
        column.replace("_", " ")
        .replace("mse", "MSE")
        .replace("pca", "PCA")
        .replace("flops", "operations")
    )


def _with_interval(values: Doubles | None) -> str:
    if values is None:
        return ""
    low, high = interval(values)
    return f"{values.mean():.4g}" + (f" [{low:.4g}, {high:.4g}]" if low < high else "")


def _table(
    summary: pl.DataFrame, name: str, caption: str, columns: list[str], plain: list[str]
) -> TextTable:
    found = {
        column: values
        for column in dict.fromkeys([*columns, *plain])
        if (values := by_group(summary, column))
    }
    rows = [
        [
            group,
            str(len(runs)),
            *(
                f"{np.mean(values[group]):.4g}"
                if column in plain and group in values
                else _with_interval(values.get(group))
                for column, values in found.items()
            ),
        ]
        for group, runs in by_group(summary, "generations").items()
    ]
    return TextTable(
        name, f"{caption} {_INTERVALS}", ["group", "seeds", *map(title_of, found)], rows
    )


def error_table(summary: pl.DataFrame) -> TextTable:
    """Return each group's errors, beside the baselines'."""
    caption = "Errors. Bias is the training loss, and variance the test loss less that."
    return _table(
        summary, "errors", caption, [headline(summary), "bias", "variance"], ["mean_mse", "pca_mse"]
    )


def cost_table(summary: pl.DataFrame) -> TextTable:
    """Return what each group's runs cost."""
    return _table(
        summary, "costs", "Costs.", ["seconds", "generations", "evaluations", "flops"], []
    )


def rank_table(summary: pl.DataFrame) -> TextTable:
    """Return the rank test of every pair of groups."""
    column = headline(summary)
    rows = [
        [test.first, test.second, f"{test.delta:+.2f}", f"{test.p:.3g}", f"{test.adjusted_p:.3g}"]
        for test in compare(by_group(summary, column))
    ]
    caption = (
        f"Mann-Whitney tests of {title_of(column)}. Cliff's delta is -1 if every run of the "
        "first group is lower than every run of the second."
    )
    return TextTable(
        "tests", caption, ["first", "second", "Cliff's delta", "p", "p after Holm"], rows
    )
