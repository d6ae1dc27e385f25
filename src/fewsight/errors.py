"""What fewsight raises and warns with when the cause lies in its input."""

import difflib
import sys
import traceback
import warnings
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from itertools import takewhile


class FewsightError(ValueError):
    """A problem that the user can mend. The message names the cause, and is shown without a traceback."""


class FewsightWarning(UserWarning):
    """Something that the user should know, though the job goes on."""


def warn(message: str) -> None:
    """Issue a warning that points at the line that called into fewsight."""
    modules = (frame.f_globals.get("__package__") or "" for frame, _ in traceback.walk_stack(sys._getframe()))
    inside = takewhile(lambda module: module.partition(".")[0] == "fewsight", modules)
    warnings.warn(message, FewsightWarning, stacklevel=1 + len(list(inside)))


def describe_error(error: BaseException) -> str:
    """Give an exception's cause for the user. An unexpected one becomes one line that names its type."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, FewsightError | OSError) and str(error):
        return str(error)
    return " ".join("".join(traceback.format_exception_only(error)).split())


def check_name(kind: str, name: str, known: Iterable[str]) -> None:
    """Refuse a name that is not known, suggesting the nearest."""
    names = list(known)
    if name not in names:
        nearest = difflib.get_close_matches(name, names, n=1)
        hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
        choices = f"Choose from: {', '.join(names)}." if names else "There are none."
        raise FewsightError(f"Unknown {kind} '{name}'.{hint} {choices}")


def check_extra(purpose: str, extra: str, *modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise FewsightError(
            f'{purpose} needs the {extra} extra: run pip install ".[{extra}]" in fewsight\'s source folder.'
        )


def class_listing(items: Sequence[object], most: int = 100) -> str:
    """List up to a screenful of classes. Of more, list both ends, so that the rarest are never hidden."""
    if len(items) > most:
        items = [*items[: most // 2], f"({len(items) - most} more)", *items[-most // 2 :]]
    return ", ".join(map(str, items))


def listing(items: Sequence[object], most: int = 8) -> str:
    """List the first few items, for a message."""
    shown = ", ".join(str(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"
