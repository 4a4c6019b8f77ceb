"""The command line. Commands import what they need when they run, so `--help` answers at once."""

import io
import os
import sys

import typer

from evoae_rs import __version__
from evoae_rs.cli import experiments, training, using
from evoae_rs.cli.options import INTERRUPTED
from evoae_rs.errors import printable
from evoae_rs.system.memory import fit_within_ulimit
from evoae_rs.system.signals import interruptible

app = typer.Typer(
    name="evoae-rs",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    training.train,
    training.resume,
    using.evaluate,
    using.encode,
    using.decode,
    using.score,
    using.calibrate,
    using.predict,
    using.export,
    experiments.experiment,
    experiments.report,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"evoae-rs {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    _: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Train autoencoders by evolution, compare methods, and get codes and anomaly scores."""
    fit_within_ulimit()


def main() -> None:
    """Run a command. A user's mistake is one message and exit status 2."""
    # The core has its own threads; those that BLAS starts on import would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A name that the terminal's encoding lacks is no reason to end a run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with interruptible(resend=False) as signals:
            try:
                app()
            except SystemExit as ending:
                sys.exit(128 + signals.number if ending.code == INTERRUPTED else ending.code)
    except (ValueError, OSError, MemoryError) as fault:
        print(f"error: {printable(str(fault)) or 'out of memory'}", file=sys.stderr)
        sys.exit(2)
