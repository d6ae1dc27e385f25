"""What the matplotlib figures share."""

from pathlib import Path

from matplotlib.figure import Figure

from fewsight.errors import FewsightError
from fewsight.storage import atomic_write

SUFFIXES = (".png", ".pdf", ".svg")


def check_figure_path(path: Path, data: Path) -> None:
    if path.suffix.lower() not in SUFFIXES or path.is_dir():
        raise FewsightError(f"A figure must be a {', '.join(SUFFIXES)} file, not {path}.")
    if data.resolve() in path.resolve().parent.parents and path.suffix.lower() == ".png":
        raise FewsightError(
            f"{path} is among the images of {data}, and would be read as one. Put it elsewhere."
        )


def literal(text: object) -> str:
    """Users' text, which matplotlib would otherwise read as mathematics between dollar signs."""
    return str(text).replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> None:
    with atomic_write(path) as partial:
        figure.savefig(partial, format=path.suffix[1:].lower(), dpi=150)
