"""The `fewsight` command. Each subcommand imports what it needs, so that start-up stays quick."""

import io
import os
import signal
import sys
import warnings
from contextlib import suppress
from typing import Annotated, Any

import typer

from fewsight import __version__
from fewsight.cli import checking, everyday, exporting, research, serving, training
from fewsight.errors import FewsightError, FewsightWarning
from fewsight.progress import say

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    *(everyday.demo, everyday.predict, everyday.fit),
    *(checking.evaluate, checking.explain, checking.suggest),
    *(serving.serve, exporting.export),
    *(research.benchmark, research.plot, training.train, training.pretrain, everyday.cache),
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Show it a few pictures of each class, and it labels the rest."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


def main() -> None:
    """Exit status: 0 done, 1 done but some images were unreadable, 2 could not run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        if sys.stdout.isatty():
            sys.stdout.reconfigure(errors="backslashreplace")
        else:
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # tidy up as for Ctrl-C
    with warnings.catch_warnings():
        # "always" keeps no record of past messages, which would grow with the job.
        warnings.simplefilter("always", FewsightWarning)
        warnings.showwarning = _show_warning
        try:
            app(prog_name="fewsight")
        except (FewsightError, OSError, MemoryError) as error:
            say(f"Error: {_cause(error)}")
            sys.exit(2)


def run() -> None:
    """The program. It leaves without freeing the encoder piece by piece, which takes a tenth of a second."""
    try:
        main()
    except SystemExit as stop:
        # torch and Ray have workers and temporary files to see to first.
        if isinstance(stop.code, str) or sys.modules.keys() & {"torch", "ray"}:
            raise
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os._exit(stop.code or 0)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) or "Out of memory."


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Warning: {message}")
