"""The commands that compare methods."""

from pathlib import Path
from typing import Annotated

import typer

from evoae_rs.cli.options import INTERRUPTED, Quiet


def experiment(
    spec: Annotated[
        str,
        typer.Argument(
            metavar="SPEC",
            help="A TOML file, or thesis-1, thesis-2, thesis-3, operators, scaling or levels.",
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The experiment folder.")],
    data: Annotated[str | None, typer.Option(help="Data in place of the spec's.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Apply the spec's [quick] table: a trial of seconds.")
    ] = False,
    jobs: Annotated[
        int | None,
        typer.Option(min=1, help="Local runs at a time. Default: as many as the cores allow."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run on the Dask cluster with this scheduler."),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Run a grid of settings over several seeds. Running it again finishes what is left."""
    from evoae_rs.cli.notes import note
    from evoae_rs.experiments import run_experiment
    from evoae_rs.report.tables import error_table

    try:
        summary = run_experiment(
            spec,
            out,
            data=data,
            quick=quick,
            jobs=jobs,
            scheduler=scheduler,
            log=None if quiet else note,
        )
    except KeyboardInterrupt:
        note("interrupted; the same command carries on")
        raise typer.Exit(INTERRUPTED) from None
    failed = summary.filter(summary["error"].is_not_null())
    if len(failed) < len(summary):
        print(error_table(summary).markdown())
    for name, error in failed.select("run", "error").iter_rows():
        note(f"failed: {name}: {error}")
    print(f"saved {out}: {len(summary) - len(failed)} of {len(summary)} runs finished")
    raise typer.Exit(1 if len(failed) else 0)


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A run folder or an experiment folder.")
    ],
) -> None:
    """Write report.html, with its figures as PNG and its tables as Markdown and LaTeX."""
    from evoae_rs.report import write_report

    print(f"wrote {write_report(folder)}")
