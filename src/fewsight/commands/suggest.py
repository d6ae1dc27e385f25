"""The suggested images as rows for someone to fill in, and as a contact sheet."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from fewsight.classifier import Classifier
from fewsight.classifier.analysis.suggestion import Effect, Suggestion, check_count
from fewsight.classifier.saved import is_saved_classifier
from fewsight.commands import writers
from fewsight.commands.predict import listed_images
from fewsight.commands.sources import open_sources
from fewsight.errors import FewsightError
from fewsight.figures.contact_sheet import Tile, question_sheet
from fewsight.images import Preprocessing
from fewsight.images.class_names import NONE_OF_THESE
from fewsight.images.formats import has_readable_suffix
from fewsight.images.label_file import dismissed_in
from fewsight.images.name_file import is_name_file
from fewsight.progress import printable, say
from fewsight.storage import atomic_write

# `label` is left empty: with the guess in it, an unchecked row would pass for a checked one.
COLUMNS = ("path", "label", "guess", "confidence", "novelty", "benefit")
SHEET_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
MOST_ON_A_SHEET, LONGEST_NAME = 200, 30


def suggest_files(
    arguments: Sequence[Path],
    settings: Mapping[str, Any],
    output: Path | None,
    count: int,
    sheet: Path | None,
) -> int:
    """Write or print the suggestions. Gives the number of unreadable images."""
    check_count(count)
    sources, inputs = _sources_and_inputs(arguments)
    if output:
        writers.check_output(output, arguments)
    if sheet:
        _check_sheet(sheet, arguments, count)
    paths = listed_images(inputs, [])
    classifier = open_sources(sources, settings) if sources else Classifier(**settings)
    tables = (source for source in sources if not (is_saved_classifier(source) or is_name_file(source)))
    picks = classifier.suggest(
        paths, count, dismissed=[path for file in tables for path in dismissed_in(file)]
    )

    if output:
        writers.write_file(map(_row, picks), output, COLUMNS)
    elif sys.stdout.isatty():
        for rank, pick in enumerate(picks, 1):
            sys.stdout.write(printable(f"{rank:3}. {pick.image!s}  {_guess(pick)}".rstrip() + "\n"))
    else:
        writers.write_csv(map(_row, picks), sys.stdout, COLUMNS)
    if picks.effect:
        say(_effect(picks.effect))
    if not picks:
        say("There is nothing to suggest: every readable image has been answered.")
    elif sheet:
        _write_sheet(picks, classifier.settings_.preprocessing if sources else Preprocessing(), sheet)
    if picks and output and output.suffix.lower() == ".csv":
        say(_next_steps([*sources, output], inputs))
    return len(picks.unreadable) + (len(classifier.skipped_) if sources else 0)


def _sources_and_inputs(arguments: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Tell the examples from the images: of several arguments, the first and any files of labels after it."""

    def is_image(path: Path) -> bool:
        return has_readable_suffix(path.name) and not path.is_dir()

    def holds_labels(path: Path) -> bool:
        return path.suffix.lower() in (".csv", ".tsv", ".txt") or is_saved_classifier(path)

    first, *others = arguments
    if not others and holds_labels(first):
        raise FewsightError(f"Give the folder of unlabelled images too, after {first}.")
    if not others or is_image(first):
        return [], list(arguments)
    sources = [first, *takewhile(holds_labels, others)]
    if len(sources) == len(arguments):
        raise FewsightError(f"Give the folder of unlabelled images too, after {sources[-1]}.")
    return sources, list(arguments[len(sources) :])


def _check_sheet(sheet: Path, arguments: Sequence[Path], count: int) -> None:
    if sheet.suffix.lower() not in SHEET_FORMATS or sheet.is_dir():
        raise FewsightError(f"The sheet must be a .png or .jpg file, not {sheet}.")
    if count > MOST_ON_A_SHEET:
        raise FewsightError(f"A sheet holds {MOST_ON_A_SHEET} images at most. Ask for fewer at a time.")
    if any(sheet.resolve().is_relative_to(path.resolve()) for path in arguments):
        raise FewsightError(f"{sheet} is among the images, and would be read as one. Put it elsewhere.")


def _row(pick: Suggestion) -> dict[str, object]:
    answer = pick.prediction
    scores = (answer.label, answer.confidence, answer.novelty) if answer else (None, None, None)
    return dict(zip(COLUMNS, (str(pick.image), None, *scores, pick.benefit), strict=True))


def _guess(pick: Suggestion) -> str:
    if not (answer := pick.prediction):
        return ""
    return f"({answer.label}? {'unknown' if answer.unknown else f'{answer.confidence:.0%}'})"


def _write_sheet(picks: Sequence[Suggestion], preprocessing: Preprocessing, sheet: Path) -> None:
    paths = [Path(str(pick.image)) for pick in picks]
    # A spreadsheet has the header in its first row.
    tiles = [
        Tile(path, f"Row {row}\n{printable(path.name)[-LONGEST_NAME:]}") for row, path in enumerate(paths, 2)
    ]
    with atomic_write(sheet, keep_earlier=True) as partial:
        question_sheet(tiles, preprocessing).save(partial, SHEET_FORMATS[sheet.suffix.lower()], quality=90)
    say(f"Drew them in {sheet}, each with its row in the CSV.")


def _effect(effect: Effect) -> str:
    changes = f"Your last {effect.answers} answers changed {effect.changed:.1%} of the labels"
    if effect.has_levelled_off:
        return f"{changes}, so more have stopped helping. Label the images, and check with `fewsight audit`."
    return f"{changes}{' and added a class' * bool(effect.new_classes)}, so another round should help."


def _next_steps(sources: Sequence[Path], inputs: Sequence[Path]) -> str:
    answers, folders = shlex.join(map(str, sources)), [shlex.quote(str(path)) for path in inputs[:3]]
    unlabelled = " ".join(f"--unlabelled {folder}" for folder in folders)
    return (
        f"Fill in the label column of {sources[-1]}, with '{NONE_OF_THESE}' where no class fits.\n"
        f"For another round: fewsight suggest {answers} {' '.join(folders)} -o round{len(sources) + 1}.csv\n"
        f"To finish: fewsight fit {answers} {unlabelled} -o labels.fewsight"
    )
