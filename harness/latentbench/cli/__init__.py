"""The command line. Commands import their workflows lazily, which keeps `--help` fast."""

import errno
import gc
import logging
import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from latentbench.cli.catalog import list_plugins, show
from latentbench.cli.inference import embed, export, generate, predict
from latentbench.cli.plugin_commands import check, debug, new
from latentbench.cli.report import report
from latentbench.cli.run import run
from latentbench.cli.score import score
from latentbench.interfaces.errors import Failure, UsageError
from latentbench.interfaces.hooks import PROJECT
from latentbench.utils.console import print_error

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)

app = typer.Typer(
    help="On this text, which model is better, by how much, and at what cost?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(PROJECT, version(PROJECT))
        raise typer.Exit


@app.callback()
def _handle_global_options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


app.command()(run)
app.command()(report)
app.command("list")(list_plugins)
app.command()(show)
for command in (score, export, embed, predict, generate, new, check, debug):
    app.command()(command)


def main() -> None:
    logging.basicConfig(format="Warning: %(message)s")
    gc.set_threshold(100_000)  # A corpus has many small objects and no reference cycles.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="latentbench")
    except UsageError as error:
        print_error(f"Error: {error}")
        sys.exit(2)
    except Failure as failure:
        print_error(f"Error: the model failed: {failure}")
        sys.exit(1)
    except OSError as error:
        if error.errno not in _DISK_ERRORS:
            raise
        print_error(f"Error: {error}. Finished trials are kept, and the same command resumes.")
        sys.exit(2)
