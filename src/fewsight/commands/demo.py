"""The main job from end to end, on pictures that it draws itself."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import Any

from PIL import Image

from fewsight.classifier import Classifier
from fewsight.classifier.prediction import COLUMNS
from fewsight.commands.writers import write_file
from fewsight.errors import FewsightError
from fewsight.figures.contact_sheet import Tile, contact_sheet
from fewsight.figures.drawings import SUBJECTS, draw
from fewsight.progress import say
from fewsight.storage import atomic_write

EXAMPLES, IMAGES = 3, 6  # of each subject
MARKER = ".fewsight-demo"


def run_demo(folder: Path, settings: Mapping[str, Any]) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / MARKER).exists():
        raise FewsightError(f"{folder} holds other files. Give the demo a new folder with -o.")
    (folder / "images").mkdir(parents=True, exist_ok=True)
    (folder / MARKER).touch()

    random = Random(0)
    examples = {
        name: [folder / "examples" / name / f"{n + 1}.png" for n in range(EXAMPLES)] for name in SUBJECTS
    }
    shown = {path: subject for subject, paths in examples.items() for path in paths}
    subjects = random.sample(list(SUBJECTS) * IMAGES, len(SUBJECTS) * IMAGES)
    truth = {folder / "images" / f"{number:02}.png": subject for number, subject in enumerate(subjects, 1)}
    for path, subject in (shown | truth).items():
        _save(draw(subject, random), path)
    say(f"Drew {EXAMPLES} examples each of {', '.join(SUBJECTS)}, and {len(truth)} more pictures to label.")

    classifier = Classifier(**settings).fit(shown, shown.values()).prepare_for(truth)
    predictions = list(classifier.classify(truth))
    write_file((prediction.as_dict() for prediction in predictions), folder / "labels.csv", COLUMNS)
    answers = defaultdict(list)
    for prediction, (path, subject) in zip(predictions, truth.items(), strict=True):
        caption = f"{prediction.label} {prediction.confidence:.0%}"
        answers[str(prediction.label)].append(Tile(path, caption, wrong=prediction.label != subject))
    tiles = {subject: [Tile(path) for path in paths] for subject, paths in examples.items()}
    _save(contact_sheet(tiles, answers), folder / "contact-sheet.png")

    right = sum(not tile.wrong for row in answers.values() for tile in row)
    say(f"{right} of {len(truth)} are right. See {folder / 'contact-sheet.png'} and {folder / 'labels.csv'}.")
    say(f"The same job by hand: fewsight predict {folder / 'examples'} {folder / 'images'}")


def _save(picture: Image.Image, path: Path) -> None:
    with atomic_write(path, keep_earlier=True) as partial:  # the user may have put in pictures of their own
        picture.save(partial, "PNG")
