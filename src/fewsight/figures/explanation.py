"""An explanation as one picture."""

import io
import warnings
from contextlib import suppress
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from fewsight.classifier.analysis.explanation import Explanation, Neighbour
from fewsight.figures.canvas import literal
from fewsight.figures.overlay import heat_map, picture_seen, spotlight
from fewsight.images import UnreadableImage

SIDE = 448  # pixels
INK, FAINT, SAME, OTHER = "#1d2330", "#667085", "#067647", "#b54708"


def explanation_figure(explanation: Explanation) -> Figure:
    """Draw the image and what decided its label, and below them the nearest examples."""
    picture = picture_seen(explanation.image, explanation.preprocessing, SIDE)
    # A sliver is stretched, as it is for the encoder.
    picture = picture.resize((max(picture.width, SIDE // 3), max(picture.height, SIDE // 3)))
    panels = {"The image": picture}
    if explanation.defect_map is not None:
        panels["Where it differs from good parts"] = heat_map(picture, explanation.defect_map)
    if explanation.defect_map is None or explanation.prediction.runners_up:
        panels["What decided it"] = spotlight(picture, explanation.relevance)
    panels |= {title: spotlight(picture, weights) for title, weights in explanation.method_maps.items()}
    thumbnails = [_thumbnail(neighbour, explanation) for neighbour in explanation.neighbours]
    top_height = min(5.0, max(1.5, 9.6 / len(panels) * picture.height / picture.width)) + 0.4
    bottom_height = 2.9 if any(thumbnails) else 1.1 if thumbnails else 0.01

    figure = Figure((10, top_height + bottom_height + 0.8), layout="constrained")
    figure.suptitle(literal(caption(explanation)), fontsize=15, color=INK, weight="bold", wrap=True)
    top, bottom = figure.subfigures(2, 1, squeeze=False, height_ratios=[top_height, bottom_height]).flat
    for axes, (title, panel) in zip(
        top.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
    ):
        _show(axes, panel, title, INK)
    if not thumbnails:  # the classes have only names
        return figure
    bottom.suptitle(
        "Nearest examples" + " (pass --examples to see them)" * (not any(thumbnails)), fontsize=12, color=INK
    )
    row = bottom.subplots(1, len(thumbnails), squeeze=False)[0]
    for axes, thumbnail, (example, similarity) in zip(row, thumbnails, explanation.neighbours, strict=True):
        colour = SAME if example.label == explanation.prediction.label else OTHER
        _show(axes, thumbnail, _short(example.label), colour)
        note = f"{_short(Path(example.name).name)}, similarity {similarity:.2f}"
        axes.text(
            0.5,
            -0.03 if thumbnail else 0.8,
            note,
            fontsize=8,
            color=FAINT,
            ha="center",
            va="top",
            transform=axes.transAxes,
        )
    return figure


def caption(explanation: Explanation) -> str:
    answer = explanation.prediction
    if answer.defect is not None:
        verdict = "flagged" if answer.unknown else answer.label
        return f"{verdict} (chance of a defect {answer.defect:.0%}, novelty {answer.novelty:.1f})"
    if answer.unknown:
        return f"unknown (novelty {answer.novelty:.1f}), nearest to {answer.label}"
    if not answer.runners_up:
        return f"{answer.label} (novelty {answer.novelty:.1f})"
    ((other, share),) = answer.runners_up
    return f"{answer.label} {answer.confidence:.0%}, then {other} {share:.0%}"


def _thumbnail(neighbour: Neighbour, explanation: Explanation) -> Image.Image | None:
    with suppress(UnreadableImage):
        if neighbour.picture.image is not None:
            return picture_seen(neighbour.picture.image, explanation.preprocessing, SIDE // 2)
    return None


def _show(axes: Axes, picture: Image.Image | None, title: str, colour: str) -> None:
    if picture:
        axes.imshow(picture)
    axes.set_title(title, fontsize=10 if colour != INK else 12, color=colour)
    axes.set_axis_off()


def _short(text: object, most: int = 26) -> str:
    return literal(text if len(str(text)) <= most else f"{str(text)[: most - 1]}…")


def as_png(figure: Figure) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the name is printed too
        figure.savefig(file, format="png", dpi=110)
    return file.getvalue()
