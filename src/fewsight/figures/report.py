"""An evaluation as one HTML page that holds its own pictures and runs no script."""

import base64
import io
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from jinja2 import Environment, PackageLoader

from fewsight.classifier.analysis.evaluation import Evaluation, Picture, pictures_of
from fewsight.classifier.examples import Example, Label
from fewsight.classifier.fitted import Fitted
from fewsight.errors import FewsightError
from fewsight.figures.overlay import picture_seen
from fewsight.images import Preprocessing, UnreadableImage
from fewsight.storage import atomic_write

THUMBNAIL = 240  # pixels
MOST_PICTURES = 24  # in each section
MOST_CLASSES = 40  # in the matrix, and with their examples shown
EXAMPLES_A_CLASS = 5


def check_report_path(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise FewsightError(f"The report must be an .html file, not {path}.")


def write_report(
    evaluation: Evaluation, fitted: Fitted, title: str, headline: str, remarks: list[str], path: Path
) -> None:
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    templates.filters |= {
        "percent": "{:.0%}".format,
        "data_url": partial(_data_url, fitted.model.preprocessing),
        "short": lambda name: "/".join(Path(name).parts[-2:]),  # a shared report should not show home folders
    }
    by_accuracy = sorted(evaluation.by_class.items(), key=lambda item: item[1][0] / item[1][1])
    weakest = {label for label, _ in by_accuracy[:MOST_CLASSES]}
    shown = [c for c in evaluation.classes if len(evaluation.classes) <= MOST_CLASSES or c in weakest]
    page = templates.get_template("report.html").render(
        title=title,
        evaluation=evaluation,
        headline=headline,
        remarks=remarks,
        settings=fitted.model.settings,
        example_count=len(fitted.examples),
        shown=shown,
        examples=_first_examples(fitted.examples, shown),
        most=MOST_PICTURES,
    )
    with atomic_write(path, keep_earlier=True) as file:
        file.write_text(page, encoding="utf-8", errors="backslashreplace")


def _first_examples(examples: Sequence[Example], classes: list[Label]) -> dict[Label, list[Picture]]:
    return {
        label: [pictures_of(e)[0] for e in examples if e.label == label and e.paths][:EXAMPLES_A_CLASS]
        for label in classes
    }


def _data_url(preprocessing: Preprocessing, picture: Picture, side: int = THUMBNAIL) -> str | None:
    with suppress(UnreadableImage):
        if picture.image is not None:
            file = io.BytesIO()
            picture_seen(picture.image, preprocessing, side).save(file, "JPEG", quality=80)
            return f"data:image/jpeg;base64,{base64.b64encode(file.getvalue()).decode()}"
    return None
