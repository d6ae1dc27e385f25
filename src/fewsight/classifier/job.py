"""The main job: label files and folders, and write down the answers."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from fewsight.classifier import writers
from fewsight.classifier.prediction import Prediction, columns
from fewsight.classifier.sorting import Sorter
from fewsight.classifier.sources import open_sources
from fewsight.errors import FewsightError, listing, warn
from fewsight.images import find_images
from fewsight.progress import track


class Tally(NamedTuple):
    labels: Counter[object]  # None counts the unknown images
    unreadable: int  # examples included


def listed_images(inputs: Sequence[Path], outputs: Sequence[Path]) -> list[str]:
    """In full before anything is written, so that no copy is read back, and progress has a total."""
    if paths := [str(path) for path in find_images(inputs, outputs)]:
        return paths
    raise FewsightError(f"There are no images in {listing(inputs)}.")


def label_files(
    source: Path,
    inputs: Sequence[Path],
    settings: Mapping[str, Any],
    output: Path | None = None,
    sort_into: Path | None = None,
    top: int = 1,
) -> Tally:
    """Without an output, the rows go to standard output."""
    if output:
        writers.check_output(output, [source, *inputs])
    sorter = Sorter(sort_into, [source, *inputs]) if sort_into else None
    outputs = [path for path in (output, sort_into) if path]
    paths = listed_images(inputs, outputs)
    classifier = open_sources([source], settings, outputs)
    top = min(top, len(classifier.classes_))
    predictions = classifier.classify(paths, top)
    labels: Counter[object] = Counter()

    def handled() -> Iterator[Prediction]:
        for prediction, path in zip(track(predictions, "Labelling", len(paths)), paths, strict=True):
            if prediction.error:
                warn(f"Cannot read {path}: {prediction.error}")
            else:
                labels[None if prediction.unknown else prediction.label] += 1
                if sorter:
                    sorter.copy(Path(path), prediction)
            yield prediction

    if output:
        writers.write_file(map(Prediction.as_dict, handled()), output, columns(top))
    elif sys.stdout.isatty():
        writers.write_table(handled(), classifier.classes_.tolist())
    else:
        writers.write_csv(map(Prediction.as_dict, handled()), sys.stdout, columns(top))
    if sorter and (left := sorter.left_elsewhere):
        warn(f"These have a copy under another class in {sort_into}, which is left there: {listing(left)}.")
    return Tally(labels, len(paths) - labels.total() + len(classifier.skipped_))
