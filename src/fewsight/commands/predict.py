"""The main job: label files and folders, and write down the answers."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.classifier.classifier import Classifier
from fewsight.classifier.prediction import DEFECT, Prediction, columns
from fewsight.classifier.saved import SUFFIX
from fewsight.commands import writers
from fewsight.commands.journal import Journal, open_journal
from fewsight.commands.sorting import Sorter
from fewsight.commands.sources import open_for
from fewsight.errors import FewsightError, listing, warn
from fewsight.images import find_images
from fewsight.progress import say, track

Predictions = Generator[Prediction, None, None]  # closed when the job ends, however it ends
Runner = Callable[[Classifier, Sequence[str], int], Predictions]  # one for each path, in order


class Tally(NamedTuple):
    labels: Counter[object]  # None counts the unknown images
    expected_right: Mapping[object, float]  # by label, the sum of the confidences
    unreadable: int  # examples included
    good: object = None  # the class of good parts, if it looked for defects


def listed_images(inputs: Sequence[Path], outputs: Sequence[Path]) -> list[str]:
    """List the images, in full before anything is written, so that no copy is read back."""
    if inputs and inputs[0].suffix.lower() in (SUFFIX, ".csv"):
        raise FewsightError(
            f"{inputs[0]} is no image. Give the examples or the classifier first, then the images."
        )
    if inputs and inputs[0].suffix.lower() == ".txt":
        warn(
            f"{inputs[0]} is taken for an image. To add class names to examples, give both to `fewsight fit`."
        )
    if paths := [str(path) for path in find_images(inputs, outputs)]:
        return paths
    raise FewsightError(f"There are no images in {listing(inputs)}.")


def label_here(classifier: Classifier, paths: Sequence[str], top: int) -> Predictions:
    yield from classifier.classify(paths, top)


def label_files(
    source: Path,
    inputs: Sequence[Path],
    settings: Mapping[str, Any],
    output: Path | None = None,
    sort_into: Path | None = None,
    top: int = 1,
    runner: Runner = label_here,
) -> Tally:
    """Label the images. Without an output, rows go to standard output. With one, a stopped job resumes."""
    if output:
        writers.check_output(output, [source, *inputs])
    sorter = Sorter(sort_into, [source, *inputs]) if sort_into else None
    outputs = [path for path in (output, sort_into) if path]
    paths = listed_images(inputs, outputs)
    classifier = open_for(paths, source, settings, outputs)
    top = min(top, len(classifier.classes_))
    names = columns(top, defects=classifier.fitted().good is not None)
    labels: Counter[object] = Counter()
    expected_right: dict[object, float] = defaultdict(float)

    def labelled(pending: Sequence[str]) -> Predictions:
        with closing(runner(classifier, pending, top)) as predictions:
            for prediction in track(predictions, "Labelling", len(pending)):
                if prediction.error:
                    warn(f"Cannot read {prediction.path}: {prediction.error}")
                yield prediction

    def counted_and_sorted(predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for prediction, path in zip(predictions, paths, strict=True):
            if not prediction.error:
                labels[label := None if prediction.unknown else prediction.label] += 1
                expected_right[label] += prediction.confidence or 0
                if sorter:
                    sorter.copy(Path(path), prediction)
            yield prediction

    if output:
        with open_journal(output, paths, classifier, top) as journal:
            _complete(journal, labelled, len(paths))
            finished = counted_and_sorted(track(journal.predictions(), "Writing", len(paths)))
            writers.write_file(map(Prediction.as_dict, finished), output, names)
    else:
        try:
            with closing(labelled(paths)) as predictions:
                _print(counted_and_sorted(predictions), classifier, names)
        except BaseException:
            if sorter:
                say(
                    f"Sorting stopped after {labels.total()} of {len(paths)} images. To copy the rest, run "
                    "the command again. With -o FILE, it does not depend on a program that reads its rows."
                )
            raise
    if sorter and (left := sorter.left_elsewhere):
        warn(
            f"These have a copy under another class in {sort_into}, which is left there: {listing(left)}. "
            "To sort them afresh, use a new folder."
        )
    return Tally(
        labels,
        expected_right,
        len(paths) - labels.total() + len(classifier.skipped_),
        classifier.fitted().good,
    )


def _complete(journal: Journal, labelled: Callable[[Sequence[str]], Predictions], total: int) -> None:
    if journal.is_outdated:
        say("Starting afresh: the classifier or the images have changed since the job was stopped.")
    elif len(journal.pending) < total:
        say(f"Resuming: {total - len(journal.pending)} of {total} images are labelled already.")
    if journal.pending:
        with closing(labelled(journal.pending)) as predictions:
            journal.record(predictions)


def _print(predictions: Iterable[Prediction], classifier: Classifier, names: list[str]) -> None:
    if sys.stdout.isatty():
        writers.write_table(predictions, classifier.classes_.tolist(), DEFECT in names)
    else:
        writers.write_csv(map(Prediction.as_dict, predictions), sys.stdout, names)
