"""Write a sample of predictions to check, and print the figures that its answers give."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from fewsight.classifier.analysis.audit import Audit
from fewsight.classifier.prediction import Prediction
from fewsight.commands import writers
from fewsight.commands.audit_answers import read_answers
from fewsight.commands.audit_predictions import read_predictions
from fewsight.commands.audit_summary import summary
from fewsight.errors import FewsightError, listing, warn
from fewsight.images.checked_rows import GUESS
from fewsight.images.class_names import NONE_OF_THESE, means_no_class
from fewsight.progress import printable, say

# `label` is left empty: with the guess in it, an unchecked row would pass for a checked one.
COLUMNS = ("path", "label", GUESS)


def write_sample(labels: Path, checks: Sequence[Path], count: int, output: Path | None) -> None:
    """Write or print the next images to check, after those that the earlier samples list."""
    if output:
        if output.suffix.lower() != ".csv":
            raise FewsightError(f"The sample must be a .csv file, not {output}. For the figures, use --json.")
        writers.check_output(output, [labels, *checks])
    audit, paths, answers = _open(labels, checks)
    sample = audit.sample(count, after=answers)
    if not sample:
        raise FewsightError(f"There is nothing left to draw: every image is listed in {listing(checks)}.")
    rows = [{"path": paths[position], GUESS: guess} for position, guess in sample.items()]
    if output:
        writers.write_file(rows, output, COLUMNS)
    else:
        writers.write_csv(rows, sys.stdout, COLUMNS)
    if len(sample) < count:
        say(f"There are only {len(sample):,} images to draw, so the sample has them all.")
    again = shlex.join(map(str, ["fewsight", "audit", labels, *checks, output or "SAMPLE.csv"]))
    say(
        f"From the top row down, write each image's true class, or '{NONE_OF_THESE}', in the label column, "
        f"even where the guess is right. Then: {again}"
    )


def print_figures(labels: Path, checks: Sequence[Path], accept: float, json_file: Path | None) -> None:
    """Print what the answers show, and write it as JSON too."""
    if json_file:
        writers.check_json_output(json_file, [labels, *checks])
    audit, _, listed = _open(labels, checks)
    answers = {position: answer for position, answer in listed.items() if answer is not None}
    if not answers:
        raise FewsightError(f"There are no answers in {listing(checks)}. Fill in the label column first.")
    result = audit.estimate(answers, accept=accept)
    if others := [
        f"'{name}'" for name in list(result.counts)[len(audit.classes) :] if not means_no_class(name)
    ]:
        warn(f"These answers are classes that were never predicted. Check their spelling: {listing(others)}.")
    if json_file:
        writers.write_json(result.as_dict(), json_file)
    sys.stdout.write(printable(summary(result)) + "\n")
    if result.more_checks and not result.skipped:
        more = ["fewsight", "audit", labels, *checks, "-n", result.more_checks, "-o"]
        say(f"To draw them: {shlex.join(map(str, more))} check-{len(checks) + 1}.csv")
    elif missing := len(audit.sample(result.checked + result.skipped).keys() - listed.keys()):
        say(f"Of those, {missing:,} are not listed. To list them, add: -n {missing} -o missing.csv")


def _open(labels: Path, checks: Sequence[Path]) -> tuple[Audit, list[str], dict[int, str | None]]:
    """Read the predictions, their paths by position, and the answers."""
    positions: dict[str, int] = {}

    def each_once() -> Iterator[Prediction]:
        for prediction in read_predictions(labels):
            if prediction.path in positions:
                raise FewsightError(
                    f"{labels} has several rows for {prediction.path}. Keep one for each image."
                )
            positions[str(prediction.path)] = len(positions)
            yield prediction

    audit = Audit(each_once())
    guesses = audit.sample(len(positions))
    if unreadable := len(positions) - len(guesses):
        say(f"Images left out, as they could not be read: {unreadable:,}.")
    return audit, list(positions), read_answers(checks, positions, guesses)
