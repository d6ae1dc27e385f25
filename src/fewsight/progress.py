"""Progress on standard error: live on a terminal, an occasional plain line in a log."""

import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 15


@cache
def console() -> "Console":
    from rich.console import Console

    # Users' file and class names pass through here, so nothing is read as markup.
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    """Spell out control characters, so that a file's name cannot steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda match: repr(match[0])[1:-1], text)


def say(message: str) -> None:
    # Rich diverts this stream while a bar is shown, and prints above the bar.
    sys.stderr.write(printable(message) + "\n")
    sys.stderr.flush()


@contextmanager
def working(message: str) -> Iterator[None]:
    """Show that a slow step of unknown length is under way."""
    if sys.stderr.isatty():
        from rich.text import Text

        with console().status(Text(message)):
            yield
    else:
        say(message)
        yield


def track(items: Iterable[T], message: str, total: int | None) -> Iterator[T]:
    """Pass the items through, counting them off."""
    if sys.stderr.isatty():
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        # Results that go to the same terminal are printed above the bar.
        with Progress(
            *columns, console=console(), transient=True, redirect_stdout=sys.stdout.isatty()
        ) as bar:
            yield from bar.track(items, total=total, description=message)
        return
    last_line = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last_line > SECONDS_BETWEEN_LOG_LINES:
            say(f"{message}: {done}" + f" of {total}" * bool(total))
            last_line = time.monotonic()
