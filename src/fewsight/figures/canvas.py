"""What the matplotlib figures share."""

from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

from fewsight.errors import FewsightError
from fewsight.storage import atomic_write

SUFFIXES = (".png", ".pdf", ".svg")
_NO_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def check_figure_path(path: Path, data: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise FewsightError(f"A figure must be a {', '.join(SUFFIXES)} file, not {path}.")
    if data.resolve() in path.resolve().parent.parents and path.suffix.lower() == ".png":
        raise FewsightError(
            f"{path} is among the images of {data}, and would be read as one. Put it elsewhere."
        )


def literal(text: object) -> str:
    """Escape users' text, which matplotlib would otherwise read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    """Write the figure. A different one that is at the path is copied aside."""
    kind = path.suffix[1:].lower()
    # Without a date or random ids the same figure is the same file, so a rerun leaves no needless copy.
    with atomic_write(path, keep_earlier=True) as partial, rc_context({"svg.hashsalt": "fewsight"}):
        figure.savefig(partial, format=kind, dpi=150, metadata=_NO_DATE.get(kind))
