"""The `fewsight` command. Each subcommand imports what it needs, so that start-up stays quick."""

import io
import os
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fewsight import __version__
from fewsight.cli import auditing, checking, everyday, exporting, reproducing, research, serving, training
from fewsight.errors import FewsightError, FewsightWarning, describe_error
from fewsight.progress import say


class Commands(TyperGroup):
    """The command group. It keeps failures from ending in status 1, which means "done"."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError as error:  # Typer gives this and the next status 1, and no cause
            raise FewsightError(
                "The job stopped early, because the pipe for its output was closed."
            ) from error
        except EOFError as error:
            raise FewsightError(f"A file or a connection ended too early ({error}).") from error
        except SystemExit as stop:
            if stop.code:
                raise FewsightError(f"A library stopped the job (exit code: {stop.code}).") from stop
            raise


app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(everyday.demo, everyday.predict, everyday.fit),
    *(checking.evaluate, checking.explain, checking.suggest, auditing.audit),
    *(serving.serve, exporting.export),
    *(research.benchmark, reproducing.reproduce, research.plot, training.train, training.pretrain),
    everyday.cache,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Show it a few pictures of each class, and it labels the rest."""
    if version:
        typer.echo(__version__)
        raise typer.Exit


def main() -> None:
    """Run a command. The exit status is 0 if done, 1 if done but for unreadable images, and 2 if not done."""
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
        except (SystemExit, KeyboardInterrupt):
            raise
        except BaseException as error:  # a panic in a library written in Rust is no Exception
            with suppress(OSError):  # standard error may be the closed pipe
                if os.environ.get("FEWSIGHT_TRACEBACK"):
                    traceback.print_exception(error)
                say(f"Error: {_cause(error)}")
            sys.exit(2)


def run() -> None:
    """Run the program, and exit without freeing the encoder, which takes a tenth of a second."""
    try:
        main()
    except SystemExit as stop:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # or Python would try again as it ends, complain, and change the status
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        # torch and Ray have workers and temporary files to see to first.
        if isinstance(stop.code, str) or sys.modules.keys() & {"torch", "ray"}:
            raise
        os._exit(stop.code or 0)


def _cause(error: BaseException) -> str:
    described = describe_error(error)
    if isinstance(error, FewsightError | OSError):
        return described
    if isinstance(error, MemoryError) or "out of memory" in described.lower():
        return f"Out of memory. Close other programs, or try another --device or a smaller job. ({described})"
    return f"{described}\nThis was not expected. Set FEWSIGHT_TRACEBACK=1 to see where it happened."


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"Warning: {message}")
